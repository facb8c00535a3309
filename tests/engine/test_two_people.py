from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from fastapi.testclient import TestClient

from orchestrator.api.app import create_app
from orchestrator.core.gates.records import Decision
from orchestrator.core.users import User
from orchestrator.engine.commands import approved_changes, decisions, gated_tasks, runs, workflows
from orchestrator.engine.identity import access, api_keys, provider_users, users
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.runs import run_queries
from orchestrator.settings import Settings
from orchestrator_client.errors import (
    AwaitsApproval,
    Conflict,
    Forbidden,
    GateClosed,
    InvalidRequest,
    NotEligible,
    SetupError,
)
from support.engines import Bench
from support.flows import gate, sequence

DATABASE = Caller.system("cli")
PUPPET = User("puppet", ("finance",))


class Company(Bench):
    def __init__(self, database):
        super().__init__(database, change_approvers="role:security")
        self.admin = self.user("root", "admin", "security")
        self.officer = self.user("olga", "security")

    def save(self, document):
        return workflows.save(self.engine, DATABASE, document).id

    def ask(self, command, *arguments, by=None, **options):
        with pytest.raises(AwaitsApproval) as held:
            command(self.engine, by or self.admin, *arguments, **options)
        return held.value.run_id

    def approve(self, request):
        self.decide(request, by=self.officer)
        return self.change(request)

    def change(self, request):
        return approved_changes.get(self.engine, self.admin, request)

    def users(self):
        return {user.name: user for user in users.listed(self.engine, DATABASE).items}

    def open_requests(self):
        found = run_queries.runs(self.engine, self.admin, status="paused").items
        return [each.id for each in found if each.workflow_name == "Administrative change"]

    def audited(self, kind):
        return [each for each in run_queries.audit(self.engine, self.admin, limit=1000).items if each.kind == kind]

    def rest(self, name="root", **headers):
        token = api_keys.create(self.engine, DATABASE, name).token
        return TestClient(create_app(self.engine, dev=False), headers={"Authorization": f"Bearer {token}", **headers})


@pytest.fixture
def company(database):
    return Company(database)


def test_a_change_is_asked_once_shown_exactly_and_made_once(company):
    request = company.ask(users.add, PUPPET)
    assert company.ask(users.add, PUPPET) == request
    shown = company.run(request).pending_gate
    assert shown.prompt == "root asks to add the user puppet."
    assert (shown.context["user"], shown.context["roles"]) == ("puppet", ["finance"])
    assert (company.change(request).status, "puppet" in company.users()) == ("waiting", False)
    assert company.approve(request).status == "applied"
    assert approved_changes.settle_all(company.engine) == 0
    assert [each.actor for each in company.audited("user_added") if each.data["user"] == "puppet"] == ["root"]
    assert [each.data["request_id"] for each in company.audited("change_applied")] == [request]


def test_beat_makes_a_change_whose_approving_process_died(company, monkeypatch):
    request = company.ask(users.add, PUPPET)
    with monkeypatch.context() as patched:
        patched.setattr(approved_changes, "settle", lambda *_: None)
        company.decide(request, by=company.officer)
    assert "puppet" not in company.users()
    assert approved_changes.settle_all(company.engine) == 1
    assert "puppet" in company.users()


def test_racing_approvals_and_beat_make_a_change_once(company):
    officers = [company.officer, company.user("oscar", "security")]
    request = company.ask(api_keys.create, "olga")

    def approve(officer):
        with suppress(GateClosed):
            decisions.decide(company.engine, officer, request, Decision("approve", node_id="request"))
        approved_changes.settle_all(company.engine)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(approve, officers * 2))
    assert company.change(request).status == "applied"
    assert len(api_keys.listed(company.engine, DATABASE, "olga").items) == 1
    assert (len(company.audited("change_applied")), company.audited("change_failed")) == (1, [])


