import pytest

from orchestrator.definition.checks.faults import MOST_WARNINGS
from orchestrator.definition.document import check
from support.flows import condition, edge, external, flow, gate, line, node, put, sequence, users

NODES = [condition("large", "amount > 100"), gate(), put("prepare"), put("pay")]
GUARDED = [edge("large", "review", True), edge("review", "pay")]
JOINED = [*NODES, node("both", "merge", require="all"), put("other")]
BEHIND_THE_JOIN = [*line("other", "both", "review", "pay"), edge("prepare", "pay")]


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        (NODES, [*GUARDED, edge("prepare", "pay")]),
        (JOINED, [*BEHIND_THE_JOIN, edge("large", "both", True)]),
        ([*NODES, put("start")], [*GUARDED, edge("start", "large"), *line("start", "prepare", "pay")]),
        (
            [*NODES, condition("outer", "x")],
            [*GUARDED, edge("outer", "large", True), edge("outer", "prepare", True), edge("prepare", "pay")],
        ),
    ],
)
def test_a_parallel_branch_around_a_gate_that_can_be_skipped_gets_a_warning(nodes, edges):
    (warning,) = check(flow(nodes, edges)).warnings
    assert warning.startswith("nodes[1]: a condition can skip the gate 'review', and 'pay' would")


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        (NODES, [*GUARDED, edge("large", "prepare", False), edge("prepare", "pay")]),
        (NODES, [*GUARDED, edge("large", "prepare", True), edge("prepare", "pay")]),
        (NODES, [*GUARDED, edge("large", "review", False), edge("prepare", "pay")]),
        (NODES, [*GUARDED, edge("review", "prepare", "rejected"), edge("prepare", "pay")]),
        (NODES, [edge("review", "pay"), edge("prepare", "pay")]),
        ([*NODES[:3], node("pay", "merge", require="all")], [*GUARDED, edge("prepare", "pay")]),
        (JOINED, [*BEHIND_THE_JOIN, *(edge("large", each, True) for each in ("both", "other", "prepare"))]),
        (
            [*JOINED, put("either")],
            [*BEHIND_THE_JOIN, *(edge("large", "either", side) for side in (True, False)), edge("either", "both")],
        ),
    ],
    ids=[
        *["the other side", "skipped together", "on both sides", "a rejection", "no condition", "require all"],
        *["skipped with its merge", "its merge is on both sides"],
    ],
)
def test_a_branch_that_cannot_bypass_a_gate_gets_no_warning(nodes, edges):
    assert check(flow(nodes, edges)).warnings == []


def form(*keys):
    return {"properties": {key: {} for key in keys}}


BY_MANAGER = gate("second", approvers=users("{manager.name}"))
BY_AMOUNT = gate("second", stages=[{"approvers": users("ann"), "when": "amount > 100"}])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (gate(form=form("manager")), BY_MANAGER, "can set 'manager', which says who may sign the later gate 'second'"),
        (gate(rejection_form=form("author")), gate("second", exclude=["{author}"]), "rejection_form: reviewers"),
        (gate(form=form("amount")), BY_AMOUNT, "can set 'amount', which a `when`"),
        (gate(), BY_AMOUNT, "can set any key, such as 'amount'"),
        (gate(), BY_MANAGER, None),
        (gate(form=form("note")), BY_AMOUNT, None),
        (external(), BY_AMOUNT, None),
        (BY_AMOUNT, gate(), None),
    ],
)
def test_input_that_reaches_a_later_gates_policy_gets_a_warning(first, second, expected):
    warnings = check(sequence(first, put("between"), second)).warnings
    assert [expected in warning for warning in warnings] == ([True] if expected else [])


def test_a_reminder_or_on_timeout_that_can_never_apply_gets_a_warning():
    late = [{"after_seconds": "2h", "action": "remind"}]
    assert "no effect" in check(flow([gate(on_timeout="auto_reject")])).warnings[0]
    assert (
        "never fires"
        in check(flow([gate(reminders=late, deadline_seconds="1h", on_timeout="auto_reject")])).warnings[0]
    )
    assert check(flow([gate(reminders=late, deadline_seconds="1h")])).warnings == []


def test_warnings_are_bounded():
    warnings = check(sequence(*(gate(f"g{index}") for index in range(500)), BY_AMOUNT)).warnings
    assert (len(warnings), warnings[-1]) == (MOST_WARNINGS + 1, "only the first 50 warnings are shown")
