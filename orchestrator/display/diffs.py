"""Changes line by line: read from a unified diff, or worked out between two values."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from orchestrator_client.values import Json

# difflib takes quadratic time or worse. Past this many lines, all between the first and last change counts as replaced.
_MOST_COMPARED_LINES = 500
_CONTEXT_LINES = 3
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")


@dataclass(frozen=True)
class Line:
    # A note is any line that is not part of the file, such as a hunk's heading or a change of mode.
    kind: Literal["added", "removed", "same", "note"]
    text: str
    old_number: int | None = None
    new_number: int | None = None

    @property
    def sign(self) -> str:
        return {"added": "+", "removed": "-", "same": " ", "note": ""}[self.kind]


@dataclass
class File:
    name: str = ""
    lines: list[Line] = field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)


def read(text: str) -> list[File]:
    """No line is lost, even from a diff that is malformed or was cut short: a reviewer signs all of it."""
    files, lines = [File()], text.removesuffix("\n").split("\n")
    old = new = old_left = new_left = 0
    index, in_git_header = 0, False
    while index < len(lines):
        line, index = lines[index].removesuffix("\r"), index + 1
        in_hunk = old_left > 0 or new_left > 0
        if line.startswith("diff --git "):
            files.append(File(line.removeprefix("diff --git ")))
            old_left, new_left, in_git_header = 0, 0, True
        elif not in_hunk and line.startswith("--- ") and index < len(lines) and lines[index].startswith("+++ "):
            files += [] if in_git_header else [File()]
            files[-1].name, index, in_git_header = _name(line, lines[index]), index + 1, False
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            files[-1].lines.append(Line("note", line))
            in_git_header = False
        elif line.startswith("+"):
            files[-1].lines.append(Line("added", line[1:], None, new if in_hunk else None))
            new, new_left = new + 1, new_left - 1
        elif line.startswith("-"):
            files[-1].lines.append(Line("removed", line[1:], old if in_hunk else None))
            old, old_left = old + 1, old_left - 1
        elif in_hunk and line[:1] in ("", " "):
            files[-1].lines.append(Line("same", line[1:], old, new))
            old, new, old_left, new_left = old + 1, new + 1, old_left - 1, new_left - 1
        else:
            files[-1].lines.append(Line("note", line))
    return [each for each in files if each.name or each.lines]


def between(before: Json, after: Json) -> list[File]:
    """Empty if nothing differs. Anything but two texts is compared as JSON, a key to a line."""
    as_json = not (isinstance(before, str | None) and isinstance(after, str))
    old, new = (_lines(value, as_json=as_json) for value in (before, after))
    lines = list(_changes(old, new))
    return [File(lines=lines)] if lines else []


def _name(old_line: str, new_line: str) -> str:
    old, new = (re.sub("^[ab]/", "", line[4:].partition("\t")[0].strip()) for line in (old_line, new_line))
    if "/dev/null" in (old, new):
        return f"{new} (new)" if old == "/dev/null" else f"{old} (deleted)"
    return new if old == new else f"{old} → {new}"


def _lines(value: Json, *, as_json: bool) -> list[str]:
    if value is None:
        return []
    return (json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False) if as_json else value).split("\n")


def _changes(old: list[str], new: list[str]) -> Iterator[Line]:
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    if old == new:
        return
    start, spare = max(0, head - _CONTEXT_LINES), max(0, tail - _CONTEXT_LINES)
    old, new = old[start : len(old) - spare], new[start : len(new) - spare]
    if max(len(old), len(new)) > _MOST_COMPARED_LINES:
        groups = [[("replace", 0, len(old), 0, len(new))]]
    else:
        groups = [[*group] for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES)]
    for group in groups:
        if first := start + group[0][3]:
            yield Line("note", f"From line {first + 1:,}")
        for action, old_from, old_to, new_from, new_to in group:
            if action == "equal":
                for at, new_at in zip(range(old_from, old_to), range(new_from, new_to), strict=True):
                    yield Line("same", old[at], start + at + 1, start + new_at + 1)
            else:
                yield from (Line("removed", old[at], start + at + 1) for at in range(old_from, old_to))
                yield from (Line("added", new[at], None, start + at + 1) for at in range(new_from, new_to))


def _common_start(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(old), len(new)))
