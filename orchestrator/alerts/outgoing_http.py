"""Outgoing HTTP for channels and tools: bounded, and with no URL in a log, since a URL may be a secret."""

import asyncio
import email.utils
import functools
import logging
import re
import ssl
import time
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2

from orchestrator.alerts.failures import DeliveryError, MessageRefused, SetupRefused

# Covers the whole request, so a server that answers very slowly is cut off too.
DELIVERY_SECONDS = 15.0
_ANSWER_BYTES = 16_384

_inside_our_request = ContextVar("inside_our_request", default=False)
logging.getLogger("httpx2").addFilter(lambda record: not _inside_our_request.get())


class NoAnswer(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx2.Headers
    text: str
    cut: bool
    """Whether the body was longer than `read_at_most`, and so is incomplete."""

    @property
    def is_temporary(self) -> bool:
        return is_temporary(self.status)

    @property
    def retry_after(self) -> float | None:
        text = self.headers.get("retry-after", "")
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
            return float(text)
        try:
            return max(0.0, email.utils.parsedate_to_datetime(text).timestamp() - time.time())
        except (ValueError, OverflowError):
            return None


def is_temporary(status: int) -> bool:
    """Whether a request that failed with this status may succeed if it is sent again."""
    return status >= 500 or status in (408, 429)


async def request(method: str, url: httpx2.URL | str, *, read_at_most: int, **options: Any) -> Answer:
    """Has no timeout: the caller sets one around it."""
    token = _inside_our_request.set(True)
    try:
        # A new client each time, so that workflows share no cookies and forked workers share no sockets.
        async with (
            httpx2.AsyncClient(verify=tls_context(), timeout=None) as client,
            client.stream(method, url, **options) as response,
        ):
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > read_at_most:
                    break
            text = body.decode(response.encoding or "utf-8", errors="replace")
            return Answer(response.status_code, response.headers, text, cut=len(body) > read_at_most)
    except httpx2.HTTPError as error:
        raise NoAnswer(f"{type(error).__name__}: {error}".removesuffix(": ")) from None
    finally:
        _inside_our_request.reset(token)


def post(service: str, url: str, **options: Any) -> None:
    asyncio.run(deliver(service, url, **options))


async def deliver(
    service: str,
    url: str,
    *,
    refusals: Collection[int],
    busy: Collection[int] = (),
    read_at_most: int = _ANSWER_BYTES,
    **options: Any,
) -> Answer:
    """Posts a message. `refusals` are the statuses that mean a bad message, and `busy` those that mean try again."""
    try:
        answer = await asyncio.wait_for(request("POST", url, read_at_most=read_at_most, **options), DELIVERY_SECONDS)
    except TimeoutError:
        raise DeliveryError(f"{service} did not answer within {DELIVERY_SECONDS:g} seconds") from None
    except NoAnswer as error:
        raise DeliveryError(f"{service} could not be reached: {error}") from None
    if 200 <= answer.status < 300:
        return answer
    message = f"{service} answered {answer.status}: {_excerpt(answer.text, url, options.get('headers', {}))}"
    if answer.is_temporary or answer.status in busy:
        # A 429 without Retry-After still pauses the channel for a second.
        raise DeliveryError(message, answer.retry_after or (1.0 if answer.status == 429 else None))
    raise MessageRefused(message) if answer.status in refusals else SetupRefused(message)


@functools.cache
def tls_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _excerpt(text: str, url: str, headers: dict[str, str]) -> str:
    """The start of an error page, without what it may echo of our URL and key."""
    parts = re.split(r"[/?&=:@# ]", f"{url} {headers.get('Authorization', '')}")
    for part in sorted(parts, key=len, reverse=True):
        if len(part) >= 4:
            text = text.replace(part, "…")
    return " ".join(text.split())[:300] or "(no text)"
