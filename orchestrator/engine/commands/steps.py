"""A worker's commands: claim a step, and say how its attempt ended."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from orchestrator.core.gates import ladder
from orchestrator.core.graph import work as rules
from orchestrator.core.graph.advance import drain
from orchestrator.core.run import Run, Work, activation_id, split_activation_id
from orchestrator.core.step_errors import after_work
from orchestrator.core.trace import step_span_id
from orchestrator.core.turn import Turn
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import CeleryTaskConfig, WorkConfig
from orchestrator.engine.engine import Engine
from orchestrator.engine.files import admission
from orchestrator.engine.files.step_files import StepFiles
from orchestrator.store.monitoring import gauges
from orchestrator.store.runs import first_claim, queue
from orchestrator.store.runs.stored_run import StoredRun
from orchestrator_client.errors import NotFound
from orchestrator_client.values import Json, JsonObject


@dataclass
class Attempt:
    """One execution of a step. Its outcome is accepted only while its number is the step's latest."""

    run_id: str
    number: int
    attempt: int
    # The run as the claim left it, so that recording the outcome usually need not read it again.
    known: StoredRun | None

    @property
    def activation_id(self) -> str:
        return activation_id(self.run_id, self.number)


@dataclass
class Claim(Attempt):
    workflow_id: str
    node_id: str
    config: WorkConfig
    inserts: JsonObject
    files: StepFiles
    # They pass the run's trace on, as from this step's span.
    trace_headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    output: Json = None
    error: str | None = None
    permanent: bool = False
    retry_after: float | None = None


@dataclass(frozen=True)
class Handoff:
    """A worker's offer to run a successor itself, if it is on one of its queues and needs no longer."""

    holder: str
    queues: Collection[str]
    timeout_seconds: float | None
    # For the successor's claim. Each outcome needs an offer with a new one.
    nonce: str | None = None

    def suits(self, config: object) -> bool:
        if not isinstance(config, WorkConfig) or isinstance(config, CeleryTaskConfig):
            return False
        return config.queue in self.queues and config.timeout_seconds == self.timeout_seconds


@dataclass(frozen=True)
class Finished:
    # False if the attempt had been timed out, recovered, superseded or cancelled, so that nobody wanted its outcome.
    recorded: bool
    error: str | None = None
    successor: Claim | None = None


@dataclass(frozen=True)
class FirstClaim:
    """What a message says of a step that our own workers run, and that had never been tried when it was sent."""

    timeout_seconds: float | None


def claim(
    engine: Engine, activation: str, holder: str, nonce: str | None = None, expected: FirstClaim | None = None
) -> Claim | None:
    """Safe to repeat with the same nonce. The holder cannot be the nonce, because copies of a message share it."""
    run_id, number = split_activation_id(activation)
    if expected and (claimed := _claim_at_once(engine, run_id, number, holder, nonce, expected)):
        return claimed

    def command(turn: Turn) -> Claim | None:
        work = rules.claim(turn, number, holder, nonce)
        return claim_of(engine, turn.graph, turn.run, work) if work else None

    try:
        claimed, stored = engine.change(run_id, command, number=number)
    except NotFound:
        return None
    if claimed:
        claimed.known = stored
    return claimed


def _claim_at_once(
    engine: Engine, run_id: str, number: int, holder: str, nonce: str | None, expected: FirstClaim
) -> Claim | None:
    if engine.database.is_sqlite:  # It has no round trip to save.
        return None
    terms = first_claim.Terms(holder, nonce, engine.now(), engine.settings.lease_seconds, expected.timeout_seconds)
    with engine.database.connect() as connection:
        stored = first_claim.claim(connection, run_id, number, terms)
        if stored is None:
            return None
        run = stored.records.run
        graph = engine.graph(connection, run.workflow_id, run.version)
        claimed = claim_of(engine, graph, run, stored.records.work[number])
    claimed.known = stored
    return claimed


