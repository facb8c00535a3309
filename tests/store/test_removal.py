"""Retention and erasing."""

import io
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import event, select

from orchestrator.beat import retention, schedule
from orchestrator.broker.celery_broker import MEMORY_URL, create_app
from orchestrator.core import lifecycle
from orchestrator.engine import notices
from orchestrator.engine.commands import decisions, erasing, runs, steps
from orchestrator.engine.files import uploads
from orchestrator.engine.queries.audit import decision_records
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import Conflict, NotFound, SetupError, Unavailable
from orchestrator.settings import Settings
from orchestrator.store import tables
from orchestrator.store.messages import outbox
from orchestrator.store.runs import removal
from support.engines import Bench
from support.flows import edge, flow, gate, line, node, put, sequence, users
from support.waiting import wait_until

DAY = 86_400
SECRET = "erase-me-4711"
# Add a new table here only if it can hold nothing of a run's. Otherwise give it a `run_id`, and it is removed too.
NOT_OF_RUNS = {
    *("workflows", "workflow_versions", "changes", "users", "user_tags", "keys", "delegations"),
    *("schedules", "sent_forms", "user_zones"),
    *("identities", "dead_letters", "gauges", "ended_sessions", "recounts", "seals", "removals"),
}
# Runs hold these through `run_files`, and a file goes with the last run that holds it.
OF_FILES = {"files", "file_chunks"}
# `tests/api/test_gated_tasks.py` fills and erases these.
OF_GATED_TASKS = {"due_tasks", "parked_tasks"}
# `tests/engine/signals` fills and erases these.
OF_SIGNALS = {"signals", "signal_waits"}
# `tests/engine/families` fills and erases these.
OF_FAMILIES = {"calls", "children", "commands", "late_outputs", "lineage", "tickets"}
RICH = flow(
    [
        put("look", found="{name}"),
        gate(prompt="Pay {name}?", show=["found"], approvers=users("admin"), subject_type="person"),
        gate("second", prompt="Really pay {name}?", approvers=users("admin")),
        put("slow", also="{name}"),
        node("join", "merge"),
    ],
    [*line("look", "review", "second", "join"), edge("slow", "join"), edge("look", "join")],
    replace_waiting="{name}",
)


def holding(bench, text):
    """The tables in which some row has the text."""
    with bench.engine.database.connect() as connection:
        found = {table.name: connection.execute(select(table)).all() for table in tables.metadata.sorted_tables}
    return {name for name, rows in found.items() if any(text in str(cell) for row in rows for cell in row)}


def rich_run(bench, secret=SECRET):
    """A live run with the secret in every place that takes text, and a step still executing."""
    options = {"requested_by": secret[:99], "idempotency_key": secret[:99], "reply_to": "replies", "work": False}
    file = uploads.begin(bench.engine, bench.admin, f"{secret[:99]}.txt").read_from(io.BytesIO(secret.encode()))
    run = bench.start(RICH, {"name": secret, "scan": file}, **options)
    executing = bench.claim("slow")
    bench.work()
    decisions.comment(bench.engine, bench.admin, run, secret, node_id="review")
    said = {"reason": secret, "input": {"note": secret}, "subject": {"type": "person", "id": secret}}
    bench.decide(run, node_id="review", evidence_ids=[secret], source=secret, response_hash=secret, **said)
    return run, executing


def ended_run(bench, operation="approve"):
    run = bench.start(sequence(gate()))
    bench.decide(run, operation, reason="Because")
    return run


def kept_runs(bench):
    return sorted(each.id for each in run_queries.runs(bench.engine, bench.admin).items)


def kept_decisions(bench):
    return decision_records.decisions(bench.engine, bench.admin, decision_records.Filter()).items


def audited(bench, kind):
    return [each for each in run_queries.audit(bench.engine, bench.admin, limit=1_000).items if each.kind == kind]


