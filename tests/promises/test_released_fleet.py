"""A fleet of release 0.1 was stopped in the middle of its work. After the upgrade, its users notice nothing.

`released/fleet.jsonl` has that fleet's rows, after a line with its users' keys, a session, an emailed link and the
steps that its broker still held. `released/fleet_answers.jsonl` has what its API answered last. Neither ever changes.
"""

import json
from contextlib import closing
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import MetaData

from orchestrator.cli.processes import serving
from orchestrator.engine.commands import steps
from orchestrator.engine.identity import access
from orchestrator.store import schema
from orchestrator.store.database import Database
from support import proof
from support.engines import Bench, empty_database
from support.filling import filled

(FACTS, *ROWS), ANSWERS = (
    [json.loads(line) for line in (Path(__file__).with_name("released") / name).read_text().splitlines()]
    for name in ("fleet.jsonl", "fleet_answers.jsonl")
)
RUNS = FACTS["runs"]
URL = FACTS["link"].split("/", 3)[2]


class Upgraded(Bench):
    def __init__(self, database):
        super().__init__(database, signing_key="the key that signed the stored formats", public_url=f"http://{URL}")
        self.now = FACTS["now"]
        self.http = TestClient(serving.application(self.engine, dev=False), base_url=f"http://{URL}")

    def user(self, name, *roles):
        return access.acting_as(self.engine, name)

    def call(self, user, method, route, body=None, key=None):
        headers = {"Authorization": f"Bearer {FACTS['tokens'][user]}"} | ({"Idempotency-Key": key} if key else {})
        return self.http.request(method, route, json=body, headers=headers)

    def approve(self, user, run, key=None, **fields):
        return self.call(user, "POST", f"/api/runs/{RUNS[run]}/approve", {"approved": True, **fields}, key).status_code


@pytest.fixture(params=["sqlite", "postgresql"])
def fleet(request, tmp_path):
    with empty_database(request.param, tmp_path) as url, closing(Database(url)) as database:
        schema.upgrade(database, "0002")
        with database.transaction() as connection:
            (released := MetaData()).reflect(connection)
            for table, row in ROWS:
                connection.execute(released.tables[table].insert(), row)
        schema.upgrade(database)
        yield Upgraded(database)


def without_new_fields(now, before):
    if isinstance(now, dict) and isinstance(before, dict):
        return {name: without_new_fields(value, before[name]) for name, value in now.items() if name in before}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(without_new_fields, now, before))
    return now


def test_it_answers_as_before_and_its_runs_end_as_decided(fleet):
    for route, before in ANSWERS:
        assert without_new_fields(fleet.call("admin", "GET", route).json(), before) == before, route
    for user, before in FACTS["mine"].items():
        assert [
            each["run_id"] for each in fleet.call(user, "GET", "/api/approvals?mine=true").json()["items"]
        ] == before
    inbox = fleet.http.get("/dashboard", headers={"Cookie": "; ".join(map("=".join, FACTS["cookies"].items()))})
    assert RUNS["quorum"] in inbox.text

    repeat_and_refuse(fleet)
    decide(fleet)
    for activation_id in FACTS["queued"]:
        steps.finish(fleet.engine, steps.claim(fleet.engine, activation_id, "a worker"), steps.Outcome({"paid": 50}))
    fleet.work()

    paid = {name: (fleet.run(run_id).output or {}).get("paid") for name, run_id in RUNS.items()}
    # The last three wait for a tool and a Celery task that only the fleet's own workers had.
    assert paid == dict.fromkeys(RUNS, 50) | {"edited": 60} | dict.fromkeys(["cancelled", "failed", "retry", "celery"])
    assert proof.seal(fleet)
    assert proof.verify_trail(fleet).erased == 1


def repeat_and_refuse(fleet):
    given = {"input": {"amount": 50, "sha": "abc"}}
    assert (
        fleet.call("admin", "POST", "/api/workflows/stages/runs", given, "start-stages").json()["id"] == RUNS["stages"]
    )
    assert fleet.approve("lead", "stages", "lead-signs", reason="Fine") == 200
    assert len(fleet.events(RUNS["stages"], "gate_voted")) == 1
    refused = [("revoked", "quorum"), ("narrow", "joining"), ("ann", "four-eyes"), ("bob", "reassigned")]
    assert [fleet.approve(*each) for each in refused] == [401, 403, 403, 403]


def decide(fleet):
    assert fleet.call("admin", "POST", f"/api/runs/{RUNS['rejected']}/resume").is_success
    repair = {"reason": "Paid by hand", "node_id": "bank", "output": {}}
    assert fleet.call("admin", "POST", f"/api/runs/{RUNS['to-repair']}/repair", repair).is_success
    form = filled(fleet.http.get(FACTS["link"]).text)
    assert "You approved" in fleet.http.post(FACTS["link"], data=form | {"verdict": "approve"}).text
    verdict = {"result": "passed", "poll_id": "1", "source": "ci", "subject": {"type": "commit", "sha": "abc"}}
    fleet.decide(RUNS["external"], "report", node_id="ci", by=access.Caller.system("test"), **verdict)
    fleet.advance(1)  # The ladder escalates to bob.
    for user, runs in {
        "admin": ["joining", "rejected"],
        "ann": ["stages"],
        "bob": ["quorum", "edited", "four-eyes", "ladder"],
        "dee": ["delegated", "reassigned"],
        "Zoë": ["accented"],
    }.items():
        assert [fleet.approve(user, run) for run in runs] == [200] * len(runs)
