"""Absences and questions, from the engine's commands to the inbox and the audit trail."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from orchestrator.engine.commands import decisions
from orchestrator.engine.identity import delegations, users
from orchestrator.engine.queries.gates import approvals
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import Conflict, Forbidden, InvalidRequest, NotEligible, NotFound
from support import flows
from support.flows import gate, sequence

DAY = 86_400


@pytest.fixture
def staff(bench):
    return SimpleNamespace(**{name: bench.user(name) for name in ("ann", "bob", "dee", "eve")})


def delegate(bench, by, to, seconds=DAY, **options):
    return delegations.add(bench.engine, by, to, ends_at=bench.now + seconds, **options)


def asking(*names, **config):
    return sequence(gate(approvers=flows.users(*names), **config))


def inbox(bench, caller):
    return [each.run_id for each in approvals.listed(bench.engine, caller, approvals.OpenGate.view, mine=True).items]


def test_a_delegate_sees_and_signs_only_during_the_span(bench, staff):
    run, other = bench.start(asking("ann") | {"visible_to": ["board"]}), bench.start(asking("bob") | {"id": "other"})
    delegate(bench, staff.ann, "DEE", 2 * DAY, starts_at=bench.now + DAY)
    for seconds, in_force in [(DAY - 1, False), (1, True), (DAY - 1, True), (1, False)]:
        bench.advance(seconds)
        seen = [each.id for each in run_queries.runs(bench.engine, staff.dee).items]
        assert inbox(bench, staff.dee) == seen == [run] * in_force
        assert bench.run(run).pending_gate.eligible == ["ann", "dee"][: 1 + in_force]
    for hidden in (run, other):
        with pytest.raises(NotFound):
            bench.decide(hidden, by=staff.dee)
    assert delegations.listed(bench.engine, staff.ann).items == []


def test_the_vote_has_both_names_and_outlasts_the_delegation(bench, staff):
    run, made = bench.start(asking("ann", "bob", mode="all")), delegate(bench, staff.ann, "dee")
    bench.decide(run, by=staff.dee)
    delegations.end(bench.engine, staff.ann, made.id)
    [vote] = bench.run(run).pending_gate.votes
    assert (vote.actor, vote.on_behalf_of) == ("dee", "ann")
    assert inbox(bench, staff.ann) == []
    with pytest.raises(NotEligible):
        bench.decide(run, by=staff.ann)
    bench.decide(run, by=staff.bob)
    assert bench.run(run).status == "success"


def test_one_human_counts_once_whoever_they_stand_in_for(bench, staff):
    run = bench.start(asking("ann", "bob", "dee", min_approvals=2))
    for absent in (staff.ann, staff.bob):
        delegate(bench, absent, "dee")
    bench.decide(run, by=staff.dee, on_behalf_of="ann")
    assert bench.decide(run, by=staff.dee, on_behalf_of="bob").idempotent
    assert (bench.run(run).pending_gate.approvals, bench.run(run).pending_gate.eligible) == (1, ["bob"])
    assert inbox(bench, staff.dee) == []


def test_delegation_does_not_chain(bench, staff):
    run = bench.start(asking("ann"))
    delegate(bench, staff.ann, "dee")
    delegate(bench, staff.dee, "eve")
    assert (inbox(bench, staff.dee), inbox(bench, staff.eve)) == ([run], [])
    with pytest.raises(NotFound):
        bench.decide(run, by=staff.eve)


@pytest.mark.parametrize("barred", ["ann", "dee"])
def test_excluding_either_the_delegate_or_the_absent_user_prevents_the_vote(bench, staff, barred):
    run = bench.start(asking("ann", "bob", allow_self_approval=False), requested_by=barred)
    delegate(bench, staff.ann, "dee")
    assert inbox(bench, staff.dee) == []
    with pytest.raises(NotEligible):
        bench.decide(run, by=staff.dee)


def test_a_gate_can_forbid_it_and_a_disabled_user_lends_nothing(bench, staff):
    forbidding = bench.start(asking("ann", allow_delegation=False))
    allowing = bench.start(asking("ann") | {"id": "allowing"})
    delegate(bench, staff.ann, "dee")
    assert inbox(bench, staff.dee) == [allowing]
    users.change(bench.engine, bench.admin, "ann", {"disabled": True})
    for run in (forbidding, allowing):
        with pytest.raises(NotFound):
            bench.decide(run, by=staff.dee)


def test_who_may_name_a_delegate(bench, staff):
    viewer, narrowed = bench.user("vic", "viewer"), replace(staff.ann, narrowed=frozenset({"view", "approve_gates"}))
    bench.user("gone", disabled=True)
    for by, to, options, error in [
        (viewer, "dee", {}, Forbidden),
        (narrowed, "dee", {}, Forbidden),
        (replace(bench.admin, narrowed=frozenset({"view"})), "dee", {}, Forbidden),
        (staff.eve, "eve", {"user": "ann"}, Forbidden),
        (bench.admin, "admin", {"user": "ann"}, Forbidden),
        (bench.admin, "dee", {"user": "vic"}, InvalidRequest),
        (staff.ann, "Ann", {}, InvalidRequest),
        (staff.ann, "vic", {}, InvalidRequest),
        (staff.ann, "gone", {}, InvalidRequest),
        (staff.ann, "nobody", {}, NotFound),
        (staff.ann, "de\0e", {}, InvalidRequest),
        (staff.ann, "dee", {"seconds": 0}, InvalidRequest),
        (staff.ann, "dee", {"starts_at": bench.now + 2 * DAY}, InvalidRequest),
    ]:
        with pytest.raises(error):
            delegate(bench, by, to, **options)
    assert delegations.listed(bench.engine, bench.admin).items == []
    assert delegate(bench, bench.admin, "dee", user="ann").user == "ann"
    with pytest.raises(Conflict, match="already stands in"):
        delegate(bench, staff.ann, "dee", 2 * DAY)
    assert delegate(bench, staff.ann, "dee", 2 * DAY, starts_at=bench.now + DAY).delegate == "dee"


def test_who_may_list_and_end_them(bench, staff):
    first, second = delegate(bench, staff.ann, "dee"), delegate(bench, staff.bob, "eve")
    for caller, seen in [(staff.ann, [first]), (staff.eve, [second]), (bench.admin, [first, second])]:
        assert delegations.listed(bench.engine, caller).items == seen
    page = delegations.listed(bench.engine, bench.admin, limit=1)
    assert delegations.listed(bench.engine, bench.admin, cursor=page.next_cursor).items == [second]
    assert delegations.listed(bench.engine, bench.admin, user="Bob").items == [second]
    with pytest.raises(Forbidden):
        delegations.listed(bench.engine, staff.ann, user="bob")
    with pytest.raises(NotFound):
        delegations.end(bench.engine, staff.bob, first.id)
    with pytest.raises(Forbidden):
        delegations.end(bench.engine, replace(staff.ann, narrowed=frozenset({"view"})), first.id)
    delegations.end(bench.engine, staff.dee, first.id)
    delegations.end(bench.engine, bench.admin, second.id)
    assert delegations.listed(bench.engine, bench.admin).items == []


def test_delegating_over_rest_is_audited(bench, staff, rest):
    ann, body = rest("ann"), {"delegate": "dee", "ends_at": "2027-02-01T01:00:00+01:00"}
    for bad in ({"ends_at": "soon"}, {"ends_at": "9999-12-31T23:59:59-12:00"}, {"ends_at": True}, {"until": "x"}):
        assert ann.post("/api/delegations", json=body | bad).status_code == 422
    created = ann.post("/api/delegations", json=body)
    made = created.json()
    assert (created.status_code, made["user"], made["ends_at"]) == (201, "ann", "2027-02-01T00:00:00Z")
    assert rest("dee").get("/api/delegations").json() == {"items": [made], "next_cursor": None}
    assert [ann.delete(f"/api/delegations/{made['id']}").status_code for _ in range(2)] == [204, 404]
    trail = [each for each in rest().get("/api/audit").json()["items"] if each["kind"].startswith("delegation")]
    assert [(each["kind"], each["actor"], each["data"]["delegate"]) for each in trail] == [
        ("delegation_added", "ann", "dee"),
        ("delegation_ended", "ann", "dee"),
    ]
    assert all(each["credential"].startswith("key_") for each in trail)


def test_reassigning_moves_the_seat_and_the_inbox(bench, staff, rest):
    run = bench.start(asking("ann", "bob", mode="all", exclude=["eve"]))
    delegate(bench, staff.ann, "eve")
    route, body = f"/api/runs/{run}/reassign", {"from": "ann", "to": "dee", "reason": "On leave"}
    assert rest("bob").post(route, json=body).status_code == 403
    for change, status in [({"reason": " "}, 422), ({"to": "bob"}, 409), ({"to": "eve"}, 403), ({"to": "admin"}, 403)]:
        assert rest().post(route, json=body | change).status_code == status
    assert rest().post(route, json=body).json()["pending_gate"]["eligible"] == ["bob", "dee"]
    assert (inbox(bench, staff.ann), inbox(bench, staff.dee)) == ([], [run])
    with pytest.raises(NotEligible, match="handed to 'dee'"):
        bench.decide(run, by=staff.ann)
    assert bench.decide(run, by=staff.dee).record.on_behalf_of == "ann"
    [event] = bench.events(run, "gate_reassigned")
    assert (event.actor, event.data) == ("admin", body)


def test_a_comment_decides_nothing_and_needs_an_open_gate(bench, staff, rest):
    run = bench.start(asking("ann"))
    bench.user("vic", "viewer")
    route = f"/api/runs/{run}/comments"
    statuses = [rest(name).post(route, json={"text": "Why?"}).status_code for name in ("ann", "vic", "eve")]
    assert statuses == [201, 403, 404]
    assert rest("ann").post(route, json={"text": " "}).status_code == 422
    decisions.comment(bench.engine, bench.admin, run, "Because.")
    said = [(event.actor, event.data["text"]) for event in bench.events(run, "gate_commented")]
    assert said == [("ann", "Why?"), ("admin", "Because.")]
    assert bench.run(run).pending_gate.votes == []
    bench.decide(run, by=staff.ann)
    assert rest("ann").post(route, json={"text": "Late", "node_id": "review"}).status_code == 409
