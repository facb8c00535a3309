"""The callbacks of `celery_task` nodes, as a team's app sends them, and tasks that never call back."""

import json
from contextlib import ExitStack

import pytest
import redis
from celery import Celery

from orchestrator.broker.celery_broker import CeleryBroker, create_app
from orchestrator.broker.envelopes import Envelope
from orchestrator.broker.interface import RESULT_QUEUE
from orchestrator.cli import doctor
from orchestrator.engine.commands import steps
from orchestrator.engine.queries import fleet_metrics
from orchestrator.errors import SetupError
from orchestrator.settings import Settings
from orchestrator.workers import celery_tasks
from orchestrator.workers.task_results import ResultReader
from support.engines import Bench, migrated_database
from support.flows import put, sequence
from support.servers.fleets import Redis
from support.simulations.promise import celery_task


@pytest.fixture(scope="module")
def server():
    with ExitStack() as stack:
        yield stack.enter_context(Redis(stack))


@pytest.fixture
def answer(bench, server):
    """Sends a task, answers it from an app with those settings, and returns its step once the answer is stored."""

    def answer(result, **settings):
        run_id = bench.start(sequence(celery_task("call")), work=False)
        claim, bench.engine.broker = bench.claim(), CeleryBroker(create_app(server.url))
        celery_tasks.send(bench.engine, claim)
        with Celery(broker=server.url, set_as_current=False) as app, redis.from_url(server.url) as client:
            app.conf.update(settings)
            with app.connection() as connection:
                task = connection.default_channel.basic_get("team", no_ack=True)
            app.signature(json.loads(task.body)[2]["callbacks"][0]).delay(result)
            assert ResultReader(bench.engine, "test").store(Envelope(client.rpop(RESULT_QUEUE))) == "remove"
        bench.engine.broker.close()
        return bench.run(run_id).steps[0]

    return answer


@pytest.mark.parametrize("settings", [{"task_protocol": 1}, {"task_compression": "bzip2", "task_default_priority": 6}])
def test_a_result_is_read_whatever_the_apps_settings(answer, settings):
    assert answer({"name": "Zoë"}, **settings).output == {"name": "Zoë"}


def test_a_result_that_celery_cannot_decode_fails_its_step(answer):
    step = answer({"total": {"__type__": "money", "__value__": "1.50"}})
    assert step.status == "failed"
    assert "cannot be decoded" in step.error


def test_a_task_that_an_earlier_release_sent_is_still_heard_on_the_queue_of_steps(bench):
    run_id = bench.start(sequence(celery_task("call")), work=False)
    bench.claim()
    app = Celery(set_as_current=False)
    celery_tasks.register(app, bench.engine)
    app.tasks["orchestrator.task_succeeded"](7, step={"run_id": run_id, "number": 1, "attempt": 1, "node_id": "call"})
    assert bench.run(run_id).output == {"call": 7}


@pytest.mark.parametrize("body", [b"", b"\xff", b"[]", b'{"body": "W10=", "properties": {"body_encoding": "base64"}}'])
def test_a_message_that_is_no_result_is_dropped_and_logged(bench, body, caplog):
    assert ResultReader(bench.engine, "test").store(Envelope(body)) == "remove"
    assert "no task's result" in caplog.text


def test_doctor_and_the_metrics_show_a_task_with_no_answer_and_no_timeout(server, tmp_path, monkeypatch):
    monkeypatch.setattr(doctor.fleet_checks, "_DISCOVERY_SECONDS", (0, 0))
    with migrated_database("postgresql", tmp_path) as database:
        bench = Bench(database)
        bench.now = database.now() - 1_000
        nodes = [celery_task("call", task="shop.refnud"), celery_task("call", timeout_seconds=3_600), put("tool")]
        run_ids = [bench.start(sequence(each), work=False) for each in nodes]
        bench.now += 900  # Time in our own queue does not count.
        while bench.broker.messages:
            steps.note_sent(bench.engine, bench.claim())
        bench.now += 59
        assert fleet_metrics.read(bench.engine, bench.admin).overdue_tasks.count == 0
        bench.now += 2
        late = fleet_metrics.read(bench.engine, bench.admin).overdue_tasks
        assert (late.count, late.longest_seconds) == (1, 61)
        monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", database.url.render_as_string(hide_password=False))
        monkeypatch.setenv("ORCHESTRATOR_BROKER_URL", server.url)
        [finding] = [each for each in doctor.examine() if each.check == "tasks"]
    assert finding.message.splitlines()[1:] == [f"'shop.refnud' on the queue 'team', for run {run_ids[0]}"]
    assert "Check the task's name" in finding.remedy


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{'sep': ':'}", "double quotes"), ('{"priority_steps": "0,3"}', "priority_steps: "), ("[]", "dictionary")],
)
def test_transport_options_that_cannot_be_read_are_refused_with_the_cause(monkeypatch, text, cause):
    monkeypatch.setenv("ORCHESTRATOR_BROKER_TRANSPORT_OPTIONS", text)
    with pytest.raises(SetupError, match=f"^ORCHESTRATOR_BROKER_TRANSPORT_OPTIONS: .*{cause}"):
        Settings.load()
