"""What the checks report: a location in the document, and what is wrong there."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from orchestrator_client.errors import InvalidWorkflow

Location = tuple[str | int, ...]

# Checking stops at these counts, since a longer list is of no use and could take long to make.
MOST_FAULTS = 200
MOST_WARNINGS = 50
_MOST_CANDIDATES = 1_000


class Fault(NamedTuple):
    """A reason to refuse a document, or to warn of it."""

    location: Location
    message: str

    @property
    def path(self) -> str:
        return path_of(self.location)

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.location else self.message


def path_of(location: Iterable[str | int]) -> str:
    """Such as `nodes[2].config.prompt`."""
    return "".join(map(path_step, location)).removeprefix(".")


def path_step(key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    return f".{key}" if key and key.isprintable() and len(key) <= 80 else f"[{quoted(key)}]"


def quoted(text: object) -> str:
    """A user's text, on one line and cut short."""
    return repr(f"{text[:79]}…" if isinstance(text, str) and len(text) > 80 else text)


def nearest(name: str, known: Collection[str]) -> str:
    """The end of a message that suggests a known name, if one is close."""
    if len(known) > _MOST_CANDIDATES:
        known = [each for each in known if each[:2] == name[:2]][:_MOST_CANDIDATES]
    by_lower = {each.lower()[:80]: each for each in sorted(known)}
    close = get_close_matches(name.lower()[:80], by_lower, n=1)
    return f"; did you mean {quoted(by_lower[close[0]])}?" if close else ""


def refusal(faults: Sequence[Fault]) -> InvalidWorkflow:
    count = "a fault" if len(faults) == 1 else f"{len(faults)} faults"
    lines = [f"The workflow has {count if len(faults) < MOST_FAULTS else f'at least {count}'}:"]
    lines += [f"  {fault}" for fault in faults]
    return InvalidWorkflow("\n".join(lines), [{"path": fault.path, "message": fault.message} for fault in faults])
