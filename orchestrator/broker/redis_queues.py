"""Celery's queues as the lists that Redis holds."""

import base64
from typing import Any

from orchestrator_client import values


def redis_lists(channel: Any, name: str) -> list[str]:
    """A queue's keys, most urgent first. Celery gives each priority a list, and names it by the transport options."""
    lists = [f"{name}{channel.sep}{step}" if step else name for step in channel.priority_steps]
    return [channel.global_keyprefix + each for each in lists]


class RedisSender:
    """Pushes tasks in kombu's envelope. Through kombu's own producer, sending one costs twice as much."""

    def __init__(self, channel: Any) -> None:
        from redis import Redis  # Slow to import, and RabbitMQ does without.

        self._channel = channel
        self._client = Redis(connection_pool=channel.pool)  # Not kombu's client, which would add the key prefix again.

    def send(self, queue: str, tasks: list[Any]) -> None:
        """Takes what Celery's `as_task_v2` returns."""
        self._client.lpush(redis_lists(self._channel, queue)[0], *(_envelope(queue, task) for task in tasks))

    def close(self) -> None:
        """A later `send` connects again."""
        self._client.connection_pool.disconnect(inuse_connections=False)


def _envelope(queue: str, task: Any) -> str:
    # The default exchange: once Redis has lost its data, messages to a named one vanish.
    route = {"exchange": "", "routing_key": queue}
    delivery = {"delivery_mode": 2, "delivery_info": route, "delivery_tag": task.headers["id"], "priority": 0}
    return values.dumps(
        {
            "body": base64.b64encode(values.dumps(task.body).encode()).decode(),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": task.headers,
            "properties": task.properties | delivery | {"body_encoding": "base64"},
        }
    )
