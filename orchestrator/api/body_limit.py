"""Refuses a request body past the limit, without reading more of it than that."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.api.errors import refusal
from orchestrator_client import limits
from orchestrator_client.errors import TooLarge


def too_large(what: str) -> TooLarge:
    return TooLarge(f"{what} is larger than the limit of {limits.BODY_BYTES >> 20} MiB; pass large values by reference")


class BodyLimit:
    """Starlette's own answers in plain text, and clients expect our error."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limits.BODY_BYTES:
                raise too_large("The request's body")
            return message

        if scope["type"] == "http" and int(Headers(scope=scope).get("content-length", 0)) > limits.BODY_BYTES:
            await refusal(too_large("The request's body"))(scope, receive, send)
        else:
            await self.app(scope, counted, send)
