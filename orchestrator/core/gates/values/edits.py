"""Which input is an edit, which is refused, and what happens when a signed value changes under an open gate."""

from collections import ChainMap
from collections.abc import Container, Iterable

from orchestrator.core import input_checks, live_steps
from orchestrator.core.families import concurrency, signed_values
from orchestrator.core.gates import gate_draft, transitions
from orchestrator.core.gates.records import Gate
from orchestrator.core.gates.values import forms, material_keys
from orchestrator.core.turn import Turn
from orchestrator_client import values
from orchestrator_client.errors import EvaluationError, InvalidRequest
from orchestrator_client.values import JsonObject


def edited_keys(turn: Turn, gate: Gate, input: JsonObject) -> list[str]:
    """The keys that make an approval with this input an edit. Empty if it is none."""
    unnoticed = [key for keys in unnoticed_edits(turn, gate)[1:] for key in keys]
    changed = _changed(turn, gate, values_before(turn, gate, input), input, after_a_vote=bool(gate.votes))
    return list(dict.fromkeys(changed + unnoticed))


def values_before(turn: Turn, gate: Gate, input: JsonObject) -> JsonObject:
    """The present value of each material key of this input that has one."""
    covered = material_keys.among(turn, gate.node_id, input)
    signed = material_keys.signed_values(turn, gate) if covered else {}
    turn.state.load(covered - signed.keys())
    known = ChainMap(signed, turn.state)
    return {key: known[key] for key in input if key in covered and key in known}


def unnoticed_edits(turn: Turn, gate: Gate) -> list[list[str]]:
    """The keys that each vote changed, on a gate stored with schema 0002. Fewer keys counted as edits then."""
    if gate.signed_input is not None or not gate.votes:
        return []
    unguarded = material_keys.among(turn, gate.node_id, gate.held) - gate.values.keys()
    turn.state.load(unguarded)
    known, found = {key: turn.state[key] for key in unguarded if key in turn.state}, []
    for index, vote in enumerate(gate.votes):
        supplied = {key: value for key, value in vote.input.items() if key in unguarded}
        found.append(_changed(turn, gate, known, supplied, after_a_vote=index > 0))
        known |= supplied
    return found


def _changed(turn: Turn, gate: Gate, before: JsonObject, input: JsonObject, *, after_a_vote: bool) -> list[str]:
    policy = turn.graph.policies[gate.node_id]
    blanks, covered = material_keys.declared(policy.config.form), material_keys.among(turn, gate.node_id, input)

    def is_edit(key: str) -> bool:
        if key in before:
            return not values.same(before[key], input[key])
        return key in policy.judging_keys or (after_a_vote and key not in blanks and key in covered)

    return [key for key in input if is_edit(key)]


def hold(turn: Turn, gate: Gate, input: JsonObject) -> None:
    """Keeps a vote's input until the final approval, and fixes the values that later votes must agree with."""
    gate.edited = gate.edited or any(unnoticed_edits(turn, gate))
    gate.signed_input = material_keys.input_values(turn, gate)
    gate.held = forms.required_defaults(turn, gate) | gate.held | input
    gate.values = gate.values | _held_material(turn, gate)


def draft_edited(turn: Turn, gate: Gate, input: JsonObject) -> Gate:
    """The gate as it would open with this edit applied."""
    try:
        drafted = gate_draft.draft(turn, gate, _held_material(turn, gate) | input, gate)
    except EvaluationError as error:
        raise InvalidRequest(f"Gate '{gate.node_id}' cannot be judged with this input: {error}") from None
    if drafted.unresolved:
        raise InvalidRequest(f"This input would leave the subject with no {', '.join(drafted.unresolved)}")
    drafted.edited = True
    return drafted


