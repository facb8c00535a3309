"""Tasks are pushed to Redis in an envelope that we write ourselves."""

import base64
import json
import uuid
from contextlib import closing

import redis

from orchestrator.broker.celery_broker import CeleryBroker, create_app
from orchestrator.broker.interface import Message
from orchestrator.settings import TransportOptions
from support.engines import REDIS_URL, require_server


def test_the_envelope_and_the_list_are_those_that_kombu_would_choose():
    require_server(REDIS_URL)
    prefix = f"{uuid.uuid4().hex}:"
    app = create_app(REDIS_URL, TransportOptions(global_keyprefix=prefix))
    with closing(CeleryBroker(app)) as broker, redis.Redis.from_url(REDIS_URL) as client:
        task = broker._node_task([Message("run-1", "mine", "réfund/pay", 30.5, is_first_claim=True)])
        broker._push("mine", [task])
        with broker.producer() as producer:
            sent = {"headers": task.headers, "serializer": "json", "delivery_mode": 2, **task.properties}
            producer.publish(task.body, routing_key="mine", **sent)
        ours, theirs = (json.loads(each) for each in client.rpop(f"{prefix}mine", 2))
    for envelope in (ours, theirs):
        assert envelope["properties"].pop("delivery_tag")
        envelope["body"] = json.loads(base64.b64decode(envelope["body"]))
    assert ours == theirs
