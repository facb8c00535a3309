"""The object that stands for a stored file in JSON: `{"$file": ID, "name", "size", "sha256"}`."""

import re
from collections.abc import Iterator
from typing import TypeGuard

from orchestrator_client import limits, values
from orchestrator_client.errors import InvalidRequest, TooLarge
from orchestrator_client.values import Json, JsonObject

KEY = "$file"
# Every JSON text that holds a file has this in it, so a text without it needs no closer look.
MARK = f'"{KEY}"'

_FIELD_TYPES = {KEY: str, "name": str, "size": int, "sha256": str}
_ID = re.compile("file_[0-9a-f]{32}")
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def is_file(value: object) -> TypeGuard[JsonObject]:
    """Whether the value has the form of a file. Only the server knows whether it was issued."""
    return (
        isinstance(value, dict)
        and value.keys() == _FIELD_TYPES.keys()
        and all(type(value[field]) is kind for field, kind in _FIELD_TYPES.items())
    )


def is_id(value: object) -> bool:
    return isinstance(value, str) and bool(_ID.fullmatch(value))


def id_of(file: object) -> str:
    if not is_file(file):
        raise InvalidRequest(f"This is not a file. A file is an object with the keys {', '.join(_FIELD_TYPES)}.")
    return str(file[KEY])


def mentioned(value: Json) -> list[JsonObject]:
    """Every object in the value that has the key `$file`, whether or not it has the form of a file."""
    return list(_with_key(value)) if MARK in values.dumps(value) else []


def claimed(value: Json) -> list[JsonObject]:
    """Those with the form or the id of one of our files. Another service may use the key `$file` for something else."""
    return [each for each in mentioned(value) if is_file(each) or is_id(each[KEY])]


def not_among(wanted: list[JsonObject], source: Json) -> list[JsonObject]:
    """Those of the objects that the source does not have anywhere."""
    known = set(map(values.digest, mentioned(source))) if wanted else set()
    return [each for each in wanted if values.digest(each) not in known]


def _with_key(value: Json) -> Iterator[JsonObject]:
    if isinstance(value, dict) and KEY in value:
        yield value
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _with_key(member)


def checked_name(name: str) -> str:
    """The name without its folders."""
    name = re.split(r"[/\\]", name)[-1].strip()
    if name in ("", ".", "..") or len(name) > limits.FILE_NAME_CHARACTERS or _CONTROL_CHARACTER.search(name):
        raise InvalidRequest(
            f"A file needs a name of 1 to {limits.FILE_NAME_CHARACTERS} characters, with no control characters"
        )
    return name


def check_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise too_large()


def too_large() -> TooLarge:
    return TooLarge(f"The file is larger than the limit of {limits.FILE_BYTES >> 20} MiB")
