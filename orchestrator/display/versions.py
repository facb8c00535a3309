"""What differs between two versions of a workflow: in who decides, and in each part of the document."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from orchestrator.definition.explain.gate_wording import describe_gate
from orchestrator.definition.model.graph import Graph
from orchestrator.display import diffs
from orchestrator_client import values
from orchestrator_client.values import Json, JsonObject


@dataclass(frozen=True)
class Change:
    name: str
    kind: Literal["added", "removed", "changed"]
    lines: list[diffs.Line]


def of_policies(old: Graph, new: Graph) -> list[Change]:
    """Each gate whose policy reads differently in plain words."""
    before, after = ({id: describe_gate(policy) for id, policy in graph.policies.items()} for graph in (old, new))
    return list(_changes(before, after, {id: (new if id in after else old).label(id) for id in before | after}))


def of_documents(old: JsonObject, new: JsonObject) -> list[Change]:
    """Nodes are matched by id, so moving one within the file is no change."""
    before, after = _parts(old), _parts(new)
    return list(_changes(before, after, {name: name for name in before | after}))


def _parts(document: JsonObject) -> dict[str, list[str]]:
    settings = {key: value for key, value in document.items() if key not in ("nodes", "edges")}
    parts = {"Settings": list(_lines(settings, ""))}
    for node in document["nodes"]:
        parts[f"Node {node['id']}"] = list(_lines({key: node[key] for key in node if key != "id"}, ""))
    if edges := document.get("edges"):
        parts["Edges"] = sorted(map(_edge, edges))
    return parts


def _edge(edge: JsonObject) -> str:
    details = (f", {key}: {values.as_text(edge[key])}" for key in sorted(edge.keys() - {"source", "target"}))
    return f"{edge['source']} → {edge['target']}{''.join(details)}"


def _lines(value: Json, path: str) -> Iterator[str]:
    """Each value after its whole path, so that a changed line can be read alone."""
    if isinstance(value, dict) and value:
        for key in sorted(value):
            yield from _lines(value[key], f"{path}.{key}" if path else key)
    elif isinstance(value, list) and any(isinstance(each, dict | list) for each in value):
        for index, each in enumerate(value):
            yield from _lines(each, f"{path}[{index}]")
    elif isinstance(value, str) and "\n" in value:
        yield f"{path}:"
        yield from (f"  {line}" for line in value.split("\n"))
    else:
        yield f"{path}: {values.dumps(value)}"


def _changes(before: dict[str, list[str]], after: dict[str, list[str]], names: dict[str, str]) -> Iterator[Change]:
    for key in after | before:
        if key not in before:
            yield Change(names[key], "added", [diffs.Line("added", line) for line in after[key]])
        elif key not in after:
            yield Change(names[key], "removed", [diffs.Line("removed", line) for line in before[key]])
        elif files := diffs.between("\n".join(before[key]), "\n".join(after[key])):
            yield Change(names[key], "changed", files[0].lines)
