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
from support.docs import ROOT, example, examples
from support.servers.fleets import Fleet
from support.servers.processes import PROGRAM, Dev
from support.waiting import PATIENCE


def output_of(dev, *command):
    env = os.environ | dev.env | {"PATH": f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=dev.directory, env=env, capture_output=True, text=True, timeout=8 * PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shell(dev, scripts):
    return output_of(dev, "sh", "-ec", "".join(scripts).replace(". .venv/bin/activate\n", ""))


def test_the_tutorial(tmp_path):
    assert example("tutorial-start") == "make run\n"
    assert "orchestrator dev --examples" in (ROOT / "Makefile").read_text()
    with Dev(tmp_path, "--examples") as dev:
        printed = shell(dev, examples("tutorial-list", "tutorial-triage", "tutorial-approve", "tutorial-refund"))

    for text in examples("tutorial-tool", "tutorial-workflow"):
        file = tmp_path / text.splitlines()[0].removeprefix("# ")
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    setting, _program, _dev, *flags = shlex.split(example("tutorial-restart"))
    with Dev(tmp_path, *flags, env=dict([setting.split("=")])) as dev:
        printed += shell(dev, examples("tutorial-purchase"))

    shown = examples(
        "tutorial-triage-output", "tutorial-approve-output", "tutorial-refund-output", "tutorial-purchase-output"
    )
    assert set("".join(shown).splitlines()) - set(printed.splitlines()) == set()


def test_the_page_on_people(dev):
    shell(dev, examples("first-admin", "add-users", "issue-a-key", "read-the-trail"))
    client = Client(dev.url)
    assert {user.name: user.roles for user in client.users()}["controller"] == ["finance", "auditor"]
    assert [key.capabilities for key in client.keys("deploy-bot")] == [["run", "view"]]


def test_the_examples_of_the_api(dev):
    assert '"workflow_id":"support-triage"' in shell(dev, examples("rest-calls"))
    script = example("python-client")
    assert output_of(dev, sys.executable, "-c", script).endswith("run_succeeded None\nRefunded.\n")


def test_the_workflow_in_the_readme():
    sandbox = Sandbox(read(example("readme-workflow").encode()).document)
    for name, role in [("lea", "team-lead"), ("fay", "finance"), ("finn", "finance")]:
        sandbox.add_user(name, role)
    sent = sandbox.stub("slack_message")
    sandbox.start({"amount": 1500, "customer": "Acme"}, requested_by="sam")
    assert [sandbox.approve(name).status for name in ("lea", "fay", "finn")] == ["paused", "paused", "success"]
    assert sent == [{"text": "Refunding 1500 to Acme"}]


def test_the_hidden_workflow_on_the_page_on_people():
    sandbox = Sandbox(read(example("hidden-workflow").encode()).document)
    sandbox.add_user("mia"), sandbox.add_user("abe", "approver")
    sandbox.start({"employee": "Sam", "manager": "mia"})
    with pytest.raises(NotFound):
        sandbox.approve("abe")
    assert sandbox.approve("mia").status == "success"


def test_the_example_of_direct(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.api.stop()
        assert output_of(fleet.api, sys.executable, "-c", example("direct")) == "success\n"
