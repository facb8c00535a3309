"""A fleet in which only `serve` has the key."""

import pytest

from orchestrator import verify
from orchestrator.cli.doctor import fleet_checks
from orchestrator.errors import InvalidReceipt
from orchestrator.settings import Settings
from orchestrator.store.monitoring import metrics
from support.flows import gate, put, sequence
from support.servers.fleets import Fleet
from support.servers.processes import cli
from support.waiting import wait_until

NO_KEY = {"ORCHESTRATOR_SIGNING_KEY": ""}


def test_serve_signs_what_beat_decided_and_seals_in_its_place(tmp_path):
    silent = gate(deadline_seconds=0.1, on_timeout="auto_approve")
    with Fleet(tmp_path) as fleet:
        fleet.beat(NO_KEY)
        fleet.worker("--concurrency", "1", env=NO_KEY)
        api, keys = fleet.api, f"{fleet.api.url}/.well-known/jwks.json"
        workflow_id = api.call("POST", "/api/workflows", sequence(silent, put("act", proof="{$gate.review.receipt}")))[
            "id"
        ]
        run_id = api.call("POST", f"/api/workflows/{workflow_id}/runs", {"input": {}})["id"]
        token = api.wait(run_id, "success")["state"]["proof"]
        with pytest.raises(InvalidReceipt, match="passed by a timeout"):
            verify(token, keys)

        wait_until(lambda: "orchestrator_unsealed_age_seconds 0.0\n" in api.http.get("/metrics").text, "the seal")
        done = cli("audit", "verify", "--keys", keys, env=fleet.env | NO_KEY)
        assert done.returncode == 0 and "decisions 1," in done.stdout and "Not sealed" not in done.stdout, done


def test_doctor_warns_once_an_entry_is_overdue_for_its_seal(bench):
    def status(seconds_later):
        with bench.engine.database.snapshot() as connection:
            return fleet_checks._seals(Settings(), metrics.read(connection, bench.now + seconds_later)).status

    assert [status(10), status(100)] == ["ok", "warning"]
