"""Works out what a gate asks, about what, and of whom. It changes nothing in the run."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace

from orchestrator.core.gates import material_keys
from orchestrator.core.gates.records import Gate, Panel
from orchestrator.core.run import Activation
from orchestrator.core.turn import Turn
from orchestrator.core.users import ANY_APPROVER, find, role_tag, user_tag
from orchestrator.definition.model.gates import Approver, FromNodeOutput, FromState, Stage
from orchestrator.definition.model.policy import Policy
from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import expressions, templates
from orchestrator_client.values import Json, JsonObject


def draft(turn: Turn, activation: Activation, held: JsonObject, earlier: Gate | None = None) -> Gate:
    """The gate as it would open on the state with `held` laid over it. Raises EvaluationError if it cannot.

    A gate that opens anew is never easier to pass than the `earlier` one: stages and bars are only added, and
    approvers stay as they were first read.
    """
    node_id = activation.node_id
    policy = turn.graph.policies[node_id]
    covered = material_keys.keys(turn.graph, node_id)
    turn.state.load(covered)
    state = ChainMap(held, turn.state)
    builtins = turn.builtins(node_id)

    gate = Gate(activation.number, node_id, activation.trail, turn.now, held=dict(held))
    gate.values = {key: state[key] for key in sorted(covered) if key in state}
    gate.values |= {key: held[key] for key in sorted(material_keys.among(turn, node_id, held))}
    gate.prompt = turn.run.prompt or values.as_text(_filled(policy.config.prompt, state, builtins))
    gate.subject, gate.unresolved = _pin(turn, policy, state)
    gate.barred = _barred(turn, policy, state, builtins)
    applying = {index for index, stage in enumerate(policy.stages) if _applies(index, stage, state)}
    if earlier:
        applying.update(earlier.stages)
        gate.barred |= earlier.barred
        gate.panels = {index: replace(panel) for index, panel in earlier.panels.items()}
        gate.handovers = dict(earlier.handovers)
        gate.edited, gate.overdue_stage = earlier.edited, earlier.overdue_stage
    gate.stages = sorted(applying)
    for index, stage in enumerate(policy.stages):
        try:
            if index not in gate.panels:
                gate.panels[index] = _panel(policy, stage, turn.state, builtins)  # Never from held input.
        except EvaluationError:
            if index in applying:  # A stage that does not apply may name somebody whom this run does not have.
                raise
    _check_count(policy, gate, earlier, state, builtins)
    return gate


def context(gate: Gate, policy: Policy) -> JsonObject:
    """What a reviewer is shown: the `show` keys, and whatever earlier signers supplied."""
    keys = [*(each.key for each in policy.shown), *gate.held]
    # A gate stored with schema 0002 does not know which of its held keys are material, so it shows them all.
    known = gate.held | gate.values if gate.signed_input is None and gate.votes else gate.values
    return {key: known[key] for key in keys if key in known}


def _filled(template: str, state: Mapping[str, Json], builtins: JsonObject) -> Json:
    return templates.fill(template, templates.resolve(template, state) | builtins)


def _applies(index: int, stage: Stage, state: Mapping[str, Json]) -> bool:
    try:
        return stage.when is None or expressions.parse(stage.when).holds(state)
    except EvaluationError as error:
        raise EvaluationError(f"The `when` of stage {stage.name or index} cannot be judged: {error}") from None


def _names(template: str, state: Mapping[str, Json], builtins: JsonObject) -> list[str]:
    value = _filled(template, state, builtins)
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) and len(name) <= limits.NAME_CHARACTERS for name in names):
        raise EvaluationError(
            f"'{template}' must give a name of at most {limits.NAME_CHARACTERS} characters, or a list of them, "
            f"but gave {values.dumps(value)[:80]}"
        )
    if len(names) > limits.GATE_NAMES:
        names = list(dict.fromkeys(names))
        _refuse_too_many(len(names))
    return names


def _check_count(
    policy: Policy, gate: Gate, earlier: Gate | None, state: Mapping[str, Json], builtins: JsonObject
) -> None:
    """A gate that opens anew keeps its approvers, who may have been named before there was a limit."""
    if earlier is None:
        panels = gate.panels.values()
        named = [panel.fallbacks + (panel.approvers if policy.names_approvers else []) for panel in panels]
        named += [list(map(user_tag, _names(template, state, builtins))) for template in policy.config.exclude]
        _refuse_too_many(len(set().union(*named)))


def _refuse_too_many(count: int) -> None:
    if count > limits.GATE_NAMES:
        raise EvaluationError(
            f"The gate has {count:,} names among its approvers and exclusions, more than the limit of "
            f"{limits.GATE_NAMES:,}; give these users a role, and name that"
        )


def _panel(policy: Policy, stage: Stage, state: Mapping[str, Json], builtins: JsonObject) -> Panel:
    def tags(approvers: list[Approver]) -> list[str]:
        named = (
            (role_tag if approver.type == "role" else user_tag)(name)
            for approver in approvers
            for name in _names(approver.value, state, builtins)
        )
        return list(dict.fromkeys(named))

    approvers = tags(stage.approvers) if policy.names_approvers else list(ANY_APPROVER)
    return Panel(approvers, tags(stage.fallback_approvers or policy.config.fallback_approvers))


def _barred(turn: Turn, policy: Policy, state: Mapping[str, Json], builtins: JsonObject) -> set[str]:
    names = [name for template in policy.config.exclude for name in _names(template, state, builtins)]
    if not policy.config.allow_self_approval:
        requesters = [name for name in (turn.run.started_by, turn.run.requested_by) if name]
        if not requesters:
            raise EvaluationError(
                "The gate does not allow self-approval, but nobody is known to have asked for this run; "
                "start it with `requested_by`"
            )
        names += requesters
    # By their names too, which never change, so that dropping an email or alias lifts no bar.
    found = (find(turn.people, name) for name in names)
    return {user_tag(name) for name in [*names, *(user.name for user in found if user)]}


def _pin(turn: Turn, policy: Policy, state: Mapping[str, Json]) -> tuple[JsonObject | None, list[str]]:
    """The bound subject, or else its fields that have no value."""
    if policy.config.subject_binding is None:
        return None, []
    subject: JsonObject = {"type": policy.config.subject_kind}
    for name, source in policy.config.subject_binding.items():
        if isinstance(source, FromState):
            subject[name] = state.get(source.from_state)
        elif isinstance(source, FromNodeOutput):
            output = source.from_node_output
            subject[name] = turn.records.exits[output.node_id].bound.get(output.output_id)
    unresolved = [name for name, value in subject.items() if value is None]
    return None if unresolved else subject, unresolved
