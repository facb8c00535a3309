from support.flows import node, sequence


def test_a_signal_is_sent_listed_and_discarded_and_a_schedule_paused(dev, orchestrator, name):
    wait = node("wait", "signal", name=name, key="{order}", deadline_seconds="1h")
    dev.call("POST", "/api/workflows", sequence(wait, id=name, schedules=[{"every_seconds": "1d"}]))
    run_id = dev.call("POST", f"/api/workflows/{name}/runs", {"input": {"order": 7}})["id"]
    key = dev.add_user(name, "adapter")
    assert f"waits for the signal '{name}' with the key '7' until" in orchestrator("run", "show", run_id).out
    assert f"reached run {run_id}" in orchestrator("signal", "send", name, 7, "--data", {"a": 1}, key=key).out

    kept = orchestrator("signal", "send", name, 8, "--ttl", "1h", key=key).out.split()[1]
    assert kept in orchestrator("signal", "list").out
    orchestrator("signal", "discard", kept)
    assert kept not in orchestrator("signal", "list").out

    orchestrator("schedule", "pause", name)
    assert "paused" in orchestrator("schedule", "list", "--workflow", name).out
    assert "is next due at" in orchestrator("schedule", "unpause", name).out
