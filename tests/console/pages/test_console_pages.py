"""Runs, workflows, delegations and the admin pages, with no JavaScript."""

import csv
from itertools import combinations

import pytest

from orchestrator.console.html import graph_layout
from orchestrator.definition import document
from orchestrator.engine import notices
from orchestrator.engine.commands import dead_letters
from orchestrator.engine.queries import admin_queries, fleet_metrics
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import NotFound, SetupError
from orchestrator.store import tables
from support import flows
from support.surfaces.pages import Site

ONE_GATE = flows.sequence(flows.gate())
BROKEN = flows.sequence(flows.put("charge", to="{account}"), flows.put("after", got="{to}"), name="Broken")


def test_runs_are_filtered_and_hidden_ones_do_not_exist(site, admin, bench):
    bench.user("vic", "viewer")
    hidden, _ = bench.start(ONE_GATE | {"name": "Payroll", "visible_to": ["hr"]}), bench.start(BROKEN)
    assert hidden in admin.open("/dashboard/runs?status=paused&workflow_id=payroll").html
    assert hidden not in admin.open("/dashboard/runs?status=failed&workflow_id=").html
    assert "No run matches" in admin.open("/dashboard/runs?status=failed&workflow_id=payroll").text

    vic = site.visitor("vic")
    assert not any("Payroll" in vic.open(f"/dashboard{path}").text for path in ("", "/runs", "/workflows"))
    for path in (f"/runs/{hidden}", f"/runs/{hidden}/run.json", "/workflows/payroll"):
        assert vic.open(f"/dashboard{path}", headers={"X-Refresh": "1"}).code == "not_found"
    for path in ("users", "users/admin", "audit", "decisions.csv", "dead-letters", "alerts", "queues"):
        assert vic.open(f"/dashboard/admin/{path}").code == "forbidden"


def test_a_failed_run_is_resumed_repaired_and_erased(admin, bench):
    run = bench.start(BROKEN)
    page = admin.press(admin.open(f"/dashboard/runs/{run}"), "Resume")
    assert "admin resumed the run" in page.text and bench.run(run).status == "failed"

    refused = admin.press(page, "Repair and resume", {"state": "{oops", "Reason": "It was missing"})
    assert (refused.code, refused.form("Repair and resume")["Reason"]) == ("invalid_request", "It was missing")
    admin.press(refused, "Repair and resume", {"state": '{"a": 1}', "done": "charge", "output": '{"to": "DE89"}'})
    bench.work()
    assert admin.client.get(f"/dashboard/runs/{run}/run.json").json()["output"] == {"a": 1, "to": "DE89", "got": "DE89"}

    page = admin.press(admin.open(f"/dashboard/runs/{run}"), "Erase this run for good")
    assert f"Run {run} is erased." in page.text
    assert admin.open(f"/dashboard/runs/{run}").status == 404


def test_a_rejected_run_says_who_and_why_until_it_is_asked_again(admin, bench):
    run = bench.start(flows.sequence(flows.gate(deadline_seconds=60, on_timeout="auto_reject")))
    bench.decide(run, "reject", reason="Paid already")
    page = admin.open(f"/dashboard/runs/{run}")
    assert "admin rejected review Paid already Resume, and ask again" in page.text
    assert "Approve" in admin.press(page, "Resume, and ask again").buttons
    bench.advance(60)
    top = admin.open(f"/dashboard/runs/{run}").text.partition("Graph")[0]
    assert "Timed out" in top and "Paid already" not in top


def test_a_run_that_has_not_moved_is_not_drawn_again(admin, bench):
    run = bench.start(flows.sequence(flows.put("a")), work=False)
    page = admin.open(f"/dashboard/runs/{run}")
    headers = {"X-Refresh": dict(page.tags)["main"]["data-revision"]}
    assert admin.open(f"/dashboard/runs/{run}", headers=headers).status == 204
    admin.press(page, "Cancel this run")
    assert "Cancelled" in admin.open(f"/dashboard/runs/{run}", headers=headers).text


