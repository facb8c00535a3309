"""What Flower is told of steps that were handed on."""

from types import SimpleNamespace

from orchestrator.workers import task_events
from support.waiting import wait_until


def collector():
    messages = []
    broker = SimpleNamespace(
        app=SimpleNamespace(conf=SimpleNamespace(worker_send_task_events=True)),
        send_events=lambda _hostname, events: messages.append([kind.removeprefix("task-") for kind, _ in events]),
    )
    return task_events.StepEvents(broker, "worker", "parent"), messages


def step(number):
    return SimpleNamespace(workflow_id="refund", node_id="pay", number=number, activation_id=f"run-{number}")


def test_quick_steps_share_one_message(monkeypatch):
    monkeypatch.setattr(task_events, "_GATHER_SECONDS", 600)
    events, messages = collector()
    for number, error in [(1, None), (2, "No funds")]:
        events.began(step(number))
        events.ended(step(number), error)
    events.send()
    assert messages == [["received", "started", "succeeded", "received", "started", "failed"]]


def test_a_slow_step_shows_while_it_runs():
    events, messages = collector()
    events.began(step(1))
    assert wait_until(lambda: messages) == [["received", "started"]]
    events.ended(step(1), None)
    events.send()
    assert messages[1:] == [["succeeded"]]
