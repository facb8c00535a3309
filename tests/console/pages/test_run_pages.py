"""What the list of runs and a run's page say happened."""

import pytest

from orchestrator.console.html import graph_layout
from orchestrator.definition import document
from orchestrator.engine.commands import erasing, runs
from support import families, flows

ONE_GATE = flows.sequence(flows.gate())
HANDLED = flows.flow([flows.gate(), flows.put("tell")], [flows.edge("review", "tell", "rejected")], name="Handled")
BROKEN = flows.sequence(flows.put("charge", to="{account}", sum="{amount}"), name="Broken")


def listed(visitor, query=""):
    page = visitor.open(f"/dashboard/runs{query}")
    return [attributes["data-item"] for _, attributes in page.tags if "data-run" in attributes]


def run_page(visitor, run):
    return visitor.open(f"/dashboard/runs/{run}")


@pytest.mark.parametrize("workflow", [ONE_GATE, HANDLED], ids=["unhandled", "handled"])
def test_a_rejection_reads_as_neither_a_fault_nor_a_success(admin, bench, workflow):
    run, broken = bench.start(workflow), bench.start(BROKEN)
    bench.decide(run, "reject", reason="Paid already")
    text = run_page(admin, run).text
    assert "Rejected Started" in text and "admin rejected review Paid already" in text.partition("Graph")[0]
    assert not any(words in text for words in ("Failed", "run failed", "run succeeded"))
    assert "Rejected by admin : Paid already Rejected" in admin.open("/dashboard/runs").text
    assert [listed(admin, f"?status={each}") for each in ("rejected", "failed", "success")] == [[run], [broken], []]


def test_a_request_for_changes_has_its_reason_while_the_run_goes_round_again(admin, bench):
    run = bench.start(
        flows.sequence(flows.put("draft"), flows.gate(), edges=[flows.edge("review", "draft", "rejected", 2)])
    )
    bench.decide(run, "reject", reason="Add the order number")
    assert "Sent back by admin : Add the order number" in admin.open("/dashboard/runs").text
    bench.decide(run)
    assert "Add the order number" not in admin.open("/dashboard/runs").text


def test_mine_has_what_one_started_or_asked_for(site, bench):
    ann = bench.user("ann", "operator", "approver", email="ann@example.com")
    others, started = bench.start(ONE_GATE), bench.start(ONE_GATE, by=ann)
    asked = bench.start(ONE_GATE, requested_by="Ann@example.com")
    bench.decide(others, by=ann)
    visitor = site.visitor("ann")
    assert (listed(visitor, "?view=mine"), listed(visitor, "?view=decided")) == ([asked, started], [others])
    refused = visitor.open("/dashboard/runs?since=yesterday&q=kept")
    assert refused.code == "invalid_request" and refused.form("Filter")["Search"] == "kept"


def test_a_family_is_one_row_and_each_member_leads_to_the_others(site, admin, bench):
    bench.user("ann", "finance")
    each = families.each(families.inline(flows.gate(approvers=flows.roles("finance"))))
    parent = bench.start(flows.sequence(each, title="Friday"), {"things": list(range(10))})
    bench.advance(1)
    children = families.children(bench, parent)
    bench.decide(children[0], by=bench.user("bob", "finance"))
    bench.advance(1)
    assert listed(admin) == [parent] and "1 of 10 child runs ended" in admin.open("/dashboard/runs").text
    assert listed(admin, f"?parent_id={parent}&status=success") == children[:1]
    assert len(listed(admin, "?children=true")) == 11
    page = run_page(admin, parent)
    assert "1 of 10 ended 9 paused 1 success" in page.text and "Item 2 1 Paused" in page.text
    assert page.link("Item 2 ").endswith(children[1])
    assert run_page(admin, children[1]).link("Friday").endswith(parent)

    ann = site.visitor("ann")
    assert len(listed(ann)) == 10
    assert (
        parent not in run_page(ann, children[1]).html
        and "Friday" not in ann.open(f"/dashboard/runs?parent_id={parent}").text
    )


def test_a_run_says_that_it_waits_for_its_turn_or_its_clean_up(admin, bench):
    workflow = flows.sequence(
        flows.gate(), concurrency={"key": "deploy"}, **families.cleaned_by(families.inline(flows.gate()))
    )
    first, second = bench.start(workflow), bench.start(workflow)
    bench.advance(1)
    assert (
        "Waiting for its turn" in run_page(admin, second).text
        and "Waiting for its turn" not in run_page(admin, first).text
    )
    bench.decide(first, "reject")
    bench.advance(1)
    page = run_page(admin, first)
    assert "Its clean-up has yet to end" in page.text and "Resume, and ask again" not in page.buttons
    bench.decide(families.child(bench, first), "reject")
    bench.advance(1)
    assert "Its clean-up did not succeed" in run_page(admin, first).text


def test_resuming_a_replaced_run_says_that_it_was_cancelled(admin, bench):
    workflow = ONE_GATE | {"replace_waiting": "{branch}"}
    old = bench.start(workflow, {"branch": "main"})
    bench.decide(old, "reject")
    bench.start(workflow, {"branch": "main"})
    text = admin.press(run_page(admin, old), "Resume, and ask again").text
    assert "so it was cancelled instead" in text and "You resumed" not in text


