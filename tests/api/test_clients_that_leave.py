import asyncio

from orchestrator.api.app import create_app
from orchestrator.engine.identity import api_keys


def test_a_client_that_leaves_before_its_body_is_no_fault_of_the_servers(bench):
    key = api_keys.create(bench.engine, bench.admin, "admin").token
    headers = [(b"host", b"127.0.0.1"), (b"authorization", f"Bearer {key}".encode()), (b"content-length", b"50")]
    request = {"type": "http", "method": "POST", "path": "/api/rpc", "query_string": b"", "headers": headers}
    sent = []

    async def receive():
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    asyncio.run(create_app(bench.engine, dev=False)(request, receive, send))
    assert sent[0]["status"] == 422
