"""Saving points out a combination that could only go wrong later, when nobody is watching."""

import pytest
from together.company import DATABASE

from orchestrator.definition import document
from orchestrator.engine.commands import workflows
from orchestrator.errors import InvalidWorkflow
from support.families import call, cleaned_by, inline
from support.flows import node, put, sequence

FILE = {"$file": f"file_{'0' * 32}", "name": "terms.pdf", "size": 1, "sha256": "0" * 64}
WEEKLY = {"every_seconds": "7d"}


@pytest.mark.parametrize(
    "fields", [{"defaults": {"terms": FILE}}, {"schedules": [WEEKLY | {"input": {"terms": [FILE]}}]}]
)
def test_a_workflow_cannot_give_its_runs_a_file_that_would_be_gone_by_then(fields):
    with pytest.raises(InvalidWorkflow, match=r"cannot keep the file 'terms\.pdf'"):
        document.check(sequence(put("a"), **fields))


def test_another_use_of_the_key_is_ordinary_data():
    assert document.check(sequence(put("a"), defaults={"source": {"$file": "terms.pdf"}})).warnings == []


@pytest.mark.parametrize(
    ("written", "warning"),
    [
        (sequence(call(inline(put("a")), keep=["invoice.amount"])), "will probably keep nothing; write 'invoice'"),
        (sequence(call(inline(put("a")), keep=["{amount}"])), "will probably keep nothing; write 'amount'"),
        (sequence(node("wait", "signal", name="paid ", key="{order}")), "begins or ends with a space"),
        (sequence(put("a"), schedules=[WEEKLY | {"requested_by": "{owner}"}]), "is fixed text"),
    ],
)
def test_a_value_that_would_silently_match_nothing_is_warned_of(written, warning):
    [found] = document.check(written).warnings
    assert warning in found


def test_a_clean_up_that_could_never_start_is_warned_of(company):
    def warnings(**schema):
        company.save(sequence(put("revoke"), name="Revoke", input_schema={"properties": {"user": {}}, **schema}))
        return workflows.save(company.engine, DATABASE, sequence(put("grant"), **cleaned_by("revoke"))).warnings

    assert warnings() == []
    assert "'revoke' could never start" in warnings(additionalProperties=False)[0]
