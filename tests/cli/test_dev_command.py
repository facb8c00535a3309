import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator import Client
from orchestrator.definition.reading import files
from support.flows import gate, sequence, tool
from support.servers.processes import Dev, cli
from support.waiting import PATIENCE, wait_until

SLOW_TOOL = """
import pathlib, threading
from orchestrator import Context, tool

@tool
def stall_once(ctx: Context):
    if ctx.attempt == 1:
        pathlib.Path("stalled").touch()
        threading.Event().wait()
    return {"attempt": ctx.attempt}
"""


def refusal(directory, *flags, env=None):
    """The one message with which `dev` refuses to start."""
    done = cli("dev", "--port", 0, *flags, cwd=directory, env=env)
    assert done.returncode == 1 and "Traceback" not in done.stderr and done.stdout == "", done
    return done.stderr


def test_a_port_in_use(dev, tmp_path):
    assert f"Port {dev.port} is in use" in refusal(tmp_path, "--port", dev.port)


def test_a_data_directory_that_another_holds(dev, tmp_path):
    assert "Another `orchestrator dev`" in refusal(tmp_path, "--data-dir", dev.data_dir)
    assert dev.ready()


def test_a_database_file_that_is_something_else(tmp_path):
    (tmp_path / "orchestrator.db").write_text("My notes. " * 100)
    assert "not a database" in refusal(tmp_path, "--data-dir", tmp_path)
    assert (tmp_path / "orchestrator.db").read_text() == "My notes. " * 100


def test_a_module_that_does_not_import(tmp_path):
    (tmp_path / "broken.py").write_text("\n1 / 0\n")
    message = refusal(tmp_path, env={"ORCHESTRATOR_IMPORTS": "broken"})
    assert all(part in message for part in ("ORCHESTRATOR_IMPORTS", "broken.py", "ZeroDivisionError"))


def test_a_directory_to_watch_that_is_not_there(tmp_path):
    assert "--watch" in refusal(tmp_path, "--watch", "gone")


def test_the_commands_that_it_suggests_work_as_printed(dev):
    """On another port, and with the program not on the PATH, as after `make run`."""
    assert f"{dev.url}/dashboard" in dev.output()
    script = "\n".join(line for line in dev.output().splitlines() if line.startswith("  "))
    options = {"cwd": dev.directory, "capture_output": True, "text": True, "timeout": 2 * PATIENCE}
    done = subprocess.run(["sh", "-ec", script], env={"PATH": os.environ["PATH"]}, **options)
    assert done.returncode == 0, done.stderr
    assert "Support triage: paused" in done.stdout and "Refund 250 to a customer in DE?" in done.stdout


def test_nothing_is_lost_or_repeated_by_kill_9_and_a_restart(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_TOOL)
    with Dev(tmp_path, "--examples", env={"ORCHESTRATOR_IMPORTS": "slow"}) as dev, ThreadPoolExecutor() as pool:
        client = Client(dev.url)
        parked = dev.run("support-triage", {"ticket": "Charged twice for March"})
        busy = client.start(client.save_workflow(sequence(tool("slow", "stall_once"))).id)
        client.save_workflow(sequence(gate(), id="refund"))
        client.change_user("lead", roles=["viewer"])
        wait_until((tmp_path / "stalled").exists)
        changes = [each for each in client.audit() if not each.run_id]
        watching = client.watch(parked["id"])
        watched, rest = [next(watching)], pool.submit(list, watching)

        dev.kill()
        dev.start()

        client.approve(parked["id"], {"edited_reply": "Refunded."})
        assert client.wait(parked["id"]).output["notification"]["text"] == "Refunded."
        assert client.wait(busy.id).output == {"attempt": 2}
        assert watched + rest.result(PATIENCE) == list(client.events(parked["id"]))
        assert [each for each in client.audit() if not each.run_id] == changes


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_it_stops_cleanly_even_while_somebody_watches(tmp_path, number):
    with Dev(tmp_path) as dev:
        run, greeting = dev.run(sequence(gate())), dev.output()
        with dev.http.sse(f"/api/runs/{run['id']}/events/stream"):
            dev.popen.send_signal(number)
            assert dev.popen.wait(PATIENCE) == 0
        assert dev.output() == greeting


def test_watched_files_are_applied_as_they_are_saved(tmp_path):
    flows = tmp_path / "flows"
    flows.mkdir()
    (flows / "first.yaml").write_text(files.to_yaml(sequence(gate(), id="first")))
    for ignored in (".first.yaml", "first.yaml~", "notes.txt", "workflow.schema.json"):
        (flows / ignored).write_text("{")

    def saved(name, text, expected):
        (flows / ".draft").write_text(text)
        (flows / ".draft").replace(flows / name)
        wait_until(lambda: expected in dev.output(), dev.output)

    with Dev(tmp_path, "--watch", "flows") as dev:
        assert dev.call("GET", "/api/workflows/first")["version"] == 1
        saved("first.yaml", "id: first\nname: A\nnodes:\n  - {id: a, type: triger}\n", "flows/first.yaml:4: ")
        saved("first.yaml", "id: first\nname: A\nnodes:\n  - {id: a, type: trigger}\n", "'first' saved as version 2")
        saved("copy.yml", "id: first\nname: B\nnodes:\n  - {id: a, type: trigger}\n", "which has the same id")
        assert dev.call("GET", "/api/workflows/first")["name"] == "B"
        assert [line.partition(":")[0] for line in dev.output().splitlines() if line.startswith("flows/")] == [
            *["flows/first.yaml"] * 3,
            "flows/copy.yml",
        ]
