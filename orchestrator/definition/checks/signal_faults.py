"""Faults and risks in `signal` nodes."""

from collections.abc import Iterator

from orchestrator.definition.checks import text_faults
from orchestrator.definition.checks.faults import Fault, quoted
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import SignalConfig
from orchestrator_client.language import templates


def faults(config: SignalConfig) -> Iterator[Fault]:
    yield from text_faults.of_template((), config.template, no_secrets="its value is stored")
    yield from text_faults.of_schema(("schema",), config.schema_)
    if any(templates.paths(config.name)):
        yield Fault(("name",), "is fixed text; put what differs from run to run in `key`")


def warnings(graph: Graph) -> Iterator[Fault]:
    for node_id, config in graph.signals.items():
        where = ("nodes", graph.position[node_id], "config")
        if config.name != config.name.strip():
            yield Fault((*where, "name"), "begins or ends with a space, so only a signal sent with that space arrives")
        if not any(templates.paths(config.key)):
            cause = "is the same in every run, so a signal goes to whichever has waited longest"
            yield Fault((*where, "key"), f"{cause}; to reach one run, use a placeholder such as '{{order_id}}'")
        if (key := config.output_key or node_id) in graph.input_keys:
            cause = f"whoever sends the signal replaces {quoted(key)}, which is a key of the run's input"
            yield Fault(where, f"{cause}; give it another `output_key`")
