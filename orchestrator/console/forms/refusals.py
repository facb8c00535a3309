"""Refusals in a reviewer's words. A schema's messages name keys and types, and the reader sees only labels."""

import re
from collections.abc import Mapping

from orchestrator_client import durations
from orchestrator_client.errors import InvalidRequest, OrchestratorError

_SCHEMA_REFUSAL = re.compile(r"The (?:input|change) does not fit [^:]*: (.*)", re.DOTALL)
_TIMEOUT = re.compile(r"(?<=imed out after )(\d{3,10}(?:\.\d+)?) seconds")
_FORMATS = {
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
    *((f".* is not an? '{name}'", f"must be {words}") for name, words in _FORMATS.items()),
]
# What the API says to programmers, and what a page says instead.
_REWORDED = [
    (r"There is no (run|workflow) '[^']*'\. `orchestrator .*", r"There is no such \1, or you may not see it"),
    (r"Activation '[^']*' (was closed by .*?) \(\w+\); look .*", r"This request \1"),
    (r"(Activation '[^']*' is no longer|The run has no activation) .*", "This request is no longer open"),
    (r"Refused at gate '[^']*': (.*?)(?: \(it asks: .*\))?\.", r"You cannot decide this: \1"),
    (r"(There is no user '.*')\. `orchestrator .*", r"\1. Check how the name is spelt"),
    (r"There is no key with that id\. .*", "That key has been revoked already"),
    (r"There is no such delegation, or it is over\. .*", "That delegation is over already"),
    (r"There is no failed alert .*", "That alert is no longer failing. It may be on its way again already"),
    (r"(.* already stands in for .* then); end dlg_\w+ first", r"\1; end that delegation first"),
    (r"The run has already ended \((\w+)\), so .*", "The run has already ended, so there is nothing to cancel"),
    (r"Only a failed run can be resumed, .*", "This run is not failed now, so there is nothing to resume or repair"),
    (r"That cursor is not from this list.*", "That address is not a page of this list. Start from its first page"),
    (r"A decision about a subject needs a reason", "This decision needs a reason"),
]


def no_button() -> InvalidRequest:
    return InvalidRequest("The form did not say what to do; press one of its buttons")


def for_people(message: str) -> str:
    """Without ids and terminal commands, which mean nothing to somebody at a browser."""
    for pattern, wording in _REWORDED:
        if found := re.fullmatch(pattern, message, re.DOTALL):
            return found.expand(wording)
    message = re.sub(r"\bits ancestor [0-9a-f]{24}\b", "a run above it", message)
    return _TIMEOUT.sub(lambda found: durations.roughly(float(found[1])), message)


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
