import math
import re

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from orchestrator.api.app import create_app
from orchestrator.broker.envelopes import Envelope
from orchestrator.engine.commands.triggers import TriggerHandler
from orchestrator.engine.identity import api_keys
from support.docs import ROOT
from support.flows import external, gate, put, sequence, tool


@pytest.fixture
def client(bench):
    return TestClient(create_app(bench.engine, dev=False))


def key(bench, name):
    return {"Authorization": f"Bearer {api_keys.create(bench.engine, bench.admin, name).token}"}


def scrape(bench, client):
    families = text_string_to_metric_families(client.get("/metrics", headers=key(bench, "admin")).text)
    samples = [sample for family in families for sample in family.samples]
    return {":".join([each.name.removeprefix("orchestrator_"), *each.labels.values()]): each.value for each in samples}


def test_metrics_need_view(bench, client):
    bench.user("nobody")
    bench.user("vic", "viewer")
    callers = [{}, key(bench, "nobody"), key(bench, "vic")]
    assert [client.get("/metrics", headers=each).status_code for each in callers] == [401, 403, 200]


def test_an_idle_fleet_has_every_metric_of_the_docs(bench, client):
    found = scrape(bench, client)
    table = (ROOT / "docs/reference/commands.md").read_text().split("| About | Metrics |")[1]
    alerted_on = re.findall(r"\borchestrator_(\w+)", (ROOT / "docs/guides/operations.md").read_text())
    assert {name.partition(":")[0] for name in found} == set(re.findall(r"`(\w+)`", table)) > set(alerted_on)
    assert {name: value for name, value in found.items() if value} == {"beat_age_seconds": math.inf}


def test_metrics_count_what_waits_and_since_when(bench, client):
    bench.advance(0)
    bench.start(sequence(gate(deadline_seconds=4), name="Human"))
    bench.start(sequence(external(), name="External"))
    bench.start(sequence(put("a"), name="Busy"), work=False)
    bench.claim()
    bench.now += 3
    for _ in range(2):
        bench.start(sequence(tool("a", "set", queue='g"pu'), name="Waiting"), work=False)
    TriggerHandler(bench.engine).accept(Envelope(b'{"reply_to": "replies"}'))
    bench.now += 7
    assert {name: value for name, value in scrape(bench, client).items() if value} == {
        "runs:pending": 2,
        "runs:running": 1,
        "runs:paused": 2,
        'queue_depth:g"pu': 2,
        'queue_age_seconds:g"pu': 7,
        "running_steps": 1,
        "open_gates:human": 1,
        "open_gates:external": 1,
        "open_gate_age_seconds:human": 10,
        "open_gate_age_seconds:external": 10,
        "timer_lag_seconds": 6,
        "beat_age_seconds": 10,
        "pending_alerts": 1,
        "pending_alert_age_seconds": 7,
        "dead_letters": 1,
        "unsealed_age_seconds": 10,
    }
    for _ in range(5):
        bench.advance(10)
    after = scrape(bench, client)
    assert (after["recoveries_total"], after["timer_lag_seconds"], after["beat_age_seconds"]) == (1, 0, 0)