def finish(engine: Engine, attempt: Attempt, outcome: Outcome, handoff: Handoff | None = None) -> Finished:
    """Safe to repeat."""
    outcome = admitted(engine, attempt, outcome)

    def command(turn: Turn) -> Finished:
        # Overdue deadlines fire first, because this output may reopen a gate and restart its timers.
        ladder.fire_due(turn)
        finished = record(turn, attempt, outcome)
        if finished is None:
            # An earlier try may have been stored but not answered, and have claimed a successor.
            successor = rules.claimed_with(turn, handoff.holder, handoff.nonce) if handoff else None
            claimed = claim_of(engine, turn.graph, turn.run, successor) if successor else None
            return Finished(bool(successor), None, claimed)
        if handoff and finished.recorded and finished.error is None:
            return Finished(True, None, _claim_successor(engine, turn, handoff))
        return finished

    known, attempt.known = attempt.known, None  # A try that fails leaves it half changed.
    try:
        finished, stored = engine.change(attempt.run_id, command, number=attempt.number, known=known)
    except NotFound:
        return Finished(recorded=False)
    if finished.successor:
        finished.successor.known = stored
    return finished


def admitted(engine: Engine, attempt: Attempt, outcome: Outcome) -> Outcome:
    """The outcome itself, or a failure if its output names a file that the step may not use."""
    refusal = admission.refusal_of_output(engine, attempt.run_id, attempt.number, outcome.output)
    return Outcome(error=after_work(refusal), permanent=True) if refusal else outcome


def record(turn: Turn, attempt: Attempt, outcome: Outcome) -> Finished | None:
    """None if the attempt is no longer the step's current one."""
    work = rules.current(turn, attempt.number, attempt.attempt)
    if work is None:
        return None
    if outcome.error is not None:
        rules.fail(turn, work, outcome.error, permanent=outcome.permanent, retry_after=outcome.retry_after)
        return Finished(recorded=not work.withdrawn, error=outcome.error)
    error = rules.succeed(turn, work, outcome.output)
    return Finished(recorded=not work.withdrawn, error=error)


def recover(engine: Engine, run_id: str, lost: Work) -> bool:
    """Gives up on an attempt whose worker is gone. Returns whether it was still the current one."""

    def command(turn: Turn) -> bool:
        work = rules.current(turn, lost.number, lost.attempts)
        if work:
            rules.recover(turn, work)
        return work is not None

    with suppress(NotFound):
        if engine.change(run_id, command, number=lost.number)[0]:
            if lost.phase != "sent":  # A task that the broker refused is not counted as a recovery.
                with engine.database.connect() as connection:
                    gauges.increase(connection, gauges.RECOVERIES)
            return True
    return False


def note_sent(engine: Engine, claim: Claim) -> None:
    """The broker has taken a `celery_task`, which no longer depends on the worker that sent it."""
    if claim.config.timeout_seconds is None:  # One with a timeout never had a lease.
        with engine.database.connect() as connection:
            queue.end_lease(connection, claim.run_id, claim.number)


def expire_lease(engine: Engine, run_id: str, lost: Work) -> bool:
    """A tool is run again. A `celery_task` may have been sent, so it fails, and only its `retry` sends it again."""
    if lost.phase != "sent":
        return recover(engine, run_id, lost)
    error = "The worker was lost while it was sending the Celery task, so the task may or may not run"
    return finish(engine, Attempt(run_id, lost.number, lost.attempts, None), Outcome(error=error)).recorded


def claim_of(engine: Engine, graph: Graph, run: Run, work: Work) -> Claim:
    config, files = graph.work_config(work.node_id), StepFiles(engine, run.id)
    claim = Claim(run.id, work.number, work.attempts, None, run.workflow_id, work.node_id, config, work.inserts, files)
    if run.trace:
        claim.trace_headers = run.trace.headers(step_span_id(run.id, work.number))
    return claim


def _claim_successor(engine: Engine, turn: Turn, handoff: Handoff) -> Claim | None:
    drain(turn)
    if turn.run.replaced_by:
        return None  # It may be about to be cancelled.
    for number in range(turn.first_new_step, turn.run.last_step + 1):
        work = turn.records.work.peek(number)
        if work and work.phase == "ready" and handoff.suits(turn.graph.nodes[work.node_id].config):
            if turn.is_stopped_from_above():
                return None
            return claim_of(
                engine, turn.graph, turn.run, rules.begin_attempt(turn, work, handoff.holder, handoff.nonce)
            )
    return None