def ticked():
    app = create_app(MEMORY_URL)
    schedule.register(app, SimpleNamespace(settings=Settings()))
    return set(app.conf.beat_schedule[schedule.TICK_TASK]["args"])


def drain(bench):
    return sum(iter(lambda: retention.remove_old(bench.engine), 0))


@pytest.fixture
def keep(monkeypatch):
    def keep(**ages):
        for name, age in ages.items():
            monkeypatch.setenv(f"ORCHESTRATOR_KEEP_{name.upper()}", age)

    return keep


def test_every_table_is_either_erased_with_its_run_or_listed_as_exempt():
    without_run_id = {table.name for table in tables.metadata.sorted_tables if "run_id" not in table.c}
    assert without_run_id == NOT_OF_RUNS | OF_FILES | {"runs"}


def test_erasing_leaves_only_who_decided_which_way_and_when(database):
    bench = Bench(database, alerting=True)
    (run, executing), (other, _) = rich_run(bench), rich_run(bench, "another")
    with database.transaction() as connection:
        connection.execute(tables.slack_messages.insert().values(run_id=run, id="m", number=0, body=SECRET))
        connection.execute(tables.held_changes.insert().values(run_id=run, status="rejected", digest="d", body=SECRET))
    others = NOT_OF_RUNS | OF_FILES | OF_SIGNALS | OF_FAMILIES | OF_GATED_TASKS
    assert holding(bench, run) == tables.metadata.tables.keys() - others, "The run should fill every table"
    assert holding(bench, SECRET) >= OF_FILES
    with pytest.raises(Conflict, match="cancel it first"):
        erasing.erase(bench.engine, bench.admin, run)
    bench.decide(run, "reject", node_id="second", reason=SECRET)
    before, untouched = kept_decisions(bench), bench.run(other)

    assert erasing.erase(bench.engine, bench.admin, run, "Asked to").decisions_kept == 2
    assert not steps.finish(bench.engine, executing, steps.Outcome({"late": SECRET})).recorded
    assert (holding(bench, SECRET), holding(bench, run)) == (set(), {"receipts", "changes", "removals"})
    emptied = {"reason": None, "subject": None, "signed": {}, "input": {}, "evidence_ids": [], "erased": True}
    assert kept_decisions(bench) == [each.model_copy(update=emptied) if each.run_id == run else each for each in before]
    assert bench.run(other) == untouched
    [entry] = audited(bench, "run_erased")
    assert (entry.actor, entry.data) == ("admin", {"run_id": run, "workflow_id": "flow", "reason": "Asked to"})
    for command, *more in [
        (run_queries.run,),
        (run_queries.events,),
        (runs.resume,),
        (runs.repair, lifecycle.Repair("Try")),
    ]:
        with pytest.raises(NotFound):
            command(bench.engine, bench.admin, run, *more)


def test_erasing_over_rest(bench, rest):
    run, live = ended_run(bench), bench.start("flow")
    bench.user("opal", "operator"), bench.user("eve")
    refused = [rest("opal"), rest("eve"), rest("admin", ["view", "run"])]
    assert [client.post(f"/api/runs/{run}/erase").status_code for client in refused] == [403, 404, 403]
    assert [rest().post(f"/api/runs/{each}/erase").status_code for each in (live, "none", "%00")] == [409, 404, 422]
    for _ in range(2):
        assert rest().post(f"/api/runs/{run}/erase").json() == {"run_id": run, "decisions_kept": 1}
    assert kept_runs(bench) == [live]


@pytest.mark.parametrize("shared_database", ["sqlite"], indirect=True)
def test_no_erased_text_is_left_in_the_files_of_sqlite(database):
    bench, path = Bench(database, alerting=True), Path(database.url.database)
    run, _ = rich_run(bench, SECRET * 500)
    bench.decide(run, "reject", node_id="second")
    # A stale copy in a page's unused space, such as SQLite leaves now and then when it rearranges the page.
    with closing(sqlite3.connect(path, isolation_level=None)) as careless:
        careless.execute("PRAGMA secure_delete = OFF")
        careless.execute("INSERT INTO dead_letters VALUES ('stale', 0, ?, ''), ('kept', 0, '', '')", [SECRET * 9])
        careless.execute("DELETE FROM dead_letters WHERE id = 'stale'")

    def traces():
        return [file.name for file in path.parent.glob(f"{path.name}*") if SECRET.encode() in file.read_bytes()]

    assert f"{path.name}-wal" in traces()
    erasing.erase(bench.engine, bench.admin, run)
    assert traces() == []


