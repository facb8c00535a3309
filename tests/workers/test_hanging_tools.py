"""Under `dev`, a tool that hangs cannot be stopped."""

import threading

from orchestrator import tool as register
from orchestrator.workers import attempt_threads
from support import witness
from support.flows import flow, put, sequence, tool
from support.servers.processes import Dev
from support.waiting import wait_until


def test_more_hanging_attempts_than_dev_has_slots_stop_no_other_step(tmp_path):
    with Dev(tmp_path, env=witness.environment(tmp_path)) as dev:
        hanging = [tool(f"hang{n}", "witness", {"seconds": 600}, timeout_seconds=1) for n in range(20)]
        for each in hanging:
            workflow = dev.call("POST", "/api/workflows", flow([each]))["id"]
            dev.call("POST", f"/api/workflows/{workflow}/runs", {})
        wait_until(lambda: dev.output().count("still running after its timeout") == len(hanging), dev.output)
        dev.run(sequence(put("a")), until="success")
        assert dev.stop() == 0


def test_a_tool_is_refused_while_too_many_of_its_calls_hang(bench, monkeypatch):
    monkeypatch.setattr(attempt_threads, "MOST_LEFT_BEHIND", 2)
    threads, released = attempt_threads.AttemptThreads(), threading.Event()
    name = f"hangs_on_{bench.engine.database.url.get_backend_name()}"
    register(name=name)(lambda: released.wait())

    def attempt(node):
        bench.start(sequence(node), work=False)
        return threads.run(bench.claim())

    errors = [attempt(tool("it", name, timeout_seconds=0.05)).error for _ in range(3)]
    assert errors[:2] == ["Timed out after 0.05 seconds"] * 2
    assert "2 earlier calls timed out and still hang" in errors[2]
    assert attempt(put("other", n=1)).output == {"n": 1}
    released.set()
    wait_until(lambda: attempt(tool("it", name)).output)
