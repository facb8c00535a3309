import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from orchestrator.alerts.delivery import audience, failed_alerts
from orchestrator.beat import alerts
from orchestrator.engine.queries import fleet_metrics
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import Forbidden, NotFound
from orchestrator.store import tables
from orchestrator.store.messages import outbox as stored
from support.flows import gate, put, sequence
from support.outside.services import Reply, set_channels
from support.waiting import PATIENCE, wait_until

PARKED = sequence(gate())


def scalar(office, statement):
    with office.engine.database.connect() as connection:
        return connection.scalar(statement)


def waiting(office):
    return scalar(office, select(func.count()).select_from(tables.outbox))


def test_with_no_channel_nothing_is_stored(bench):
    bench.start(PARKED)
    assert (waiting(bench), alerts.deliver(bench.engine)) == (0, 0)


def test_retries_back_off_and_repeat_the_same_message(office):
    office.resend.replies = [Reply(500), Reply(401), Reply(409)]
    office.start(PARKED)
    tried_at = []
    for second in range(20):
        office.deliver(after=1)
        tried_at += [second] * (len(office.resend.requests) - len(tried_at))
    assert tried_at == [0, 2, 6, 14]
    assert len({(each.headers["idempotency-key"], each.body) for each in office.resend.requests}) == 1
    assert (len(office.posts()), waiting(office)) == (1, 0)


def test_retry_after_pauses_the_whole_channel_and_no_other(office):
    office.slack.replies = [Reply(429, headers={"Retry-After": "30"})]
    office.start(PARKED), office.start(PARKED)
    office.deliver(), office.deliver(after=29)
    assert (len(office.posts()), len(office.hooks())) == (1, 2)
    assert office.deliver(after=1) == 2


def test_what_keeps_failing_is_given_up_seen_and_sent_again(office, caplog):
    office.slack.default = lambda request: Reply(404, f"No {request.path}")
    run = office.start(PARKED)
    office.deliver(), office.deliver(after=alerts.GIVE_UP_SECONDS - 3600)
    assert (len(office.failed().items), fleet_metrics.read(office.engine, office.admin).failed_alerts) == (1, 0)
    office.deliver(after=3600), office.deliver(after=3600)
    [failed] = office.failed().items
    assert (failed.run_id, failed.channel, failed.kind, failed.attempts) == (run, "slack", "gate_opened", 3)
    assert "404" in failed.error and "T0KEN" not in failed.error + caplog.text
    assert fleet_metrics.read(office.engine, office.admin).failed_alerts == 1

    office.slack.default, office.slack.replies = Reply(), [Reply(500)]
    failed_alerts.retry_alert(office.engine, office.admin, failed.id)
    with pytest.raises(NotFound):
        failed_alerts.retry_alert(office.engine, office.admin, failed.id)
    assert (office.deliver(), office.deliver(after=2), waiting(office)) == (0, 1, 0)
    assert run_queries.audit(office.engine, office.admin).items[-1].kind == "alert_retried"


def test_a_refused_message_is_given_up_at_once_and_only_admins_see_it(office):
    office.resend.default = Reply(422)
    ann = office.person("ann", "approver")
    office.start(PARKED)
    office.deliver()
    first = office.failed(limit=1)
    second = office.failed(limit=1, cursor=first.next_cursor)
    assert ([each.recipient for each in first.items + second.items], second.next_cursor) == (["ann", None], None)
    with pytest.raises(Forbidden):
        failed_alerts.failed_alerts(office.engine, ann)
    with pytest.raises(Forbidden):
        failed_alerts.retry_alert(office.engine, ann, first.items[0].id)


def test_a_hanging_channel_holds_up_nothing_else_and_keeps_its_claim(office, monkeypatch):
    monkeypatch.setattr(alerts, "CLAIM_SECONDS", 0.06)
    monkeypatch.setattr("orchestrator.alerts.outgoing_http.DELIVERY_SECONDS", PATIENCE)
    due_at = select(func.max(tables.outbox.c.due_at)).where(tables.outbox.c.channel == "slack")
    with office.slack.hanging():
        runs = [office.start(PARKED)]
        alerts.deliver(office.engine, wait_seconds=0)
        office.slack.wait()
        office.now += 100
        wait_until(lambda: scalar(office, due_at) > office.now, "the claim's renewal")
        runs.append(office.start(PARKED))
        wait_until(lambda: alerts.deliver(office.engine) == 0 and len(office.hooks()) == 2)
        office.decide(runs[0])
        assert (office.run(runs[0]).status, len(office.posts())) == ("success", 1)
    wait_until(lambda: office.deliver() == 0 and not waiting(office) and not alerts._senders)
    assert len(office.posts()) == 2


def test_a_message_whose_sender_died_is_sent_by_another(office):
    office.slack.replies = [Reply(500)]
    office.start(PARKED)
    office.deliver()
    office.now += 2
    with office.engine.database.transaction() as connection:
        assert stored.claim(connection, "slack", office.now, office.now + alerts.CLAIM_SECONDS)
    assert (office.deliver(), office.deliver(after=alerts.CLAIM_SECONDS)) == (0, 1)


def test_several_processes_send_each_message_once(office):
    workflow = office.save(PARKED)
    for _ in range(12):
        office.start(workflow)
    # Senders are kept by engine, so each copy stands for a process.
    engines = [copy.copy(office.engine) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        sent = sum(pool.map(lambda engine: alerts.deliver(engine, wait_seconds=PATIENCE), engines))
    assert (sent, waiting(office)) == (36, 0)
    assert len(set(office.posts())) == len(office.posts()) == len(office.hooks()) == len(office.mailed()) == 12


def test_a_notice_that_cannot_be_expanded_stops_no_other(office, monkeypatch):
    broken, sound = office.start(PARKED), office.start(PARKED)
    with monkeypatch.context() as patch:
        of = audience.of
        patch.setattr(audience, "of", lambda *arguments: {sound: of}[arguments[3].id](*arguments))
        assert office.deliver() == 3
    assert office.deliver(after=2) == 3
    assert sound in office.posts()[0] and broken in office.posts()[1]


def test_a_beat_that_lacks_the_channels_loses_nothing(office, monkeypatch, caplog):
    office.start(PARKED)
    with monkeypatch.context() as patch:
        set_channels(patch)
        assert office.deliver() == 0
    assert "same settings" in caplog.text
    assert office.deliver(after=2) == 3


def test_a_reply_is_retried_until_the_broker_takes_it(bench, monkeypatch, caplog):
    def refuse(queue, body):
        raise ConnectionError("amqp://me:T0KEN@broker")

    run = bench.start(sequence(put("step", n=1)), reply_to="results")
    with monkeypatch.context() as patch:
        patch.setattr(bench.broker, "reply", refuse)
        assert alerts.deliver(bench.engine, wait_seconds=PATIENCE) == 0
    bench.advance(2)
    assert alerts.deliver(bench.engine, wait_seconds=PATIENCE) == 1
    [(queue, body)] = bench.broker.replies
    assert (queue, body["run_id"], body["output"]) == ("results", run, {"n": 1})
    assert "ConnectionError" in caplog.text and "T0KEN" not in caplog.text
