"""The console's preview of an edit says what deciding would do, in a run with relatives too."""

import pytest

from orchestrator.core.gates.records import Decision
from orchestrator.engine.commands import runs
from orchestrator.engine.queries.gates import edit_preview
from orchestrator.errors import GateClosed, InvalidRequest
from support.families import call, child, commands_lost, inline
from support.flows import gate, put, sequence, users

PAYING = inline(gate(prompt="Pay {amount}?"), put("pay", paid="{amount}"))


def preview(bench, run_id, **input):
    activation_id = bench.run(run_id).pending_gate.activation_id
    return edit_preview.edit(bench.engine, bench.admin, run_id, Decision("approve", activation_id, input=input))


def test_an_edit_in_a_child_is_previewed_and_nothing_is_stored(bench):
    inner = child(bench, bench.start(sequence(call(PAYING, input={"amount": 5}))))
    edit = preview(bench, inner, amount=7)
    assert (edit.before, edit.after, edit.prompt, edit.passes) == ({"amount": 5}, {"amount": 7}, "Pay 7?", True)
    assert bench.run(inner).pending_gate.prompt == "Pay 5?"


def test_an_edit_in_a_child_whose_parent_is_cancelled_is_refused(bench):
    parent = bench.start(sequence(call(PAYING, input={"amount": 5})))
    with commands_lost():
        runs.cancel(bench.engine, bench.admin, parent)
    with pytest.raises(GateClosed):
        preview(bench, child(bench, parent), amount=7)


def test_an_edit_before_a_saved_child_is_previewed_unless_it_chooses_that_childs_signers(bench):
    saved = bench.save(sequence(gate(approvers=users("{boss}")), name="Signing"))
    document = sequence(gate(), call(saved, input={"amount": "{amount}", "boss": "{boss}"}))
    run = bench.start(document, {"amount": 5, "boss": "admin"})
    assert preview(bench, run, amount=7).passes
    with pytest.raises(InvalidRequest, match="says who decides in the child runs"):
        preview(bench, run, boss="eve")