def test_a_step_that_was_cancelled_while_it_ran_may_have_acted(admin, bench):
    run = bench.start(flows.flow([flows.put("sent"), flows.put("unsent")]), work=False)
    bench.claim("sent")
    runs.cancel(bench.engine, bench.admin, run)
    text = run_page(admin, run).text
    assert "sent Stopped, may have acted" in text and "unsent Cancelled" in text


def test_repair_offers_the_values_and_sends_only_those_typed_over(site, admin, bench):
    bench.user("ole", "operator")
    run = bench.start(BROKEN, {"amount": 12.5, "note": "as it was"})
    assert "an admin can repair" in run_page(site.visitor("ole"), run).text
    page = run_page(admin, run)
    assert [page.form("Repair and resume")[label] for label in ("Account", "Amount")] == ["", "12.5"]
    admin.press(page, "Repair and resume", {"Account": "DE89", "Amount": "13", "Reason": "Typo"})
    assert bench.events(run, "run_repaired")[0].data["state"] == {"account": "DE89", "amount": 13}


def test_a_refused_repair_names_the_field_in_plain_words(admin, bench):
    schema = {"properties": {"amount": {"type": "number", "maximum": 50, "title": "Total"}}}
    page = run_page(admin, bench.start(BROKEN | {"input_schema": schema}, {"amount": 5}))
    refused = admin.press(page, "Repair and resume", {"Total": "99", "Reason": "Typo"})
    assert "Total must be at most 50" in refused.text and refused.form("Repair and resume")["Total"] == "99"


def test_a_step_that_was_marked_done_says_so(admin, bench):
    run = bench.start(BROKEN)
    text = admin.press(run_page(admin, run), "Repair and resume", {"done": "charge", "Reason": "Paid by phone"}).text
    assert "charge Marked done by hand" in text and "admin marked charge as done" in text


def test_an_open_list_is_told_which_of_its_runs_are_gone(admin, bench):
    erased, kept = bench.start(BROKEN), bench.start(BROKEN)
    assert "This reason itself is kept" in run_page(admin, erased).text
    erasing.erase(bench.engine, bench.admin, erased)
    page = admin.open("/dashboard/runs?status=paused", headers={"X-Shown-Runs": f"{erased} {kept}"})
    assert page.response.headers["x-gone-runs"] == erased


def test_the_main_path_runs_straight_down_and_labels_are_whole():
    label = "Ask the regional controller to confirm the cost centre"
    main = [flows.put(f"m{n}") | {"label": label} for n in range(30)]
    sides = [flows.edge(f"m{n}", f"side{n}") for n in range(29)]
    workflow = flows.flow(
        [*(flows.put(edge["target"]) for edge in sides), *main], [*sides, *flows.line(*(each["id"] for each in main))]
    )
    drawn = graph_layout.of(document.check(workflow).graph)
    assert {(box.x, " ".join(box.lines)) for box in drawn.boxes[29:-1]} == {(0, label)}
    assert drawn.width < 3 * graph_layout.NODE_WIDTH


def test_a_workflows_page_says_who_signs_in_its_child_runs(bench, admin):
    items = families.each(families.inline(flows.gate(approvers=flows.roles("finance"))))
    workflow_id = bench.save(flows.sequence(items, families.call("legal-policy")))
    text = (
        admin.open(f"/dashboard/workflows/{workflow_id}").text.partition("Who decides")[2].partition("Start a run")[0]
    )
    assert "each: review" in text and "finance" in text
    assert "The workflow 'legal-policy' says who signs here." in text
    assert "Nobody has to sign" not in text


def test_a_parents_timeline_says_once_that_it_paused(admin, bench):
    child = flows.sequence(flows.gate("first"), flows.put("work"), flows.gate("second"), id="child")
    run = bench.start(flows.sequence(flows.node("call", "workflow", workflow=bench.save(child))))
    bench.decide(bench.run(run).steps[0].child_run_ids[0])
    assert (len(bench.events(run, "run_paused")), run_page(admin, run).text.count("The run paused")) == (2, 1)


def test_an_edit_in_a_child_run_is_previewed_and_then_signed(admin, bench):
    form = {"type": "object", "properties": {"amount": {"type": "integer"}}}
    child = bench.save(flows.sequence(flows.gate(show=["amount"], form=form), id="child"))
    run = bench.start(flows.sequence(flows.node("call", "workflow", workflow=child, input={"amount": 5})))
    [child_run] = bench.run(run).steps[0].child_run_ids
    preview = admin.press(run_page(admin, child_run), "Approve", {"Amount": "7"})
    assert "Was 5 Now 7" in preview.text
    admin.press(preview, "Approve with these changes")
    assert (bench.run(child_run).state["amount"], bench.run(run).status) == (7, "success")


@pytest.mark.parametrize("path", ["/dashboard", "/dashboard/runs"])
def test_no_open_drawer_covers_the_refusal_of_a_filter(admin, path):
    page = admin.open(f"{path}?since=yesterday")
    assert page.code == "invalid_request"
    assert [attributes for tag, attributes in page.tags if tag == "details" and "open" in attributes] == []
