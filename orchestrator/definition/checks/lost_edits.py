"""Warns where a run goes on with its own copy of a value that a reviewer in its child may have edited."""

from collections.abc import Callable, Iterator

from orchestrator.definition.checks.faults import Fault, quoted
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import ForEachConfig, ToolConfig
from orchestrator.definition.schemas import user_schemas


def of_inline_children(graph: Graph) -> Iterator[Fault]:
    inline = {node_id for node_id, config in graph.calls.items() if not isinstance(config.workflow, str)}
    return warnings(graph, lambda node_id: graph.inline(node_id) if node_id in inline else None)


def warnings(graph: Graph, child_of: Callable[[str], Graph | None]) -> Iterator[Fault]:
    """`child_of` gives the workflow that a node starts, or None to skip the node."""
    for node_id, config in graph.calls.items():
        if isinstance(config, ForEachConfig) or (child := child_of(node_id)) is None:
            continue
        forms = [policy.config.form for policy in child.policies.values() if policy.config.form is not None]
        editable = sorted(config.input.keys() & {key for form in forms for key in user_schemas.declared_keys(form)})
        if not editable:
            continue
        output_key = config.output_key or node_id
        approved = graph.released_by(node_id)
        # A node that also reads the child's output may be comparing the two values on purpose.
        unaware = [each for each in approved if output_key not in graph.reads(each)]
        overwritten = _set_by(graph, approved) | {output_key}
        for key in editable:
            sources = config.sources[key] - overwritten
            if stale := [(reader, source) for reader in unaware for source in graph.reads(reader) & sources]:
                reader, source = min(stale)
                yield Fault(
                    ("nodes", graph.position[node_id], "config", "input", key),
                    f"a reviewer in the child can edit {quoted(key)}, but {quoted(reader)} reads this run's "
                    f"{quoted(source)}, which keeps its old value; read {{{output_key}.{key}}} there",
                )


def _set_by(graph: Graph, node_ids: frozenset[str]) -> set[str]:
    configs = (graph.nodes[node_id].config for node_id in node_ids)
    setting = [each for each in configs if isinstance(each, ToolConfig) and each.tool_name == "set"]
    return {key for each in setting for key in ([each.output_key] if each.output_key else each.params)}
