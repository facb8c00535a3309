"""The queue of triggers on each broker. A message that is taken comes back by itself, unless it is removed.

kombu's consumers will not do: on Redis they drop bare JSON, and keep a dead consumer's messages away for an hour.
"""

import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol

from amqp import serialization, spec
from amqp.exceptions import NotFound
from kombu.transport.redis import PRIORITY_STEPS, Channel
from redis.exceptions import OutOfMemoryError

from orchestrator.broker.envelopes import LARGEST_ENVELOPE, Envelope
from orchestrator.broker.interface import TRIGGER_QUEUE
from orchestrator.engine import wiring
from orchestrator.engine.engine import Engine

_WAIT_SECONDS = 0.5
_SOCKET_SECONDS = 5
_SHORTEST_HEARTBEAT_SECONDS = 5


@dataclass(frozen=True)
class Backlog:
    messages: int
    has_reader: bool


class TriggerQueue(Protocol):
    def take(self) -> Envelope | None:
        """Waits briefly for the next message. One is held at a time."""

    def keep(self) -> None:
        """Tells the broker that its holder is alive."""

    def remove(self) -> None: ...

    def give_back(self) -> None: ...

    def backlog(self) -> Backlog: ...


@contextmanager
def connect(engine: Engine) -> Iterator[TriggerQueue]:
    lease = engine.settings.lease_seconds
    timeouts = dict.fromkeys(
        ("socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout"), _SOCKET_SECONDS
    )
    connection: Any = wiring.celery_broker(engine).app.connection_for_read(
        connect_timeout=_SOCKET_SECONDS,
        # RabbitMQ drops a connection, and gives its message to another, after two heartbeats' silence.
        heartbeat=min(60, max(_SHORTEST_HEARTBEAT_SECONDS, round(lease / 2))),
        transport_options=timeouts | {"max_retries": 0},
    )
    try:
        on_redis = connection.transport.driver_type == "redis"
        yield _RedisList(connection.default_channel.client, lease) if on_redis else _AmqpQueue(connection)
        connection.release()
    finally:
        connection.collect(socket_timeout=0.1)


# Celery gives each priority a list of its own.
_LISTS = [f"{TRIGGER_QUEUE}{Channel.sep}{step}" if step else TRIGGER_QUEUE for step in PRIORITY_STEPS]
_HELD, _LEASES, _READER = (f"{TRIGGER_QUEUE}:{name}" for name in ("held", "leases", "reader"))
_PRELUDE = """
local held, leases, reader, ticket, lease = KEYS[1], KEYS[2], KEYS[3], ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.pcall('SET', reader, 1, 'PX', lease)
"""
# A Redis that is full runs a script only if its first write frees memory. Both ways here begin with one.
_TAKE = """
local abandoned = redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 1)[1]
local message
if abandoned then
    ticket, message = abandoned, redis.call('HGET', held, abandoned)
    redis.call('ZREM', leases, ticket)
else
    for index = 4, #KEYS do
        message = redis.call('RPOP', KEYS[index])
        if message then
            redis.call('HSET', held, ticket, message)
            break
        end
    end
end
if not message then return nil end
redis.call('ZADD', leases, now + lease, ticket)
return {ticket, string.sub(message, 1, ARGV[3])}
"""
_KEEP = "redis.call('ZADD', leases, 'XX', now + lease, ticket)"


class _RedisList:
    """In one step a message leaves its list for a hash, under a lease. Any consumer takes one whose lease has gone."""

    def __init__(self, client: Any, lease_seconds: float) -> None:
        self._client, self._lease_ms = client, max(1_000, round(lease_seconds * 1_000))
        self._take, self._keep = (client.register_script(_PRELUDE + script) for script in (_TAKE, _KEEP))
        self._ticket = b""

    def take(self) -> Envelope | None:
        taken = self._take([_HELD, _LEASES, _READER, *_LISTS], [uuid.uuid4().hex, self._lease_ms, LARGEST_ENVELOPE + 1])
        if not taken:
            self._wait()
            return None
        self._ticket, body = taken
        return Envelope(body)

    def keep(self) -> None:
        self._keep([_HELD, _LEASES, _READER], [self._ticket, self._lease_ms])

    def remove(self) -> None:
        # Not a transaction, which a full Redis refuses. A lease with no message is dropped when it is next taken.
        self._client.pipeline(transaction=False).hdel(_HELD, self._ticket).zrem(_LEASES, self._ticket).execute()

    def give_back(self) -> None:
        self._client.zadd(_LEASES, {self._ticket: 0}, xx=True)

    def backlog(self) -> Backlog:
        messages = self._client.hlen(_HELD) + sum(map(self._client.llen, _LISTS))
        return Backlog(messages, bool(self._client.exists(_READER)))

    def _wait(self) -> None:
        """A script cannot wait for a message. Moving the last one to where it is does, and changes nothing."""
        try:
            self._client.blmove(TRIGGER_QUEUE, TRIGGER_QUEUE, _WAIT_SECONDS, "RIGHT", "RIGHT")
        except OutOfMemoryError:
            time.sleep(_WAIT_SECONDS)


def _readable_properties(frame: bytes, offset: int) -> Any:
    """py-amqp raises on a header that is not UTF-8, or a time in milliseconds. That message would block the queue."""
    try:
        return serialization.decode_properties_basic(frame, offset)
    except Exception:
        return {}, len(frame)


class _AmqpQueue:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._channel: Any = None
        self._arrived: deque[Any] = deque()
        self._tag = 0

    def take(self) -> Envelope | None:
        if self._channel is None:
            self._subscribe()
        if not self._arrived:
            self._listen(_WAIT_SECONDS)
        if not self._arrived:
            return None
        message = self._arrived.popleft()
        self._tag = message.delivery_tag
        return Envelope(bytes(message.body or b""), message.headers or {}, message.properties.get("content_type"))

    def keep(self) -> None:
        self._listen(0.01)

    def remove(self) -> None:
        self._channel.basic_ack(self._tag)

    def give_back(self) -> None:
        """Closing the channel does it, and unlike a rejection brings no next message."""
        self._channel.close()
        self._channel = None

    def backlog(self) -> Backlog:
        found = self._find()
        return Backlog(found.message_count, found.consumer_count > 0) if found else Backlog(0, False)

    def _find(self) -> Any:
        with suppress(NotFound), self._connection.channel() as channel:
            return channel.queue_declare(TRIGGER_QUEUE, passive=True)
        return None

    def _subscribe(self) -> None:
        channel = self._channel = self._connection.channel()
        channel.auto_decode = False
        decoders: dict[int, Any] = serialization.PROPERTY_CLASSES
        decoders[spec.Basic.CLASS_ID] = _readable_properties
        if self._find() is None:  # Whoever declared it first may have made it a quorum queue.
            channel.queue_declare(TRIGGER_QUEUE, durable=True, auto_delete=False)
        # The clock for an acknowledgement runs from delivery, so no message waits here behind another.
        channel.basic_qos(prefetch_size=0, prefetch_count=1, a_global=False)
        channel.basic_consume(TRIGGER_QUEUE, callback=self._arrived.append)

    def _listen(self, seconds: float) -> None:
        with suppress(TimeoutError):
            self._connection.drain_events(timeout=seconds)
        self._connection.heartbeat_check()
