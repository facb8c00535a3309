"""A start or a decision is answered by a shorter way than a large run is read, and must say the same."""

import pytest

from orchestrator.engine.identity import api_keys
from orchestrator.engine.queries.runs import run_queries
from support.families import each, inline
from support.flows import condition, edge, flow, gate, put, roles, sequence

FLOWS = {
    "a chain": sequence(put("a", copy="{zebra}"), gate(approvers=roles("admin"), show=["apple"]), put("b")),
    "a gate first": sequence(gate(), put("b")),
    "a join": flow([put("z"), put("a"), gate(), put("join")], [edge(name, "join") for name in ("z", "a", "review")]),
    "a condition first": flow([condition("if", "true"), gate()], [edge("if", "review", "true")]),
    "children": sequence(each(inline(put("a"))), gate()),
    "many steps": flow([*(put(f"n{number}") for number in range(101)), gate()]),
    "a large step": sequence(put("a", text="{zebra}" * 200), gate()),
}
INPUT = {"zebra": "z" * 200, "apple": {"b": 1.5, "a": None}, "things": [1]}
MINIMAL = {"Prefer": "respond-async, return=minimal"}


def read_the_long_way(bench, run_id):
    with run_queries.reading(bench.engine, run_id) as read:
        return read.view().model_dump(mode="json")


@pytest.mark.parametrize("name", FLOWS)
def test_every_answer_is_the_run_as_it_is_stored(bench, rest, name):
    client = rest()
    started = client.post(f"/api/workflows/{bench.save(FLOWS[name])}/runs", json={"input": INPUT}).json()
    run_id = started["id"]
    assert started == read_the_long_way(bench, run_id)
    assert list(started["state"]) == sorted(INPUT)
    bench.work()
    assert client.get(f"/api/runs/{run_id}").json() == read_the_long_way(bench, run_id)
    decided = client.post(f"/api/runs/{run_id}/approve", json={"approved": True}).json()
    assert decided == read_the_long_way(bench, run_id) | {"idempotent": False}


def test_a_minimal_answer_names_the_run_and_tells_a_repeat(bench, rest):
    client, route, headers = rest(), f"/api/workflows/{bench.save(sequence(gate()))}/runs", {"Idempotency-Key": "k"}
    first, repeat = (client.post(route, json={}, headers=headers | MINIMAL) for _ in range(2))
    run_id = first.json()["id"]
    assert (first.status_code, repeat.status_code, repeat.json()) == (201, 200, {"id": run_id})
    assert first.headers["Preference-Applied"] == "return=minimal"
    for idempotent in (False, True):
        answer = client.post(f"/api/runs/{run_id}/approve", json={"approved": True}, headers=headers | MINIMAL)
        assert answer.json() == {"id": run_id, "idempotent": idempotent}
    assert bench.run(run_id).status == "success"


@pytest.mark.parametrize("body", [b"{}", b'{"approved": true}', b"{not json", b'{"typo": 1}', b" " * 10_000 + b"{}"])
def test_a_revoked_key_is_refused_at_once_whatever_it_sends(bench, rest, body):
    workflow_id, key = bench.save(sequence(gate())), api_keys.create(bench.engine, bench.admin, "admin")
    client, headers = rest(), {"Authorization": f"Bearer {key.token}"}
    run_id = client.post(f"/api/workflows/{workflow_id}/runs", json={}, headers=headers).json()["id"]
    api_keys.revoke(bench.engine, bench.admin, key.id)
    for route in (f"/api/workflows/{workflow_id}/runs", f"/api/runs/{run_id}/approve"):
        assert client.post(route, content=body, headers=headers).status_code == 401
    assert [run["status"] for run in client.get("/api/runs").json()["items"]] == ["paused"]
