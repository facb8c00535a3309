"""A request was made with no workflow, and its pages speak of none."""

import re

import pytest

from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine.commands import requests

WORKFLOW_WORDS = re.compile(r"\b(workflow|node|graph|steps?|gate|version|run|fail\w*)\b", re.IGNORECASE)


@pytest.fixture
def asked(bench):
    request = ApprovalRequest(prompt="Refund Ada?", values={"amount": 40})
    return requests.make(bench.engine, bench.admin, request).run_id


@pytest.mark.parametrize(
    ("button", "ending"),
    [
        ("Approve", "The request was approved"),
        ("Reject", "The request was rejected"),
        ("Withdraw this request", "admin withdrew the request"),
    ],
)
def test_a_requests_page_speaks_only_of_the_request(admin, asked, button, ending):
    waiting = admin.open(f"/dashboard/runs/{asked}")
    assert "admin made the request" in waiting.text and "A rejection ends the request." in waiting.text
    admin.press(waiting, button)
    ended = admin.open(f"/dashboard/runs/{asked}")
    assert ending in ended.text
    assert [page.html.partition("<main")[2].count("Refund Ada?") for page in (waiting, ended)] == [1, 1]
    assert [WORKFLOW_WORDS.findall(page.text) for page in (waiting, ended)] == [[], []]


def test_the_list_of_runs_gives_a_requests_prompt_once_and_then_its_values(admin, asked):
    text = admin.open("/dashboard/runs").text
    assert (text.count("Refund Ada?"), "Amount: 40" in text) == (1, True)


def test_the_audit_trail_calls_it_a_request_and_not_by_its_hash(admin, asked):
    text = admin.open("/dashboard/admin/audit").text
    assert f"Request {asked[-6:]}" in text and "request:" not in text


def test_the_list_of_runs_says_that_a_request_is_waiting_and_then_approved(admin, bench, asked):
    assert "Amount: 40 Waiting admin" in admin.open("/dashboard/runs").text
    bench.decide(asked)
    assert "Amount: 40 Approved admin" in admin.open("/dashboard/runs").text


def test_the_audit_trail_tells_of_a_rejected_request_and_of_no_failed_run(admin, bench, asked):
    bench.decide(asked, "reject")
    events, decisions = (admin.open(f"/dashboard/admin/audit{query}").text for query in ("", "?actor=admin"))
    assert "admin rejected the request" in decisions and "The request was rejected" in events
    assert "The run" not in events
