"""A workflow as a Mermaid flowchart."""

import re

from orchestrator.definition.model.graph import Graph

_SHAPES = {
    "trigger": "([{}])",
    "condition": "{{{}}}",
    "merge": "(({}))",
    "delay": "({})",
    "signal": ">{}]",
    "human_gate": "{{{{{}}}}}",
    "external_gate": "[[{}]]",
}


def mermaid(graph: Graph) -> str:
    # Nodes go by number, since an id such as `end` or `a--b` means something to Mermaid.
    names = {node_id: f"n{index}" for node_id, index in graph.position.items()}
    lines = ["flowchart TD"]
    for node_id, node in graph.nodes.items():
        lines.append(f"    {names[node_id]}{_SHAPES.get(node.type, '[{}]').format(_text(graph.label(node_id)))}")
    for edge in graph.workflow.edges:
        if edge.max_loops:
            arrow = f"-.->|{_text(f'{edge.outcome}, at most {edge.max_loops}')}|"
        else:
            arrow = "-->" if edge.outcome is None else f"-->|{_text(edge.outcome)}|"
        lines.append(f"    {names[edge.source]} {arrow} {names[edge.target]}")
    for index, schedule in enumerate(graph.schedules.values()):
        lines.append(f"    s{index}([{_text(schedule.timing)}]) -.-> {' & '.join(map(names.__getitem__, graph.roots))}")
    return "\n".join(lines)


def _text(text: str) -> str:
    """Quoted, with whatever could be Mermaid's syntax, Markdown or HTML written as an entity."""
    escaped = re.sub(r"[^\w ,?'-]|\b_|_\b|^-", lambda found: f"#{ord(found[0])};", " ".join(text.split()))
    return f'"{escaped or " "}"'
