"""`explain` foresees a missing value exactly when the engine fails over it, and in the same words."""

import pytest

from orchestrator.definition.document import check
from orchestrator.definition.explain.run_explanation import explain
from support.flows import condition, edge, flow, gate, line, node, put, sequence, users
from support.tabletop import Tabletop

WITH_DEFAULT = {"properties": {"amount": {"default": 5}}}


@pytest.mark.parametrize("input", [{}, {"amount": 5}, {"amount": {"net": 5}}, {"amount": None}], ids=str)
@pytest.mark.parametrize(
    "first",
    [
        gate("first", prompt="Pay {amount} on run {$run_id}?"),
        gate("first", prompt="Pay {amount.net}?"),
        gate("first", prompt="Pay {amount}?", form=WITH_DEFAULT),
        gate("first", prompt="Pay {amount}?", stages=[{"approvers": users("ann"), "when": "false"}]),
        put("first", paid="{amount.net}", text="{{amount}}"),
    ],
)
def test_a_missing_value(first, input):
    play = Tabletop(sequence(first, gate()), input)
    explained = explain(play.graph, input)
    assert ("would fail" in explained) == (play.run.status == "failed")
    assert (play.run.error or "").removeprefix("Step 'first' failed: ") in explained


def test_a_missing_value_is_found_behind_one_that_is_not_known_yet():
    price = node("price", "tool", tool_name="lookup", output_key="amount")
    assert "has no 'payee'" in explain(check(sequence(price, gate(prompt="Pay {amount} to {payee}?"))).graph, {})


def test_the_output_of_child_runs_is_not_called_missing():
    nodes = [node("child", "workflow", workflow="other"), condition("large", "child.amount > 5"), gate()]
    explained = explain(check(flow(nodes, [*line("child", "large"), edge("large", "review", "true")])).graph, {})
    assert "'child' comes from the child runs" in explained and "would fail" not in explained


def test_a_field_of_a_rejection_form_is_not_called_missing():
    review = gate(form={"properties": {}}, rejection_form={"properties": {"why": {}}})
    document = flow([review, put("tell", said="{why}")], [edge("review", "tell", "rejected")])
    assert "would fail" not in explain(check(document).graph, {})
