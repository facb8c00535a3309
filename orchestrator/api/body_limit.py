"""Refuses a request body past the limit, without reading more of it than that."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.api.errors import refusal
from orchestrator_client import files, limits
from orchestrator_client.errors import TooLarge


def too_large(what: str) -> TooLarge:
    return TooLarge(f"{what} is larger than the limit of {limits.BODY_BYTES >> 20} MiB; pass large values by reference")


def _limit(path: str, headers: Headers) -> tuple[int, TooLarge]:
    if path == "/api/files":
        return limits.FILE_BYTES, files.too_large()
    if path.startswith("/dashboard/") and headers.get("content-type", "").startswith("multipart/form-data"):
        # The console reads such a body only from somebody whom it knows.
        return limits.FORM_BYTES, TooLarge(
            f"The form's files are larger than the limit of {limits.FORM_BYTES >> 20} MiB"
        )
    return limits.BODY_BYTES, too_large("The request's body")


class BodyLimit:
    """Starlette's own answers in plain text, and clients expect our error."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers, received = Headers(scope=scope), 0
        most, error = _limit(scope["path"], headers)

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > most:
                raise error
            return message

        if int(headers.get("content-length", 0)) > most:
            await refusal(error)(scope, receive, send)
        else:
            await self.app(scope, counted, send)
