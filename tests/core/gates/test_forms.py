"""Defaults, blank fields and formats, and what a change must satisfy."""

import pytest

from orchestrator.definition import document
from orchestrator.errors import InvalidRequest
from support.flows import condition, edge, flow, gate, put, sequence, users
from support.tabletop import Tabletop


def schema(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


REPLICAS = schema("replicas", replicas={"type": "integer", "default": 2})
PAYMENT = schema(amount={"type": "number", "exclusiveMinimum": 0}, pay_to={"type": "string"})
BOTH = {"approvers": users("ann", "bob"), "mode": "all"}


def scaling(input=None, **config):
    return Tabletop(sequence(gate(form=REPLICAS, **config), put("scale", to="{replicas}")), input)


class TestDefaults:
    def test_input_comes_before_the_workflows_defaults_and_those_before_the_schemas(self):
        described = schema("c", **{key: {"default": "schema"} for key in "abc"})
        play = Tabletop(flow([gate()], input_schema=described, defaults={"a": "flow", "b": "flow"}), {"a": None})
        assert play.state == {"a": None, "b": "flow", "c": "schema"}

    def test_a_default_is_found_through_a_reference_but_not_under_a_condition(self):
        described = {
            "allOf": [{"properties": {"unit": {"$ref": "#/$defs/unit"}}}],
            "anyOf": [{"properties": {"maybe": {"default": 1}}}],
            "$defs": {"unit": {"default": "EUR"}},
        }
        assert Tabletop(flow([gate()], input_schema=described)).state == {"unit": "EUR"}

    def test_a_default_cannot_forge_a_gates_record(self):
        forging = schema(approval_review={"default": {"approved": True}})
        assert Tabletop(flow([gate()], input_schema=forging)).state == {}

    @pytest.mark.parametrize("by", ["person", "waiver", "deadline", "policy"])
    def test_a_forms_default_is_filled_and_signed_however_the_gate_passes(self, by):
        skipped = {"stages": [{"approvers": users("ann"), "when": "false"}]} if by == "policy" else {}
        play = scaling(deadline_seconds=60, on_timeout="auto_approve", **skipped)
        if by in ("person", "waiver"):
            play.decide("approve" if by == "person" else "waive", "root")
        play.wait(60)
        assert play.settle().state["to"] == 2
        assert [record.signed for record in play.decisions.values()] == [{"replicas": 2}]

    def test_a_default_replaces_neither_the_state_nor_an_earlier_vote(self):
        given, voted = scaling({"replicas": 7}), scaling(**BOTH)
        given.approve()
        voted.approve("ann", input={"replicas": 5})
        voted.approve("bob")
        assert (given.settle().state["to"], voted.settle().state["to"]) == (7, 5)

    def test_a_signer_who_accepted_a_required_default_is_asked_again_if_it_is_replaced(self):
        play = scaling(**BOTH)
        assert play.approve("ann").record.signed == {"replicas": 2}
        play.approve("bob", input={"replicas": 500})
        assert (play.voters(), play.gate().earlier_values) == (["bob"], {"replicas": [2]})
        play.approve("ann")
        assert play.settle().state["to"] == 500

    def test_repeating_a_required_default_is_no_edit(self):
        play = scaling(**BOTH)
        play.approve("ann")
        assert play.approve("bob", input={"replicas": 2}).record.closed_gate

    def test_an_optional_field_with_a_default_is_a_blank_that_a_later_signer_may_fill(self):
        play = Tabletop(sequence(gate(form=REPLICAS | {"required": []}, **BOTH), put("scale", to="{replicas}")))
        play.approve("ann")
        assert play.approve("bob", input={"replicas": 5}).record.closed_gate

    def test_a_stage_is_judged_on_the_default_that_would_be_released(self):
        play = scaling(stages=[{"approvers": users("ann"), "when": "get('replicas', 0) > 1"}])
        assert play.eligible() == ["ann"]

    def test_a_rejection_form_has_defaults_and_blanks_too(self):
        form = schema(code={"default": "other"}, why={"type": "string"})
        nodes = [gate(rejection_form=form), put("tell", said=["{code}", "{why}"])]
        play = Tabletop(flow(nodes, [edge("review", "tell", "rejected")]))
        play.reject()
        assert play.settle().state["said"] == ["other", None]


class TestBlankFields:
    FORM = schema(note={"type": "string"})

    def test_a_blank_field_is_null_for_later_nodes_and_stays_out_of_the_state(self):
        test = condition("c", "note == null and approval_review.input.note == null and get('note', 1) == 1")
        nodes = [gate(form=self.FORM), test, put("send", sent=["{note}", "{approval_review.input.note}"])]
        play = Tabletop(flow(nodes, [edge("review", "c"), edge("c", "send", "true")]))
        play.approve()
        assert play.settle().state["sent"] == [None, None] and "note" not in play.state

    def test_a_field_of_a_form_that_nobody_was_shown_is_still_missing(self):
        play = Tabletop(sequence(put("send", sent="{note}"), gate(form=self.FORM)))
        assert "has no 'note'" in play.run.error


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2027-02-28", ["2027-02-31", "20270228", "2027-02-28T00:00:00Z"]),
        ("date-time", "2027-02-28T09:00:00.5+01:00", ["2027-02-28T09:00:00", "2027-02-28", "2027-02-28T25:00:00Z"]),
        ("email", "zoë+a@example.com", ["ann", "@", "ann@", "a b@example.com", "a@b@example.com", "a@example.com\n"]),
        ("uuid", "00000000-0000-0000-0000-00000000000A", ["0" * 32, "x"]),
        ("uri", "https://example.com/a%20b?c=d", ["example.com", "/a", "https://example.com/a b"]),
    ],
)
def test_a_format_is_enforced_if_the_workflow_asks_and_else_saving_warns(name, good, bad):
    described = schema(value={"format": name})
    lax = flow([gate(form=described)], input_schema=described)
    strict = lax | {"check_formats": True}
    assert [len(document.check(each).warnings) for each in (lax, strict)] == [2, 0]
    Tabletop(strict, {"value": good}).approve(input={"value": good})
    for value in bad:
        Tabletop(lax, {"value": value}).approve(input={"value": value})
        with pytest.raises(InvalidRequest, match=f"is not a '{name}'"):
            Tabletop(strict, {"value": value})
        with pytest.raises(InvalidRequest, match=f"is not a '{name}'"):
            Tabletop(strict).approve(input={"value": value})


