"""Whoever started or requested a run sees it and can comment, unless `visible_to` hides it."""

import pytest

from orchestrator.engine.identity import users
from support.flows import gate, sequence


def listed(client):
    runs, gates = (client.get(path).json()["items"] for path in ("/api/runs", "/api/approvals"))
    return [run["id"] for run in runs], [each["run_id"] for each in gates]


@pytest.mark.parametrize("role", ["sales", "viewer"])
def test_a_requester_sees_and_comments_but_decides_nothing(bench, rest, role):
    bench.user("rita", role, email="rita@example.com")
    run, rita = bench.start(sequence(gate()), requested_by="Rita Ray <RITA@example.com>"), rest("rita")
    assert rita.post(f"/api/runs/{run}/comments", json={"text": "It is urgent"}).status_code == 201
    assert rita.post(f"/api/runs/{run}/approve", json={"approved": True}).status_code == 403
    assert rita.post(f"/api/runs/{run}/cancel").status_code == 403
    assert rest("rita", ["view"]).post(f"/api/runs/{run}/comments", json={"text": "Hm"}).status_code == 403
    assert listed(rita) == ([run], [run])
    assert rita.get("/api/approvals?mine=true").json()["items"] == []


def test_a_starter_who_lost_their_role_sees_only_their_own_run(bench, rest):
    flow = bench.save(sequence(gate()))
    own, other = bench.start(flow, by=bench.user("otto", "operator")), bench.start(flow)
    users.change(bench.engine, bench.admin, "otto", {"roles": []})
    otto = rest("otto")
    assert listed(otto) == ([own], [own])
    assert [otto.get(f"/api/runs/{run}").status_code for run in (own, other)] == [200, 404]


@pytest.mark.parametrize(("roles", "sees"), [(["sales"], False), (["viewer"], False), (["hr"], True)])
def test_visible_to_hides_a_run_from_its_requester(bench, rest, roles, sees):
    bench.user("rita", *roles)
    run, rita = bench.start(sequence(gate()) | {"visible_to": ["hr"]}, requested_by="rita"), rest("rita")
    assert listed(rita) == (([run], [run]) if sees else ([], []))
    assert rita.get(f"/api/runs/{run}").status_code == (200 if sees else 404)
    assert rita.post(f"/api/runs/{run}/comments", json={"text": "Hm"}).status_code == (201 if sees else 404)
