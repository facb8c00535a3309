"""Templates: `{name}` and `{name.key.0}` inside the strings of a JSON value.

Filling takes two steps. `resolve` reads the state when a node is enqueued, and `fill` puts the values in.
The worker adds secrets between the two, so that they are never stored and inserted text is never expanded.
"""

import re
from collections.abc import Callable, Iterator, Mapping

from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language.reads import IsBlank, never_blank
from orchestrator_client.values import Json, JsonObject

RUN_ID = "$run_id"
IDEMPOTENCY_KEY = "$idempotency_key"
NOW = "$now"
REQUESTED_BY = "$requested_by"
SECRET_PREFIX = "$secret."
# `{$gate.ID.by}` and the like.
GATE_PREFIX = "$gate."
GATE_FIELDS = ("by", "at", "reason", "outcome", "receipt")

# A name that starts with a digit needs a letter too, so that a pattern's `\d{3}` stays plain text.
_PATH = r"\$?(?!\d++\})\w[\w-]*+(?:\.[\w-]++)*+"
_PLACEHOLDER = re.compile(rf"\{{\{{(?P<escaped>{_PATH})\}}\}}|\{{(?P<path>{_PATH})\}}")


def paths(template: Json) -> Iterator[str]:
    """What each placeholder names, in order."""
    if isinstance(template, str):
        yield from (found["path"] for found in _PLACEHOLDER.finditer(template) if found["path"])
    elif isinstance(template, dict | list):
        for member in template.values() if isinstance(template, dict) else template:
            yield from paths(member)


def lone_path(template: Json) -> str | None:
    """What the template names, if it is one placeholder and nothing else."""
    return found["path"] if isinstance(template, str) and (found := _PLACEHOLDER.fullmatch(template)) else None


def gate_field(path: str) -> tuple[str, str] | None:
    """The gate's id and the field, if the path is one such as `$gate.review.by`."""
    gate_id, _, field = path.removeprefix(GATE_PREFIX).partition(".")
    return (gate_id, field) if path.startswith(GATE_PREFIX) and field in GATE_FIELDS else None


def state_keys(template: Json) -> frozenset[str]:
    return frozenset(path.partition(".")[0] for path in paths(template) if not path.startswith("$"))


def resolve(template: Json, state: Mapping[str, Json], is_blank: IsBlank = never_blank) -> JsonObject:
    """The value of each path that the template reads from the state."""
    return {path: _look_up(path, state, is_blank) for path in paths(template) if not path.startswith("$")}


def fill(template: Json, inserts: Mapping[str, Json], escape: Callable[[str], str] | None = None) -> Json:
    """Puts `inserts` in by path. A placeholder that has none stays. `escape` is applied to each inserted text."""
    return _Filling(inserts, escape).walk(template)


class _Filling:
    """A class, since a nested function that calls itself would keep the inserts until the next garbage collection."""

    def __init__(self, inserts: Mapping[str, Json], escape: Callable[[str], str] | None) -> None:
        self._inserts, self._escape, self._room = inserts, escape, limits.STATE_BYTES

    def walk(self, part: Json) -> Json:
        if isinstance(part, dict):
            return {key: self.walk(member) for key, member in part.items()}
        if isinstance(part, list):
            return [self.walk(member) for member in part]
        if not isinstance(part, str):
            return part
        if not self._escape and (path := lone_path(part)) and path in self._inserts:
            self._spend(values.size(self._inserts[path]))
            return self._inserts[path]
        return _PLACEHOLDER.sub(self._replace, part)

    def _replace(self, found: re.Match[str]) -> str:
        if found["escaped"]:
            return f"{{{found['escaped']}}}"
        if found["path"] not in self._inserts:
            return found.group()
        text = values.as_text(self._inserts[found["path"]])
        self._spend(len(text))
        return self._escape(text) if self._escape else text

    def _spend(self, length: int) -> None:
        self._room -= length
        if self._room < 0:
            raise EvaluationError(f"The filled template is larger than the limit of {limits.STATE_BYTES >> 20} MiB")


def _look_up(path: str, state: Mapping[str, Json], is_blank: IsBlank) -> Json:
    name, *keys = path.split(".")
    if name not in state:
        if is_blank((name,)):
            return None
        raise EvaluationError(f"The template reads {{{path}}}, but the state has no '{name}'")
    value = state[name]
    for key in keys:
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and re.fullmatch(r"[0-9]{1,9}", key) and int(key) < len(value):
            value = value[int(key)]
        elif is_blank((*name.split("."), key)):
            return None
        else:
            raise EvaluationError(f"The template reads {{{path}}}, but '{name}' has no '{key}'")
        name = f"{name}.{key}"
    return value
