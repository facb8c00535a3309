"""Runs the examples of docs/guides/asking.md."""

import json
import os
from pathlib import Path

import pytest
import yaml

from orchestrator import Client
from support.docs import example, examples
from support.servers.processes import PROGRAM, Process
from support.waiting import wait_until


@pytest.fixture
def running(dev, tmp_path):
    usual = {"ORCHESTRATOR_URL": dev.url, "PATH": f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}"}
    return lambda *argv, **env: Process(argv, tmp_path / "output.log", usual | env)


def decide(dev, process, *, token="", approved=True, edits=None):
    """Decides the one open request, and returns its gate once the process has ended."""
    with Client(dev.url, token) as client:
        (asked,) = wait_until(lambda: list(client.approvals()), process.output)
        client.approve(asked.run_id, edits, approved=approved)
    wait_until(lambda: not process.alive, process.output)
    return asked.gate


def test_the_decorated_function_passes_its_test(running, tmp_path):
    for text in examples("gated-function", "gated-function-test"):
        (tmp_path / text.splitlines()[0].removeprefix("# ")).write_text(text)
    with running("python", "-c", "import test_refunds; test_refunds.test_refunds(); print('passed')") as process:
        wait_until(lambda: not process.alive)
        assert process.output() == "passed\n"


def test_ask(dev, running):
    with running("python", "-c", example("ask")) as process:
        decide(dev, process, edits={"amount": 30})
        assert process.output().endswith("\nRefunding 30\n")


def test_rest(dev, running):
    with running("sh", "-ec", example("ask-over-rest")) as process:
        decide(dev, process)
        assert json.loads(process.output())["values"] == {"amount": 40}


@pytest.mark.parametrize("approved", [True, False])
def test_the_github_actions_step_passes_only_if_approved(dev, running, approved):
    token = dev.add_user(f"manager-{approved}", "release-manager")
    *_, waiting, deploying = yaml.safe_load(example("github-actions-job"))["jobs"]["deploy"]["steps"]
    assert deploying == {"run": "./deploy.sh"}
    runner = {"GITHUB_SHA": "9f2c", "GITHUB_REF_NAME": 'fix"$(id)', "GITHUB_REPOSITORY": "acme/shop"}
    with running("bash", "-ec", waiting["run"], **runner) as process:
        gate = decide(dev, process, token=token, approved=approved)
        assert process.popen.returncode == (0 if approved else 1)
    assert (gate.prompt, gate.context) == ('Deploy fix"$(id) to production?', {"commit": "9f2c"})
