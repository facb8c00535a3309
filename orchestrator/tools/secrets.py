"""Reading `{$secret.NAME}`, and keeping its value out of outputs, errors and logs."""

import base64
import functools
import json
import logging
import math
import os
import re
import threading
import traceback
from typing import Any

from orchestrator.tools.step import StepError
from orchestrator_client.language import templates
from orchestrator_client.values import Json

VARIABLE_PREFIX = "ORCHESTRATOR_SECRET_"
REDACTED = "[redacted]"
# Anything shorter would turn up in ordinary text by chance.
_SHORTEST_BASE64 = 8

# Every secret that this process has read. It only grows, since a tool's threads may log after its step has ended.
_known_secrets: frozenset[str] = frozenset()
_lock = threading.Lock()


def read(template: Json) -> dict[str, str]:
    """The secrets that the template names, by path. From now on no log record holds them."""
    found = {}
    for path in templates.paths(template):
        if path.startswith(templates.SECRET_PREFIX):
            variable = VARIABLE_PREFIX + path.removeprefix(templates.SECRET_PREFIX)
            if not (value := os.environ.get(variable)):
                message = f"The template reads {{{path}}}, but {variable} is not set on this worker"
                raise StepError(message, permanent=True)
            found[path] = value
    if not _known_secrets.issuperset(found.values()):
        _keep_out_of_logs(frozenset(found.values()))
    return found


def redact(value: Json, secrets: frozenset[str]) -> Json:
    if not secrets:
        return value
    pattern = _pattern(secrets)

    def walk(part: Json) -> Json:
        if isinstance(part, str):
            return pattern.sub(REDACTED, part)
        if isinstance(part, dict):
            return {walk(key): walk(member) for key, member in part.items()}
        if isinstance(part, list):
            return [walk(member) for member in part]
        # A parameter's annotation may have turned a secret into a number.
        return REDACTED if type(part) in (int, float) and pattern.fullmatch(str(part).removesuffix(".0")) else part

    return walk(value)


@functools.lru_cache(maxsize=256)
def _pattern(secrets: frozenset[str]) -> re.Pattern[str]:
    # Longest first, as one secret may start with another. Letter case is ignored, as in host names and %2f.
    texts = sorted((secret.strip() or secret for secret in secrets), key=len, reverse=True)
    forms = [*texts, *(form for text in texts for form in _in_base64(text) if len(form) >= _SHORTEST_BASE64)]
    return re.compile("|".join("".join(map(_spellings, form)) for form in forms), re.IGNORECASE)


def _in_base64(text: str) -> set[str]:
    """The base64 of the text at each of its three alignments in a longer one, as a password is in a Basic header."""
    data = text.encode(errors="surrogateescape")
    return {
        encode(bytes(lead) + data).decode()[math.ceil(lead * 8 / 6) : (lead + len(data)) * 8 // 6]
        for lead in range(3)
        for encode in (base64.b64encode, base64.urlsafe_b64encode)
    }


def _spellings(character: str) -> str:
    """Matches the character as it is, or as a URL, JSON or `repr` writes it. Encoders differ in which they escape."""
    if character.isascii() and character.isalnum():
        return character
    encoded = character.encode(errors="surrogateescape")
    forms = {
        character,
        "".join(f"%{byte:02x}" for byte in encoded),
        f"\\u{ord(character):04x}",
        json.dumps(character)[1:-1],
        repr(character)[1:-1],
        repr(encoded)[2:-1],
        {" ": "+", "/": "\\/", "'": "\\'"}.get(character, character),
    }
    return f"(?:{'|'.join(map(re.escape, sorted(forms, key=len, reverse=True)))})"


def _keep_out_of_logs(secrets: frozenset[str]) -> None:
    global _known_secrets
    with _lock:
        first = not _known_secrets
        _known_secrets |= secrets
    if not first:
        return
    # Unlike a filter, the factory sees the records of every logger, whichever handlers are added later.
    make_record = logging.getLogRecordFactory()

    def make_redacted_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        _redact_record(record, _pattern(_known_secrets))
        return record

    logging.setLogRecordFactory(make_redacted_record)


def _redact_record(record: logging.LogRecord, pattern: re.Pattern[str]) -> None:
    if pattern.search(_message(record)) and isinstance(record.args, tuple):
        # Some formatters, such as uvicorn's, unpack the arguments, so keep them where that is enough.
        record.args = tuple(pattern.sub(REDACTED, arg) if isinstance(arg, str) else arg for arg in record.args)
    if pattern.search(message := _message(record)):
        record.msg, record.args = pattern.sub(REDACTED, message), ()
    if record.exc_info and pattern.search(text := "".join(traceback.format_exception(*record.exc_info))):
        record.exc_info, record.exc_text = None, pattern.sub(REDACTED, text).rstrip()


def _message(record: logging.LogRecord) -> str:
    try:
        return record.getMessage()
    except Exception:
        # A mistaken format must not raise in the caller. Logging prints these two in its own error report.
        return f"{record.msg!r} {record.args!r}"
