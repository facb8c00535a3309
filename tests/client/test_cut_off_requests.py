import pytest

from orchestrator_client import Client
from orchestrator_client.answers import Answer
from orchestrator_client.errors import Unavailable
from support.outside.services import HttpService, Reply

CUT_OFF = Reply(502, "Bad Gateway")


def test_ask_sends_its_request_again_when_a_proxy_says_that_the_server_stopped():
    with HttpService() as proxy, Client(proxy.url, retries=0) as client:
        approved = Answer.pending("r1", "").model_dump() | {"outcome": "success", "approved": True, "values": {}}
        proxy.replies = [CUT_OFF, Reply(201, {"id": "r1"}), Reply(200, approved)]
        assert client.ask("Refund?")
    first, second, _ = proxy.requests
    assert first.headers["idempotency-key"] == second.headers["idempotency-key"]


def test_ask_stops_sending_it_at_its_timeout():
    with HttpService(CUT_OFF) as proxy, Client(proxy.url, retries=0) as client, pytest.raises(Unavailable):
        client.ask("Refund?", timeout=0)
    assert len(proxy.requests) == 1