class TestChanges:
    def paying(self, *before, described=PAYMENT):
        nodes = [*before, gate(), put("pay", paid="{amount}")]
        return Tabletop(sequence(*nodes, input_schema=described), {"amount": 12000, "pay_to": "Acme", "memo": "x"})

    @pytest.mark.parametrize("input", [{"amount": -500}, {"amount": "12,000"}, {"amount": None}, {"pay_to": 5}])
    def test_an_edit_or_a_repair_must_fit_the_input_schema(self, input):
        with pytest.raises(InvalidRequest, match="input_schema"):
            self.paying().approve(input=input)
        play = self.paying(put("check"))
        play.fail("check", permanent=True)
        for fields in ({"state": input}, {"node_id": "check", "output": input}):
            with pytest.raises(InvalidRequest, match="input_schema"):
                play.repair(**fields)
        play.repair(state={"amount": 90})

    def test_an_edit_need_not_fit_the_input_schema_if_the_old_value_did_not(self):
        play = self.paying(put("format", amount="12,000")).settle()
        play.approve(input={"amount": "9,000"})
        assert play.settle().state["paid"] == "9,000"

    def test_a_rule_across_keys_is_checked_but_a_new_key_is_allowed(self):
        capped = {"if": schema(pay_to={"const": "Other"}), "then": schema(amount={"maximum": 100})}
        play = self.paying(
            described=schema(**PAYMENT["properties"], memo={}) | capped | {"additionalProperties": False}
        )
        with pytest.raises(InvalidRequest, match="maximum"):
            play.approve(input={"pay_to": "Other"})
        play.approve(input={"remark": "Checked"})

    @pytest.mark.parametrize("key", ["Amount", " amount", "a_mount", "payTo", "Pay To", "MEMO"])
    def test_a_mistyped_key_is_refused(self, key):
        play = self.paying()
        for decide in (play.approve, play.reject):
            with pytest.raises(InvalidRequest, match="only by case, spaces or underscores"):
                decide(input={key: 90})
        play.reject()
        with pytest.raises(InvalidRequest, match="only by case, spaces or underscores"):
            play.repair(state={key: 90})

    def test_a_key_that_a_step_wrote_is_no_typo(self):
        self.paying(put("lookup", Amount=1)).settle().approve(input={"Amount": 2})

    def test_a_start_is_refused_only_if_the_mistyped_key_would_leave_a_default_in_force(self):
        document = flow([gate()], defaults={"amount": 0})
        with pytest.raises(InvalidRequest, match="write 'amount'"):
            Tabletop(document, {"Amount": 50000})
        Tabletop(document, {"Amount": 1, "amount": 2})
