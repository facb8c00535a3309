"""Warnings of YAML such as `version: 1.30`, which is a number, and so reaches a tool or a template as 1.3."""

from collections.abc import Iterator

from orchestrator.definition.checks.faults import Fault, Location, quoted
from orchestrator.definition.reading.source import Source
from orchestrator_client import values
from orchestrator_client.values import Json

_DATA_FIELDS = ("params", "args", "kwargs", "input", "items")


def warnings(source: Source) -> Iterator[Fault]:
    """For a document that has no faults."""
    if not source.changed_digits:
        return
    yield from _within(source, ("defaults",), source.document.get("defaults"))
    yield from _in_nodes(source, (), source.document)


def _in_nodes(source: Source, location: Location, workflow: Json) -> Iterator[Fault]:
    """`workflow` may be written in place, or else be an id or null."""
    if not isinstance(workflow, dict):
        return
    for index, node in enumerate(workflow["nodes"]):
        where, config = (*location, "nodes", index, "config"), node.get("config", {})
        for field in _DATA_FIELDS:
            yield from _within(source, (*where, field), config.get(field))
        yield from _in_nodes(source, (*where, "workflow"), config.get("workflow"))
    yield from _in_nodes(source, (*location, "finally"), workflow.get("finally"))


def _within(source: Source, location: Location, data: Json) -> Iterator[Fault]:
    if not isinstance(data, dict | list):
        return
    for key, member in data.items() if isinstance(data, dict) else enumerate(data):
        if written := source.changed_digits.get((id(data), key)):
            read = values.as_text(member)[:80]
            yield Fault(
                (*location, key), f"{quoted(written)} is read as the number {read}; quote it to keep its digits"
            )
        yield from _within(source, (*location, key), member)
