"""The Celery app, and the broker behind it."""

import logging
import os
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

from amqp.exceptions import NotFound, ResourceLocked
from celery import Celery
from celery.events import Event, get_exchange
from celery.utils.time import utcoffset
from kombu import Exchange, Queue

from orchestrator.broker import broker_address
from orchestrator.broker.interface import BEAT_QUEUE, NARROWEST_BATCHED, Message
from orchestrator.broker.redis_queues import RedisSender
from orchestrator.core.run import split_activation_id
from orchestrator.definition.model.nodes import DEFAULT_QUEUE
from orchestrator.settings import TransportOptions
from orchestrator_client import values
from orchestrator_client.values import JsonObject

log = logging.getLogger(__name__)

NODE_TASK = "orchestrator.run_node"
MARKER_TASK = "orchestrator.marker"
MEMORY_URL = "memory://localhost"
# Headers of a node's task. One lists a batch's activation ids. The other gives a first claim's timeout, or 0 for none.
BATCH_HEADER, FIRST_CLAIM_HEADER = "step_batch", "first_claim_timeout"
_BATCH_SIZE = 32

# A task may take on further steps for this long, so its own time limit leaves that much room.
HANDOFF_SECONDS = 1
# How long a tool has to wind up after it was told of its timeout, before its process is killed.
_WIND_UP_SECONDS = 5
# After a failure nothing is tried for this long, so that an outage does not cost each command its own wait.
_REST_SECONDS = 1
_FAIL_SOON = {"socket_timeout": 1, "socket_connect_timeout": 1, "read_timeout": 2, "write_timeout": 2, "max_retries": 0}


def create_app(broker_url: str, transport_options: TransportOptions | None = None) -> Celery:
    address = broker_address.parse(broker_url)
    scheme, broker_url = address.scheme, address.url
    app = Celery("orchestrator", set_as_current=False)
    app.conf.update(
        # These two outrank Celery's own CELERY_BROKER_URL, which may be set for another app.
        broker_read_url=broker_url,
        broker_write_url=broker_url,
        broker_url=broker_url,
        broker_use_ssl=address.amqp_tls,
        task_default_queue=DEFAULT_QUEUE,
        task_ignore_result=True,
        accept_content=["json"],
        # By default a worker gives up after 100 tries.
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        # Otherwise a worker ends when a full Redis refuses a command, or when RabbitMQ closes its channel because a
        # prefetched message has waited behind a long step for longer than `consumer_timeout`.
        broker_channel_error_retry=True,
        broker_transport_options={
            **(transport_options.model_dump(exclude_none=True) if transport_options else {}),
            # Leases make up for a lost message. Redis's stand-in for acknowledgements would cost a quarter of the
            # throughput, and keep a dead worker's messages away for an hour.
            "ack_emulation": False,
            # Off by default on RabbitMQ.
            "confirm_publish": True,
        },
        worker_disable_rate_limits=True,
        worker_hijack_root_logger=False,
        worker_send_task_events=scheme != "memory",
    )
    if scheme == "memory":
        app.conf.update(
            broker_transport="orchestrator.broker.memory_transport:Transport", worker_enable_remote_control=False
        )
    return app


