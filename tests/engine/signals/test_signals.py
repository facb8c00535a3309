import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.beat import timers
from orchestrator.broker.envelopes import Envelope
from orchestrator.core.gates.records import Decision
from orchestrator.engine.commands import decisions, runs, signals
from orchestrator.engine.commands.triggers import TriggerHandler
from orchestrator.engine.identity import users
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import Conflict, Forbidden, InvalidRequest, NotFound
from orchestrator.store import tables
from orchestrator.store.composition import run_commands
from orchestrator.store.runs import removal
from orchestrator_client import limits
from support.families import call, child, commands_lost, inline
from support.flows import edge, external, flow, gate, node, put, sequence

DAY = 86_400
NUMBERED = {"type": "object", "required": ["number"]}
COMMIT = {"type": "commit", "sha": "abc"}
CHECKED = sequence(external(subject_type="commit", subject_binding={"type": "commit", "sha": {"from_state": "sha"}}))


def wait(**config):
    return node("wait", "signal", name="signed", key="{vendor}", **config)


@pytest.fixture
def adapter(bench):
    return bench.user("adapter", "adapter")


@pytest.fixture
def send(bench, adapter):
    return lambda data=None, key=7, by=adapter, **more: signals.send(bench.engine, by, "signed", key, data, **more)


@pytest.fixture
def start(bench):
    def started(document=None):
        bench.now += 0.001
        return bench.start(document or sequence(wait()), {"vendor": 7})

    return started


def got(bench, run_id):
    return bench.run(run_id).state.get("wait", "nothing")


def stored(bench, table):
    with bench.engine.database.connect() as connection:
        return connection.execute(table.select()).all()


def test_each_signal_goes_to_the_oldest_wait_alone(bench, send, start):
    first, second = start(sequence(wait(deadline_seconds="1h"))), start()
    [step] = bench.run(first).steps
    assert (step.status, step.waits_for.key, (step.waits_until - step.started_at).seconds) == ("waiting", "7", 3600)
    assert send({"vendor": "forged"}, key="7").run_id == first
    assert (bench.run(first).output, got(bench, second)) == ({"vendor": 7, "wait": {"vendor": "forged"}}, "nothing")
    assert [(event.actor, event.data["key"]) for event in bench.events(first, "signal_received")] == [("adapter", "7")]
    assert bench.run(first).steps[0].waits_until is None


def test_early_signals_are_taken_once_and_in_order(bench, send, start):
    assert [send(number).run_id for number in (1, 2)] == [None, None]
    assert [got(bench, start()) for _ in range(3)] == [1, 2, "nothing"]


def test_a_new_signal_does_not_overtake_a_kept_one(bench, send, start):
    send(1)
    with commands_lost():
        first = start()
    assert (send(2).run_id, got(bench, first), got(bench, start())) == (None, 1, 2)


def test_a_signal_that_came_in_time_is_taken_however_late_beat_is(bench, send, start):
    send("in time", ttl_seconds=5)
    with commands_lost():
        run_id = start(sequence(wait(deadline_seconds=10)))
        bench.advance(60)
    bench.advance(1)
    assert got(bench, run_id) == "in time"


def test_a_wait_behind_more_commands_than_one_turn_applies_takes_its_signal(bench, send, start):
    count = run_commands.AT_ONCE + 1
    for number in range(count):
        send(number)
    with commands_lost():
        waiting = [*(start() for _ in range(count - 1)), start(sequence(wait(deadline_seconds=10)))]
        bench.advance(60)
    for _ in range(3):
        bench.advance(1)
    assert [got(bench, run_id) for run_id in waiting] == list(range(count))


def test_a_signal_after_the_deadline_is_late_however_late_beat_is(bench, send, start):
    run_id = start(sequence(wait(deadline_seconds=10)))
    bench.now += 10
    assert (send("late").run_id, bench.run(run_id).error_code, timers.fire(bench.engine)) == (None, "timed_out", 0)
    runs.resume(bench.engine, bench.admin, run_id)
    assert got(bench, run_id) == "late"