def test_steps_and_events_of_a_long_run_have_pages_and_a_search(admin, bench):
    run = bench.start(flows.sequence(*(flows.put(f"n{n}", value=f"v{n}.") for n in range(64))))
    here = f"/dashboard/runs/{run}"
    page = admin.open(here)
    assert "admin started the run" not in page.text and "The run succeeded" in page.text
    assert "admin started the run" in admin.open(here + page.link("Earlier events")).text
    assert f"step-{run}-31" in admin.open(here + page.link("Later steps")).html
    assert admin.open(f"{here}?node=N6").html.count('<details class="step" id="step-') == 5


@pytest.mark.parametrize("width", [3, 40])
def test_no_two_nodes_of_a_drawing_overlap_and_edges_point_down(width):
    middle = [f"m{n}" for n in range(width)]
    edges = [edge for each in middle for edge in flows.line("start", each, "review")]
    edges += [*flows.line("start", "review"), flows.edge("review", "start", "rejected", 2)]
    graph = document.check(flows.flow([*map(flows.put, ["start", *middle]), flows.gate()], edges)).graph
    drawn = graph_layout.of(graph)
    for one, other in combinations(drawn.boxes, 2):
        assert abs(one.x - other.x) > graph_layout.NODE_WIDTH or abs(one.y - other.y) > graph_layout.NODE_HEIGHT
    tops = {box.node_id: box.y for box in drawn.boxes}
    assert all(tops["start"] < tops[each] < tops["review"] for each in middle)
    assert len(drawn.lines) == len(edges) and drawn.width < 1000


def test_a_workflow_shows_its_policy_and_starts_one_run_from_its_form(admin, bench):
    schema = {"required": ["amount"], "properties": {"amount": {"type": "number"}, "currency": {"type": "string"}}}
    gate = flows.gate(approvers=flows.roles("finanse"))
    first = flows.sequence(gate, input_schema=schema, defaults={"currency": "EUR"})
    bench.save(first)
    old = admin.open("/dashboard/workflows/flow")
    assert "It needs one approval from the role finanse." in old.text and "nobody who can sign today" in old.text

    bench.save(first | {"description": "Second"})
    page = admin.press(old, "Start the run", {"Amount": "12.5", "Requested by": "ann"})
    assert page.code == "conflict"
    assert "Amount is required" in admin.press(page, "Start the run", {"Amount": ""}).text
    assert admin.press(page, "Start the run").response.url == admin.press(page, "Start the run").response.url
    (run,) = run_queries.runs(bench.engine, bench.admin).items
    assert (run.input, run.requested_by) == ({"amount": 12.5, "currency": "EUR"}, "ann")
    assert "Start the run" not in admin.open("/dashboard/workflows/flow?version=1").buttons


def test_an_admin_adds_a_user_gives_them_a_key_and_takes_both_away(site, admin, bench):
    typed = {"Name": "Zoë #1", "Roles": "approver, finance,", "Aliases": '"Doe, Zoë", U1@slack', "Email": "zoe"}
    refused = admin.press(admin.open("/dashboard/admin"), "Add the user", typed)
    page = admin.press(admin.press(refused, "Add the user", {"Email": "zoe@example.com"}), "Save")
    user = admin_queries.user(bench.engine, bench.admin, "Zoë #1")
    assert (user.roles, user.aliases) == (["approver", "finance"], ["Doe, Zoë", "U1@slack"])

    page = admin.press(page, "Create a key", {"view": "on"})
    assert "Only view" in page.text
    zoe = site.visitor()
    assert "Nothing waits" in zoe.sign_in(next(word for word in page.text.split() if word.startswith("orc_"))).text
    page = admin.press(page, "Revoke")
    assert "was revoked" in zoe.open().text
    assert "Enable" in admin.press(page, "Disable Zoë #1").buttons


def test_an_admin_finds_a_user_by_any_of_their_names(admin, bench):
    bench.user("ann", email="ann@example.com")
    assert admin.open("/dashboard/admin/users?find=ANN@example.com+").response.url.path == "/dashboard/admin/users/ann"
    assert "No user matches" in admin.open("/dashboard/admin/users?find=bob").text


