"""The README and the tutorial's first run hold for somebody who has installed the package and has no checkout."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.docs import ROOT, example, examples
from support.servers.processes import Dev, Process
from support.waiting import PATIENCE, wait_until


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A directory whose `.venv` has a wheel, built from a copy of the source so that no stale build gets in."""
    home, source = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("source")
    parts = ["pyproject.toml", "README.md", "LICENSE", "orchestrator", "workers", "beat"]
    uv = Path(sys.executable).with_name("uv")
    for command in [
        ["cp", "-R", *(ROOT / part for part in parts), source],
        ["mkdir", source / "clients"],
        ["cp", "-R", ROOT / "clients/python", source / "clients"],
        [uv, "venv", "--python", sys.executable, ".venv"],
        [uv, "pip", "install", "--python", ".venv/bin/python", "--constraints", ROOT / "requirements.txt", source],
    ]:
        done = subprocess.run(command, cwd=home, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return home


@pytest.mark.slow
def test_the_first_screens_function_waits_and_runs_with_the_edit(home):
    (home / "refund.py").write_text(example("readme-function"))
    command = re.search(r"`(.venv/bin/python refund.py)`", (ROOT / "README.md").read_text())[1].split()
    with Dev(home) as dev, Process(command, home / "refund.log", dev.env) as program:
        (asked,) = wait_until(lambda: dev.call("GET", "/api/approvals")["items"], program.output)
        assert "Refund 250 on order A-17?" in dev.http.get("/dashboard").text
        dev.call("POST", f"/api/runs/{asked['run_id']}/approve", {"approved": True, "input": {"amount": 200}})
        assert program.popen.wait(PATIENCE) == 0
        assert program.output() == f"Waiting for approval at {dev.url}/dashboard/runs/{asked['run_id']}\nRefunded 200\n"


@pytest.mark.slow
def test_the_triage_example_survives_kill_9_and_sends_the_edited_reply(home):
    start, approve = examples("tutorial-triage", "tutorial-approve")
    dev = Dev(home, "--examples")
    dev.argv[0] = str(home / ".venv/bin/orchestrator")

    def shell(script):
        done = subprocess.run(
            ["bash", "-ec", script], cwd=home, env=os.environ | dev.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    with dev:
        shown = shell(f". .venv/bin/activate\n{start}\necho $RUN")
        assert "paused" in shown
        inbox = dev.http.get("/dashboard").text
        assert "Charged twice for March" in inbox
        assets = re.findall(r'(?:href|src)="([^"]*/static/[^"]+)"', inbox)
        assert {dev.http.get(asset).status_code for asset in assets} == {200}
    with dev:
        run_id = shown.split()[-1]
        shell(f". .venv/bin/activate; RUN={run_id}\n{approve}")
        output = dev.wait(run_id, "success")["output"]
    assert output["notification"]["text"] == json.loads(re.search("'(.*)'", approve)[1])["edited_reply"]


@pytest.mark.slow
def test_the_declared_dependencies_are_enough_for_every_module_and_broker(home):
    """The development environment has more, and would hide a missing one."""
    script = """if True:
        import importlib, pkgutil, orchestrator
        import flower.command, kombu.transport.pyamqp, kombu.transport.redis
        of_extras = ["tools.agent", "engine.traces.exporting", "engine.traces.spans"]
        for module in pkgutil.walk_packages(orchestrator.__path__, "orchestrator."):
            if module.name.removeprefix("orchestrator.") not in ["store.migrations.env", *of_extras]:
                print(importlib.import_module(module.name).__name__)
    """
    env = {
        "ORCHESTRATOR_DATABASE_URL": "postgresql://127.0.0.1/unused",
        "ORCHESTRATOR_BROKER_URL": "memory://localhost",
    }
    done = subprocess.run([home / ".venv/bin/python", "-c", script], cwd=home, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"orchestrator.workers.app", "orchestrator.bridge.files"} <= set(done.stdout.split())


def test_the_first_screens_commands_start_dev_and_the_tests():
    planned = [
        subprocess.run(f"MAKEFLAGS=--dry-run {line}", shell=True, cwd=ROOT, capture_output=True, text=True).stdout
        for line in example("readme-make").splitlines()
    ]
    assert len(planned) == 2 and "orchestrator dev --examples" in planned[0] and "/pytest " in planned[1]
