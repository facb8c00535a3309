"""As much of a document as can be understood, so that one fault does not hide the others."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from orchestrator.definition.checks.faults import Location
from orchestrator.definition.checks.pydantic_errors import NODE_TYPES
from orchestrator.definition.model.base import Model
from orchestrator.definition.model.nodes import CallConfig, Node
from orchestrator.definition.model.workflow import FINALLY, Edge, Inline, Workflow
from orchestrator_client.values import Json, JsonObject

_Model = TypeVar("_Model", bound=BaseModel)

# Replaces a faulty required field. It is valid as a name, a prompt, an expression and a duration.
_STAND_IN = "1"


@dataclass
class Outline:
    """Nodes and edges are held by their index in the document."""

    head: Workflow
    """Holds the workflow's fields other than `nodes` and `edges`."""
    ids: dict[int, str] = field(default_factory=dict)
    """Includes nodes of an unknown type, since edges may lead to them."""
    nodes: dict[int, Node] = field(default_factory=dict)
    edges: dict[int, Edge] = field(default_factory=dict)
    damaged_nodes: set[int] = field(default_factory=set)
    """Those from which a faulty field was dropped. Checks that depend on that field skip them."""
    damaged_edges: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, workflow: Workflow) -> "Outline":
        nodes = dict(enumerate(workflow.nodes))
        return cls(workflow, {index: node.id for index, node in nodes.items()}, nodes, dict(enumerate(workflow.edges)))

    @classmethod
    def salvaged(cls, document: JsonObject) -> "Outline":
        outline = cls(_salvage(Workflow, document | {"nodes": [{"id": _STAND_IN, "type": "trigger"}], "edges": []})[0])
        for index, node in _objects(document.get("nodes")):
            outline._add_node(index, node)
        for index, edge in _objects(document.get("edges")) if outline.ids else ():
            outline._add_edge(index, edge)
        return outline

    def inline_outlines(self) -> Iterator[tuple[Location, "Outline"]]:
        """The workflows that are written directly inside this one, and where."""
        for index, node in self.nodes.items():
            if isinstance(node.config, CallConfig) and isinstance(inline := node.config.workflow, Inline):
                yield ("nodes", index, "config", "workflow"), Outline.of(self.head.around(inline, node.id, node.id))
        if isinstance(self.head.finally_, Inline):
            yield (FINALLY,), Outline.of(self.head.around(self.head.finally_, FINALLY, FINALLY))

    @cached_property
    def index_of(self) -> dict[str, int]:
        """The first node with each id."""
        first: dict[str, int] = {}
        for index, node_id in self.ids.items():
            first.setdefault(node_id, index)
        return first

    def _add_node(self, index: int, node: JsonObject) -> None:
        if isinstance(node.get("id"), str | int):
            self.ids[index] = str(node["id"])
        model: Any = NODE_TYPES.get(node["type"]) if isinstance(node.get("type"), str) else None
        if model and index in self.ids:
            written = node.get("config")
            config: Model
            config, whole = _salvage(
                model.model_fields["config"].annotation, written if isinstance(written, dict) else {}
            )
            self.nodes[index] = model.model_construct(id=self.ids[index], type=node["type"], config=config)
            if not whole or node.keys() - model.model_fields.keys():
                self.damaged_nodes.add(index)

    def _add_edge(self, index: int, edge: JsonObject) -> None:
        ends = {end: str(edge[end]) for end in ("source", "target") if isinstance(edge.get(end), str | int)}
        if len(ends) == 2:
            salvaged, whole = _salvage(Edge, edge)
            self.edges[index] = salvaged if whole else salvaged.model_copy(update=ends)
            if not whole:
                self.damaged_edges.add(index)


def _objects(members: Json) -> list[tuple[int, JsonObject]]:
    return [each for each in enumerate(members) if isinstance(each[1], dict)] if isinstance(members, list) else []


def _salvage(model: type[_Model], fields: JsonObject) -> tuple[_Model, bool]:
    """The model with its faulty fields dropped, and True if it had none."""
    try:
        return model.model_validate(fields), True
    except ValidationError as error:
        faulty = {each["loc"][0] for each in error.errors(include_url=False)}
    required = {name: _STAND_IN for name, about in model.model_fields.items() if about.is_required()}
    return model.model_validate(required | {name: fields[name] for name in fields.keys() - faulty}), False
