"""What a signature covers: which input is an edit, which is refused, and what changes when values move."""

from collections.abc import Container

from orchestrator.core import live_steps
from orchestrator.core.gates import gate_draft, material_keys, transitions
from orchestrator.core.gates.records import Gate
from orchestrator.core.turn import Turn
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.schemas import user_schemas
from orchestrator_client import values
from orchestrator_client.errors import EvaluationError, InvalidRequest
from orchestrator_client.values import JsonObject


def edited_keys(graph: Graph, gate: Gate, input: JsonObject) -> list[str]:
    """The keys by which an approval with this input is an edit."""
    policy = graph.policies[gate.node_id]
    blanks, covered = material_keys.declared(policy.config.form), material_keys.keys(graph, gate.node_id)

    def is_edit(key: str) -> bool:
        if key in gate.values:
            return not values.same(gate.values[key], input[key])
        if key in policy.judging_keys:
            return True
        return bool(gate.votes) and key not in blanks and key in covered

    return [key for key in input if is_edit(key)]


def hold(graph: Graph, gate: Gate, input: JsonObject) -> None:
    """Keeps a vote's input until the final approval."""
    if input:
        gate.held |= input
        gate.values = signed_with(graph, gate, input)


def signed_with(graph: Graph, gate: Gate, input: JsonObject) -> JsonObject:
    """The values that a vote with this input signs."""
    covered = material_keys.keys(graph, gate.node_id)
    return gate.values | {key: value for key, value in input.items() if key in covered}


def draft_edited(turn: Turn, gate: Gate, input: JsonObject) -> Gate:
    """The gate as it is judged with an edit."""
    try:
        drafted = gate_draft.draft(turn, gate, _held_material(gate) | input, gate)
    except EvaluationError as error:
        raise InvalidRequest(f"Gate '{gate.node_id}' cannot be judged with this input: {error}") from None
    if drafted.unresolved:
        raise InvalidRequest(f"This input would leave the subject with no {', '.join(drafted.unresolved)}")
    drafted.edited = True
    return drafted


def check_input(turn: Turn, gate: Gate, input: JsonObject, outcome: str, *, approving: bool) -> None:
    """Refuses input that the gate's forms do not take, or that reaches further than a reviewer may."""
    graph, config = turn.graph, turn.graph.policies[gate.node_id].config
    form_name, form = ("form", config.form) if approving else ("rejection_form", config.rejection_form)
    declared = material_keys.declared(form)
    if form is not None and (faults := user_schemas.violations(form, input)):
        raise InvalidRequest(f"The input does not fit the gate's {form_name}: {'; '.join(faults)}")
    if not input:
        return
    if forged := graph.record_keys.intersection(input):
        raise InvalidRequest(f"The input has the key '{min(forged)}', which only that gate may write; remove it")
    undeclared = input.keys() - declared
    if undeclared and (form is not None or config.form is not None):
        takes = ", ".join(sorted(declared)) or "no input"
        raise InvalidRequest(f"The gate's {form_name} does not declare '{min(undeclared)}'; it takes {takes}")
    # Against the state, not the held values: repeating an edit in a rejection would otherwise release it.
    if not approving and (changed := turn.differing({key: input[key] for key in undeclared & gate.values.keys()})):
        raise InvalidRequest(f"A rejection cannot change '{min(changed)}' unless the gate's rejection_form declares it")
    for later, policy in graph.policies.items():
        reaching = turn.differing({key: input[key] for key in undeclared & policy.people_keys})
        if reaching and _may_open_later(turn, later, gate, outcome):
            raise InvalidRequest(
                f"The input cannot set '{min(reaching)}', which says who decides gate '{later}', "
                f"unless the {form_name} of '{gate.node_id}' declares it"
            )


def check_unsigned(turn: Turn, updates: JsonObject, *, any_gate: bool = False, cleared: Container[str] = ()) -> None:
    """Refuses to change what an approved gate has signed: one that names approvers, or `any_gate`."""
    policies = turn.graph.policies.items()
    guarding = [node_id for node_id, p in policies if (any_gate or p.names_approvers) and node_id not in cleared]
    changing = guarding and turn.differing({k: value for k, value in updates.items() if k in turn.graph.keys_read})
    if not changing:
        return
    turn.records.exits.load(guarding)
    for node_id in guarding:
        exit = turn.records.exits.get(node_id)
        if exit and (signed := changing.intersection(exit.signed)):
            raise InvalidRequest(
                f"'{min(signed)}' was signed at gate '{node_id}' and cannot be changed now; "
                f"keep its signed value, or {'start a new run' if turn.run.ended else 'reject'}"
            )


def follow_state(turn: Turn) -> None:
    """Opens anew each gate under which another branch has changed a material key."""
    changed, turn.changed_keys = turn.changed_keys, set()
    for gate in live_steps.open_gates(turn):
        if turn.run.ended:
            return
        touched = changed & turn.graph.material_keys(gate.node_id)
        if moved := sorted(key for key in touched if _has_moved(turn, gate, key)):
            _reopen(turn, gate, moved)
        elif touched:
            gate.values |= {key: turn.state[key] for key in touched if key in turn.state}
            live_steps.keep_gate(turn, gate)


def _has_moved(turn: Turn, gate: Gate, key: str) -> bool:
    if key in gate.values:
        return key not in turn.state or not values.same(gate.values[key], turn.state[key])
    # A key that only later nodes read was not material until now, so its arrival changes nothing that was signed.
    return key in turn.state and key in turn.graph.reads(gate.node_id)


def _reopen(turn: Turn, gate: Gate, moved: list[str]) -> None:
    why = f"another branch changed {', '.join(moved)}"
    held = {key: value for key, value in _held_material(gate).items() if key not in moved}
    try:
        transitions.open_anew(turn, gate, gate_draft.draft(turn, gate, held, gate), why)
    except EvaluationError as error:
        live_steps.withdraw(turn, gate, "superseded", why)
        turn.run.interrupted_gates.add(gate.node_id)
        live_steps.fail_control(turn, turn.activate(gate.node_id, gate.trail), "step_failed", str(error))


def _held_material(gate: Gate) -> JsonObject:
    """What outlasts the votes that supplied it. Their remarks lapse with them."""
    return {key: value for key, value in gate.held.items() if key in gate.values}


def _may_open_later(turn: Turn, node_id: str, gate: Gate, outcome: str) -> bool:
    """Behind this gate, beside it, or in another round."""
    loops = list(turn.graph.loops.values())
    if node_id == gate.node_id:
        loops = [loop for loop in loops if loop.source != node_id or loop.outcome == outcome]
    elif node_id not in turn.records.exits:
        return True
    return any(node_id in turn.graph.onward(loop.target) for loop in loops)
