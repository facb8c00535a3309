"""A request was made with no workflow, and its emails speak of none."""

import re

import pytest

from orchestrator.core.gates.records import Decision
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine.commands import decisions, requests

WORKFLOW_WORDS = re.compile(r"\b(workflow|node|gate|run|fail\w*)\b", re.IGNORECASE)


@pytest.fixture
def asked(office):
    office.person("ann", "approver")
    request = ApprovalRequest.parse({"prompt": "Refund Ada?", "values": {"amount": 40}, "deadline_seconds": 60})
    run_id = requests.make(office.engine, office.admin, request).run_id
    office.deliver()
    return run_id


def workflow_words(office):
    bodies = [each.json()[part] for each in office.resend.requests for part in ("text", "html")]
    assert bodies
    return [word for body in bodies for word in WORKFLOW_WORDS.findall(body)]


def test_a_rejection_keeps_the_subject_and_the_slack_text_that_programs_match(office, asked):
    decisions.comment(office.engine, office.admin, asked, "Is it urgent?")
    office.deliver()
    decisions.decide(office.engine, office.admin, asked, Decision("reject"))
    office.deliver()
    opened, rejected = office.mails("ops")
    assert opened["text"].startswith(f"[Orchestrator] Request {asked} is waiting for approval: Refund Ada?")
    assert rejected["text"].startswith(f"[Orchestrator] Request {asked} was rejected: Refund Ada?")
    assert rejected["subject"] == "[Orchestrator] Run failed — Refund Ada?"
    assert workflow_words(office) == []
    assert [post.splitlines()[0] for post in office.posts()] == [
        f"[Orchestrator] Run {asked} of 'Request' is paused at a human gate: Refund Ada?",
        f"[Orchestrator] Run {asked} of 'Request' failed: Rejected at human gate 'request'",
    ]


def test_a_deadline_is_told_in_the_same_words(office, asked):
    office.deliver(after=61)
    assert f"Request {asked} was not answered in time" in " ".join(mail["text"] for mail in office.mails("ops"))
    assert workflow_words(office) == []
