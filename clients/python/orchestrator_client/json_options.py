"""Reads the JSON that a command's option is given."""

import sys
from pathlib import Path

from orchestrator_client import limits, values
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import Json, JsonObject


def json_value(text: str, option: str) -> Json:
    """An option's JSON. `@FILE` reads a file, and `-` standard input."""
    try:
        if text != "-" and not text.startswith("@"):
            return values.parse(text)
        with sys.stdin.buffer if text == "-" else Path(text[1:]).open("rb") as file:
            data = file.read(limits.BODY_BYTES + 1)
        if len(data) > limits.BODY_BYTES:
            raise InvalidRequest(f"{option} is larger than the limit of {limits.BODY_BYTES >> 20} MiB")
        return values.parse(data)
    except OSError as error:
        raise InvalidRequest(f"{option}: cannot read {text[1:]}: {error.strerror}") from None
    except values.NotJson as fault:
        raise InvalidRequest(f"{option}: {fault}") from None


def json_object(text: str | None, option: str) -> JsonObject | None:
    if text is None:
        return None
    value = json_value(text, option)
    if not isinstance(value, dict):
        raise InvalidRequest(f"""{option} must be a JSON object, such as '{{"amount": 50}}'""")
    return value
