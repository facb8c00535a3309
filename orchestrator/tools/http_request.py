"""The `http_request` tool."""

import re
from typing import Annotated
from urllib.parse import quote, unquote, urlencode

import httpx2
from pydantic import Field

from orchestrator.alerts import outgoing_http
from orchestrator.core.step_errors import after_work
from orchestrator.tools.registry import tool
from orchestrator.tools.step import TRACE_HEADERS, Step, StepError
from orchestrator_client import limits, values
from orchestrator_client.errors import PermanentError
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject

_TOKEN = r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$"
# A placeholder for each value from the state, used to check which parts of the URL those values fall in.
_MARK = "\0"
# These redirects mean that the request was not carried out. 303 and 304 mean that it was, so they succeed.
_MOVED = (301, 302, 307, 308)


@tool
async def http_request(
    step: Step,
    url: Json,
    method: Annotated[str, Field(pattern=_TOKEN)] = "GET",
    headers: JsonObject | None = None,
    query: JsonObject | None = None,
    json: Json = None,
) -> JsonObject:
    target = _with_query(_fill_url(step.config.template["url"], step.inserts), query or {})
    sent = httpx2.Headers({"Idempotency-Key": step.request_key, **step.inserts.get(TRACE_HEADERS, {})})
    sent.update(dict(_header(name, value) for name, value in (headers or {}).items()))
    # Errors quote the template, since the filled URL may hold a secret in a form that we would not recognise.
    request = f"{method.upper()} {step.config.template['url']}"
    try:
        answer = await outgoing_http.request(method, target, headers=sent, json=json, read_at_most=limits.STATE_BYTES)
    except outgoing_http.NoAnswer as error:
        raise StepError(f"{request} got no answer: {error}") from None
    if answer.status in _MOVED:
        raise PermanentError(
            f"{request} was redirected ({answer.status}) to {answer.headers.get('location')}. "
            "Redirects are not followed; use the final URL."
        )
    if answer.status >= 400:
        raise StepError(
            f"{request} answered {answer.status}: {answer.text}", not answer.is_temporary, answer.retry_after
        )
    if answer.cut:
        cause = f"{request} answered with more than the limit of {limits.STATE_BYTES >> 20} MiB"
        raise PermanentError(after_work(cause))
    return {"response": {"status": answer.status, "body": _body(answer)}}


def _fill_url(template: Json, inserts: JsonObject) -> httpx2.URL:
    if not isinstance(template, str):
        raise PermanentError("The url must be text")
    secrets = {path: value.strip() for path, value in inserts.items() if path.startswith(templates.SECRET_PREFIX)}
    address, question_mark, query = template.strip().partition("?")
    encoded = {path: _encode(values.as_text(inserts[path])) for path in templates.paths(address) if path in inserts}
    marked = templates.fill(address, dict.fromkeys(encoded, _MARK) | secrets)
    filled = templates.fill(address, encoded | secrets)
    if not re.match(rf"https?://[^/?#{_MARK}]+(?:[/?#]|\Z)", marked, re.IGNORECASE):
        raise PermanentError(
            f"The url '{template}' must start with http:// or https:// and a host, written out or read from a secret. "
            "The state cannot choose the scheme, host or port."
        )
    for shape, segment in zip(marked.split("/"), filled.split("/"), strict=True):
        if _MARK in shape and unquote(segment.partition("#")[0]) in (".", ".."):
            raise PermanentError(f"A value from the state would put '{segment}' in the path of the url '{template}'")
    try:
        url = httpx2.URL(filled + question_mark + templates.fill(query, inserts, _encode))
    except httpx2.InvalidURL as error:
        # Its message quotes a part of the URL, which may be a part of a secret.
        raise PermanentError(f"The url '{template}' is not valid{'' if secrets else f': {error}'}") from None
    if not url.host or not 0 <= (url.port or 0) <= 65_535:
        raise PermanentError(f"The url '{template}' needs a host, and a port of at most 65535")
    return url


def _encode(text: str) -> str:
    return quote(text, safe="")


def _with_query(url: httpx2.URL, query: JsonObject) -> httpx2.URL:
    """Adds to the URL's own query, which httpx2's `params` would replace."""
    pairs = [
        (name, values.as_text(each))
        for name, value in query.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None
    ]
    return url.copy_with(query=b"&".join(filter(None, [url.query, urlencode(pairs).encode()]))) if pairs else url


def _header(name: str, value: Json) -> tuple[bytes, bytes]:
    if not re.fullmatch(_TOKEN, name):
        raise PermanentError(f"{name!r} cannot be the name of a header")
    text = values.as_text(value).strip()
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        raise PermanentError(f"The header '{name}' cannot hold a line break or another control character")
    return name.encode(), text.encode()


def _body(answer: outgoing_http.Answer) -> Json:
    media_type = answer.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type.endswith(("/json", "+json")):
        try:
            return values.parse(answer.text.removeprefix("\ufeff"))
        except values.NotJson:
            # The request has had its effect, so the step does not fail over the answer's form.
            pass
    return values.storable(answer.text)