def test_an_admin_names_a_delegate_for_somebody_who_is_away(site, admin, bench):
    for name in ("ann", "bob", "cyd"):
        bench.user(name, "approver")
    typed = {"Delegate": "bob", "user": "ann", "Until": "2027-07-01T17:00"}
    assert "bob signs for ann" in admin.press(admin.open("/dashboard/delegations"), "Delegate", typed).text
    assert "You sign for ann" in site.visitor("bob").open("/dashboard/delegations").text
    cyd = site.visitor("cyd")
    refused = cyd.press(cyd.open("/dashboard/delegations"), "Delegate", typed)
    assert refused.code == "forbidden" and "No delegations" in refused.text


def test_the_words_of_neighbouring_sentences_do_not_run_together(bench):
    bench.user("local", "admin")
    assert "menu at the top. To make one" in Site(bench, dev=True).visitor().open().text


def test_a_delegation_is_read_in_the_readers_zone(admin, bench):
    bench.user("ann", "approver")
    typed = {"Delegate": "ann", "Until": "2027-07-01T17:00", "zone": "Europe/Berlin"}
    page = admin.press(admin.open("/dashboard/delegations"), "Delegate", typed)
    assert "ann signs for you 15 Jan 2027, 08:00 UTC to 1 Jul 2027, 15:00 UTC" in page.text
    assert admin.press(page, "Delegate", typed).code == "conflict"
    assert "No delegations" in admin.press(page, "End").text


def test_the_audit_trail_is_newest_first_and_its_decisions_download(admin, bench):
    for number in range(60):
        bench.user(f"user-{number}.")
    bench.now += 86_400
    bench.decide(bench.start(ONE_GATE), reason="Looks right")
    page = admin.open("/dashboard/admin/audit")
    assert page.text.index("Looks right") < page.text.index("user-59.") and "user-0." not in page.text
    both = page.text + admin.open("/dashboard/admin/audit" + page.link("Older entries")).text
    assert [both.count(f"user-{number}.") for number in range(60)] == [1] * 60
    assert "Looks right" not in admin.open("/dashboard/admin/audit?until=2027-01-15").text

    file = admin.client.get("/dashboard/admin/decisions.csv?since=2027-01-16&until=2027-01-16")
    assert "attachment" in file.headers["content-disposition"]
    assert [row["reason"] for row in csv.DictReader(file.text.splitlines())] == ["Looks right"]


def test_the_audit_trail_leaves_steps_out_until_they_are_asked_for(admin, bench):
    run = bench.start(flows.sequence(flows.put("charge"), flows.gate()))
    bench.decide(run, input={"a": {"seq": 5, "kind": "step_succeeded"}})
    page = admin.open("/dashboard/admin/audit")
    assert "admin approved review" in page.text and "charge succeeded" not in page.text
    assert "charge succeeded" in admin.open("/dashboard/admin/audit?steps=true").text


def test_an_operator_sees_and_clears_what_went_wrong(admin, bench):
    dead_letters.add(bench.engine, "early", NotFound("No such workflow"), None, None)
    page = admin.open("/dashboard/admin/dead-letters")
    bench.now += 1
    dead_letters.add(bench.engine, "unseen", NotFound("No such workflow"), None, None)
    admin.press(page, "Remove them")
    assert [each.body for each in dead_letters.listed(bench.engine, bench.admin).items] == ["unseen"]

    given_up = notices.row("a1", None, notices.REPLY, {"queue": "q"}, bench.now) | {"due_at": None, "error": "550"}
    with bench.engine.database.transaction() as connection:
        connection.execute(tables.outbox.insert(), given_up)
    assert "No alert has failed" in admin.press(admin.open("/dashboard/admin/alerts"), "Send again").text
    assert fleet_metrics.read(bench.engine, bench.admin).failed_alerts == 0

    bench.start(flows.sequence(flows.tool("a", "set", queue="gpu")), work=False)
    assert "gpu 1 " in admin.open("/dashboard/admin/queues").text


def test_flower_is_linked_once_its_address_is_set(bench, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_FLOWER_URL", "https://flower.test/")
    assert Site(bench).visitor("admin").open("/dashboard/admin/queues").link("Open Flower") == "https://flower.test/"
    monkeypatch.setenv("ORCHESTRATOR_FLOWER_URL", "flower")
    with pytest.raises(SetupError, match="ORCHESTRATOR_FLOWER_URL"):
        Site(bench)
