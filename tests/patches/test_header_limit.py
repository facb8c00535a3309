"""The server's HTTP parser holds no more of a request's head than the limit."""

import asyncio
from unittest.mock import Mock

import pytest
import uvicorn
from uvicorn.server import ServerState

from orchestrator.patches.uvicorn_header_limit import HEAD_BYTES, LimitedHttp


async def app(scope, receive, send):
    pass


def is_refused(start, filler):
    async def feed():
        transport = Mock(is_closing=lambda: False, get_extra_info=lambda *_: None)
        protocol = LimitedHttp(uvicorn.Config(app, log_config=None, lifespan="off"), ServerState(), {})
        protocol.connection_made(transport)
        for data in [start, *[filler * 1024] * (2 * HEAD_BYTES // 1024 // len(filler))]:
            protocol.data_received(data)
        return transport.close.called

    return asyncio.run(feed())


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"GET /", b"x"),
        (b"GET / HTTP/1.1\r\nName: ", b"x"),
        (b"GET / HTTP/1.1\r\n", b"A: b\r\n"),
        (b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nName: ", b"x"),
    ],
    ids=["address", "one header", "many headers", "trailer"],
)
def test_a_head_that_never_ends_is_refused(start, filler):
    assert is_refused(start, filler)


def test_a_body_does_not_count():
    assert not is_refused(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n", b"x")