def check_input(turn: Turn, gate: Gate, input: JsonObject, outcome: str, *, approving: bool) -> None:
    """Refuses input that the gate's forms do not take, or that sets a key which a reviewer may not set."""
    graph, config = turn.graph, turn.graph.policies[gate.node_id].config
    form_name, form = ("form", config.form) if approving else ("rejection_form", config.rejection_form)
    declared = material_keys.declared(form)
    forms.check_fits(turn, gate, input, approving=approving)
    if not input:
        return
    if forged := graph.record_keys.intersection(input):
        raise InvalidRequest(f"The input has the key '{min(forged)}', which only that gate may write; remove it")
    undeclared = input.keys() - declared
    if undeclared and (form is not None or config.form is not None):
        takes = ", ".join(sorted(declared)) or "no input"
        raise InvalidRequest(f"The gate's {form_name} does not declare '{min(undeclared)}'; it takes {takes}")
    input_checks.check_spelling(turn, input, [*declared, *gate.held, *material_keys.keys(graph, gate.node_id)])
    input_checks.check_fits_input_schema(turn, input, gate.held if approving else {})
    guarded = undeclared & gate.values.keys() & material_keys.keys(graph, gate.node_id)
    # Compared with the state, not the held values. Otherwise a rejection that repeats an edit would store that edit.
    if not approving and (changed := turn.differing({key: input[key] for key in guarded})):
        raise InvalidRequest(f"A rejection cannot change '{min(changed)}' unless the gate's rejection_form declares it")
    for later in graph.calls:
        reaching = signed_values.choosing_signers(turn, later, turn.differing({key: input[key] for key in undeclared}))
        if reaching and _may_open_later(turn, later, gate, outcome):
            raise InvalidRequest(
                f"The input cannot set '{min(reaching)}', which says who decides in the child runs of '{later}', "
                f"unless the {form_name} of '{gate.node_id}' declares it"
            )
    for later, policy in graph.policies.items():
        reaching = turn.differing({key: input[key] for key in undeclared & policy.signer_keys})
        if reaching and _may_open_later(turn, later, gate, outcome):
            raise InvalidRequest(
                f"The input cannot set '{min(reaching)}', which says who decides gate '{later}', or by when, "
                f"unless the {form_name} of '{gate.node_id}' declares it"
            )


def check_unsigned(turn: Turn, updates: JsonObject, *, any_gate: bool = False, cleared: Container[str] = ()) -> None:
    """Refuses to change what an approved gate signed. Unless `any_gate`, only gates that name approvers count."""
    if turn.run.family:
        signed_values.check_unchanged(turn, updates, cleared)
        signed_values.check_not_being_signed(turn, updates, cleared)
        concurrency.check_key_unchanged(turn, updates)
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


def check_supplies_nothing_unsigned(turn: Turn, keys: Iterable[str]) -> None:
    """Refuses a repair that supplies a key which was missing at a gate's approval and is read behind that gate.

    A key that only later gates read is allowed, because their signers will see it.
    """
    graph = turn.graph
    turn.state.load(read := graph.keys_read.intersection(keys))
    if not (missing := {key for key in read if key not in turn.state}):
        return
    parent = turn.run.parent
    # A whole child lies behind the gates that signed its input. A clean-up is exempt, since it must be able to finish.
    if parent and parent.signed and parent.node_id is not None:
        _check_not_read(turn, missing, graph.nodes, "this run's input was signed")
    turn.records.exits.load(graph.policies)
    for gate_id in graph.policies:
        exit = turn.records.exits.get(gate_id)
        released = [
            e.target
            for e in graph.outputs[gate_id]
            if exit and e.outcome in (exit.took or ()) and graph.is_approving(e)
        ]
        _check_not_read(turn, missing, graph.reachable(released), f"gate '{gate_id}' was approved")


def _check_not_read(turn: Turn, missing: set[str], node_ids: Iterable[str], when: str) -> None:
    for node_id in sorted(set(node_ids) - turn.graph.policies.keys()):
        if unsigned := missing & turn.graph.reads(node_id):
            raise InvalidRequest(
                f"'{min(unsigned)}' was missing when {when}, so nobody signed it, and "
                f"'{node_id}' would act on it; start a new run that has it"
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
    held = {key: value for key, value in _held_material(turn, gate).items() if key not in moved}
    try:
        transitions.open_anew(turn, gate, gate_draft.draft(turn, gate, held, gate), why)
    except EvaluationError as error:
        live_steps.withdraw(turn, gate, "superseded", why)
        turn.run.interrupted_gates.add(gate.node_id)
        live_steps.fail_control(turn, turn.activate(gate.node_id, gate.trail), "step_failed", str(error))


def _held_material(turn: Turn, gate: Gate) -> JsonObject:
    """The held input that signatures cover. It stays when the gate opens anew; other input lapses with its vote."""
    covered = material_keys.among(turn, gate.node_id, gate.held)
    return {key: value for key, value in gate.held.items() if key in covered}


def _may_open_later(turn: Turn, node_id: str, gate: Gate, outcome: str) -> bool:
    """Whether the node can still be reached after this decision, in this round or through a loop."""
    loops = list(turn.graph.loops.values())
    if node_id == gate.node_id:
        loops = [loop for loop in loops if loop.source != node_id or loop.outcome == outcome]
    elif node_id not in turn.records.exits:
        return True
    return any(node_id in turn.graph.onward(loop.target) for loop in loops)
