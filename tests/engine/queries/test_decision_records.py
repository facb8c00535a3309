import csv
import io
import json
import re

import pytest
from fastapi.testclient import TestClient

from orchestrator.engine.queries.audit import csv_export, decision_records
from orchestrator.engine.queries.audit.decision_records import Filter
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import Forbidden, Unavailable
from orchestrator.store.audit import decision_log
from orchestrator_client import limits
from support.flows import external, gate, put, sequence, users


def listed(bench, **wanted):
    return decision_records.decisions(bench.engine, bench.admin, Filter(**wanted)).items


def parsed(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


def test_a_row_says_who_signed_what_and_whether_it_lapsed(bench, rest):
    bench.user("ann"), bench.user("bob")
    review = gate(approvers=users("ann", "bob"), mode="all", subject_type="invoice")
    run, subject = bench.start(sequence(review, put("pay", paid="{amount}")), {"amount": 5}), {"type": "invoice"}
    vote = {"approved": True, "subject": subject, "reason": "Fine"}
    rest("ann").post(f"/api/runs/{run}/approve", json=vote).raise_for_status()
    rest("bob").post(f"/api/runs/{run}/approve", json=vote | {"input": {"amount": 7}}).raise_for_status()
    first, second = rest().get("/api/decisions").json()["items"]
    assert first.pop("credential").startswith("key_") and first.pop("evidence_ids")
    assert first == {
        "at": "2027-01-15T08:00:00Z",
        "run_id": run,
        "workflow_id": "flow",
        "node_id": "review",
        "stage": 0,
        "activation_id": f"{run}-1",
        "actor": "ann",
        "person": "ann",
        "on_behalf_of": None,
        "operation": "approve",
        "outcome": "approved",
        "status": "pending",
        "lapsed": True,
        "erased": False,
        "reason": "Fine",
        "subject": subject,
        "signed": {"amount": 5},
        "input": {},
    }
    assert (second["person"], second["signed"], second["lapsed"]) == ("bob", {"amount": 7}, False)


def test_timeouts_waivers_reports_and_skipped_gates_are_rows_too(bench):
    skipped = gate("small", stages=[{"approvers": users("ann"), "when": "false"}])
    run = bench.start(
        sequence(skipped, gate(), external(), gate("last", deadline_seconds=60, on_timeout="auto_reject"))
    )
    bench.decide(run, "waive")
    bench.decide(run, "report", by=bench.user("ci", "adapter"), result="passed", node_id="ci")
    bench.advance(60)
    assert [(each.node_id, each.actor, each.operation, each.status) for each in listed(bench)] == [
        ("small", "system:policy", "policy", "passed"),
        ("review", "admin", "waive", "waived"),
        ("ci", "ci", "report", "passed"),
        ("last", "system:timeout", "timeout", "rejected"),
    ]


def test_filters_and_access(bench, rest):
    ann, began = bench.user("ann", "approver", email="ann@example.com", aliases=("U1@slack",)), bench.now
    first, second = bench.start(sequence(gate())), bench.start(sequence(gate(), id="hidden", visible_to=["board"]))
    bench.decide(first, by=bench.user("slack", "bridge"), actor="U1@slack")
    bench.advance(60)
    bench.decide(second, "reject")
    for wanted, expected in [
        ({"workflow_id": "hidden"}, [second]),
        ({"actor": "Ann@Example.com"}, [first]),
        ({"actor": "nobody"}, []),
        ({"since": began + 60}, [second]),
        ({"until": began + 60}, [first]),
    ]:
        assert [each.run_id for each in listed(bench, **wanted)] == expected
    with pytest.raises(Forbidden):
        decision_records.decisions_csv(bench.engine, ann, Filter())
    bench.user("aud", "auditor")
    found = rest("aud").get("/api/decisions", params={"since": "2027-01-15T09:01:00+01:00", "actor": ""})
    assert [each["run_id"] for each in found.json()["items"]] == [second]
    assert rest("aud", ["view"]).get("/api/decisions?format=csv").status_code == 403
    for query in ("format=xls", "since=then", "cursor=x", "actor=%00", "limit=0"):
        assert rest("aud").get(f"/api/decisions?{query}").status_code == 422


@pytest.mark.parametrize(("page_size", "page_bytes", "pieces"), [(2, 10**6, 3), (1_000, 1, 5)])
def test_pages_end_by_count_or_size_and_miss_nothing(bench, monkeypatch, page_size, page_bytes, pieces):
    runs = [bench.start(sequence(gate())) for _ in range(5)]
    for run in runs:
        bench.decide(run)  # All at the same instant.
    monkeypatch.setattr(limits, "PAGE_SIZE", page_size)
    monkeypatch.setattr(limits, "PAGE_BYTES", page_bytes)
    wanted, pages, cursor = Filter(since=bench.now), [], None
    while cursor or not pages:
        page = decision_records.decisions(bench.engine, bench.admin, wanted, limit=page_size, cursor=cursor)
        pages.append([each.run_id for each in page.items])
        cursor = page.next_cursor
    assert (len(pages), [run for page in pages for run in page]) == (pieces, runs)

    text = []
    for piece in decision_records.decisions_csv(bench.engine, bench.admin, wanted):
        database = bench.engine.database
        # None is in use, however slowly the client reads.
        assert database.pool.pool.checkedout() == len(database._idle)
        text.append(piece)
    assert (len(text), [row["run_id"] for row in parsed("".join(text))]) == (1 + pieces, runs)


def test_the_csv_is_a_download_for_excel_and_is_audited(bench, rest):
    assert rest().get("/api/decisions?format=csv").text.count("\r\n") == 1
    reason = 'Müller said "ja", twice\nand 東京 agreed'
    bench.decide(bench.start(sequence(gate(show=["amount"])), {"amount": -5}), reason=reason)
    bench.decide(bench.start("flow"), "reject", reason="=1+1")
    response = rest().get("/api/decisions?format=csv&workflow_id=flow&limit=1")
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    assert response.headers["content-disposition"] == 'attachment; filename="decisions.csv"'
    assert response.content.startswith(b"\xef\xbb\xbfat,run_id,")
    first, second = parsed(response.text)
    assert (first["reason"], json.loads(first["signed"]), first["lapsed"]) == (reason, {"amount": -5}, "false")
    assert (second["reason"], second["subject"], second["stage"]) == ("'=1+1", "", "0")
    exported = run_queries.audit(bench.engine, bench.admin).items
    assert [each.data for each in exported if each.kind == "decisions_exported"] == [{}, {"workflow_id": "flow"}]


def test_an_export_that_breaks_off_does_not_look_complete(bench, rest, monkeypatch):
    client, sent = rest(), []

    async def watched(scope, receive, send):
        await client.app(scope, receive, lambda message: sent.append(message) or send(message))

    def outage(*_):
        raise Unavailable("The database is not available")

    monkeypatch.setattr(decision_log, "page", outage)
    TestClient(watched, headers=client.headers, raise_server_exceptions=False).get("/api/decisions?format=csv")
    assert [message["more_body"] for message in sent if message["type"] == "http.response.body"] == [True]


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "＝", "  =", "\t=", "\r=", "\n=", '"=', "a;=", "a\n=", 'a;"='])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_can_act_as_a_formula_whatever_the_region_splits_on(start, delimiter):
    text = csv_export.lines([["first", f"{start}SUM(1,2)", "last"]])
    cells = [cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row]
    assert not [cell for cell in cells if re.match(r"\s*[=+\-@＝]|[\t\r]", cell)]
    assert next(csv.reader(io.StringIO(text, newline="")))[1].replace("'", "") == f"{start}SUM(1,2)"


@pytest.mark.parametrize("character", ["x", "😀", ";="])
def test_a_cell_too_long_for_excel_says_that_it_was_cut(character):
    [[whole, cut]] = csv.reader([csv_export.lines([["x" * csv_export.CELL_UNITS, character * 40_000]])])
    assert whole == "x" * csv_export.CELL_UNITS
    assert cut.endswith(csv_export.CUT) and 32_760 < len(cut.encode("utf-16-le")) / 2 <= 32_767
