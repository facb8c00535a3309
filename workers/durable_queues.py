"""A queue, on either broker, that delivers a taken message again unless it is explicitly removed.

kombu's consumers will not do: on Redis they drop bare JSON, and keep a dead consumer's messages away for an hour.
"""

import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol

from amqp.exceptions import NotFound
from redis import Redis
from redis.exceptions import OutOfMemoryError

from orchestrator.broker.envelopes import Envelope
from orchestrator.broker.redis_queues import redis_lists
from orchestrator.engine import wiring
from orchestrator.engine.engine import Engine
from orchestrator.patches import amqp_properties

_WAIT_SECONDS = 0.5
_SOCKET_SECONDS = 5
_SHORTEST_HEARTBEAT_SECONDS = 5


@dataclass(frozen=True)
class Backlog:
    messages: int
    has_reader: bool


class DurableQueue(Protocol):
    def take(self) -> Envelope | None:
        """Waits briefly for the next message. One is held at a time."""

    def keep(self) -> None:
        """Tells the broker that its holder is alive."""

    def remove(self) -> None: ...

    def postpone(self) -> None:
        """Moves the message to the back of the queue."""

    def give_back(self) -> None: ...

    def backlog(self) -> Backlog: ...


@contextmanager
def connect(engine: Engine, name: str, largest: int | None = None) -> Iterator[DurableQueue]:
    """On Redis, a message of more than `largest` bytes is cut one byte after that."""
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
        yield _RedisList(connection.default_channel, name, lease, largest) if on_redis else _AmqpQueue(connection, name)
        connection.release()
    finally:
        connection.collect(socket_timeout=0.1)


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

    def __init__(self, channel: Any, name: str, lease_seconds: float, largest: int | None) -> None:
        # Not kombu's client, which adds the key prefix to some commands and not to others.
        self._client: Any = Redis(connection_pool=channel.pool)
        self._lists = redis_lists(channel, name)
        self._keys = [f"{channel.global_keyprefix}{name}:{part}" for part in ("held", "leases", "reader")]
        self._held, self._leases, self._reader = self._keys
        self._lease_ms = max(1_000, round(lease_seconds * 1_000))
        self._last_byte = -1 if largest is None else largest + 1
        self._take, self._keep = (self._client.register_script(_PRELUDE + script) for script in (_TAKE, _KEEP))
        self._ticket = b""

    def take(self) -> Envelope | None:
        taken = self._take([*self._keys, *self._lists], [uuid.uuid4().hex, self._lease_ms, self._last_byte])
        if not taken:
            self._wait()
            return None
        self._ticket, body = taken
        return Envelope(body)

    def keep(self) -> None:
        self._keep(self._keys, [self._ticket, self._lease_ms])

    def remove(self) -> None:
        # Not a transaction, which a full Redis refuses. A lease with no message is dropped when it is next taken.
        pipeline = self._client.pipeline(transaction=False)
        pipeline.hdel(self._held, self._ticket).zrem(self._leases, self._ticket).execute()

    def postpone(self) -> None:
        if message := self._client.hget(self._held, self._ticket):
            self._client.lpush(self._lists[-1], message)
        self.remove()

    def give_back(self) -> None:
        self._client.zadd(self._leases, {self._ticket: 0}, xx=True)

    def backlog(self) -> Backlog:
        messages = self._client.hlen(self._held) + sum(map(self._client.llen, self._lists))
        return Backlog(messages, bool(self._client.exists(self._reader)))

    def _wait(self) -> None:
        """Waits for a message, which a script cannot do, by moving the last item to where it already is."""
        try:
            self._client.blmove(self._lists[0], self._lists[0], _WAIT_SECONDS, "RIGHT", "RIGHT")
        except OutOfMemoryError:
            time.sleep(_WAIT_SECONDS)


class _AmqpQueue:
    def __init__(self, connection: Any, name: str) -> None:
        self._connection, self._name = connection, name
        self._channel: Any = None
        self._arrived: deque[Any] = deque()
        self._message: Any = None

    def take(self) -> Envelope | None:
        if self._channel is None:
            self._subscribe()
        if not self._arrived:
            self._listen(_WAIT_SECONDS)
        if not self._arrived:
            return None
        message = self._message = self._arrived.popleft()
        return Envelope(bytes(message.body or b""), message.headers or {}, message.properties.get("content_type"))

    def keep(self) -> None:
        self._listen(0.01)

    def remove(self) -> None:
        self._channel.basic_ack(self._message.delivery_tag)

    def postpone(self) -> None:
        self._channel.basic_publish(self._message, routing_key=self._name, confirm_timeout=_SOCKET_SECONDS)
        self.remove()

    def give_back(self) -> None:
        """Closes the channel, which requeues the message. A rejection would also deliver the next one."""
        self._channel.close()
        self._channel = None

    def backlog(self) -> Backlog:
        found = self._find()
        return Backlog(found.message_count, found.consumer_count > 0) if found else Backlog(0, False)

    def _find(self) -> Any:
        with suppress(NotFound), self._connection.channel() as channel:
            return channel.queue_declare(self._name, passive=True)
        return None

    def _subscribe(self) -> None:
        channel = self._channel = self._connection.channel()
        channel.auto_decode = False
        amqp_properties.install()
        if self._find() is None:  # Whoever declared it first may have made it a quorum queue.
            channel.queue_declare(self._name, durable=True, auto_delete=False)
        # The clock for an acknowledgement runs from delivery, so no message waits here behind another.
        channel.basic_qos(prefetch_size=0, prefetch_count=1, a_global=False)
        channel.basic_consume(self._name, callback=self._arrived.append)

    def _listen(self, seconds: float) -> None:
        """Frame by frame, because `drain_events` starts its timeout anew at each of the broker's heartbeats.

        If those came more often than the timeout it would never return, and we would send none of our own.
        """
        until = time.monotonic() + seconds
        with suppress(TimeoutError):
            while not self._arrived and (left := until - time.monotonic()) > 0:
                self._connection.connection.blocking_read(timeout=left)
        self._connection.heartbeat_check()
