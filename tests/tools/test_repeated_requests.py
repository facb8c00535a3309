"""When a built-in tool's request is sent again, and under which idempotency key."""

import pytest

from orchestrator.core.lifecycle import Repair
from orchestrator.engine.commands import runs
from support.flows import sequence, tool
from support.outside.services import Reply, set_channels

TOOLS = ["http_request", "slack_message", "send_email"]


@pytest.fixture
def start(bench, service, monkeypatch):
    set_channels(
        monkeypatch,
        SLACK_WEBHOOK_URL=service.url,
        RESEND_API_URL=service.url,
        RESEND_API_KEY="re_1",
        ALERT_EMAIL="ops@example.com",
    )
    params = {
        "http_request": {"url": service.url, "method": "POST", "json": {"amount": "{amount}"}},
        "slack_message": {"text": "{amount}"},
        "send_email": {"to": "ann@example.com", "subject": "Refund", "text": "{amount}"},
    }

    def start(name):
        step = tool("call", name, params[name], retry={"max_attempts": 2, "backoff_seconds": 10})
        return bench.start(sequence(step), {"amount": -5})

    return start


@pytest.mark.parametrize("name", TOOLS)
@pytest.mark.parametrize(("header", "not_yet", "by"), [("90", 89, 90), ("999999", 3599, 3600), ("1", 7, 10)])
def test_a_retry_waits_for_retry_after_up_to_an_hour(bench, service, start, name, header, not_yet, by):
    service.replies = [Reply(429, headers={"Retry-After": header})]
    run = start(name)
    bench.advance(not_yet)
    assert len(service.requests) == 1
    bench.advance(by - not_yet)
    assert (len(service.requests), bench.run(run).status) == (2, "success")


@pytest.mark.parametrize("name", ["http_request", "send_email"])
def test_the_key_changes_only_when_a_repair_changes_the_request(bench, service, start, name):
    service.default = Reply(422)
    run = start(name)
    for state in ({"note": "unrelated"}, {"amount": 5}, {"note": "again"}, {"amount": 6}):
        runs.repair(bench.engine, bench.admin, run, Repair("Corrected", state))
        bench.advance(0)
    first, unrelated, changed, unchanged, other = (each.headers["idempotency-key"] for each in service.requests)
    assert first == unrelated == f"{run}-call-1"
    assert changed == unchanged and len({first, changed, other}) == 3
