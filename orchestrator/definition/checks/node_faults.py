"""Faults in the workflow's own fields and in each node's config."""

import time
from collections.abc import Iterator

from orchestrator.definition.checks import call_faults, gate_faults, schedule_faults, signal_faults, text_faults
from orchestrator.definition.checks.faults import Fault, quoted
from orchestrator.definition.checks.partial_document import Outline
from orchestrator.definition.model.gates import GateConfig
from orchestrator.definition.model.graph import record_key
from orchestrator.definition.model.nodes import (
    DEFAULT_QUEUE,
    AgentConfig,
    CallConfig,
    CeleryTaskConfig,
    ConditionConfig,
    DelayConfig,
    Node,
    SignalConfig,
    ToolConfig,
    WorkConfig,
)
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import functions, templates

_RESERVED_QUEUES = ("orchestrator.triggers", "orchestrator.beat", "orchestrator.task_results")
# For all nodes together. Each schema has its own time limit, but a document can hold thousands of them.
PROCESSOR_SECONDS = 30


def faults(outline: Outline) -> Iterator[Fault]:
    head = outline.head
    records = {record_key(node.id) for node in outline.nodes.values() if isinstance(node.config, GateConfig)}
    for key in head.defaults:
        if key in records:
            yield Fault(("defaults", key), f"{_reserved_key_message(key)}; remove it")
    yield from text_faults.of_stored_value(("defaults",), head.defaults)
    yield from text_faults.of_schema(("input_schema",), head.input_schema)
    yield from text_faults.of_template(
        ("replace_waiting",), head.replace_waiting, no_secrets="its value is stored", built_in=()
    )
    yield from text_faults.of_template(("title",), head.title, no_secrets="people read it", built_in=())
    if head.concurrency:
        yield from text_faults.of_template(
            ("concurrency", "key"), head.concurrency.key, no_secrets="its value is stored", built_in=()
        )
    yield from schedule_faults.faults(head.schedules)
    deadline = time.thread_time() + PROCESSOR_SECONDS
    for index, node in outline.nodes.items():
        if time.thread_time() > deadline:
            cause = f"checking them takes longer than the limit of {PROCESSOR_SECONDS} seconds"
            yield Fault(("nodes",), f"{cause}; use fewer or smaller schemas")
            return
        if isinstance(node.config, WorkConfig | CallConfig | SignalConfig):
            if node.config.output_key in records:
                yield Fault(
                    ("nodes", index, "config", "output_key"),
                    f"{_reserved_key_message(node.config.output_key)}; rename it",
                )
            elif node.config.output_key is None and node.id in records:
                yield Fault(
                    ("nodes", index, "id"), f"{_reserved_key_message(node.id)}; rename the node, or give an output_key"
                )
        for location, message in _config(node, outline):
            yield Fault(("nodes", index, "config", *location), message)


def _reserved_key_message(key: str) -> str:
    return f"the state key {quoted(key)} is written by its gate alone"


def _delay(config: DelayConfig, *, damaged: bool) -> Iterator[Fault]:
    yield from text_faults.of_template((), config.template, no_secrets="its value is stored")
    if config.until is None:
        if config.seconds is None and not damaged:
            yield Fault(("seconds",), "is required, unless the delay has `until`")
    elif config.seconds is not None:
        yield Fault(("until",), "cannot be used together with `seconds`; keep one")
    elif not any(templates.paths(config.until)):
        try:
            functions.time(config.until)
        except EvaluationError as error:
            yield Fault(("until",), str(error))


def _config(node: Node, outline: Outline) -> Iterator[Fault]:
    match config := node.config:
        case GateConfig():
            yield from gate_faults.faults(config, outline.head.calendar)
        case ConditionConfig():
            yield from text_faults.of_expression(("expression",), config.expression)
        case DelayConfig():
            yield from _delay(config, damaged=outline.index_of[node.id] in outline.damaged_nodes)
        case CallConfig():
            yield from call_faults.faults(node.id, config)
        case SignalConfig():
            yield from signal_faults.faults(config)
        case ToolConfig():
            yield from text_faults.of_template(("params",), config.params, no_secrets=None)
        case AgentConfig():
            yield from text_faults.of_template((), config.template, no_secrets=None)
            yield from text_faults.of_schema(("output_schema",), config.output_schema)
        case CeleryTaskConfig():
            yield from text_faults.of_template((), config.template, no_secrets="it would travel on the broker")
            if config.queue == DEFAULT_QUEUE:
                yield Fault(("queue",), f"{quoted(config.queue)} is ours; name a queue that your own workers consume")
    if isinstance(config, WorkConfig) and config.queue in _RESERVED_QUEUES:
        yield Fault(("queue",), f"{quoted(config.queue)} is reserved, and runs no nodes; choose another")
