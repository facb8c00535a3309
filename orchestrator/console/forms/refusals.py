"""Refusals in a reviewer's words. A schema's messages name keys and types, and the reader sees only labels."""

import re
from collections.abc import Mapping

from orchestrator_client.errors import InvalidRequest, OrchestratorError

_SCHEMA_REFUSAL = re.compile(r"The input does not fit [^:]*: (.*)", re.DOTALL)
FORMATS = {
    "date": "a date such as 2030-01-31",
    "date-time": "a time with its zone, such as 2030-01-31T17:00:00+01:00",
    "email": "an email address",
    "uri": "a whole address, such as https://example.com/page",
    "uuid": "a UUID",
}
_TYPES = {
    "integer": "a whole number",
    "number": "a number",
    "string": "text",
    "boolean": "yes or no",
    "array": "a list",
    "object": "a JSON object",
}
# What jsonschema says of a value, and what we say of its field.
_WORDINGS = [
    (r"True was expected|False is not one of \[True\]", "must be ticked"),
    (r"(.*) was expected", r"must be \1"),
    (r".* is greater than the maximum of (\S+)", r"must be at most \1"),
    (r".* is less than the minimum of (\S+)", r"must be at least \1"),
    (r".* is greater than or equal to the maximum of (\S+)", r"must be less than \1"),
    (r".* is less than or equal to the minimum of (\S+)", r"must be more than \1"),
    (r".* is not a multiple of (\S+)", r"must be a multiple of \1"),
    (r".* should be non-empty", "cannot be empty"),
    (r"\[.*\] is too short", "needs more entries"),
    (r"\[.*\] is too long", "has too many entries"),
    (r".* is too (short|long)", r"is too \1"),
    (r".* is not one of .*", "must be one of its choices"),
    (r".* does not match .*", "is not written in the expected way"),
    *((f".* is not of type '{name}'.*", f"must be {words}") for name, words in _TYPES.items()),
    *((f".* is not an? '{name}'", f"must be {words}") for name, words in FORMATS.items()),
]
# What the API says to programmers, and what a page says instead.
_REWORDED = [
    (r"There is no (run|workflow) '[^']*'\. `orchestrator .*", r"There is no such \1, or you may not see it"),
    (r"Activation '[^']*' (was closed by .*?) \(\w+\); look .*", r"This request \1"),
    (r"(Activation '[^']*' is no longer|The run has no activation) .*", "This request is no longer open"),
    (r"Refused at gate '[^']*': (.*?)(?: \(it asks: .*\))?\.", r"You cannot decide this: \1"),
    (r"A decision about a subject needs a reason", "This decision needs a reason"),
]


def for_people(message: str) -> str:
    """Without ids and terminal commands, which mean nothing to somebody at a browser."""
    for pattern, wording in _REWORDED:
        if found := re.fullmatch(pattern, message, re.DOTALL):
            return found.expand(wording)
    return message


def by_label(error: OrchestratorError, labels: Mapping[str, str]) -> OrchestratorError:
    """`labels` has each field's, by its key. Any other refusal comes back as it is."""
    found = _SCHEMA_REFUSAL.fullmatch(error.message)
    if not (found and labels):
        return error
    starts = "|".join(re.escape(start) for key in labels for start in (f"{key}: ", f"{key!r} is a required"))
    faults = re.split(f"; (?={starts})", found[1])
    return InvalidRequest("; ".join(_reworded(fault, labels) for fault in faults))


def about(label: str, cause: str) -> str:
    for pattern, wording in _WORDINGS:
        if found := re.fullmatch(pattern, cause, re.DOTALL):
            return f"{label} {found.expand(wording)}"
    return f"{label}: {cause}"


def _reworded(fault: str, labels: Mapping[str, str]) -> str:
    for key, label in labels.items():
        if fault.startswith(required := f"{key!r} is a required property"):
            return f"{label} is required{fault.removeprefix(required)}"
        if fault.startswith(f"{key}: "):
            return about(label, fault.removeprefix(f"{key}: "))
    return fault
