"""Checks a workflow document, as saving does."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from pydantic import ValidationError

from orchestrator.definition.checks import (
    call_faults,
    graph_faults,
    lost_edits,
    node_faults,
    pydantic_errors,
    risks,
    schedule_faults,
    signal_faults,
)
from orchestrator.definition.checks.faults import MOST_FAULTS, MOST_WARNINGS, Fault, refusal
from orchestrator.definition.checks.partial_document import Outline
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.workflow import Workflow
from orchestrator.definition.reading import size_limits
from orchestrator_client import limits, values
from orchestrator_client.language import comparisons
from orchestrator_client.values import Json, JsonObject


@dataclass(frozen=True)
class Checked:
    workflow: Workflow
    """With its id filled in."""
    graph: Graph
    warnings: list[str]


def check(document: Json) -> Checked:
    """Raises InvalidWorkflow, naming every fault."""
    if faults := list(_unreadable(document)):
        raise refusal(faults)
    try:
        workflow = Workflow.model_validate(document)
    except ValidationError as error:
        found = chain(pydantic_errors.faults(error), _faults(Outline.salvaged(document)))
        raise refusal(list(islice(found, MOST_FAULTS))) from None
    if faults := list(islice(_faults(Outline.of(workflow)), MOST_FAULTS)):
        raise refusal(faults)
    graph = Graph(workflow.model_copy(update={"id": workflow.id or slug(workflow.name)}))
    warnings = [str(warning) for warning in islice(_warnings(graph), MOST_WARNINGS + 1)]
    if len(warnings) > MOST_WARNINGS:
        warnings[-1] = f"only the first {MOST_WARNINGS} warnings are shown"
    return Checked(graph.workflow, graph, warnings)


def json_schema() -> JsonObject:
    """The document's shape, for completion in editors."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Workflow.model_json_schema()}


def slug(name: str) -> str:
    """`Café orders` as `cafe-orders`. Where letters are lost, as in Japanese, a digest keeps names apart."""
    plain = "".join(each for each in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(each))
    words = "-".join(re.findall(r"[a-z0-9]+", plain))
    if words and len(words) <= limits.NAME_CHARACTERS and not any(c.isalnum() and not c.isascii() for c in plain):
        return words
    return f"{words[:100].rstrip('-') or 'workflow'}-{values.digest(unicodedata.normalize('NFC', name))[:8]}"


def _unreadable(document: Json) -> Iterator[Fault]:
    """Faults that stop all further checks, which would be pointless or too costly."""
    if not isinstance(document, dict):
        yield Fault((), f"a workflow is an object with a `name` and `nodes`, not {comparisons.kind(document)}")
        return
    for field, most in (("nodes", limits.NODES), ("edges", limits.EDGES)):
        if isinstance(members := document.get(field), list) and len(members) > most:
            yield Fault((field,), f"there are {len(members):,} {field}, and the limit is {most:,}; split the workflow")
            return
    if fault := size_limits.fault(document):
        yield fault
        return
    try:
        values.check(document)
    except values.NotJson as error:
        yield Fault(error.path, error.cause)


def _faults(outline: Outline) -> Iterator[Fault]:
    yield from chain(node_faults.faults(outline), graph_faults.faults(outline))
    for prefix, inner in outline.inline_outlines():
        yield from (Fault((*prefix, *location), message) for location, message in _faults(inner))


def _warnings(graph: Graph) -> Iterator[Fault]:
    yield from chain(risks.warnings(graph), call_faults.warnings(graph), lost_edits.of_inline_children(graph))
    yield from chain(signal_faults.warnings(graph), schedule_faults.warnings(graph))
    for prefix, inner in call_faults.inline_graphs(graph):
        yield from (Fault((*prefix, *location), message) for location, message in _warnings(inner))
