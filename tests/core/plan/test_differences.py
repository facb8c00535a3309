import pytest

from orchestrator.core.plan import differences, widening
from orchestrator.definition.document import check
from support.flows import condition, edge, gate, node, put, sequence, tool


def found(before, after, *saved):
    library = {each["id"]: check(each).graph for each in saved}
    return differences.between(check(before).graph, check(after).graph, lambda name, version: library.get(name))


def paying(**config):
    return sequence(gate(**config), put("pay", paid="{amount}"))


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ("amount > 1000", "amount > 100"),
        ("amount > 100", "amount >= 100"),
        ("1000 < amount", "999.5 < amount"),
        ("score < 0.2", "score < 0.5"),
        ("balance < -100", "balance < -10"),
        ("amount > 0.10000000000000000002", "amount > 0.10000000000000000001"),
        ("100 < amount < 500", "50 < amount < 900"),
        ("not amount <= 1000", "not amount <= 100"),
        ("country == 'DE' and amount > 9", "country == 'DE' and amount > 5"),
        ("urgent or not (a > 1 and b > 2)", "urgent or not (a > 1 and b > 3)"),
        ("amount * rate > 10 * 100", "amount * rate > 5 * 100"),
        ("amount > limit + 100", "amount > limit + 10"),
        ("amount > limit - 10", "amount > limit - 100"),
        ("amount > (500 if known else 50)", "amount > (400 if known else 50)"),
        ("any(x.amount > 100 for x in lines)", "any(x.amount > 10 for x in lines)"),
        ("len([x for x in lines if x > 9]) > 2", "len([x for x in lines if x > 5]) > 2"),
        ("amount > 5", "amount > 5 or urgent"),
        ("amount > 5", None),
    ],
)
def test_a_when_is_wider_in_one_direction_only(narrow, wide):
    assert (widening.is_wider(narrow, wide), widening.is_wider(wide, narrow)) == (True, False)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a == 1", "a == 2"),
        ("a > 2 * b", "a > 3 * b"),
        ("a > 1", "b > 0"),
        ("1 < a < 5", "0 < a < 4"),
        ("a > '2'", "a > '1'"),
    ],
)
def test_a_when_that_may_go_either_way_is_never_wider(one, other):
    assert not widening.is_wider(one, other)
    assert not widening.is_wider(other, one)


LEAD = {"approvers": ["role:lead"]}
TWO = {"approvers": ["role:lead", "role:finance"]}
SILENCE = {"deadline_seconds": 60, "on_timeout": "auto_approve"}
BLANK = {"form": {"type": "object", "properties": {"account": {"type": "string"}}}}
DISTINCT = {"distinct_approvers": True}
BACKED_UP = LEAD | {"fallback_approvers": ["user:bob"]}


@pytest.mark.parametrize(
    ("loose", "strict"),
    [
        (TWO, LEAD),
        (LEAD, LEAD | {"min_approvals": 2}),
        (LEAD, LEAD | {"mode": "all"}),
        (LEAD | {"mode": "majority"}, LEAD | {"mode": "all"}),
        (LEAD, {"stages": [LEAD, {"approvers": ["role:finance"]}]}),
        (LEAD, {"stages": [{"approvers": ["role:finance"], "when": "amount > 5"}, LEAD]}),
        (LEAD | {"allow_waive": True}, LEAD),
        (LEAD, LEAD | {"allow_self_approval": False}),
        (LEAD, LEAD | {"allow_delegation": False}),
        (LEAD, LEAD | {"human_only": True}),
        (LEAD, LEAD | {"exclude": ["ann"]}),
        (LEAD, LEAD | {"show": ["amount"]}),
        (LEAD | {"fallback_approvers": ["user:bob"]}, LEAD),
    ],
)
def test_tightening_a_gate_is_not_weaker_and_undoing_it_is(loose, strict):
    assert {each.weaker for each in found(paying(**loose), paying(**strict))} == {False}
    assert any(each.weaker for each in found(paying(**strict), paying(**loose)))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (LEAD, {"approvers": ["role:intern"]}),
        (LEAD, {}),
        (TWO | {"mode": "all"}, LEAD | {"mode": "all"}),
        (LEAD | {"mode": "all"}, LEAD | {"mode": "all", "exclude": ["ann"]}),
        (LEAD | {"mode": "all"}, LEAD | {"min_approvals": 3}),
        (LEAD | {"fallback_approvers": ["user:bob"]}, LEAD | {"fallback_approvers": ["user:bob"], "min_approvals": 9}),
        (LEAD, LEAD | {"deadline_seconds": 60, "on_timeout": "auto_approve"}),
        (LEAD, LEAD | {"reminders": [{"after_seconds": 1, "action": "escalate"}]}),
        (LEAD | {"form": {"type": "object"}}, LEAD),
        (LEAD | SILENCE, {"stages": [{"approvers": ["role:nobody"]}, LEAD]} | SILENCE),
        (TWO | SILENCE, LEAD | SILENCE),
        (LEAD | SILENCE, LEAD | SILENCE | {"exclude": ["ann"]}),
        (LEAD | SILENCE, LEAD | SILENCE | {"allow_delegation": False}),
        (BACKED_UP | SILENCE, LEAD | SILENCE),
        (LEAD | BLANK, {"stages": [LEAD, {"approvers": ["user:bob"]}]} | BLANK),
        ({"stages": [LEAD, BACKED_UP]} | DISTINCT, {"stages": [LEAD | {"min_approvals": 2}, BACKED_UP]} | DISTINCT),
    ],
)
def test_a_gate_that_may_pass_with_other_signatures_is_weaker(before, after):
    assert any(each.weaker for each in found(paying(**before), paying(**after)))


