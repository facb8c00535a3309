"""Says in plain words who would have to sign a run, in which order, and what happens when nobody answers."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from orchestrator.definition.checks.bypassed_gates import may_contain_gate
from orchestrator.definition.explain import child_runs
from orchestrator.definition.explain.forecast import CERTAIN, Choice, Forecast, ForecastState, Undecided
from orchestrator.definition.explain.gate_wording import describe_gate, listed, stage_name
from orchestrator.definition.explain.signals_and_schedules import describe_schedule, describe_wait
from orchestrator.definition.model import placeholders
from orchestrator.definition.model.gates import Approver, HumanGateConfig, Stage
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.policy import Policy
from orchestrator.definition.model.signer_names import Named, Reader
from orchestrator.definition.schemas import user_schemas
from orchestrator_client.errors import EvaluationError, InvalidRequest
from orchestrator_client.language import expressions
from orchestrator_client.values import Json, JsonObject

_MOST_NAMED = 8


def explain(graph: Graph, input: JsonObject) -> str:
    """Raises InvalidRequest for input that could not start a run."""
    if not isinstance(input, dict):
        raise InvalidRequest('The input must be a JSON object, such as {"amount": 50}')
    return "\n\n".join([graph.workflow.name, *_paragraphs(Forecast(graph, input), nested=False)])


def _explain_child(graph: Graph, known: JsonObject, unknown: dict[str, str]) -> list[str]:
    try:
        forecast = Forecast(graph, known)
    except InvalidRequest as refusal:
        return [f"It could not start. {refusal.message}."]
    forecast.state.awaited |= unknown
    return "\n".join(_paragraphs(forecast, nested=True)).split("\n")


def _paragraphs(forecast: Forecast, *, nested: bool) -> list[str]:
    graph = forecast.graph
    asking = graph.policies.keys() | {node_id for node_id in graph.calls if may_contain_gate(graph, node_id)}
    concurrency = list(child_runs.describe_concurrency(graph, forecast.state))
    calls_without_gates: list[str] = []
    gates: list[str] = []
    unreached: list[str] = []
    waits: list[str] = []
    latest: dict[str, list[str]] = {}
    for node_id in forecast.walk():
        taken = [edge.source for edge in graph.inputs[node_id] if forecast.routes_along(edge)]
        before = list(dict.fromkeys(gate_id for source in taken for gate_id in latest[source]))[: _MOST_NAMED + 1]
        latest[node_id] = [node_id] if node_id in asking else before
        if node_id in graph.signals and forecast.routes[node_id]:
            said = describe_wait(graph.signals[node_id], forecast.state, _destination(graph, node_id, "timed_out"))
            waits.append(f"{_title(graph, node_id)}: {' '.join(said)}")
        if node_id in graph.policies and forecast.routes[node_id]:
            lines = [*_arrival(forecast, node_id, before), *_GateExplanation(forecast.state).lines(graph, node_id)]
            gates.append(_paragraph(f"{len(gates) + 1}. {_title(graph, node_id)}", lines))
        elif node_id in graph.calls and forecast.routes[node_id]:
            lines = list(child_runs.describe_call(graph, node_id, forecast.state, _explain_child, nested=nested))
            if node_id in asking:
                lines = [*_arrival(forecast, node_id, before), *lines, *_child_refusals(graph, node_id)]
                gates.append(_paragraph(f"{len(gates) + 1}. {_title(graph, node_id)}", lines))
            else:
                calls_without_gates.append(_paragraph(_title(graph, node_id), lines))
        elif node_id in asking:
            unreached.append(_title(graph, node_id))

    paragraphs = [_paragraph("Turns", concurrency)] if concurrency else []
    if graph.schedules:
        paragraphs.append(_paragraph("Schedules", list(map(describe_schedule, graph.schedules.values()))))
    if waits:
        paragraphs.append(_paragraph("Signals", waits))
    if remarks := [f"{_title(graph, node_id)}: {remark}" for node_id, remark in forecast.remarks.items()]:
        paragraphs.append(_paragraph("Conditions", remarks))
    if failures := [f"{_title(graph, node_id)}: {why}." for node_id, why in forecast.failures.items()]:
        paragraphs.append(_paragraph("Steps that would fail", failures))
    paragraphs += gates or ["Nobody has to sign: with this input the run meets no gate."]
    paragraphs += calls_without_gates
    if clean_up := list(child_runs.describe_clean_up(graph, _explain_child)):
        paragraphs.append(_paragraph("Clean-up", clean_up))
    if unreached:
        paragraphs.append(f"Not reached with this input: {listed(unreached)}.")
    if gates and not nested and (calendar := graph.workflow.calendar):
        hours = f"{listed(calendar.hours)} on {', '.join(calendar.days)} ({calendar.time_zone})"
        paragraphs.append(
            f"Times count only business hours: {hours}{', except holidays' if calendar.holidays else ''}."
        )
    if forecast.state.open_writers and asking and not nested:
        paragraphs.append("This supposes that no step or reviewer replaces a value of the input or the defaults.")
    return paragraphs


def _paragraph(heading: str, lines: list[str]) -> str:
    return "\n   ".join([heading, *lines])


def _title(graph: Graph, node_id: str) -> str:
    return f"{graph.label(node_id)} ('{node_id}')" if graph.nodes[node_id].label else f"'{node_id}'"


def _arrival(forecast: Forecast, gate_id: str, before: list[str]) -> Iterator[str]:
    if (routes := forecast.routes[gate_id]) != CERTAIN:
        ways = sorted(" and ".join(map(_describe_choice, route)) for route in routes)
        yield f"Asked only if {', or if '.join(ways)}."
    if before:
        names = [f"'{each}'" for each in before[:_MOST_NAMED]] + (["others"] if before[_MOST_NAMED:] else [])
        yield f"It comes after {listed(names)}."
    else:
        yield "It waits for no other gate."


def _describe_choice(choice: Choice) -> str:
    if choice.outcome is None:
        return f"the outcomes of earlier steps lead to '{choice.node_id}'"
    return f"'{choice.node_id}' gives '{choice.outcome}'"


def _destination(graph: Graph, gate_id: str, outcome: str) -> str | None:
    if loop := graph.loops.get((gate_id, outcome)):
        times = "once" if loop.max_loops == 1 else f"{loop.max_loops} times"
        return f"goes back to '{loop.target}', {times} at most"
    targets = [f"'{edge.target}'" for edge in graph.outputs[gate_id] if edge.outcome == outcome]
    return f"goes on to {listed(targets)}" if targets else None


def _refusals(graph: Graph, gate_id: str, policy: Policy) -> Iterator[str]:
    for outcome in policy.rejecting_outcomes:
        destination = _destination(graph, gate_id, outcome)
        if destination or not policy.external or outcome == "failed":
            yield f"On '{outcome}', the run {destination or 'fails'}."
    if "auto_reject" in policy.timeouts:
        destination = _destination(graph, gate_id, "timed_out") or _destination(graph, gate_id, "rejected")
        yield f"When a deadline rejects it, the run {destination or 'fails'}."


def _child_refusals(graph: Graph, node_id: str) -> Iterator[str]:
    for what, outcome in [("is rejected", "rejected"), ("times out", "timed_out")]:
        if outcome not in graph.calls[node_id].tolerated:
            taken = graph.outcome_taken(node_id, outcome)
            yield f"If a child {what}, this run {_destination(graph, node_id, taken) if taken else 'fails'}."


class _GateExplanation:
    """One gate's policy, with what the state settles filled in, and notes on what it does not."""

    def __init__(self, state: ForecastState) -> None:
        self._state = state
        self._notes: list[str] = []
        # No users are at hand, so text with a comma is always read as a list.
        self._names = Reader(self._filled, lambda type, name: False)
        self._judged = state

    def lines(self, graph: Graph, gate_id: str) -> list[str]:
        policy = graph.policies[gate_id]
        config = policy.config
        if config.form is not None:
            self._judged = self._state.over(user_schemas.defaults(config.form))
        if missing := self._judged.missing(config.prompt):
            # The policy is described all the same, for an author who gave no input.
            self._notes.append(f"The run would fail here. {missing}.")
        try:
            stages = [settled for each in enumerate(config.stages or ()) if (settled := self._stage(*each))]
            if config.stages and not stages:
                return [*self._notes, "No stage applies, so the gate approves itself."]
            settled_fields = {
                "stages": stages or None,
                "approvers": config.approvers and self._signers(policy.stages[0]),
                "fallback_approvers": self._fallbacks(config),
                "exclude": self._names.excluded(config.exclude),
                **self._numbers(config),
            }
        except EvaluationError as error:
            return [f"The run would fail here. {error}."]
        policy = replace(policy, config=config.model_copy(update=settled_fields))
        return [*dict.fromkeys(self._notes), *describe_gate(policy), *_refusals(graph, gate_id, policy)]

    def _stage(self, index: int, stage: Stage) -> Stage | None:
        name, when = stage_name(stage, index), None
        try:
            if stage.when and not expressions.parse(stage.when).holds(self._judged):
                self._notes.append(f"'{name}' is skipped, since `{expressions.excerpt(stage.when)}` is false.")
                return None
        except Undecided as cause:
            self._notes.append(f"Whether '{name}' applies is not known yet, since {cause}.")
            when = stage.when
        people = {"approvers": self._signers(stage), "fallback_approvers": self._fallbacks(stage)}
        return stage.model_copy(update={"name": name, "when": when, **people, **self._numbers(stage)})

    def _numbers(self, level: HumanGateConfig | Stage) -> JsonObject:
        reminders = [
            each.model_copy(update={"after_seconds": self._number(placeholders.seconds, each.after_seconds)})
            for each in level.reminders
        ]
        return {
            "min_approvals": self._number(placeholders.count, level.min_approvals),
            "deadline_seconds": self._number(placeholders.seconds, level.deadline_seconds),
            "reminders": reminders,
        }

    def _number(self, read: Callable[[str, Json], float], setting: float | str | None) -> float | str | None:
        if not isinstance(setting, str) or (filled := self._filled(setting)) == setting:
            return setting
        return read(setting, filled)

    def _signers(self, stage: Stage) -> list[Approver]:
        # With no approvers at all, the policy would read as open to anyone.
        nobody = [Approver(type="user", value="nobody (the list is empty)")] if stage.approvers else []
        return _as_approvers(self._names.approvers(stage)) or nobody

    def _fallbacks(self, level: HumanGateConfig | Stage) -> list[Approver]:
        return _as_approvers(self._names.fallbacks(level.fallback_approvers))

    def _filled(self, template: str) -> Json:
        """The filled template, or the template itself if its values are not known before the run."""
        try:
            return self._state.fill(template)
        except Undecided as cause:
            self._notes.append(f"{template} is not known yet, since {cause}.")
            return template


def _as_approvers(named: list[Named]) -> list[Approver]:
    return [Approver.model_construct(type=type, value=name) for type, name in named]
