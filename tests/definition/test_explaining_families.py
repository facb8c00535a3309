"""What `explain`, `graph`, `check` and the schema say of child runs, clean-up and turns."""

import jsonschema

from orchestrator.definition.document import check, json_schema
from orchestrator.definition.explain.diagram import mermaid
from orchestrator.definition.explain.run_explanation import explain
from orchestrator.engine.commands import workflows
from support.families import call, cleaned_by, each, inline
from support.flows import edge, gate, put, roles, sequence

STAGES = [{"approvers": roles("finance")}, {"name": "Board", "approvers": roles("board"), "when": "item > 100"}]
INVOICES = sequence(
    call("policy", input={"amount": "{total}"}),
    each(inline(gate(stages=STAGES)), max_parallel=2, tolerate=["rejected"]),
    concurrency={"key": "{total}"},
    **cleaned_by(inline(put("tidy"))),
)


def explained(document, **input):
    return explain(check(document).graph, input)


def test_explain_names_a_saved_policy_and_never_says_that_nobody_signs():
    said = explained(sequence(call("policy", input={"amount": "{total}", "run": "{$run_id}"})), total=5)
    assert "the saved workflow 'policy'" in said and 'with the input {"amount":5}' in said
    assert "Nobody" not in said


def test_explain_groups_items_that_need_the_same_signers():
    said = explained(INVOICES, total=5, things=[1, 500, 2])
    small, _, large = said.partition("For items 1 and 3:")[2].partition("For item 2:")
    assert "the role board" not in small and "the role board" in large
    for part in ("for each item, 3 in all, 2 at a time", "It comes after 'call'", "one run with the key '5'", "'tidy'"):
        assert part in said


def test_explain_leaves_the_item_open_in_a_long_list():
    assert "'item' comes from the list" in explained(INVOICES, total=5, things=[1] * 21)


def test_explain_says_where_a_childs_refusal_leads():
    document = sequence(call(inline(gate())), edges=[edge("call", "call", "rejected", 2)])
    assert "If a child times out, this run goes back to 'call', 2 times at most." in explained(document)


def test_the_diagram_draws_inline_workflows_inside_their_nodes():
    assert mermaid(check(INVOICES).graph).split("\n")[1:] == [
        '    n0[/"call, runs policy"/]',
        '    subgraph n1 ["each, for each item"]',
        '        n1_0{{"review"}}',
        "    end",
        "    n0 --> n1",
        '    nturns(["1 at a time for each #123;total#125;"]) -.-> n0',
        '    subgraph nfinally ["After any end"]',
        '        nfinally_0["tidy"]',
        "    end",
    ]


def test_the_schema_accepts_a_family_and_refuses_a_misspelt_field_inside_it():
    validator = jsonschema.Draft202012Validator(json_schema())
    assert validator.is_valid(INVOICES)
    assert not validator.is_valid(sequence(each(inline(gate(promt="?")))))


def test_reading_the_old_copy_of_a_value_that_a_childs_reviewer_can_edit_is_warned_of(bench):
    review = gate(form={"type": "object", "properties": {"amount": {"type": "number"}}})
    for child in (inline(review), bench.save(sequence(review, name="Policy"))):
        asks = call(child, input={"amount": "{total}"})
        [warning] = workflows.save(bench.engine, bench.admin, sequence(asks, put("pay", sum="{total}"))).warnings
        assert "'pay' reads this run's 'total', which keeps its old value; read {call.amount} there" in warning
        for steps in ([put("pay", sum="{call.amount}")], [put("a", total="{call.amount}"), put("pay", sum="{total}")]):
            assert workflows.save(bench.engine, bench.admin, sequence(asks, *steps)).warnings == []
