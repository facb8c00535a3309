"""A document built from tokens, which remembers the line of each of its parts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.definition.checks.faults import path_step, quoted
from orchestrator.definition.reading.tokens import QUOTE_IT, TOO_DEEP, Token, Unreadable
from orchestrator_client import limits, values
from orchestrator_client.values import Json

TOO_LARGE = f"the document is larger than the limit of {limits.BODY_BYTES >> 20} MiB"


@dataclass
class Source:
    document: Json = None
    _first_line: int = 1
    _lines: dict[int, dict[str | int, int]] = field(default_factory=dict)
    """By each container's `id()`, the lines of its members."""
    changed_digits: dict[tuple[int, str | int], str] = field(default_factory=dict)
    """By a container's `id()` and a member's key, how an unquoted number was written, if it reads differently."""

    def line_of(self, path: str) -> int:
        """The line of a path such as `nodes[2].config`, or of as much of it as the document has."""
        part, line, rest = self.document, self._first_line, path if path.startswith("[") else f".{path}"
        while lines := self._lines.get(id(part)):
            key: str | int | None
            if isinstance(part, list):
                key = int(index[1]) if (index := re.match(r"\[(\d+)\]", rest)) else None
            else:
                key = max((each for each in part if _starts_with_step(rest, path_step(each))), key=len, default=None)
            if key is None or key not in lines:
                break
            part, line, rest = part[key], lines[key], rest.removeprefix(path_step(key))
        return line


def _starts_with_step(path: str, step: str) -> bool:
    return path.startswith(step) and path[len(step) : len(step) + 1] in ("", ".", "[", ":")


def _changed_digits(token: Token) -> str | None:
    if not token.plain or type(token.value) not in (int, float):
        return None
    # An integer that is too long to print is refused later.
    too_long = len(token.text) > limits.NAME_CHARACTERS
    return None if too_long or values.as_text(token.value) == token.text else token.text


class _MeasuredValue(NamedTuple):
    value: Json
    size: int
    """Its approximate size in bytes as compact JSON."""
    height: int
    changed_digits: str | None = None


class Builder:
    """Builds a document from tokens. An alias shares its anchor's value, but counts in full towards the limits."""

    def __init__(self, tokens: Iterator[Token]) -> None:
        self._tokens = tokens
        self._anchors: dict[str, _MeasuredValue | None] = {}
        self._size = 0
        self._lines: dict[int, dict[str | int, int]] = {}
        self._changed_digits: dict[tuple[int, str | int], str] = {}
        # Keeps merged objects alive, so that Python does not reuse an `id()` that is a key of `_lines`.
        self._merged: list[Json] = []

    def source(self) -> Source:
        # A stray `---` makes an empty document, which is skipped.
        starts = (token for token in self._tokens if token.kind != "scalar" or token.text or not token.plain)
        first = next(starts, None)
        if first is None:
            raise Unreadable(1, "the file is empty; a workflow has a `name` and `nodes`")
        document = self._value(first, 1).value
        if second := next(starts, None):
            raise Unreadable(second.line, "a second document begins here; keep one workflow in each file")
        return Source(document, first.line, self._lines, self._changed_digits)

    def _value(self, token: Token, depth: int) -> _MeasuredValue:
        if token.kind == "alias":
            return self._alias(token, depth)
        before, height = self._size, 0
        if token.kind == "scalar":
            quotes = 2 if isinstance(token.value, str) else 0
            self._count(len(token.text.encode(errors="replace")) + quotes + 1, token)
        elif depth > limits.NESTING:
            raise Unreadable(token.line, TOO_DEEP)
        else:
            self._count(2, token)
            if token.anchor:
                self._anchors[token.anchor] = None
            height = 1 + (self._object if isinstance(token.value, dict) else self._list)(token, depth)
        built = _MeasuredValue(token.value, self._size - before, height, _changed_digits(token))
        if token.anchor:
            self._anchors[token.anchor] = built
        return built

    def _alias(self, token: Token, depth: int) -> _MeasuredValue:
        if token.anchor not in self._anchors:
            raise Unreadable(token.line, f"no anchor &{token.anchor} comes before this; quote text that begins with *")
        built = self._anchors[token.anchor]
        if built is None:
            raise Unreadable(token.line, f"the alias *{token.anchor} is inside its own anchor, so it never ends")
        if depth - 1 + built.height > limits.NESTING:
            raise Unreadable(token.line, TOO_DEEP)
        self._count(built.size, token)
        return built

    def _count(self, size: int, token: Token) -> None:
        self._size += size
        if self._size > limits.BODY_BYTES:
            raise Unreadable(token.line, TOO_LARGE + (", with its aliases expanded" if self._anchors else ""))

    def _list(self, opening: Token, depth: int) -> int:
        """Fills the list, and gives the height of its tallest member."""
        members, height = opening.value, 0
        lines = self._lines[id(members)] = {}
        while (token := next(self._tokens)).kind != "close":
            lines[len(members)] = token.line
            member = self._value(token, depth + 1)
            self._note_digits(members, len(members), member.changed_digits)
            members.append(member.value)
            height = max(height, member.height)
        return height

    def _object(self, opening: Token, depth: int) -> int:
        members, height = opening.value, 0
        lines = self._lines[id(members)] = {}
        written: dict[str, int] = {}
        while (token := next(self._tokens)).kind != "close":
            key = self._key(token, depth)
            if key in written:
                raise Unreadable(token.line, f"the key {quoted(key)} is already on line {written[key]}; remove one")
            written[key] = token.line
            following = next(self._tokens)
            if opening.plain and following.kind == "scalar" and following.plain and not following.text:
                remedy = "put text that has a comma in quotes" if members else QUOTE_IT
                raise Unreadable(token.line, f"{quoted(key)} is a key with no value; {remedy}")
            member = self._value(following, depth + 1)
            height = max(height, member.height)
            if key == "<<" and token.plain:
                self._merge(members, member.value, token.line)
            else:
                members[key], lines[key] = member.value, token.line
                self._note_digits(members, key, member.changed_digits)
        return height

    def _note_digits(self, container: Json, key: str | int, written: str | None) -> None:
        if written:
            self._changed_digits[id(container), key] = written
        elif self._changed_digits:
            self._changed_digits.pop((id(container), key), None)  # It replaces a member that was merged in.

    def _key(self, token: Token, depth: int) -> str:
        """JSON's keys are text, so `404:` is read as it is written."""
        if token.kind == "open":
            raise Unreadable(token.line, f"a key must be text; {QUOTE_IT}")
        value = self._value(token, depth + 1).value
        if token.kind == "alias" and not isinstance(value, str):
            raise Unreadable(token.line, "a key must be text")
        return value if isinstance(value, str) else token.text

    def _merge(self, members: dict[str, Json], merged: Json, line: int) -> None:
        self._merged.append(merged)
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise Unreadable(line, "`<<` merges an object, or a list of objects")
            for key in other:
                if key not in members:
                    members[key], self._lines[id(members)][key] = other[key], self._lines[id(other)][key]
                    self._note_digits(members, key, self._changed_digits.get((id(other), key)))