@pytest.mark.parametrize("shared_database", ["sqlite"], indirect=True)
def test_erasing_says_so_if_a_reader_keeps_the_log_from_being_emptied(bench, database):
    run = ended_run(bench)

    def be_impatient(connection, *_):
        connection.execute("PRAGMA busy_timeout = 10")

    database.close()
    event.listen(database.pool, "checkout", be_impatient)
    try:
        with closing(sqlite3.connect(database.url.database)) as reader:
            reader.executescript("BEGIN; SELECT count(*) FROM runs")
            with pytest.raises(Unavailable, match="Erase it again"):
                erasing.erase(bench.engine, bench.admin, run)
    finally:
        event.remove(database.pool, "checkout", be_impatient)
        database.close()
    assert erasing.erase(bench.engine, bench.admin, run).decisions_kept == 1


def test_retention_is_off_by_default(bench):
    run = ended_run(bench)
    bench.advance(10_000 * DAY)
    assert (drain(bench), kept_runs(bench)) == (0, [run])


def test_runs_go_first_and_decisions_later_and_live_runs_never(bench, keep):
    keep(runs="30d", decisions="365d")
    old, resumed, live = ended_run(bench), ended_run(bench, "reject"), bench.start(sequence(gate(), gate("second")))
    bench.decide(live)
    bench.advance(29 * DAY)
    runs.resume(bench.engine, bench.admin, resumed)
    runs.cancel(bench.engine, bench.admin, resumed)
    assert drain(bench) == 0
    whole = kept_decisions(bench)
    bench.advance(DAY + 60)
    assert (drain(bench), kept_runs(bench), kept_decisions(bench)) == (1, [resumed, live], whole)
    assert holding(bench, old) == {"receipts", "removals"}
    bench.advance(335 * DAY)
    assert (drain(bench), kept_runs(bench), [each.run_id for each in kept_decisions(bench)]) == (3, [live], [live])
    [entry] = audited(bench, "decisions_removed")
    assert (entry.actor, entry.data) == ("system:retention", {"count": 2, "before": "2027-01-15T08:01:00Z"})
    bench.decide(live)
    assert bench.run(live).status == "success"


def test_retention_waits_for_an_executing_step_and_an_unsent_reply(bench, keep):
    keep(runs="1h")
    run, executing = rich_run(bench)
    bench.decide(run, "reject", node_id="second")
    replying = bench.start(sequence(put("only"), id="replying"), reply_to="replies")
    bench.now += DAY
    with bench.engine.database.transaction() as connection:
        connection.execute(tables.outbox.update().filter_by(run_id=run).values(due_at=None))  # Given up.
    assert drain(bench) == 0
    assert steps.finish(bench.engine, executing, steps.Outcome()).recorded
    assert (drain(bench), kept_runs(bench)) == (1, [replying])
    assert holding(bench, run) - {"removals"} == holding(bench, SECRET) == {"receipts"}
    assert erasing.erase(bench.engine, bench.admin, run).decisions_kept == 2
    assert holding(bench, SECRET) == set()


@pytest.mark.parametrize(("bound", "size"), [("_RUNS_AT_ONCE", 2), ("_ROWS_AT_ONCE", 15)])
def test_a_pass_that_has_used_its_share_of_the_tick_stops_after_its_batch(bench, keep, monkeypatch, bound, size):
    keep(runs="1d")
    monkeypatch.setattr(retention, bound, size)
    monkeypatch.setattr(retention, "_SHARE_OF_A_TICK", -1)
    for _ in range(5):
        ended_run(bench)
    bench.advance(2 * DAY)
    assert [retention.remove_old(bench.engine) for _ in range(4)] == [2, 2, 1, 0]
    assert [each.data["count"] for each in audited(bench, "runs_removed")] == [2, 2, 1]


