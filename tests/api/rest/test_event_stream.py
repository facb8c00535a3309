import pytest

from orchestrator_client import limits
from support.flows import gate, node, put, sequence


def stream(dev, run, **options):
    return dev.http.sse(f"/api/runs/{run['id']}/events/stream", **options)


def read_until(messages, kind):
    return next(each for each in messages if each.event == kind)


def test_it_sends_the_past_then_each_new_event_and_ends_with_the_run(dev, save):
    run = dev.run(save(sequence(gate(prompt="One\n\ndata: two\u2028"), put("pay"))))
    with stream(dev, run) as source:
        messages = iter(source)
        received = [next(messages) for _ in range(3)]
        dev.call("POST", f"/api/runs/{run['id']}/approve", {"approved": True})
        received += messages
    events = dev.call("GET", f"/api/runs/{run['id']}/events")["items"]
    assert [(each.id, each.event, each.json()) for each in received] == [(str(e["seq"]), e["kind"], e) for e in events]
    assert events[-1]["kind"] == "run_succeeded"


@pytest.mark.parametrize("place", [{"params": {"after": 2}}, {"headers": {"Last-Event-ID": "2"}}], ids=str)
def test_it_goes_on_after_the_last_event_seen(dev, save, place):
    with stream(dev, dev.run(save(sequence(put("a"), put("b"))), until="success"), **place) as source:
        assert [each.id for each in source] == ["3", "4"]


def test_a_position_past_the_end_gives_nothing(dev, save):
    with stream(dev, dev.run(save(sequence(put("a"))), until="success"), params={"after": 10**30}) as source:
        assert list(source) == []


def test_it_sends_more_events_than_fit_a_page(dev, save):
    steps = limits.PAGE_SIZE + 5
    run = dev.run(save(sequence(*(node(f"n{n}", "trigger") for n in range(steps)))), until="success")
    with stream(dev, run) as source:
        assert [int(each.id) for each in source] == list(range(1, steps + 3))


def test_a_key_that_stops_working_is_sent_no_more(dev, save, name):
    run, token = dev.run(save(sequence(gate()))), dev.add_user(name, "viewer")
    with stream(dev, run, headers={"Authorization": f"Bearer {token}"}) as source:
        messages = iter(source)
        read_until(messages, "run_paused")
        dev.call("PATCH", f"/api/users/{name}", {"disabled": True})
        dev.call("POST", f"/api/runs/{run['id']}/cancel")
        assert list(messages) == []


def test_a_hidden_run_has_no_stream(dev, save, name, refused):
    run, token = dev.run(save(sequence(gate(), visible_to=["board"]))), dev.add_user(name, "viewer")
    response = dev.http.get(f"/api/runs/{run['id']}/events/stream", headers={"Authorization": f"Bearer {token}"})
    refused(response, 404, "not_found")