@pytest.mark.parametrize(
    "after",
    [
        sequence(put("pay", paid="{amount}")),
        sequence(put("pay", paid="{amount}"), gate(**LEAD)),
        sequence(put("halve", amount=1), gate(**LEAD), put("pay", paid="{amount}")),
        sequence(gate(**LEAD), put("pay", paid=1_000_000)),
        paying(**LEAD) | {"edges": []},
        paying(**LEAD) | {"edges": [edge("review", "pay"), edge("review", "pay", "rejected")]},
        paying(**LEAD) | {"defaults": {"amount": 0}},
        paying(**LEAD)
        | {"nodes": [condition("review", "amount > 0"), put("pay")], "edges": [edge("review", "pay", True)]},
    ],
)
def test_a_change_around_the_gate_is_weaker(after):
    assert any(each.weaker for each in found(paying(**LEAD), after))


def test_a_lower_threshold_is_not_weaker_whatever_else_the_gate_has():
    def policy(threshold):
        stages = [BACKED_UP, {"approvers": ["role:finance"], "when": f"amount > {threshold}"}]
        return paying(stages=stages, **SILENCE, **BLANK, **DISTINCT)

    assert [each.weaker for each in found(policy(1000), policy(100))] == [False]


def test_a_change_to_a_workflow_with_no_gate_is_weaker_since_a_parent_may_choose_signers_by_it():
    before, after = (sequence(put("look-up", manager=name)) for name in ("ann", "mallory"))
    assert [each.weaker for each in found(before, after)] == [True]


def test_wording_and_retries_are_not_weaker():
    before = sequence(gate(**LEAD), tool("pay", "pay"))
    reminded = gate(prompt="Pay?", reminders=[{"after_seconds": 5, "action": "remind"}], **LEAD) | {"label": "Check"}
    after = sequence(reminded, tool("pay", "pay", retry={"max_attempts": 3}), description="Pays.", title="Payment")
    assert [each.weaker for each in found(before, after)] == [False] * 4
    assert found(before, before) == []


def test_it_follows_inline_named_and_clean_up_children():
    strict, loose = paying(**LEAD) | {"id": "strict"}, paying(**TWO) | {"id": "loose"}
    inline = [{name: each[name] for name in ("nodes", "edges")} for each in (strict, loose)]
    for old, new in [("strict", "loose"), inline, ("strict", inline[1])]:
        for around in [
            lambda it: sequence(node("sub", "workflow", workflow=it)),
            lambda it: sequence(put("a"), **{"finally": it}),
        ]:
            [weaker] = [each for each in found(around(old), around(new), strict, loose) if each.weaker]
            assert "Gate 'review': it needs one approval from the role lead or the role finance" in weaker.text
            assert not any(each.weaker for each in found(around(new), around(old), strict, loose))
    calling = [sequence(node("sub", "workflow", workflow=name)) for name in ("strict", "missing")]
    assert [each.weaker for each in found(*calling, strict)] == [True]
