"""A workflow as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import ForEachConfig
from orchestrator.definition.model.workflow import FINALLY
from orchestrator_client import values

_SHAPES = {
    "trigger": "([{}])",
    "condition": "{{{}}}",
    "merge": "(({}))",
    "delay": "({})",
    "signal": ">{}]",
    "workflow": "[/{}/]",
    "for_each": "[/{}/]",
    "human_gate": "{{{{{}}}}}",
    "external_gate": "[[{}]]",
}


def mermaid(graph: Graph) -> str:
    return "\n".join(["flowchart TD", *_indented(_lines(graph, "n"))])


def _lines(graph: Graph, prefix: str) -> Iterator[str]:
    # Nodes go by number, since an id such as `end` or `a--b` means something to Mermaid.
    names = {node_id: f"{prefix}{index}" for node_id, index in graph.position.items()}
    for node_id, node in graph.nodes.items():
        label, call = graph.label(node_id), graph.calls.get(node_id)
        if isinstance(call, ForEachConfig):
            label += f", for each {call.as_}"
        if call and not isinstance(call.workflow, str):
            yield from _subgraph(graph.inline(node_id), names[node_id], label)
        else:
            label += f", runs {call.workflow}" if call else ""
            yield f"{names[node_id]}{_SHAPES.get(node.type, '[{}]').format(_text(label))}"
    for edge in graph.workflow.edges:
        if edge.max_loops:
            arrow = f"-.->|{_text(f'{edge.outcome}, at most {edge.max_loops}')}|"
        else:
            arrow = "-->" if edge.outcome is None else f"-->|{_text(edge.outcome)}|"
        yield f"{names[edge.source]} {arrow} {names[edge.target]}"
    roots = " & ".join(names[root] for root in graph.roots)
    for index, schedule in enumerate(graph.schedules.values()):
        yield f"s{index}([{_text(schedule.timing)}]) -.-> {roots}"
    if concurrency := graph.workflow.concurrency:
        key = values.as_text(concurrency.key)
        label = f"{concurrency.limit} at a time" + (f" for each {key}" if key else "")
        yield f"{prefix}turns([{_text(label)}]) -.-> {roots}"
    if isinstance(clean_up := graph.workflow.finally_, str):
        yield f"{prefix}finally[/{_text(f'After any end, runs {clean_up}')}/]"
    elif clean_up:
        yield from _subgraph(graph.inline(FINALLY), f"{prefix}finally", "After any end")


def _subgraph(graph: Graph, name: str, label: str) -> list[str]:
    return [f"subgraph {name} [{_text(label)}]", *_indented(_lines(graph, f"{name}_")), "end"]


def _indented(lines: Iterator[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _text(text: str) -> str:
    """Quoted, with whatever could be Mermaid's syntax, Markdown or HTML written as an entity."""
    escaped = re.sub(r"[^\w ,?'-]|\b_|_\b|^-", lambda found: f"#{ord(found[0])};", " ".join(text.split()))
    return f'"{escaped or " "}"'
