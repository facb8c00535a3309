"""Runs the commands and code of the tutorial, the README's workflow, and the pages on people and the API."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator import Client
from orchestrator.definition.reading.files import read
from orchestrator.errors import NotFound
from orchestrator.testing import Sandbox
from support.docs import ROOT, blocks
from support.fleets import Fleet
from support.processes import PROGRAM, Dev
from support.waiting import PATIENCE


def output_of(dev, *command):
    env = os.environ | dev.env | {"PATH": f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=dev.directory, env=env, capture_output=True, text=True, timeout=8 * PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shell(dev, scripts):
    return output_of(dev, "sh", "-ec", "".join(scripts).replace(". .venv/bin/activate\n", ""))


def test_the_tutorial(tmp_path):
    page = "docs/tutorial.md"
    first_start, *on_the_examples, restart, on_ones_own = blocks(page, "sh")
    assert first_start == "make run\n" and "orchestrator dev --examples" in (ROOT / "Makefile").read_text()
    with Dev(tmp_path, "--examples") as dev:
        printed = shell(dev, on_the_examples)

    for text in blocks(page, "python") + blocks(page, "yaml"):
        file = tmp_path / text.splitlines()[0].removeprefix("# ")
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    setting, _program, _dev, *flags = shlex.split(restart)
    with Dev(tmp_path, *flags, env=dict([setting.split("=")])) as dev:
        printed += shell(dev, [on_ones_own])

    assert set("".join(blocks(page, "text")).splitlines()) - set(printed.splitlines()) == set()


def test_the_page_on_people(dev):
    shell(dev, blocks("docs/people.md", "sh"))
    client = Client(dev.url)
    assert {user.name: user.roles for user in client.users()}["controller"] == ["finance", "auditor"]
    assert [key.capabilities for key in client.keys("deploy-bot")] == [["run", "view"]]


def test_the_examples_of_the_api(dev):
    assert '"workflow_id":"support-triage"' in shell(dev, blocks("docs/api.md", "sh"))
    script, _direct = blocks("docs/api.md", "python")
    assert output_of(dev, sys.executable, "-c", script).endswith("run_succeeded None\nRefunded.\n")


def test_the_workflow_in_the_readme():
    sandbox = Sandbox(read(blocks("README.md", "yaml")[0].encode()).document)
    for name, role in [("lea", "team-lead"), ("fay", "finance"), ("finn", "finance")]:
        sandbox.add_user(name, role)
    sent = sandbox.stub("slack_message")
    sandbox.start({"amount": 1500, "customer": "Acme"}, requested_by="sam")
    assert [sandbox.approve(name).status for name in ("lea", "fay", "finn")] == ["paused", "paused", "success"]
    assert sent == [{"text": "Refunding 1500 to Acme"}]


def test_the_hidden_workflow_on_the_page_on_people():
    sandbox = Sandbox(read(blocks("docs/people.md", "yaml")[0].encode()).document)
    sandbox.add_user("mia"), sandbox.add_user("abe", "approver")
    sandbox.start({"employee": "Sam", "manager": "mia"})
    with pytest.raises(NotFound):
        sandbox.approve("abe")
    assert sandbox.approve("mia").status == "success"


def test_the_example_of_direct(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.api.stop()
        assert output_of(fleet.api, sys.executable, "-c", blocks("docs/api.md", "python")[1]) == "success\n"
