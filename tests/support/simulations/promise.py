"""The promise, as a check of what was recorded against what tools and people saw. It uses none of the core's rules."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.runs import run_queries
from support import witness
from support.flows import edge, flow, gate, line, node, roles, sequence, tool

REVIEWERS = ["ann", "bob", "cy"]
ENDED = ("success", "failed", "cancelled")


class Answer(NamedTuple):
    """A decision that was acknowledged. `sent_at` is when it was first sent."""

    run_id: str
    node_id: str
    activation_id: str
    person: str
    approved: bool
    sent_at: float


@dataclass
class Shape:
    document: dict
    # For each gate, the work that lies behind it and how many must approve.
    behind: dict = field(default_factory=dict)
    needed: int = 1
    rejection_fails_it: bool = False
    # A step that must not run twice, so that losing its worker fails the run.
    at_most_once: str | None = None


# No run of faults may use up a step's attempts or recoveries, so that each run has one right ending.
_PERSISTENT = {"retry": {"max_attempts": 50, "backoff_seconds": 0.2, "max_backoff_seconds": 0.5}, "max_recoveries": 50}


def _work(node_id, failures=0, seconds=0.01, **config):
    return tool(node_id, "witness", {"seconds": seconds, "failures": failures}, **_PERSISTENT | config)


def celery_task(node_id, **config):
    """A task of `witness_app`."""
    call = {"task": "witness.task", "queue": "team", "args": ["{$idempotency_key}"]}
    return node(node_id, "celery_task", **call | config)


def _gate(node_id, **config):
    return gate(node_id, approvers=roles("reviewer"), **config)


SHAPES = {
    "chain": Shape(sequence(_work("a"), _work("slow", seconds=0.5), _work("flaky", failures=1), _work("d"))),
    "quorum": Shape(
        sequence(_work("prepare"), _gate("sign", min_approvals=2), _work("pay", seconds=0.2), _work("tell")),
        {"sign": {"pay", "tell"}},
        needed=2,
        rejection_fails_it=True,
    ),
    "fork": Shape(
        flow(
            [_gate("left"), _gate("right"), node("wait", "delay", seconds=1), node("join", "merge")]
            + [_work(name) for name in ("first", "free", "l", "r", "last", "no_l", "no_r")],
            [
                *line("first", "left", "l", "join", "last"),
                *line("first", "right", "r", "join"),
                *line("first", "wait", "free", "join"),
                edge("left", "no_l", "rejected"),
                edge("right", "no_r", "rejected"),
            ],
        ),
        {"left": {"l", "last"}, "right": {"r", "last"}},
    ),
    "loop": Shape(
        sequence(_work("draft"), _gate("review"), _work("publish"), edges=[edge("review", "draft", "rejected", 100)]),
        {"review": {"publish"}},
    ),
    "task": Shape(
        sequence(_gate("allow"), celery_task("call", timeout_seconds=8, **_PERSISTENT), _work("note")),
        {"allow": {"call", "note"}},
        rejection_fails_it=True,
    ),
    "once": Shape(
        sequence(_work("check"), _work("transfer", max_recoveries=0, retry={"max_attempts": 1}), _work("book")),
        at_most_once="transfer",
    ),
    "deadline": Shape(
        sequence(
            _gate(
                "hurry",
                reminders=[{"after_seconds": 1, "action": "remind"}],
                deadline_seconds=3,
                on_timeout="auto_reject",
            ),
            _work("act"),
        ),
        {"hurry": {"act"}},
        rejection_fails_it=True,
    ),
}
# Enough branches to be run in batches. Only the chaos run plays it, since it would slow every simulated seed.
_BRANCHES = [f"branch_{number}" for number in range(70)]
_WIDE = Shape(
    flow(
        [_gate("open"), *(_work(name, seconds=0) for name in _BRANCHES), node("join", "merge"), _work("sum")],
        [*(each for name in _BRANCHES for each in line("open", name, "join")), edge("join", "sum")],
    ),
    {"open": {*_BRANCHES, "sum"}},
    rejection_fails_it=True,
)
_ALL_SHAPES = SHAPES | {"wide": _WIDE}
DOCUMENTS = [shape.document | {"name": name} for name, shape in SHAPES.items()]
WIDE_DOCUMENT = _WIDE.document | {"name": "wide"}


@dataclass
class Verdict:
    """Each list describes the breaches of one kind."""

    decisions_lost: list = field(default_factory=list)
    recorded_twice: list = field(default_factory=list)
    ahead_of_a_gate: list = field(default_factory=list)
    unfinished: list = field(default_factory=list)
    stale_results: list = field(default_factory=list)
    # Attempts that a live worker claimed and never began. Only the simulation can tell.
    abandoned: list = field(default_factory=list)
    wrong: list = field(default_factory=list)

    def breaches(self):
        return [f"{kind}: {each}" for kind, found in vars(self).items() for each in found]


def judge(engine, started, cancelled, answers, executions):
    """`started` has the id of each run whose start was acknowledged, `cancelled` each that somebody asked to cancel."""
    verdict, root = Verdict(), Caller.system("test")
    answers, executions = _grouped(answers, "run_id"), _grouped(executions, "run_id")
    with engine.database.connect() as connection:
        stored = set(connection.exec_driver_sql("SELECT id FROM runs").scalars())
    verdict.recorded_twice += [f"{run_id} was started beside its first copy" for run_id in stored - set(started)]
    verdict.unfinished += [f"{run_id} was started and is gone" for run_id in set(started) - stored]
    for run_id in sorted(stored):
        run, events = run_queries.run(engine, root, run_id), run_queries.events(engine, root, run_id, limit=1000).items
        _check_records(verdict, run, events, answers[run_id])
        _check_work(verdict, run, executions[run_id])
        passed_at = _passed_gates(verdict, run, answers[run_id])
        _check_gates_held(verdict, run, passed_at, executions[run_id])
        if run.status not in ENDED:
            verdict.unfinished.append(f"{run_id} is {run.status} at {run.checkpoint.queue}")
        elif not (run.status == "cancelled" and run_id in cancelled):
            _check_ending(verdict, run, passed_at)
    return verdict


def _grouped(items, attribute):
    groups = defaultdict(list)
    for item in items:
        groups[getattr(item, attribute)].append(item)
    return groups


def _check_records(verdict, run, events, answers):
    if [event.seq for event in events] != list(range(1, len(events) + 1)):
        verdict.wrong.append(f"{run.id} has a gap in its events")
    once = Counter(
        (event.kind, event.activation_id, event.actor if event.kind == "gate_voted" else None)
        for event in events
        if event.kind not in ("step_retried", "run_paused")
    )
    verdict.recorded_twice += [f"{run.id}: {what}" for what, count in once.items() if count > 1]
    verdict.decisions_lost += [each for each in answers if not once["gate_voted", each.activation_id, each.person]]
    rounds = 1 + sum(not answer.approved for answer in answers) if run.workflow_id == "loop" else 1
    visits = Counter(step.node_id for step in run.steps)
    verdict.recorded_twice += [f"{run.id}: {count} steps of {name}" for name, count in visits.items() if count > rounds]


def _check_work(verdict, run, executions):
    if len({(each.key, each.attempt) for each in executions}) < len(executions):
        verdict.wrong.append(f"{run.id}: two workers ran the same attempt")
    for node_id, ran in _grouped(executions, "node_id").items():
        steps = [step for step in run.steps if step.node_id == node_id]
        if node_id == _ALL_SHAPES[run.workflow_id].at_most_once and len(ran) > 1:
            verdict.wrong.append(f"{run.id}: {node_id} may run at most once, and ran {len(ran)} times")
        if len({each.key for each in ran}) > len(steps):
            verdict.wrong.append(f"{run.id}: the idempotency key of {node_id} changed")
    produced = [witness.output(each.node_id, each.attempt, each.key) for each in executions]
    for step in run.steps:
        if step.status == "success" and step.attempts:
            if step.output not in produced:
                verdict.wrong.append(f"{step.id} has a result that no execution gave")
            elif step.output[step.node_id][0] != step.attempts:
                verdict.stale_results.append(f"{step.id} has {step.output} after {step.attempts} attempts")


def _passed_gates(verdict, run, answers):
    """For each gate that enough people approved, the earliest moment at which that can have been so."""
    needed, passed_at = _ALL_SHAPES[run.workflow_id].needed, {}
    statuses = {step.id: step.status for step in run.steps}
    for activation_id, given in _grouped(answers, "activation_id").items():
        approvals = sorted(answer.sent_at for answer in given if answer.approved)
        rejections = len(given) - len(approvals)
        if len(approvals) // needed + rejections > 1 or len(approvals) > needed:
            verdict.decisions_lost.append(f"{activation_id} acknowledged decisions that cannot all hold")
        elif len(approvals) == needed or rejections:
            if statuses.get(activation_id) != ("failed" if rejections else "success"):
                verdict.decisions_lost.append(f"{activation_id} was decided, and is {statuses.get(activation_id)}")
            if not rejections:
                passed_at[given[0].node_id] = approvals[-1]
    return passed_at


def _check_gates_held(verdict, run, passed_at, executions):
    for gate_id, behind in _ALL_SHAPES[run.workflow_id].behind.items():
        opened_at = passed_at.get(gate_id, float("inf"))
        verdict.ahead_of_a_gate += [each for each in executions if each.node_id in behind and each.at < opened_at]


def _check_ending(verdict, run, passed_at):
    shape = _ALL_SHAPES[run.workflow_id]
    if shape.at_most_once and f"'{shape.at_most_once}' failed: Its worker was lost" in (run.error or ""):
        return
    refused = shape.behind.keys() - passed_at.keys()
    held_back = set().union(*(shape.behind[gate_id] for gate_id in refused))
    held_back |= {each["target"] for each in shape.document["edges"] if each["source"] in passed_at and _declines(each)}
    work = {each["id"] for each in shape.document["nodes"] if each["type"] in ("tool", "celery_task")}
    expected = ("failed" if refused and shape.rejection_fails_it else "success", work - held_back)
    found = (run.status, work & {step.node_id for step in run.steps if step.status == "success"})
    if found != expected or not expected[1] <= run.state.keys():
        verdict.wrong.append(f"{run.id} ({run.workflow_id}) should end as {expected}, not {found}: {run.error}")


def _declines(an_edge):
    return an_edge.get("outcome") == "rejected" and "max_loops" not in an_edge
