"""Requests and answers, over REST."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from orchestrator.beat import retention
from orchestrator.store import tables
from support.flows import edge, flow, gate, put, sequence
from support.waiting import wait_until


@pytest.fixture
def api(rest):
    return rest()


def ask(api, key=None, **fields):
    return api.post("/api/requests", json={"prompt": "Go?", **fields}, headers={"Idempotency-Key": key} if key else {})


def made(api, **fields):
    response = ask(api, **fields)
    assert response.status_code == 201, response.text
    return response.json()["id"]


def decide(api, run_id, approved=True, **fields):
    return api.post(f"/api/runs/{run_id}/approve", json={"approved": approved, **fields})


def answer(api, run_id, *names):
    given = api.get(f"/api/runs/{run_id}/answer").json()
    return tuple(given[name] for name in names)


def definitions(bench):
    with bench.engine.database.connect() as connection:
        return [
            connection.scalar(select(func.count()).select_from(t)) for t in (tables.workflows, tables.workflow_versions)
        ]


def test_two_signers_approve_an_edit(bench, rest, api):
    for name in ("ann", "bob"):
        bench.user(name, "finance")
    values = {"amount": 40, "to": "{ada}"}
    run_id = made(
        api, prompt="Pay {amount}?", values=values, editable=["amount"], approvers=["role:finance"], mode="all"
    )
    run = bench.run(run_id)
    assert (run.title, run.pending_gate.prompt, run.pending_gate.context) == ("Pay {amount}?", "Pay {amount}?", values)
    decide(rest("ann"), run_id, input={"amount": 30.5})
    assert answer(api, run_id, "outcome", "approved", "values", "decided_by") == (None, False, None, [])
    decide(rest("bob"), run_id, reason="Fair")
    assert answer(api, run_id, "outcome", "values", "decided_by", "reason") == (
        *("success", {"amount": 30.5, "to": "{ada}"}),
        *(["ann", "bob"], "Fair"),
    )


@pytest.mark.parametrize("edit", [{"to": "me"}, {"amount": "30"}, {"amount": True}, {"new": 1}], ids=str)
def test_only_editable_keys_change_and_keep_their_type(api, refused, edit):
    refused(
        decide(api, made(api, values={"amount": 4, "to": "Ada"}, editable=["amount"]), input=edit),
        422,
        "invalid_request",
    )


def test_by_default_nothing_is_editable_and_no_agent_may_answer(bench, rest, api, refused):
    bench.user("robot", "approver", kind="agent")
    run_id = made(api, values={"amount": 4})
    refused(decide(api, run_id, input={"amount": 5}), 422, "invalid_request")
    refused(decide(rest("robot"), run_id), 403, "not_eligible")


def test_every_other_ending_is_no(bench, api):
    rejected, ignored, withdrawn = made(api), made(api, deadline_seconds="1h"), made(api)
    decide(api, rejected, False, reason="Not now")
    api.post(f"/api/runs/{withdrawn}/cancel")
    bench.advance(3600)
    assert [
        answer(api, each, "outcome", "approved", "values", "decided_by", "reason")
        for each in (rejected, ignored, withdrawn)
    ] == [
        ("rejected", False, None, ["admin"], "Not now"),
        ("timed_out", False, None, [], None),
        ("cancelled", False, None, [], None),
    ]


def test_a_workflows_answer_names_the_rejection_that_stands(bench, api):
    ann = bench.user("ann", "approver")
    run_id = bench.start(
        flow([gate(), put("act"), gate("noted")], [edge("review", "act"), edge("review", "noted", "rejected")])
    )
    bench.decide(run_id, "reject", by=ann, reason="No")
    bench.decide(run_id, reason="Noted")
    assert answer(api, run_id, "outcome", "decided_by", "reason") == ("rejected", ["ann"], "No")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"prompt": " "}, "prompt"),
        ({"prompt": "x" * 10_001}, "at most 10000"),
        ({"aprovers": []}, "did you mean 'approvers'"),
        ({"approvers": ["finance"]}, "write role:NAME or user:NAME"),
        ({"approvers": []}, "approvers: cannot be empty"),
        ({"values": {"amount": 1}, "editable": ["amuont"]}, "did you mean 'amount'"),
        ({"values": {"": 1}}, "must have 1 to 200 characters"),
        ({"values": {"a": 1}, "form": {"properties": {"a": {}}}}, "add that key to `editable`"),
        ({"form": {"properties": 5}}, "form: not a usable JSON Schema"),
        ({"on_timeout": "auto_approve"}, "auto_approve cannot pass"),
        ({"values": {"approval_request": {"approved": True}}}, "only be written by that gate"),
    ],
    ids=lambda each: str(each)[:40],
)
def test_bad_input_is_named_and_stores_nothing(bench, api, refused, fields, message):
    assert message in refused(ask(api, **fields), 422, "invalid_request")
    assert definitions(bench) == [0, 0]


def test_a_key_joins_only_the_same_users_same_request(bench, rest, api, refused):
    first = made(api, key="k", values={"a": 1, "b": 2})
    again = ask(api, "k", values={"b": 2, "a": 1})
    assert (again.status_code, again.json()["id"]) == (200, first)
    for change in ({"values": {"a": 1, "b": 3}}, {"prompt": "Other?"}, {"approvers": ["user:admin"]}):
        refused(ask(api, "k", **{"values": {"a": 1, "b": 2}} | change), 409, "conflict")
    bench.user("otto", "operator")
    assert made(rest("otto"), key="k", values={"a": 1, "b": 2}) != first


def test_racing_requests_with_one_key_make_one_run(api):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: ask(api, "k").json()["id"], range(4)))) == 1


def test_a_request_replaces_its_makers_whatever_their_policy(bench, rest, api):
    bench.user("otto", "operator")
    runs = [made(rest("otto"), replaces="pr"), made(api, replaces="pr"), made(api, replaces="pr", values={"a": 1})]
    assert [bench.run(each).status for each in runs] == ["paused", "cancelled", "paused"]


def test_requests_share_an_unlisted_definition_that_goes_with_the_last(bench, api, refused, monkeypatch):
    first, second = (made(api, prompt=f"Pay {name}?", values={"to": name}) for name in ("Ada", "Bea"))
    assert (definitions(bench), api.get("/api/workflows").json()["items"]) == ([1, 1], [])
    policy = f"/api/workflows/{bench.run(first).workflow_id}"
    assert "Ada" not in api.get(policy).text
    refused(api.post(f"{policy}/runs"), 422, "invalid_request")
    for run_id in (first, second):
        decide(api, run_id)
    api.post(f"/api/runs/{first}/erase")
    assert definitions(bench) == [1, 1]
    monkeypatch.setenv("ORCHESTRATOR_KEEP_RUNS", "1h")
    bench.advance(7200)
    retention.remove_old(bench.engine)
    assert definitions(bench) == [0, 0]
    assert bench.run(made(api, values={"to": "Cy"})).status == "paused"


def test_the_maker_of_a_hidden_request_gets_its_answer(bench, rest, api):
    for name in ("maker", "other"):
        bench.user(name, "operator")
    maker = rest("maker", ["run"])
    run_id = made(maker, visible_to=["hr"])
    decide(api, run_id)
    assert answer(maker, run_id, "approved") == (True,)
    withdrawn = made(maker, visible_to=["hr"])
    assert [each.post(f"/api/runs/{withdrawn}/cancel").status_code for each in (rest("other"), maker)] == [404, 200]
    assert rest("other").get(f"/api/runs/{run_id}/answer").status_code == 404
    assert rest("other").post("/api/answers", json={"run_ids": [run_id]}).json() == {"answers": [], "missing": [run_id]}


def test_many_answers_are_asked_for_at_once(api):
    ended, waiting = made(api), made(api)
    decide(api, ended)
    found = api.post("/api/answers", json={"run_ids": [ended, waiting, "nothing"], "wait": 60}).json()
    assert ([each["run_id"] for each in found["answers"]], found["missing"]) == ([ended], ["nothing"])


def test_a_wait_ends_with_the_decision(bench, api):
    run_id = made(api)
    assert api.get(f"/api/runs/{run_id}/answer?wait=0.01").json()["outcome"] is None
    assert api.get(f"/api/runs/{run_id}/answer?wait=61").status_code == 422
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.get, f"/api/runs/{run_id}/answer?wait=60")
        wait_until(lambda: api.app.state.watcher._waiting)
        bench.decide(run_id)
        assert waiting.result().json()["approved"]


def test_a_workflow_takes_short_approvers_everywhere(bench):
    bench.user("ann", "finance")
    stages = [{"approvers": ["role: finance"], "fallback_approvers": ["user:admin"]}]
    run_id = bench.start(sequence(gate(stages=stages, fallback_approvers=["user:{boss}"])), {"boss": "admin"})
    assert bench.run(run_id).pending_gate.eligible == ["ann"]