@pytest.mark.parametrize(
    ("ages", "message"),
    [
        ({"runs": "90"}, "ORCHESTRATOR_KEEP_RUNS: give a unit, such as 90d"),
        ({"runs": "3 months"}, "ORCHESTRATOR_KEEP_RUNS: '3 months' is not a duration"),
        ({"runs": "0d"}, "ORCHESTRATOR_KEEP_RUNS: .* greater than 0"),
        ({"decisions": "90d"}, "needs an ORCHESTRATOR_KEEP_RUNS"),
        ({"runs": "90d", "decisions": "30d"}, "no longer than it"),
    ],
)
def test_an_age_that_is_probably_a_typing_mistake_is_refused(keep, ages, message):
    keep(**ages)
    with pytest.raises(SetupError, match=message):
        ticked()


def test_beat_ticks_it_only_once_an_age_is_set(keep):
    always = ticked()
    keep(runs="90d")
    assert ticked() - always == {"retention"}


@pytest.mark.parametrize("shared_database", ["postgresql"], indirect=True)
class TestRaces:
    """One side holds its transaction open until the other waits for it. SQLite lets only one write at a time."""

    @pytest.fixture
    def meanwhile(self, database):
        def waiting():
            with database.connect() as connection:
                blocked = (
                    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
                )
                return connection.exec_driver_sql(blocked).first()

        def meanwhile(command, *args):
            future = pool.submit(command, *args)
            wait_until(lambda: future.done() or waiting(), "the other side to wait or finish")
            return future

        with ThreadPoolExecutor() as pool:
            yield meanwhile

    def test_a_resume_that_comes_second_finds_no_run(self, bench, database, meanwhile):
        run = ended_run(bench, "reject")
        with database.transaction() as connection:
            family = removal.lock_family(connection, run)
            resuming = meanwhile(runs.resume, bench.engine, bench.admin, run)
            removal.remove(connection, family)
        assert isinstance(resuming.exception(), NotFound)
        assert holding(bench, run) == {"receipts"}

    def test_a_resume_that_comes_first_keeps_its_run(self, bench, keep, meanwhile):
        keep(runs="1d")
        run = ended_run(bench, "reject")
        bench.advance(2 * DAY)
        with bench.engine.unit(bench.now, locked=True) as unit:
            unit.apply(unit.load(run), lambda turn: lifecycle.resume(turn, bench.admin.actor))
            assert drain(bench) == 0
            attempt = meanwhile(erasing.erase, bench.engine, bench.admin, run)
        assert isinstance(attempt.exception(), Conflict)
        assert (drain(bench), bench.run(run).status) == (0, "paused")

    def test_a_notice_that_is_becoming_messages_is_erased_too(self, database, meanwhile):
        bench = Bench(database, alerting=True)
        run = ended_run(bench)
        with database.transaction() as connection:
            notice = outbox.due(connection, notices.NOTICE, bench.now, 1)[0]
            outbox.replace(connection, {notice: [notices.row("message", run, "email", {"text": SECRET}, bench.now)]})
            attempt = meanwhile(erasing.erase, bench.engine, bench.admin, run)
        assert (attempt.result().run_id, holding(bench, SECRET)) == (run, set())

    def test_erasing_does_not_wait_for_a_start_that_replaces_the_run(self, bench, database, meanwhile):
        run = bench.start(sequence(put("only"), replace_waiting="same"))
        with database.transaction() as connection:
            connection.execute(tables.replacements.update().values(run_id="newer"))
            assert meanwhile(erasing.erase, bench.engine, bench.admin, run).done()
        assert holding(bench, "newer") == {"replacements"}