@pytest.mark.parametrize(("behind", "outcome"), [(put("behind", a=1), "success"), (gate("behind"), "timed_out")])
def test_a_deadline_takes_its_edges_and_nothing_behind_the_wait_runs(bench, start, behind, outcome):
    nodes = [wait(deadline_seconds=10), put("chase"), put("other"), behind]
    run_id = start(flow(nodes, [edge("wait", "behind"), edge("other", "behind"), edge("wait", "chase", "timed_out")]))
    bench.advance(10)
    assert bench.statuses(run_id) == {"wait": "failed", "other": "success", "chase": "success", "behind": "skipped"}
    assert (bench.run(run_id).outcome, stored(bench, tables.signal_waits)) == (outcome, [])


def test_a_kept_signal_expires_and_its_data_is_erased(bench, send, start):
    send("private", ttl_seconds="1h")
    send("private", key=8)
    bench.now += 3600
    assert got(bench, start()) == "nothing"
    bench.advance(7 * DAY - 3601)
    assert [each.key for each in signals.kept(bench.engine, bench.admin).items] == ["8"]
    bench.advance(1)
    assert "private" not in str(stored(bench, tables.signals))
    bench.advance(7 * DAY)
    assert stored(bench, tables.signals) == []


def test_data_that_does_not_fit_is_refused_or_passed_over(bench, send, start):
    send({"typo": 1})
    send({"number": 2})
    strict = sequence(wait(schema=NUMBERED))
    assert got(bench, start(strict)) == {"number": 2}
    waiting = start(strict)
    with pytest.raises(InvalidRequest, match="number"):
        send({})
    assert (got(bench, waiting), got(bench, start()), got(bench, start())) == ("nothing", {"typo": 1}, "nothing")


def test_a_repeat_gets_the_same_answer_and_reaches_no_second_run(bench, send, start):
    kept = send(1, idempotency_key="a")
    assert send(1, idempotency_key="a") == kept
    first, second = start(), start()
    assert (send(1, idempotency_key="a").run_id, got(bench, second)) == (first, "nothing")
    with pytest.raises(Conflict):
        send(2, idempotency_key="a")
    assert send(2, idempotency_key="b") == send(2, idempotency_key="b")
    with bench.engine.database.transaction() as connection:
        removal.remove(connection, removal.lock_family(connection, first))
    assert [row.run_id for row in stored(bench, tables.signals)] == [second]


def test_a_wait_that_is_being_cancelled_takes_no_signal(bench, send, start):
    parent = start(sequence(call(inline(wait()), input={"vendor": "{vendor}"})))
    with commands_lost():
        runs.cancel(bench.engine, bench.admin, parent)
    assert send(1).run_id is None
    assert (got(bench, child(bench, parent)), got(bench, start())) == ("nothing", 1)


def test_a_signal_reaches_only_runs_that_its_sender_may_see(bench, send, start):
    hidden = sequence(wait(), name="Hidden", visible_to=["hr"])
    first = start(hidden)
    assert (send(1).run_id, got(bench, start(hidden))) == (None, "nothing")
    assert send(2, by=bench.user("hr-system", "adapter", "hr")).run_id == first
    users.change(bench.engine, bench.admin, "adapter", {"disabled": True})
    assert got(bench, start()) == "nothing"
    with pytest.raises(Forbidden):
        send(by=bench.user("ann", "approver"))


def test_a_signal_finds_its_wait_behind_many_hidden_ones(bench, send, start):
    hidden = bench.save(sequence(wait(), name="Hidden", visible_to=["hr"]))
    for _ in range(21):
        start(hidden)
    visible = start()
    assert send().run_id == visible


@pytest.mark.parametrize("key", [None, "", " ", {"a": 1}, "k" * 1001], ids=lambda key: str(key)[:8])
def test_a_key_that_names_nothing_is_refused_on_both_sides(bench, send, key):
    with pytest.raises(InvalidRequest, match="key"):
        send(key=key)
    assert "signal's key" in bench.run(bench.start(sequence(wait()), {"vendor": key})).error


