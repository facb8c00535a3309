"""Replays a run under some version of its workflow, to find the signatures that it would have needed.

The core's own rules route it. Steps give their recorded outputs, and gates their recorded decisions. Past the end of
the recording, gates are supposed to approve with no input, and steps to replace no value of the run's input.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache

from orchestrator.core import lifecycle, live_steps
from orchestrator.core.gates import gate_draft, transitions
from orchestrator.core.gates.records import Gate
from orchestrator.core.graph import edges, work
from orchestrator.core.graph.advance import advance
from orchestrator.core.plan import differences, stand_ins
from orchestrator.core.plan.recording import Recording, Replayed, Requirement, Unknown
from orchestrator.core.run import POLICY, TIMEOUT, Run, Step, Work
from orchestrator.core.turn import Records, Turn
from orchestrator.core.users import User
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import ForEachConfig, ToolConfig
from orchestrator.definition.model.workflow import FINALLY
from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError, InvalidRequest
from orchestrator_client.values import Json, JsonObject

# A move is a step, a gate or a child run. A run that would go past either limit is counted as unknown.
MOVES_PER_RUN, MOVES_IN_ALL = 2_000, 100_000


class Replayer:
    def __init__(self, library: differences.Library) -> None:
        self.library = library
        self.runnable = cache(stand_ins.runnable)
        self._moves = self._last_move = 0

    def replay(self, graph: Graph, recording: Recording) -> Replayed:
        """Raises Unknown."""
        self._last_move = min(self._moves + MOVES_PER_RUN, MOVES_IN_ALL)
        found = Replayed()
        _Replay(self, graph, recording, found, ()).play(recording.input)
        return found

    def count_move(self) -> None:
        if self._moves >= self._last_move:
            raise Unknown
        self._moves += 1


class _Replay:
    """One run of a family. It adds what it finds to `found`."""

    def __init__(
        self, replayer: Replayer, graph: Graph, recording: Recording, found: Replayed, path: tuple[str, ...]
    ) -> None:
        self._replayer, self._graph, self._recording, self._found, self._path = replayer, graph, recording, found, path
        real = recording.run
        self._run = Run(real.id, real.workflow_id, real.version, real.created_at)
        self._run.started_by, self._run.requested_by = real.started_by, real.requested_by
        self._records = Records(self._run)
        self._recorded = cache(recording.visits)
        self._visits: Counter[str] = Counter()
        # Steps with no recorded output and no gate behind them, which are left unfinished.
        self._left: set[int] = set()
        # Whether it has gone past the recording, by assuming an approval or a step's success.
        self._has_supposed = False
        self._failed_as_recorded = False

    def play(self, input: JsonObject) -> "_Replay":
        self._replayer.count_move()
        turn = self._turn()
        try:
            lifecycle.start(turn, input, POLICY)
            advance(turn)
            while not self._run.ended and (waiting := self._waiting(turn := self._turn())):
                self._replayer.count_move()
                self._move(turn, min(waiting, key=self._finished_at))
                advance(turn)
        except (InvalidRequest, EvaluationError, edges.DeadEnd) as error:
            self._run.status, self._run.outcome = "failed", "failed"
            self._note_fault(str(error))
        else:
            if self._run.error_code in ("step_failed", "loop_exhausted") and not self._failed_as_recorded:
                self._note_fault(self._run.error or "")
            self._clean_up()
        return self

    def _note_fault(self, cause: str) -> None:
        if self._has_supposed:  # The fault may come from an output that was never recorded.
            raise Unknown
        self._found.fault = self._found.fault or cause

    def _turn(self) -> Turn:
        return Turn(self._replayer.runnable(self._graph), self._records, _NoUsers(), self._run.created_at)

    def _waiting(self, turn: Turn) -> list[Work | Gate]:
        return [
            *(each for each in live_steps.all_work(turn) if each.number not in self._left),
            *turn.records.gates.values(),
        ]

    def _next_step(self, node_id: str) -> Step | None:
        steps, visit = self._recorded(node_id), self._visits[node_id]
        return steps[visit] if visit < len(steps) else None

    def _finished_at(self, activation: Work | Gate) -> tuple[float, int]:
        """Parallel branches finish in the order in which they really did."""
        step = self._next_step(activation.node_id)
        return (step.finished_at or 0, step.number) if step else (float("inf"), activation.number)

    def _move(self, turn: Turn, activation: Work | Gate) -> None:
        step = self._next_step(activation.node_id)
        self._visits[activation.node_id] += 1
        if isinstance(activation, Gate):
            self._decide(turn, activation, step)
        elif activation.node_id in self._graph.calls:
            self._call(turn, activation)
        else:
            self._work(turn, activation, step)

    def _decide(self, turn: Turn, gate: Gate, step: Step | None) -> None:
        policy = self._graph.policies[gate.node_id]
        record = step.output if step and isinstance(step.output, dict) else {}
        approved, input = record.get("approved", True), record.get("input") or {}
        # An edit can add stages.
        self._require(gate_draft.draft(turn, gate, input, gate) if approved and input else gate)
        if step is None:
            self._has_supposed = True
            if len(policy.approving_outcomes) > 1 and stand_ins.leads_to_gate(self._graph, gate.node_id):
                raise Unknown
            transitions.approve(turn, gate, policy.approving_outcomes[0], POLICY)
            return
        outcome = step.outcome or ""
        if outcome not in (policy.approving_outcomes if approved else [*policy.rejecting_outcomes, "timed_out"]):
            raise Unknown
        for decision in self._recording.decisions:
            if decision.number == step.number:
                turn.records.decisions[decision.seq] = replace(decision, number=gate.number)
        if approved:
            gate.held = input
            transitions.approve(turn, gate, outcome, POLICY)
        else:
            transitions.reject(turn, gate, outcome, input, TIMEOUT if outcome == "timed_out" else POLICY)

    def _require(self, gate: Gate) -> None:
        policy, gate_path = self._graph.policies[gate.node_id], " / ".join([*self._path, gate.node_id])
        for index in gate.stages:
            stage = policy.stages[index]
            approvers = tuple(sorted(gate.panels[index].approvers)) if policy.names_approvers else ()
            by_mode = "1" if stage.mode == "any" else stage.mode
            needed = str(int(gate.setting(stage.min_approvals))) if stage.min_approvals else by_mode
            self._found.requirements.append(Requirement(approvers, "verdict" if policy.external else needed, gate_path))

    def _work(self, turn: Turn, live: Work, step: Step | None) -> None:
        node_id, asked = live.node_id, live_steps.work_step(turn.graph, live).input
        config = self._graph.nodes[node_id].config
        if self._graph.nodes[node_id].type == "delay":
            work.succeed(turn, live, None)
        elif isinstance(config, ToolConfig) and config.tool_name == "set":
            work.succeed(turn, live, asked)
        elif step is None or not stand_ins.is_same_work(self._graph, self._recording.graph, step, asked):
            self._without_output(turn, live)
        elif step.status == "success":
            work.succeed(turn, live, step.output)
        else:
            self._refuse(turn, live, step.outcome or work.FAILED, step.error or "", {})

    def _without_output(self, turn: Turn, live: Work) -> None:
        """Passes a step whose output was not recorded. Raises Unknown if that output could choose who signs."""
        if not stand_ins.leads_to_gate(self._graph, live.node_id):
            self._left.add(live.number)
            return
        key = turn.graph.work_config(live.node_id).output_key
        deciding = stand_ins.deciding_keys(self._graph, live.node_id)
        if key in deciding or (key is None and deciding - self._records.input.keys()):
            raise Unknown
        self._has_supposed = True
        live_steps.end_work(turn, live, "success")
        work.go_on_after_success(turn, live, None, {})

    def _refuse(self, turn: Turn, live: Work, outcome: str, error: str, updates: JsonObject) -> None:
        """Ends a step that failed, a signal that timed out, or a call whose child did not succeed."""
        live_steps.end_work(turn, live, "failed", error=error)
        edge = turn.graph.outcome_taken(live.node_id, outcome) or work.FAILED
        turn.write_state(updates)
        if edge == work.FAILED:
            work.go_on_after_failure(turn, live, error)
            self._failed_as_recorded = self._run.ended
        else:
            edges.follow(turn, live, edges.choose(turn, live.node_id, edge), deciding=True)

    def _call(self, turn: Turn, live: Work) -> None:
        node_id, config = live.node_id, self._graph.calls[live.node_id]
        filled = live_steps.work_step(turn.graph, live).input
        inputs, items = [filled["input"]], filled.get("items")
        if isinstance(config, ForEachConfig):
            if not isinstance(items, list):
                raise EvaluationError(f"The `items` of '{node_id}' do not give a list")
            inputs = [filled["input"] | {config.as_: item} for item in items[: MOVES_PER_RUN + 1]]
        visit = self._visits[node_id] - 1
        children = [self._child(node_id, visit, index, input) for index, input in enumerate(inputs)]
        ended = [each._run for each in children if each._run.ended]
        refused = next((run for run in ended if run.outcome not in ("success", *config.tolerated)), None)
        if refused is None and any(each._has_supposed or not each._run.ended for each in children):
            self._without_output(turn, live)
            return
        outputs = [
            {key: value for key, value in each._records.state.items() if config.keeps(key)}
            if each._run.outcome == "success"
            else None
            for each in children
        ]
        output: Json = [
            {"item": item, "run_id": each._run.id, "outcome": each._run.outcome, "output": kept}
            for item, each, kept in zip(items or (), children, outputs, strict=False)
        ]
        output = output if isinstance(config, ForEachConfig) else outputs[0]
        if refused is None:
            work.succeed(turn, live, output)
        else:
            updates = {} if output is None else {config.output_key or node_id: output}
            self._refuse(turn, live, refused.outcome or work.FAILED, refused.error or "", updates)

    def _child(self, name: str, visit: int, index: int, input: JsonObject) -> "_Replay":
        graph = differences.child(self._graph, name, self._replayer.library)
        if graph is None or len(self._path) >= limits.CHILD_DEPTH:
            raise Unknown
        recording = self._recording.child(name if name in self._graph.calls else None, visit, index)
        if recording and recording.run.status == "cancelled" and self._recording.run.status != "cancelled":
            raise Unknown
        recording = recording or Recording(self._recording.run, input)
        return _Replay(self._replayer, graph, recording, self._found, (*self._path, name)).play(input)

    def _clean_up(self) -> None:
        graph = differences.child(self._graph, FINALLY, self._replayer.library)
        if graph is None or not (graph.policies or graph.calls or graph.workflow.finally_):
            return
        run, real = self._run, self._recording.child(None, 0, 0)
        if real is None or not run.ended or not values.same(real.input["ended"]["outcome"], run.outcome):
            raise Unknown
        self._child(FINALLY, 0, 0, dict(self._records.state) | {"ended": real.input["ended"]})


class _NoUsers:
    """A replay says whom a stage names, and not who holds those roles today."""

    def members(self, tags: Collection[str]) -> list[User]:
        return []

    def some_members(self, tags: Collection[str], enough: int) -> list[User]:
        return []

    def delegators(self, delegate: User) -> list[User]:
        return []

    def delegates(self, delegators: Iterable[User]) -> list[User]:
        return []
