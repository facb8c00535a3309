"""What is legal but risky, and so comes back from saving as warnings."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache

from orchestrator.definition.checks import bypassed_gates
from orchestrator.definition.checks.faults import Fault, Location, quoted
from orchestrator.definition.checks.gate_faults import levels
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.node_order import Order, union
from orchestrator.definition.model.policy import Policy
from orchestrator.definition.schemas import user_schemas
from orchestrator_client import durations
from orchestrator_client.values import JsonObject


def warnings(graph: Graph) -> Iterator[Fault]:
    yield from _unchecked_formats(graph)
    if not (graph.policies or graph.calls):
        return
    order = Order(graph.outputs)
    for gate_id, node_id in bypassed_gates.bypassed(graph, order):
        kind = "gate" if gate_id in graph.policies else "child run"
        yield Fault(
            ("nodes", graph.position[gate_id]),
            f"a condition can skip the {kind} {quoted(gate_id)}, and {quoted(node_id)} would then still run through a "
            "parallel branch; if it must not, join the branches in a merge with `require: all`",
        )
    yield from _input_that_reaches_later_gates(graph, order)
    for gate_id, policy in graph.policies.items():
        for location, message in _timers_without_effect(policy):
            yield Fault(("nodes", graph.position[gate_id], "config", *location), message)


def _unchecked_formats(graph: Graph) -> Iterator[Fault]:
    schemas: dict[Location, JsonObject | None] = {("input_schema",): graph.workflow.input_schema}
    for gate_id, policy in graph.policies.items():
        for field in ("form", "rejection_form"):
            schemas["nodes", graph.position[gate_id], "config", field] = getattr(policy.config, field)
    for location, schema in () if graph.workflow.check_formats else schemas.items():
        if schema is not None and (formats := user_schemas.checkable_formats(schema)):
            cause = f"only the console checks its format {quoted(formats[0])}"
            yield Fault(location, f"{cause}; set `check_formats: true` on the workflow to enforce it everywhere")


class _Readers:
    """Which gates read each state key for one purpose."""

    def __init__(self, graph: Graph, order: Order, keys_of: Callable[[Policy], frozenset[str]]) -> None:
        keys = {gate_id: keys_of(policy) - graph.record_keys for gate_id, policy in graph.policies.items()}
        self._gates = [(gate_id, read) for gate_id, read in keys.items() if read]
        self._behind = order.behind({gate_id: 1 << index for index, (gate_id, _) in enumerate(self._gates)})
        indexes = defaultdict(list)
        for index, (_, read) in enumerate(self._gates):
            for key in read:
                indexes[key].append(index)
        self._reading = lru_cache(1024)(lambda key: union(1 << index for index in indexes.get(key, ())))

    def later(self, gate_id: str, keys: frozenset[str] | None) -> tuple[str, str] | None:
        """A later gate that reads one of the keys, and that key. If `keys` is None, any key counts."""
        found = self._behind[gate_id]
        if found and keys is not None:
            found &= union(map(self._reading, keys))
        if not found:
            return None
        reader, read = self._gates[(found & -found).bit_length() - 1]
        return quoted(reader), quoted(min(read if keys is None else read & keys))


def _input_that_reaches_later_gates(graph: Graph, order: Order) -> Iterator[Fault]:
    """Warns where one gate's reviewers can set a key that a later gate's policy reads."""
    signers = _Readers(graph, order, lambda policy: policy.signer_keys)
    stages = _Readers(graph, order, lambda policy: policy.when_keys)
    for gate_id, policy in graph.policies.items():
        where: Location = ("nodes", graph.position[gate_id], "config")
        reviewers = f"reviewers at {quoted(gate_id)} can set"
        if not policy.external and policy.config.form is None and (found := stages.later(gate_id, None)):
            cause = f"{reviewers} any key, such as {found[1]}, which a `when` of the later gate {found[0]} reads"
            yield Fault(where, f"{cause}; give it a `form` that declares what they may set")
        for field in ("form", "rejection_form"):
            if (form := getattr(policy.config, field)) is None:
                continue
            keys = user_schemas.declared_keys(form)
            if found := signers.later(gate_id, keys):
                yield Fault(
                    (*where, field), f"{reviewers} {found[1]}, which says who may sign the later gate {found[0]}"
                )
            if found := stages.later(gate_id, keys):
                yield Fault(
                    (*where, field), f"{reviewers} {found[1]}, which a `when` of the later gate {found[0]} reads"
                )


def _timers_without_effect(policy: Policy) -> Iterator[Fault]:
    config = policy.config
    inherited = any(stage.deadline_seconds is not None and not stage.on_timeout for stage in config.stages or ())
    for location, level in () if policy.external else levels(config):
        deadline = level.deadline_seconds
        if deadline is None:
            if level.on_timeout in ("auto_approve", "auto_reject") and (location or not inherited):
                yield Fault((*location, "on_timeout"), "has no effect without deadline_seconds beside it")
        elif (level.on_timeout or config.on_timeout) == "auto_reject" and not isinstance(deadline, str):
            for index, reminder in enumerate(level.reminders):
                if not isinstance(reminder.after_seconds, str) and reminder.after_seconds > deadline:
                    cause = f"never fires, since the deadline rejects after {durations.in_words(deadline)}"
                    yield Fault((*location, "reminders", index), cause)
