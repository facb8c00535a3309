"""Works out what a gate asks, about what, and of whom. It changes nothing in the run."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from orchestrator.core import titles
from orchestrator.core.gates import filled_settings
from orchestrator.core.gates.records import Gate
from orchestrator.core.gates.signers import named_users
from orchestrator.core.gates.values import forms, material_keys
from orchestrator.core.run import Activation
from orchestrator.core.turn import Turn
from orchestrator.definition.model.gates import FromNodeOutput, FromState, Stage
from orchestrator.definition.model.policy import Policy
from orchestrator_client import values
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
    # The gate is judged on what it would release, which includes its form's defaults.
    judged = ChainMap(held, turn.state, forms.defaults(turn, node_id))
    builtins = turn.builtins(node_id)

    def filled(source: Mapping[str, Json], template: str) -> Json:
        return templates.fill(template, templates.resolve(template, source, turn.is_blank) | builtins)

    gate = Gate(activation.number, node_id, activation.trail, turn.now, held=dict(held))
    gate.values = {key: state[key] for key in sorted(covered) if key in state}
    gate.values |= {key: held[key] for key in sorted(material_keys.among(turn, node_id, held))}
    gate.prompt = titles.request_prompt(turn, held) or values.as_text(filled(judged, policy.config.prompt))
    gate.subject, gate.unresolved = _pin(turn, policy, judged)
    fill = partial(filled, judged)
    gate.barred = named_users.barred(policy, turn.run, fill, turn.directory)
    applying = {index for index, stage in enumerate(policy.stages) if _applies(turn, index, stage, judged)}
    if earlier:
        applying.update(earlier.stages)
        gate.barred |= earlier.barred
        gate.panels = {index: replace(panel) for index, panel in earlier.panels.items()}
        gate.handovers = dict(earlier.handovers)
        gate.edited, gate.overdue_stage = earlier.edited, earlier.overdue_stage
    gate.stages = sorted(applying)
    gate.filled_settings = filled_settings.read(turn, gate, judged, earlier)
    for index, stage in enumerate(policy.stages):
        try:
            if index not in gate.panels:
                # Without the held input, so that an edit cannot choose its own approvers.
                from_state = partial(filled, turn.state)
                gate.panels[index] = named_users.panel(policy, stage, from_state, turn.directory)
        except EvaluationError:
            if index in applying:  # A stage that does not apply may name somebody whom this run does not have.
                raise
    if earlier is None:  # A gate that opens anew is exempt, since it may have first opened before there was a limit.
        named_users.check_count(policy, gate, fill, turn.directory)
    return gate


def context(gate: Gate, policy: Policy) -> JsonObject:
    """What a reviewer is shown: the `show` keys, and whatever earlier signers supplied."""
    keys = [*(each.key for each in policy.shown), *gate.held]
    # A gate stored with schema 0002 does not know which of its held keys are material, so it shows them all.
    known = gate.held | gate.values if gate.signed_input is None and gate.votes else gate.values
    return {key: known[key] for key in keys if key in known}


def _applies(turn: Turn, index: int, stage: Stage, state: Mapping[str, Json]) -> bool:
    try:
        return stage.when is None or expressions.parse(stage.when).holds(state, turn.is_blank)
    except EvaluationError as error:
        raise EvaluationError(f"The `when` of stage {stage.name or index} cannot be judged: {error}") from None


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