def test_a_gated_task_is_asked_about_as_usual_and_one_admin_cannot_waive_it(company):
    worker = company.user("worker", "operator", kind="service")
    request = {"prompt": "Pay?", "values": {"amount": 50}, "approvers": ["user:olga"], "allow_waive": True}
    task = gated_tasks.Received("pay", "t1", 0, "message", None, None, request, True, 1, "a worker")
    run = gated_tasks.claim(company.engine, worker, task).run_id
    assert company.open_requests() == []
    waiver = company.ask(decisions.decide, run, Decision("waive", reason="Urgent"))
    assert gated_tasks.lease(company.engine, worker, ["pay"]) == []
    assert company.approve(waiver).status == "applied"
    company.work()
    assert [each.run_id for each in gated_tasks.lease(company.engine, worker, ["pay"])] == [run]


def test_its_author_cannot_get_it_approved_alone(company):
    request = company.ask(users.add, PUPPET)
    bridge, robot = company.user("bridge", "bridge", "admin"), company.user("robot", "security", kind="agent")
    for attempt in [
        {},
        {"operation": "waive"},
        {"by": robot},
        {"by": bridge, "actor": "olga"},
        {"by": Caller.system("socket"), "actor": "olga"},
    ]:
        with pytest.raises(NotEligible):
            company.decide(request, **attempt)
    with pytest.raises(InvalidRequest):
        company.decide(request, by=company.officer, input={"roles": ["admin"]})
    company.decide(request, "reject", by=company.officer)
    with pytest.raises(Conflict, match="cannot be resumed or repaired"):
        runs.resume(company.engine, company.admin, request)
    assert (company.change(request).status, "puppet" in company.users()) == ("declined", False)


def test_a_look_alike_through_the_requests_route_changes_nothing(company):
    real, client = company.run(company.ask(users.add, PUPPET)), company.rest()
    fields = {"prompt": real.pending_gate.prompt, "values": real.input, "approvers": ["user:root"]}
    forged = client.post("/api/requests", json=fields).json()
    company.decide(forged["id"])
    approved_changes.settle_all(company.engine)
    assert (forged["workflow_name"], "puppet" in company.users()) == ("Request", False)
    assert client.get(f"/api/changes/{forged['id']}").status_code == 404
    with pytest.raises(InvalidRequest):
        runs.start(company.engine, company.admin, real.workflow_id, real.input)


def test_a_bad_change_is_refused_at_once_and_one_that_changes_nothing_needs_nobody(company):
    with pytest.raises(Conflict):
        users.add(company.engine, company.admin, User("puppet", aliases=("OLGA",)))
    company.save(sequence(gate()))
    assert not workflows.save(company.engine, company.admin, sequence(gate())).created
    users.change(company.engine, company.admin, "olga", {"roles": ["security"]})
    api_keys.create(company.engine, company.admin, "root")
    assert company.open_requests() == []


def test_a_change_is_not_made_once_what_it_changes_has_changed(company):
    company.user("bob", "sales")
    company.save(sequence(gate(approvers=["role:finance"])))
    first, second = (company.ask(workflows.save, sequence(gate(approvers=[who]))) for who in ("user:bob", "user:root"))
    assert company.run(first).pending_gate.context["plan"]["weaker"] is True
    promotion = company.ask(users.change, "bob", {"roles": ["finance"]})
    shown = company.run(promotion).pending_gate
    assert shown.prompt == "root asks to change the roles of the user bob."
    assert [shown.context[side]["roles"] for side in ("before", "after")] == [["sales"], ["finance"]]
    stale = [
        second,
        company.ask(users.change, "bob", {"email": "root@example.com"}),
        company.ask(api_keys.create, "bob"),
    ]
    assert [company.approve(each).status for each in (first, promotion)] == ["applied"] * 2
    for change in map(company.approve, stale):
        assert (change.status, change.error) == (
            "failed",
            "What it would change has changed since it was asked for; ask again",
        )
    assert workflows.get(company.engine, company.admin, "flow").version == 2
    assert (company.users()["bob"].email, api_keys.listed(company.engine, DATABASE, "bob").items) == (None, [])
    assert len(company.audited("change_failed")) == 3


