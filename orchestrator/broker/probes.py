"""What `doctor` asks of a broker that answers."""

from typing import Any

from redis import Redis
from redis.exceptions import OutOfMemoryError, ReadOnlyError

from orchestrator.broker.celery_broker import CeleryBroker
from orchestrator.broker.interface import RESULT_QUEUE, TRIGGER_QUEUE
from orchestrator.broker.redis_queues import redis_lists

# No queue has this name, so RabbitMQ confirms the message and drops it.
_PROBE = "orchestrator.triggers:probe"
_CONFIRM_SECONDS = 5
# A broker that is also a large cache is searched only in part.
_MOST_SCANS, _KEYS_PER_SCAN = 100, 1_000


def why_unwritable(broker: CeleryBroker) -> str | None:
    with broker.producer() as producer:
        try:
            if producer.connection.transport.driver_type == "redis":
                producer.channel.client.set(_PROBE, 1, px=1)
            else:
                for _ in range(2):  # During an alarm, RabbitMQ blocks a connection only after its first message.
                    producer.publish(b"", routing_key=_PROBE, confirm_timeout=_CONFIRM_SECONDS)
        except (OutOfMemoryError, ReadOnlyError) as error:
            return str(error).rstrip(".")
        except TimeoutError:
            return "it confirmed no message, as happens during a memory or disk alarm"
    return None


def unread_lists(broker: CeleryBroker) -> list[str]:
    """Redis lists that were meant for us, but named by other transport options than ours."""
    with broker.producer() as producer:
        if producer.connection.transport.driver_type != "redis":
            return []
        channel, names = producer.channel, (TRIGGER_QUEUE, RESULT_QUEUE)
        client: Any = Redis(connection_pool=channel.pool)  # Without the key prefix.
        cursor, found = 0, set()
        for _ in range(_MOST_SCANS):
            cursor, keys = client.scan(cursor, "*orchestrator.*", _KEYS_PER_SCAN, "list")
            found |= {key.decode(errors="replace") for key in keys}
            if not cursor:
                break
        ours = {key for name in names for key in redis_lists(channel, name)}
        return sorted(key for key in found - ours if any(name in key for name in names))
