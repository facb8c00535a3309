"""A backlog of triggers can fill Redis, which then refuses most writes. Reading them must still work."""

from contextlib import ExitStack

import pytest
import redis

from orchestrator.broker.interface import TRIGGER_QUEUE
from orchestrator.engine import wiring
from orchestrator.settings import Settings
from orchestrator.workers import durable_queues
from support.servers.fleets import Redis
from support.waiting import wait_until


def test_a_full_redis_is_drained_of_waiting_and_abandoned_messages():
    with ExitStack() as stack:
        server = stack.enter_context(Redis(stack))
        engine = wiring.build(Settings(database_url="postgresql://unused", broker_url=server.url, lease_seconds=1))
        client = stack.enter_context(redis.Redis.from_url(server.url))
        dead, live = (stack.enter_context(durable_queues.connect(engine, TRIGGER_QUEUE)) for _ in range(2))
        client.lpush(TRIGGER_QUEUE, "abandoned", "waiting")
        dead.take()
        client.config_set("maxmemory", 1)
        with pytest.raises(redis.exceptions.OutOfMemoryError):
            client.lpush(TRIGGER_QUEUE, "refused")
        taken = set()
        for _ in range(2):
            taken.add(wait_until(live.take).body)
            live.remove()
        assert (taken, live.backlog().messages) == ({b"abandoned", b"waiting"}, 0)
