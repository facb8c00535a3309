"""What saving says of `workflow`, `for_each`, `finally` and `concurrency`."""

import pytest

from orchestrator.definition import document
from orchestrator.definition.model.workflow import Workflow
from orchestrator.engine.commands import workflows
from orchestrator.errors import InvalidWorkflow
from support.families import call, cleaned_by, each, inline
from support.flows import condition, edge, flow, gate, put, roles, sequence

BODY = inline(put("a"))
SKIPPABLE = [edge("big", "call", "true"), edge("call", "pay"), edge("beside", "pay")]
INNER = "nodes[0].config.workflow"


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        (sequence(call(5)), f"{INNER}: must be text"),
        (sequence(call("two words")), f"{INNER}: 'two words' is no id"),
        (sequence(call({"nodes": []})), f"{INNER}.nodes: cannot be empty"),
        (sequence(call(BODY | {"edgse": []})), f"{INNER}.edgse: unknown field; did you mean 'edges'?"),
        (sequence(call(inline(call(inline(gate(promt="?")))))), f"{INNER}.{INNER}.nodes[0].config.promt: unknown"),
        (sequence(call(inline(put("a"), edges=[edge("a", "b")]))), f"{INNER}.edges[0].target: there is no node 'b'"),
        (sequence(call(BODY, version=2)), "version: an inline workflow has no versions"),
        (sequence(call(BODY, "finally")), "kept for the clean-up"),
        (sequence(call(BODY, input={"key": "{$secret.KEY}"})), "input.key: the secret"),
        (sequence(gate(), call(BODY, output_key="approval_review")), "written by its gate alone"),
        (sequence(call(BODY), put("b"), edges=[edge("call", "b", "approved")]), "cannot produce 'approved'"),
        (sequence(each(BODY, items="invoices")), "items: must be a list, or one placeholder"),
        (sequence(each(BODY, input={"item": 1})), "input.item: the item goes under this key"),
        (sequence(each(BODY, tolerate=["success"])), "tolerate[0]: must be 'rejected'"),
        (sequence(each(BODY, max_parallel=0)), "max_parallel: must be at least 1"),
        (sequence(each(BODY, **{"as": ""})), "as: cannot be empty"),
        (sequence(put("a"), **cleaned_by({"nodes": [{"id": "a", "type": "tol"}]})), "finally.nodes[0].type: 'tol'"),
        (sequence(put("a"), **cleaned_by(inline(put("a"), put("a")))), "finally.nodes[1].id: duplicate"),
        (sequence(put("a"), finaly=BODY), "did you mean 'finally'?"),
        (sequence(put("a"), concurrency={"limt": 1}), "concurrency.limt: unknown field; did you mean 'limit'?"),
        (sequence(put("a"), concurrency={"key": "{$run_id}"}), "concurrency.key: the placeholder"),
    ],
)
def test_a_fault_is_named_where_it_was_written(written, fault):
    with pytest.raises(InvalidWorkflow) as refusal:
        document.check(written)
    assert fault in refusal.value.message


@pytest.mark.parametrize(
    ("written", "warning"),
    [
        (
            flow([condition("big", "amount > 5"), call("finance"), put("beside"), put("pay")], SKIPPABLE),
            "a condition can skip the child run 'call', and 'pay' would then still run",
        ),
        (sequence(call("flow")), "calls this same workflow"),
        (sequence(each(BODY, input={"amount": "{item.amount}"})), "and not the item"),
        (flow([each(BODY, tolerate=["timed_out"]), put("b")], [edge("each", "b", "timed_out")]), "never taken"),
        (sequence(put("a"), resume_after_finally=True), "no effect without `finally`"),
        (sequence(call(inline(gate(on_timeout="auto_reject")))), f"{INNER}.nodes[0].config.on_timeout: has no effect"),
    ],
)
def test_a_risk_is_warned_of(written, warning):
    [found] = document.check(written).warnings
    assert warning in found


def test_saving_warns_of_workflows_versions_and_signers_that_do_not_exist(bench):
    bench.save(sequence(put("a"), name="Shared"))
    body = inline(call("absent"), gate(approvers=roles("nobody")))
    written = sequence(call(body), call("shared", "pinned", version=2), **cleaned_by("tidy"))
    assert workflows.save(bench.engine, bench.admin, written).warnings == [
        "In 'call': Gate 'review': the role 'nobody' is nobody who can sign today",
        "finally: there is no workflow 'tidy'; until it is saved, no run can start",
        "nodes[1].config.workflow: 'shared' has no version 2; its newest is 1",
        f"{INNER}.{INNER}: there is no workflow 'absent'; until it is saved, the step fails",
    ]


def test_an_inline_workflow_is_stored_whole_and_takes_the_calendar_around_it():
    calendar = {"time_zone": "Europe/Berlin"}
    written = sequence(each(inline(gate(), **cleaned_by(BODY)), **{"as": "row"}), calendar=calendar)
    checked = document.check(written)
    assert Workflow.model_validate(checked.workflow.model_dump(mode="json")) == checked.workflow
    clean_up = checked.graph.inline("each").inline("finally").workflow
    assert (clean_up.id, clean_up.calendar) == ("flow.each.finally", checked.workflow.calendar)
