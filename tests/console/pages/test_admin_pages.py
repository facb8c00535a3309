"""Repeated forms, users, what a leaver strands, the audit trail's words, and times in emails."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.engine import notices
from orchestrator.engine.commands import decisions
from orchestrator.engine.identity import api_keys, users
from orchestrator.engine.queries import admin_queries
from orchestrator.engine.queries.gates import stranded
from orchestrator.store import tables
from support import families, flows
from support.surfaces.pages import Visitor

ANN = "/dashboard/admin/users/ann"


def token_on(page):
    return next((word for word in page.text.split() if word.startswith("orc_")), None)


def changes_and_events(bench):
    with bench.engine.database.connect() as connection:
        return [len(connection.execute(table.select()).all()) for table in (tables.changes, tables.events)]


def test_a_form_that_is_sent_twice_acts_once_and_says_so(admin, bench):
    bench.user("ann", "approver")
    api_keys.create(bench.engine, bench.admin, "ann")
    run = f"/dashboard/runs/{bench.start(flows.sequence(flows.gate(prompt='{missing}')))}"
    live = f"/dashboard/runs/{bench.start(flows.sequence(flows.gate()))}"
    given_up = notices.row("a1", None, notices.REPLY, {"queue": "q"}, bench.now) | {"due_at": None, "error": "550"}
    with bench.engine.database.transaction() as connection:
        connection.execute(tables.outbox.insert(), given_up)
    for path, button, typed in [
        (run, "Resume", {}),
        (run, "Repair and resume", {"Reason": "Try"}),
        (live, "Cancel this run", None),
        (run, "Erase this run for good", {}),
        ("/dashboard/delegations", "Delegate", {"Delegate": "ann", "Until": "2027-07-01T17:00"}),
        ("/dashboard/delegations", "End", {}),
        ("/dashboard/admin/alerts", "Send again", {}),
        ("/dashboard/admin/users", "Add the user", {"Name": "bob"}),
        (ANN, "Save", {"Email": "ann@example.com"}),
        (ANN, "Revoke", {}),
        ("/dashboard/workflows/flow", "Start the run", {}),
    ]:
        page = admin.open(path)
        first, recorded = admin.press(page, button, typed), changes_and_events(bench)
        second = admin.press(page, button, typed)
        assert (first.code, second.code, changes_and_events(bench)) == (None, None, recorded), button
        assert "already" in second.text and "already" not in first.text, button


def test_a_double_click_makes_one_key_and_a_later_reload_does_not_bring_it_back(admin, bench):
    bench.user("ann", "approver")
    page = admin.open(ANN)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: admin.press(page, "Create a key"), range(2))
    (key,) = api_keys.listed(bench.engine, bench.admin, "ann").items
    assert token_on(first) == token_on(second) != token_on(admin.press(first, "Create a key"))
    api_keys.revoke(bench.engine, bench.admin, key.id)
    again = admin.press(page, "Create a key")
    assert token_on(again) is None and "done already" in again.text
    assert len(api_keys.listed(bench.engine, bench.admin, "ann").items) == 1


@pytest.mark.parametrize(
    ("typed", "meant"), [("Admin", "admin"), ("approver auditor", "approver, auditor"), ("finanse", "finance")]
)
def test_a_role_that_looks_like_a_slip_is_queried(admin, bench, typed, meant):
    bench.user("ann")
    bench.save(flows.sequence(flows.gate(approvers=flows.roles("finance"))))
    queried = admin.press(admin.open(ANN), "Save", {"Roles": typed})
    assert (
        f"Did you mean '{meant}'?" in queried.text and admin_queries.user(bench.engine, bench.admin, "ann").roles == []
    )
    admin.press(queried, "Save", {"roles_as_typed": typed})
    assert admin_queries.user(bench.engine, bench.admin, "ann").roles == [typed]


def test_what_was_typed_outlasts_another_admins_change(admin, bench):
    bench.user("ann", "finance")
    stale = admin.open(ANN)
    users.change(bench.engine, bench.admin, "ann", {"roles": ["legal"]})
    refused = admin.press(stale, "Save", {"Email": "ann@example.com", "Roles": "auditor"})
    assert [refused.form("Save")[label] for label in ("Email", "Roles")] == ["ann@example.com", "legal"]
    assert "For roles you had typed: auditor" in refused.text


def test_users_are_found_by_part_of_a_name_and_suggested_only_to_colleagues(site, admin, bench):
    bench.user("Joanna", "finance"), bench.user("ann", "finance"), bench.user("bob", "legal", email="b_b@example.com")
    found = admin.open("/dashboard/admin/users?find=ANN").text
    assert "Joanna" in found and "bob" not in found
    assert admin.open("/dashboard/admin/users?find=_").response.url.path.endswith("/bob")
    offered = site.visitor("ann").open("/dashboard/delegations").tags
    assert [attributes["value"] for tag, attributes in offered if tag == "option"] == ["Joanna"]


def test_a_leaver_strands_what_too_few_others_can_sign_now_or_later(bench):
    bench.user("ann", "finance"), bench.user("bob", "finance"), bench.user("cyd", "legal")

    def start(name, **config):
        return bench.start(flows.sequence(flows.gate(prompt=name, **config), name=name))

    def depending(name):
        found = stranded.depending_on(bench.engine, bench.admin, name).requests
        return {each.request.heading: (each.asked_now, each.stranded) for each in found}

    later = start("later", stages=[{"approvers": flows.users("cyd")}, {"approvers": flows.users("ann")}])
    start("either", approvers=flows.users("ann", "bob"))
    start("fallback", approvers=flows.users("ann"), fallback_approvers=flows.users("cyd"))
    start("one of a role", approvers=flows.roles("finance"))
    start("two of a role", approvers=flows.roles("finance"), min_approvals=2)
    bench.decide(start("signed", approvers=flows.users("ann", "admin", "cyd"), mode="all"))
    assert depending("ann") == {
        "later": (False, True),
        "either": (True, False),
        "fallback": (True, False),
        "two of a role": (True, True),
        "signed": (True, True),
    }
    assert depending("admin") == {}
    decisions.reassign(bench.engine, bench.admin, later, leaver="ann", heir="bob", reason="Left")
    assert "later" not in depending("ann") and depending("bob")["later"] == (False, True)


def test_the_audit_trail_has_old_values_and_no_raw_times(admin, bench):
    bench.user("ann", "finance")
    users.change(bench.engine, bench.admin, "ann", {"roles": ["legal", "auditor"]})
    users.change(bench.engine, bench.admin, "ann", {"disabled": True})
    admin.client.get("/dashboard/admin/decisions.csv?since=2027-01-16&actor=ann")
    text = admin.open("/dashboard/admin/audit").text
    assert "changed the user ann Roles: finance → legal, auditor" in text and "disabled the user ann" in text
    assert "downloaded the decisions of ann from 16 Jan 2027, 00:00 UTC" in text


def test_an_email_gives_times_in_its_readers_zone(company, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_TIME_ZONE", "America/New_York")
    company.person("ann", "approver"), company.person("bob", "approver")
    ann = Visitor(company.client())
    ann.sign_in(api_keys.create(company.engine, company.admin, "ann").token)
    ann.client.cookies.set("orchestrator_zone", "Asia%2FTokyo")
    ann.open()
    company.ask(flows.sequence(flows.gate(approvers=flows.users("ann", "bob"), deadline_seconds=3600)))
    assert "Deadline: Fri 15 Jan 2027, 18:00 (Tokyo time)" in company.mails("ann")[0]["text"]
    assert "Deadline: Fri 15 Jan 2027, 04:00 (New York time)" in company.mails("bob")[0]["html"]


def test_insights_call_gates_by_their_labels_inside_other_workflows_too(admin, bench):
    inner = families.each(families.inline(flows.gate() | {"label": "Each invoice"}))
    bench.start(flows.flow([inner, flows.gate() | {"label": "The total"}], name="Friday"), {"things": [1, 2]})
    bench.advance(1)
    text = admin.open("/dashboard/insights?workflow_id=friday").text
    assert "Open now 3" in text and "Each invoice · Friday" in text and "The total · Friday 1" in text
    assert admin.open("/dashboard/insights?since=2030-01-05&until=2030-01-01").code == "invalid_request"
