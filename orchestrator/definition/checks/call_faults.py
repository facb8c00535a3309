"""Faults and risks in `workflow` and `for_each` nodes."""

from collections.abc import Iterator

from orchestrator.definition.checks import text_faults
from orchestrator.definition.checks.faults import Fault, Location, quoted
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import CallConfig, ForEachConfig
from orchestrator.definition.model.workflow import FINALLY
from orchestrator_client.language import comparisons, templates


def faults(node_id: str, config: CallConfig) -> Iterator[Fault]:
    yield from text_faults.of_template((), config.template, no_secrets="the child's input is stored")
    if not isinstance(config.workflow, str):
        if config.version is not None:
            yield Fault(("version",), "an inline workflow has no versions of its own; remove this")
        if node_id == FINALLY:
            yield Fault(("workflow",), f"the id {quoted(FINALLY)} is kept for the clean-up; rename the node")
    if isinstance(config, ForEachConfig):
        if config.as_ in config.input:
            yield Fault(("input", config.as_), "the item goes under this key; rename one of them with `as`")
        if not (isinstance(config.items, list) or _is_one_placeholder(config.items)):
            given = quoted(config.items) if isinstance(config.items, str) else comparisons.kind(config.items)
            yield Fault(("items",), f"must be a list, or one placeholder such as '{{invoices}}', not {given}")


def _is_one_placeholder(template: object) -> bool:
    return isinstance(template, str) and [f"{{{path}}}" for path in templates.paths(template)] == [template]


def warnings(graph: Graph) -> Iterator[Fault]:
    workflow = graph.workflow
    if workflow.resume_after_finally and workflow.finally_ is None:
        yield Fault(("resume_after_finally",), "has no effect without `finally`")
    for node_id, config in graph.calls.items():
        where: Location = ("nodes", graph.position[node_id], "config")
        if config.workflow == workflow.id and node_id in graph.roots and not isinstance(config, ForEachConfig):
            yield Fault((*where, "workflow"), "every run calls this same workflow, until nesting reaches its limit")
        if isinstance(config, ForEachConfig) and config.as_ in templates.state_keys(config.input):
            cause = f"reads {quoted(config.as_)} from this run's state, and not the item"
            yield Fault((*where, "input"), f"{cause}; the child reads {{{config.as_}}} itself")
        for key in config.keep or ():
            if "." in key or "{" in key:
                cause = f"takes whole keys of the child's state, so {quoted(key)} will probably keep nothing"
                yield Fault((*where, "keep"), f"{cause}; write {quoted(key.strip('{}').partition('.')[0])}")
        for outcome in config.tolerated:
            if outcome != "failed" and graph.has_edge(node_id, outcome) and _never_taken(config, outcome):
                yield Fault((*where, "tolerate"), f"the node's {quoted(outcome)} edges are never taken")


def _never_taken(config: CallConfig, outcome: str) -> bool:
    """A `rejected` edge also takes an item that timed out."""
    return outcome != "rejected" or "timed_out" in config.tolerated


def refuses_ended(clean_up: Graph) -> bool:
    """Whether the workflow's `input_schema` shuts out the key that every clean-up is given."""
    schema = clean_up.workflow.input_schema or {}
    is_closed = schema.get("additionalProperties") is False and not schema.get("patternProperties")
    return is_closed and "ended" not in schema.get("properties", {})


def named_workflows(graph: Graph, prefix: Location = ()) -> Iterator[tuple[Location, str, int | None]]:
    """Each saved workflow that this one starts, at any inline depth: where it is named, its id and its version."""
    if isinstance(graph.workflow.finally_, str):
        yield (*prefix, FINALLY), graph.workflow.finally_, None
    for node_id, config in graph.calls.items():
        if isinstance(config.workflow, str):
            yield (*prefix, "nodes", graph.position[node_id], "config", "workflow"), config.workflow, config.version
    for location, inner in inline_graphs(graph):
        yield from named_workflows(inner, (*prefix, *location))


def inline_graphs(graph: Graph) -> Iterator[tuple[Location, Graph]]:
    """The workflows that are written directly inside this one, and where."""
    for node_id, config in graph.calls.items():
        if not isinstance(config.workflow, str):
            yield ("nodes", graph.position[node_id], "config", "workflow"), graph.inline(node_id)
    if not isinstance(graph.workflow.finally_, str | None):
        yield (FINALLY,), graph.inline(FINALLY)
