"""Workflow files: JSON or YAML 1.2, in UTF-8."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import yaml

from orchestrator.definition.checks.faults import MOST_FAULTS, MOST_WARNINGS, path_of
from orchestrator.definition.document import Checked, check
from orchestrator.definition.reading import changed_digits, tokens
from orchestrator.definition.reading.source import TOO_LARGE, Builder, Source
from orchestrator.definition.reading.tokens import Unreadable
from orchestrator_client import limits, values
from orchestrator_client.errors import InvalidWorkflow
from orchestrator_client.values import Json, JsonObject

# Indentation and comments do not count towards a document's limit, so its file may be larger.
_FILE_BYTES = 4 * limits.BODY_BYTES


def read(data: bytes, name: str = "workflow") -> Source:
    """Raises InvalidWorkflow unless the bytes hold one JSON value. Under a `name` ending in .json, YAML is refused."""
    try:
        source = Builder(_tokens(_text(data), name)).source()
    except Unreadable as error:
        raise _refusal(name, [{"line": error.line, "path": "", "message": str(error)}]) from None
    try:
        values.check(source.document)
    except values.NotJson as error:
        path = path_of(error.path)
        raise _refusal(name, [{"line": source.line_of(path), "path": path, "message": error.cause}]) from None
    return source


def load(path: Path) -> Json:
    """The document in a file, not yet checked."""
    return _read_file(path).document


def check_file(path: Path) -> Checked:
    """As `document.check`, with the file and line before each fault and warning."""
    source = _read_file(path)
    try:
        checked = check(source.document)
    except InvalidWorkflow as error:
        raise _refusal(str(path), [{"line": source.line_of(each["path"]), **each} for each in error.details]) from None
    warnings = [*checked.warnings, *map(str, islice(changed_digits.warnings(source), MOST_WARNINGS))]
    return replace(checked, warnings=[f"{path}:{source.line_of(each)}: {each}" for each in warnings])


def to_yaml(document: Json) -> str:
    """YAML that `read` gives back unchanged."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def _read_file(path: Path) -> Source:
    try:
        with path.open("rb") as file:
            data = file.read(_FILE_BYTES + 1)
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
        raise InvalidWorkflow(f"{path}: {cause}", [{"path": "", "message": cause}]) from None
    return read(data, str(path))


def _text(data: bytes) -> str:
    if len(data) > _FILE_BYTES:
        raise Unreadable(1, TOO_LARGE)
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable(line, "the file is not UTF-8 text; save it with that encoding") from None


def _tokens(text: str, name: str) -> Iterator[tokens.Token]:
    # JSON is tried first. It is valid YAML in theory, but libyaml refuses its escaped emoji and long keys.
    try:
        return tokens.of_json(text)
    except json.JSONDecodeError as error:
        if name.lower().endswith(".json") and text.strip():
            raise tokens.json_fault(error) from None
    return tokens.of_yaml(text)


def _refusal(name: str, faults: list[JsonObject]) -> InvalidWorkflow:
    faults.sort(key=lambda fault: fault["line"])
    lines = [": ".join(filter(None, [f"{name}:{each['line']}", each["path"], each["message"]])) for each in faults]
    if len(faults) >= MOST_FAULTS:
        lines.append(f"{name}: only the first {MOST_FAULTS} faults are shown")
    return InvalidWorkflow("\n".join(lines), faults)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # libyaml quotes only what YAML 1.1 would misread. Also quote what 1.2 would, and the Unicode line breaks.
        misread = not isinstance(tokens.plain_value(text), str) or re.search("[\x85\u2028\u2029]", text)
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if misread else "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)