def test_an_approved_waiver_does_not_pass_a_later_gate(company):
    run_id = company.start(sequence(gate("first"), gate("second")))
    with pytest.raises(AwaitsApproval) as held:
        company.decide(run_id, "waive", reason="Urgent")
    company.decide(run_id)
    assert company.approve(held.value.run_id).status == "failed"
    assert company.statuses(run_id) == {"first": "success", "second": "waiting"}


def test_revoking_the_authors_key_stops_what_was_asked_with_it(company):
    key = api_keys.create(company.engine, DATABASE, "root")
    request = company.ask(users.add, PUPPET, by=access.authenticate(company.engine, key.token))
    api_keys.revoke(company.engine, company.admin, key.id)
    assert company.approve(request).error == "The key with which it was asked for has been revoked"


def test_a_keys_token_is_given_once_to_its_author(company):
    request = company.ask(api_keys.create, "olga", ["view"])
    with pytest.raises(Conflict, match="not been approved"):
        approved_changes.collect_key(company.engine, company.admin, request)
    assert company.approve(request).key_waiting
    with pytest.raises(Forbidden):
        approved_changes.collect_key(company.engine, company.user("other", "admin"), request)
    holder = access.authenticate(
        company.engine, approved_changes.collect_key(company.engine, company.admin, request).token
    )
    assert (holder.user.name, holder.narrowed) == ("olga", {"view"})
    with pytest.raises(Conflict, match="collected already"):
        approved_changes.collect_key(company.engine, company.admin, request)


def test_a_disabled_user_counts_and_causes_no_escalation_until_that_is_confirmed(company):
    ann, bob = company.user("ann", "board"), company.user("bob", "board")
    flow = company.save(sequence(gate(approvers=["role:board"], mode="all", fallback_approvers=["user:root"])))
    earlier = company.start(flow)
    assert users.change(company.engine, company.admin, "bob", {"disabled": True}).disabled
    later = company.start(flow)
    for run_id in (earlier, later):
        company.decide(run_id, by=ann)
    company.advance(60)
    for run_id in (earlier, later):
        assert (company.run(run_id).status, company.events(run_id, "gate_escalated")) == ("paused", [])
    with pytest.raises(NotEligible):
        company.decide(later, by=Caller.system("socket"), actor=bob.user.name)

    [confirmation] = company.open_requests()
    runs.cancel(company.engine, company.admin, confirmation)
    users.change(company.engine, company.admin, "bob", {"disabled": True})
    [confirmation] = company.open_requests()
    assert company.approve(confirmation).status == "applied"
    company.advance(1)
    assert len(company.events(later, "gate_escalated")) == 1
    company.decide(newest := company.start(flow), by=ann)
    assert company.run(newest).status == "success"


def test_disabling_carries_no_other_change_with_it(company):
    company.ask(users.change, "olga", {"disabled": True, "aliases": ["ceo"]})
    assert company.users()["olga"].aliases == []


def test_roles_from_the_sign_in_provider_need_no_request(company):
    account = provider_users.Account(
        "https://id.example.com", "7", trusted_emails=("eve@example.com",), roles=frozenset({"finance"})
    )
    assert provider_users.admit(company.engine, account).user.roles == ("finance",)


def test_the_first_releases_client_gets_a_refusal_that_it_can_show(company):
    answer = company.rest(**{"User-Agent": "python-httpx2/2.0"}).post("/api/users", json={"name": "puppet"})
    error = answer.json()["error"]
    assert (answer.status_code, error["code"]) == (409, "awaits_approval")
    assert company.open_requests() == [error["details"]["run_id"]]


@pytest.mark.parametrize("text", ["security", "role:", " , ", "role:a role:b", "role:a;role:b", "user:{user}"])
def test_approvers_that_cannot_be_read_stop_the_process(monkeypatch, text):
    monkeypatch.setenv("ORCHESTRATOR_CHANGE_APPROVERS", text)
    with pytest.raises(SetupError, match="ORCHESTRATOR_CHANGE_APPROVERS"):
        Settings.load()