def test_only_so_many_are_kept_and_one_can_be_discarded(bench, send, start, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_SIGNALS", 1)
    first = send(1)
    with pytest.raises(Conflict, match="limit"):
        send(2)
    signals.discard(bench.engine, bench.admin, first.id)
    with pytest.raises(NotFound):
        signals.discard(bench.engine, bench.admin, first.id)
    assert got(bench, start()) == "nothing"


def test_the_triggers_queue_takes_signals(bench, start):
    first, second, intake = start(), start(), TriggerHandler(bench.engine)
    message = {"signal": "signed", "key": 7, "data": 1, "idempotency_key": "a"}
    for fields in (message, message, {"signal": "signed"}, message | {"workflow": "flow"}):
        intake.accept(Envelope(json.dumps(fields).encode(), {}, None))
    assert (got(bench, first), got(bench, second), len(stored(bench, tables.dead_letters))) == (1, "nothing", 2)


@pytest.mark.parametrize("keys", [12, 1])
def test_no_race_between_threads_loses_or_doubles_a_signal(bench, send, keys):
    workflow_id = bench.save(sequence(wait()))
    with ThreadPoolExecutor(6) as pool:
        started, sent = [], []
        for number in range(12):
            started.append(pool.submit(bench.start, workflow_id, {"vendor": number % keys}, work=False))
            sent += [pool.submit(send, number, number % keys, idempotency_key=str(number)) for _ in range(2)]
    bench.advance(2)
    assert len({each.result().id for each in sent}) == 12
    assert sorted(got(bench, each.result()) for each in started) == list(range(12))


class TestEarlyVerdicts:
    @pytest.fixture
    def report(self, bench, adapter):
        def reported(result, poll_id, keep=None, subject=COMMIT):
            said = {"subject": subject, "result": result, "source": "ci", "poll_id": poll_id, "response_hash": result}
            verdict = Decision("report", gate_id="ci", **said)
            return decisions.report(bench.engine, adapter, verdict, keep)

        return reported

    def opened(self, bench, sha="abc"):
        return bench.run(bench.start(CHECKED, {"sha": sha}))

    def test_one_is_kept_for_its_exact_subject_and_one_gate(self, bench, report):
        assert report("passed", "1", keep=60) == []
        assert self.opened(bench, "other").status == "paused"
        passed = self.opened(bench)
        assert (passed.status, bench.events(passed.id, "gate_voted")[0].actor) == ("success", "adapter")
        report("passed", "1", keep=60)
        assert self.opened(bench).status == "paused"

    def test_none_is_kept_unasked_past_its_time_or_after_reaching_a_gate(self, bench, report):
        report("passed", "1", keep=60)
        bench.now += 60
        waiting = self.opened(bench)
        assert report("passed", "2", keep=60) == [waiting.id]
        report("passed", "3")
        assert self.opened(bench).status == "paused"

    @pytest.mark.parametrize(("keep", "status"), [(None, "paused"), (60, "failed")])
    def test_a_later_verdict_discards_it_and_a_repeat_does_not_bring_it_back(self, bench, report, keep, status):
        report("passed", "1", keep=60)
        report("failed", "2", keep=keep)
        report("passed", "1", keep=60)
        assert [self.opened(bench).status for _ in range(2)] == [status, "paused"]

    def test_a_later_verdict_at_one_gate_discards_it_too(self, bench, report, adapter):
        report("passed", "1", keep=60)
        with commands_lost():
            run = self.opened(bench)
            bench.decide(run.id, "report", by=adapter, node_id="ci", subject=COMMIT, result="blocked", source="ci")
        bench.advance(2)
        assert (bench.run(run.id).status, self.opened(bench).status) == ("paused", "paused")

    def test_no_race_between_threads_loses_one(self, bench, report):
        workflow_id = bench.save(CHECKED)
        with ThreadPoolExecutor(6) as pool:
            pairs = [
                (
                    pool.submit(bench.start, workflow_id, {"sha": sha}, work=False),
                    pool.submit(report, "passed", sha, 60, COMMIT | {"sha": sha}),
                )
                for sha in "abcdefghij"
            ]
        bench.advance(2)
        assert all(reported.result() in ([], [started.result()]) for started, reported in pairs)
        assert {bench.run(started.result()).status for started, _ in pairs} == {"success"}


def test_a_run_that_fills_a_whole_answer_still_says_what_it_waits_for(bench, start, monkeypatch):
    run = start(sequence(put("first", text="x" * 30), wait()))
    monkeypatch.setattr(limits, "ANSWER_BYTES", 10)
    with run_queries.reading(bench.engine, run) as read:
        step = read.view().steps[-1]
    assert (step.truncated, step.waits_for.name, step.waits_for.key) == (True, "signed", "7")