class CeleryBroker:
    def __init__(self, app: Celery) -> None:
        self.app = app
        self.embedded = app.conf.broker_write_url == MEMORY_URL
        self._on_redis = app.conf.broker_write_url.startswith("redis")
        self._redis: RedisSender | None = None
        self._resting_until = 0.0

    def publish(self, messages: list[Message]) -> None:
        by_queue = defaultdict(list)
        for batch in in_batches(messages):
            by_queue[batch[0].queue].append(self._node_task(batch))
        for queue, tasks in by_queue.items():
            self._send(queue, tasks)

    def send_marker(self, queue: str, sent_at: float) -> None:
        self.send(queue, MARKER_TASK, [queue, sent_at])

    def send(self, queue: str, task: str, args: list[Any], **options: Any) -> None:
        """One task of ours, as briefly tried as any."""
        self._send(queue, [self._task(task, args, **options)])

    def send_events(self, hostname: str, events: list[tuple[str, JsonObject]]) -> None:
        """Celery's monitoring events, in a worker's name. They go as one message, as Celery's own buffered ones do."""
        sender = {"hostname": hostname, "utcoffset": utcoffset(), "pid": os.getpid()}
        clock = self.app.clock  # type: ignore[attr-defined]
        body = [Event(kind, {"clock": clock.forward(), **sender, **fields}) for kind, fields in events]

        def publish() -> None:
            with self.producer() as producer:
                exchange = self._event_exchange
                route = {"exchange": exchange.name, "routing_key": "task.multi", "declare": [exchange]}
                producer.publish(body, serializer="json", headers={"hostname": hostname}, delivery_mode=1, **route)

        self._try(publish)

    @cached_property
    def _event_exchange(self) -> Exchange:
        exchange: Exchange = get_exchange(self.app.connection_for_write(), name=self.app.conf.event_exchange)
        return exchange

    def reply(self, queue: str, body: JsonObject) -> None:
        with self.producer() as producer:
            if producer.connection.transport.driver_type == "redis":
                producer.channel.client.lpush(queue, values.dumps(body))  # kombu would put it in an envelope.
            else:
                self.ensure_queue(producer, queue)
                encoding = {"content_type": "application/json", "content_encoding": "utf-8"}
                producer.publish(values.dumps(body), routing_key=queue, delivery_mode=2, **encoding)

    @contextmanager
    def producer(self) -> Iterator[Any]:
        """One that fails within seconds. With kombu's defaults, publishing to a frozen Redis blocks for good."""
        with self._producers().acquire(block=True, timeout=5) as producer:
            try:
                yield producer
            except Exception:
                producer.connection.collect(socket_timeout=0.1)
                producer.revive(producer.connection)
                raise

    def ensure_queue(self, producer: Any, name: str) -> None:
        """Declares somebody else's queue only if it is missing, since its owner may have chosen other arguments."""
        with producer.connection.channel() as channel:
            try:
                channel.queue_declare(name, passive=True)
            except NotFound:
                _queue(name).bind(producer.channel).declare()
            except ResourceLocked:
                pass  # It is there, exclusive to its owner's connection, as a client's own reply queue is.

    def close(self) -> None:
        self._producers().connections.force_close_all()
        if self._redis:
            self._redis.close()
        self.forget_connections()

    def forget_connections(self) -> None:
        """After a fork: the parent's sockets are not ours."""
        self._producers.cache_clear()
        self._redis = None

    @cache  # noqa: B019  There is one broker in a process.
    def _producers(self) -> Any:
        from kombu.pools import ProducerPool

        return ProducerPool(self._connection().Pool(limit=8), limit=8)

    def _connection(self, **options: object) -> Any:
        return self.app.connection_for_write(connect_timeout=1, transport_options=_FAIL_SOON | options)

    def _node_task(self, batch: list[Message]) -> Any:
        message = batch[0]
        soft = message.timeout_seconds and message.timeout_seconds + HANDOFF_SECONDS
        limits = {"soft_time_limit": soft, "time_limit": soft and soft + _WIND_UP_SECONDS}
        task = self._task(NODE_TASK, [message.activation_id], shadow=message.name, **limits)
        if len(batch) > 1:
            task.headers[BATCH_HEADER] = [each.activation_id for each in batch]
        elif message.is_first_claim:
            task.headers[FIRST_CLAIM_HEADER] = str(message.timeout_seconds or 0)
        return task

    def _task(self, name: str, args: list[Any], **options: Any) -> Any:
        options |= {"ignore_result": True, "argsrepr": repr(args), "kwargsrepr": "{}"}
        return self.app.amqp.as_task_v2(str(uuid.uuid4()), name, tuple(args), {}, **options)

    def _send(self, queue: str, tasks: list[Any]) -> None:
        queue = DEFAULT_QUEUE if self.embedded and queue != BEAT_QUEUE else queue  # One worker serves them all.
        self._try(partial(self._push if self._on_redis else self._publish, queue, tasks))

    def _try(self, send: Callable[[], None]) -> None:
        if time.monotonic() < self._resting_until:
            return
        try:
            send()
        except Exception as error:
            self._resting_until = time.monotonic() + _REST_SECONDS
            log.warning("The broker took no message (%s). The sweep will send it again.", type(error).__name__)

    def _push(self, queue: str, tasks: list[Any]) -> None:
        # Its pool refuses a thread instead of making it wait, so it has room for all of them.
        redis = self._redis = self._redis or RedisSender(self._connection(max_connections=1_000).default_channel)
        try:
            redis.send(queue, tasks)
        except Exception:
            redis.close()  # After a failover, the same name may lead to another server.
            raise

    def _publish(self, queue: str, tasks: list[Any]) -> None:
        with self.producer() as producer:
            for task in tasks:
                producer.publish(
                    task.body,
                    routing_key=queue,
                    headers=task.headers,
                    serializer="json",
                    delivery_mode=2,
                    # RabbitMQ drops a message to a queue that no worker has declared yet.
                    declare=None if self.embedded else [_queue(queue)],
                    confirm_timeout=2,
                    **task.properties,
                )


def in_batches(messages: list[Message]) -> list[list[Message]]:
    """What each task carries. Steps share one only if they have the same run, queue and timeout."""
    batches: list[list[Message]] = []
    alike: dict[object, list[Message]] = defaultdict(list)
    for message in messages:
        if message.may_join_batch:
            alike[split_activation_id(message.activation_id)[0], message.queue, message.timeout_seconds].append(message)
        else:
            batches.append([message])
    for group in alike.values():
        size = _BATCH_SIZE if len(group) >= NARROWEST_BATCHED else 1
        batches += [group[start : start + size] for start in range(0, len(group), size)]
    return batches


@cache
def _queue(name: str) -> Queue:
    return Queue(name, routing_key=name)
