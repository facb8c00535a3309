"""Input within the limits never makes an answer, or the memory that it takes, grow without bound.

Most tests shrink the limits, so that a few kilobytes stand for megabytes.
"""

import tracemalloc

import pytest

from orchestrator.core.gates.signers import reassignment
from orchestrator.engine.commands import runs
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import reviews
from orchestrator.engine.queries.runs import page_details, run_inspection
from orchestrator_client import limits, values
from support.flows import external, flow, gate, put, sequence, tool

BLOB = "x" * 100_000
LONG = "é" * 100_000
BEGINNING = "é" * (limits.COMMENT_BYTES // 2)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "ANSWER_BYTES", 500_000)
    monkeypatch.setattr(limits, "PAGE_BYTES", 250_000)


def pages(client, route, **params):
    found, cursor = [], None
    while True:
        page = client.get(route, params={"limit": 1000, **params, **({"cursor": cursor} if cursor else {})}).json()
        found.append(page["items"])
        if not (cursor := page["next_cursor"]):
            return found


def joined(paged):
    return [item for page in paged for item in page]


def heavy_run(bench, count):
    steps = [tool(f"n{n}", "set", {"copy": "{blob}", "n": n}, output_key="same") for n in range(count)]
    return bench.start(sequence(*steps, gate(), name=f"Heavy {count}"), {"blob": BLOB})


def comment_as_the_first_release_did(bench, run_id, text):
    def command(turn):
        reassignment.comment(turn, next(iter(turn.records.gates.values())), text, bench.admin.actor)

    bench.engine.change(run_id, command)


def test_steps_past_the_limit_are_truncated_and_can_be_paged_whole(bench, rest):
    run_id, client = heavy_run(bench, 5), rest()
    for answer in (
        client.get(f"/api/runs/{run_id}"),
        client.post(f"/api/runs/{run_id}/approve", json={"approved": True}),
    ):
        steps = answer.json()["steps"]
        assert [step["truncated"] for step in steps] == [False, False, True, True, True, False]
        assert all((step["input"], step["output"], step["status"]) == (None, None, "success") for step in steps[2:5])
    paged = pages(client, f"/api/runs/{run_id}/steps")
    whole = joined(paged)
    assert list(map(len, paged)) == [2, 2, 2]
    assert [step["id"] for step in whole] == [step["id"] for step in steps]
    assert [step["output"] for step in whole[:5]] == [{"copy": BLOB, "n": n} for n in range(5)]
    assert not any(step["truncated"] for step in whole)


def test_live_steps_count_too(bench, rest):
    run_id = bench.start(flow([put(f"n{n}", copy="{blob}") for n in range(8)]), {"blob": BLOB}, work=False)
    assert [step.truncated for step in bench.run(run_id).steps] == [False] * 4 + [True] * 4
    assert [step["input"] for step in joined(pages(rest(), f"/api/runs/{run_id}/steps"))] == [{"copy": BLOB}] * 8


READERS = {
    "run": lambda bench, run_id: bench.run(run_id),
    "inspect": lambda bench, run_id: run_inspection.inspect(bench.engine, bench.admin, run_id),
    "page": lambda bench, run_id: page_details.of_run(bench.engine, bench.admin, run_id),
}


def test_memory_does_not_grow_with_the_steps(bench):
    def peak(read, run_id):
        read(bench, run_id)
        tracemalloc.start()
        try:
            read(bench, run_id)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few, many = heavy_run(bench, 8), heavy_run(bench, 40)
    for name, read in READERS.items():
        assert peak(read, many) < 1.5 * peak(read, few), name


def test_inspecting_keeps_the_newest_outputs_with_their_true_revisions(bench):
    run_id = heavy_run(bench, 8)
    seen = run_inspection.inspect(bench.engine, bench.admin, run_id)
    assert [(each["revision"], each["value"]) for each in seen["outputs"] if each["definition_id"] == "n"] == [
        (n + 1, n) for n in range(4, 8)
    ]
    assert [each.get("truncated", False) for each in seen["activations"]] == [True] * 4 + [False] * 5


def test_gates_past_the_limit_are_truncated_in_their_run_and_whole_in_the_lists(bench, rest):
    run_id = bench.start(flow([gate(f"g{n}", show=["blob"]) for n in range(7)]), {"blob": BLOB})
    expected = [(False, {"blob": BLOB})] * 4 + [(True, {})] * 3
    assert [(each.truncated, each.context) for each in bench.run(run_id).pending_gates] == expected
    [[listed]] = pages(rest(), "/api/runs")
    assert [(each["truncated"], each["context"]) for each in listed["pending_gates"]] == expected
    for mine in (False, True):
        paged = pages(rest(), "/api/approvals", mine=mine)
        assert [[each["gate"]["context"] for each in page] for page in paged] == [[{"blob": BLOB}] * n for n in (4, 3)]
    card = page_details.of_run(bench.engine, bench.admin, run_id, first_gate="g6").reviews[0]
    assert card == reviews.at_node(bench.engine, bench.admin, run_id, "g6")
    assert card.gate.context == {"blob": BLOB}


def test_values_that_gates_cover_without_showing_take_no_room(bench):
    nodes = [*(gate(f"g{n}") for n in range(7)), put("pay", copy="{blob}")]
    run_id = bench.start(flow(nodes, [{"source": f"g{n}", "target": "pay"} for n in range(7)]), {"blob": BLOB})
    assert [each.truncated for each in bench.run(run_id).pending_gates] == [False] * 7


def test_a_page_of_runs_counts_input_that_the_state_no_longer_holds(bench, rest):
    started = [bench.start(sequence(tool("a", "set", {}, output_key="blob")), {"blob": BLOB}) for _ in range(6)]
    paged = pages(rest(), "/api/runs")
    assert len(paged) > 1
    assert [run["id"] for run in joined(paged)] == started[::-1]


def test_a_page_ends_early_when_the_definition_makes_its_items_large(bench, rest):
    workflow_id = bench.save(sequence(gate(form={"type": "object", "description": BLOB})))
    for _ in range(6):
        bench.start(workflow_id)
    assert list(map(len, pages(rest(), "/api/approvals"))) == [4, 2]


def test_a_comment_is_limited_in_bytes(bench, rest):
    route, client = f"/api/runs/{bench.start(sequence(gate()))}/comments", rest()
    assert client.post(route, json={"text": BEGINNING}).status_code == 201
    refused = client.post(route, json={"text": BEGINNING + "."})
    assert refused.status_code == 422
    assert "64 KiB" in refused.json()["error"]["message"]


def test_lists_give_the_beginning_of_a_long_text_and_the_event_has_it_whole(bench, rest):
    decided, cancelled, client = bench.start(sequence(gate())), bench.start(sequence(gate())), rest()
    for _ in range(6):
        comment_as_the_first_release_did(bench, decided, LONG)
    bench.decide(decided, reason=LONG)
    runs.cancel(bench.engine, bench.admin, cancelled, LONG)

    paged = pages(client, "/api/audit")
    assert all(values.size(page) < 260_000 for page in paged)
    cut = [entry for entry in joined(paged) if entry["data"].get("truncated")]
    assert [entry["data"].get("text") or entry["data"]["reason"] for entry in cut] == [BEGINNING] * 8
    for entry in cut:
        whole = client.get(f"/api/runs/{entry['run_id']}/events/{entry['seq']}").json()["data"]
        assert LONG in whole.values()
        assert "truncated" not in whole
    events = joined(pages(client, f"/api/runs/{decided}/events"))
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    streamed = client.get(f"/api/runs/{decided}/events/stream").text.splitlines()
    assert [values.loads(line[6:]) for line in streamed if line.startswith("data: ")] == events
    assert run_inspection.inspect(bench.engine, bench.admin, decided)["gates"][0]["reason"] == BEGINNING
    assert client.get("/api/decisions").json()["items"][0]["reason"] == LONG
    assert client.get(f"/api/runs/{decided}/events/{2**40}").status_code == 404


def test_a_card_reads_only_its_last_remarks_and_the_protocol_a_bounded_answer(bench):
    run_id = bench.start(sequence(gate()))
    for number in range(15):
        comment_as_the_first_release_did(bench, run_id, f"{number:02}{LONG}")
    card = reviews.at_node(bench.engine, bench.admin, run_id, "review")
    assert [remark.data["text"][:2] for remark in card.remarks] == [f"{number:02}" for number in range(4, 15)]
    assert {len(remark.data["text"].encode()) for remark in card.remarks} == {limits.COMMENT_BYTES}
    first = run_inspection.events(bench.engine, bench.admin, run_id, 0, None)
    assert len(first) == 3 + 7
    assert run_inspection.events(bench.engine, bench.admin, run_id, 10, None)[0]["sequence"] == 11


def test_a_report_does_not_hold_the_earlier_ones_in_memory(bench):
    run_id, machine = bench.start(sequence(external())), Caller.system("test")

    def report(poll_id):
        said = {"result": "pending", "poll_id": poll_id, "source": "ci", "node_id": "ci", "reason": BLOB}
        return bench.decide(run_id, "report", by=machine, response_hash="h", **said)

    def peak_after(polls):
        for poll_id in polls:
            report(str(poll_id))
        tracemalloc.start()
        try:
            assert report("0").idempotent
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few = peak_after(range(4))
    assert peak_after(range(4, 30)) < 2 * few
