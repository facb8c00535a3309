"""The promise across runs, as a check of what was recorded against what workers and people saw."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.runs import run_queries
from support.families import call, cleaned_by, each, inline
from support.flows import edge, flow, gate, roles, sequence, tool
from support.simulations import promise

_ENDS = ("run_succeeded", "run_failed", "run_cancelled")


def _work(node_id):
    return tool(node_id, "witness", {"seconds": 0.01, "failures": 0}, max_recoveries=50)


def _gate(node_id="review"):
    return gate(node_id, approvers=roles("reviewer"))


# In every shape, `pay` lies behind its own run's `review`, and `after` behind a child's.
_TIDY = cleaned_by(inline(_work("revoke")), resume_after_finally=True)
_ASK_AND_PAY = inline(_work("check"), _work("grant"), _gate(), _work("pay"))
SHAPES = {
    "list": sequence(each(_ASK_AND_PAY, max_parallel=2, tolerate=["cancelled"]), _work("sum")),
    "nested": flow([call(inline(call(_ASK_AND_PAY), _work("after"), **_TIDY)), _gate("veto")], **_TIDY),
    "vetoed": flow([call(inline(call(_ASK_AND_PAY))), _work("after"), _gate("veto")], [edge("call", "after")]),
    "again": sequence(call(_ASK_AND_PAY), _work("after"), edges=[edge("call", "call", "rejected", 100)]),
    "turns": sequence(call(_ASK_AND_PAY), _work("after"), concurrency={"limit": 1}, **_TIDY),
}
DOCUMENTS = [document | {"name": name} for name, document in SHAPES.items()]


class Moment(NamedTuple):
    """A step of this run began, while steps of the runs `alongside` were executing and those roots were under way."""

    run_id: str
    alongside: list
    under_way: list


@dataclass
class Seen:
    # By run, when its cancellation was acknowledged.
    cancelled_at: dict = field(default_factory=dict)
    # The run of each claim, and when it was asked for.
    claims: list = field(default_factory=list)
    moments: list = field(default_factory=list)
    # Runs that were found with more items under way than their `max_parallel`.
    crowded: list = field(default_factory=list)


@dataclass
class Verdict(promise.Verdict):
    after_a_cancellation: list = field(default_factory=list)
    overtaken_by_clean_up: list = field(default_factory=list)
    out_of_turn: list = field(default_factory=list)
    children_lost_or_doubled: list = field(default_factory=list)


class Families:
    def __init__(self, engine):
        root = Caller.system("test")
        with engine.database.connect() as connection:
            ids = connection.exec_driver_sql("SELECT id FROM runs ORDER BY id DESC").scalars().all()
        self.runs = {run_id: run_queries.run(engine, root, run_id) for run_id in ids}
        self.events = {run_id: run_queries.events(engine, root, run_id, limit=1000).items for run_id in ids}

    def children(self, run_id, node_id):
        found = (run for run in self.runs.values() if run.parent and run.parent.run_id == run_id)
        return sorted(run.id for run in found if run.parent.node_id == node_id)

    def line(self, run_id, *, past_clean_up=True):
        """The run and its ancestors, nearest first."""
        parent = self.runs[run_id].parent
        goes_on = parent and (past_clean_up or parent.node_id)
        return [run_id, *(self.line(parent.run_id, past_clean_up=past_clean_up) if goes_on else [])]


def judge(engine, started, answers, executions, seen):
    verdict, families = Verdict(), Families(engine)
    with engine.database.connect() as connection:
        for table in ("commands", "tickets", "queue", "gates"):
            verdict.unfinished += [f"{table}: {row}" for row in connection.exec_driver_sql(f"SELECT * FROM {table}")]
    roots = sorted(run.id for run in families.runs.values() if not run.parent)
    if roots != sorted(started):
        verdict.recorded_twice.append(f"{started} were started, and there are {roots}")
    for run in families.runs.values():
        if run.status not in promise.ENDED:
            verdict.unfinished.append(f"{run.id} is {run.status} at {run.checkpoint.queue}")
        else:
            _check_children(verdict, families, run)
    _check_gates_held(verdict, families, answers, executions)
    _check_cancellations(verdict, families, answers, seen)
    verdict.out_of_turn += seen.crowded
    for moment in seen.moments:
        _check_moment(verdict, families, moment)
    return verdict


def _check_children(verdict, families, run):
    kinds, wrong = Counter(event.kind for event in families.events[run.id]), verdict.children_lost_or_doubled
    for node_id in {step.node_id for step in run.steps} & {"call", "each"}:
        steps = [step for step in run.steps if step.node_id == node_id]
        children = [families.runs[each] for each in families.children(run.id, node_id)]
        rounds = len(steps) if run.workflow_id == "again" else 1
        items = Counter(child.input.get("item") for child in children)
        if {each for step in steps for each in step.child_run_ids} != {child.id for child in children}:
            wrong.append(f"{run.id}: the steps of {node_id} name other children than it has")
        if max(items.values(), default=0) > rounds:
            wrong.append(f"{run.id}: {node_id} has the children {items}")
        if steps[-1].status == "success":
            standing = [families.runs[each].outcome for each in steps[-1].child_run_ids]
            allowed = {"success", "cancelled"} if node_id == "each" else {"success"}
            if len(standing) != (3 if node_id == "each" else 1) or not allowed.issuperset(standing):
                verdict.ahead_of_a_gate.append(f"{run.id}: {node_id} succeeded with the outcomes {standing}")
        # With no cancellation or failure of its own, a parent hears its children out.
        if run.status == "success" and any(child.error_code == "parent_failed" for child in children[-1:]):
            wrong.append(f"{run.id} succeeded, and its child was left failed")
    if run.workflow_id in ("nested", "nested.call", "turns"):
        clean_ups, ends = len(families.children(run.id, None)), sum(kinds[kind] for kind in _ENDS)
        # A run that ends again before its resume has taken effect is not cleaned up twice.
        if not 1 <= clean_ups <= ends:
            wrong.append(f"{run.id} ended {ends} times, and was cleaned up {clean_ups} times")


def _check_gates_held(verdict, families, answers, executions):
    approvals = [answer for answer in answers if answer.approved and answer.node_id == "review"]
    for ran in executions:
        before = [families.line(answer.run_id) for answer in approvals if answer.sent_at < ran.at]
        if ran.node_id in ("pay", "after") and not any(ran.run_id in line for line in before):
            verdict.ahead_of_a_gate.append(ran)
    for answer in answers:
        votes = [each for each in families.events[answer.run_id] if each.kind == "gate_voted"]
        if [each.actor for each in votes if each.activation_id == answer.activation_id] != [answer.person]:
            verdict.decisions_lost.append(answer)


def _check_cancellations(verdict, families, answers, seen):
    for run_id, asked_at in [*seen.claims, *((answer.run_id, answer.sent_at) for answer in answers)]:
        for above in families.line(run_id, past_clean_up=False):
            if asked_at > seen.cancelled_at.get(above, asked_at):
                verdict.after_a_cancellation.append(f"{run_id} went on after {above} was cancelled")


def _check_moment(verdict, families, moment):
    run, line = families.runs[moment.run_id], families.line(moment.run_id)
    others = [families.line(each) for each in moment.alongside if each != run.id]
    if run.parent and run.parent.node_id is None and any(run.parent.run_id in other for other in others):
        verdict.overtaken_by_clean_up.append(moment)
    # A run that is cancelled while it waits is cleaned up without a turn.
    roots = {*moment.under_way, line[-1], *(other[-1] for other in others)}
    if sum(any(event.kind == "turn_taken" for event in families.events[root]) for root in roots) > 1:
        verdict.out_of_turn.append(moment)
