"""Runs the examples of CI, bridges and MCP in docs/guides/integrations.md."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.definition.reading.files import check_file
from support.docs import example, examples
from support.outside.services import HttpService
from support.servers.processes import PROGRAM, Process
from support.waiting import PATIENCE, wait_until

MAKE_A_KEY, REPORT, WAIVE = examples("key-for-ci", "report-a-verdict", "waive-a-gate")
BRIDGE, ANSWER, OWN_BRIDGE, EXPORT = examples("run-the-bridge", "bridge-answer", "own-bridge", "export-a-template")
MCP_CLIENT, LONE_CALL = examples("mcp-client", "mcp-call")
PUSH = {"repository": "example/app", "pull_number": 42, "revision": "9f2c1e7"}


@pytest.fixture(scope="module")
def env(dev):
    """As ann, with the page's workflow saved."""
    workflow, file = example("deploy-a-commit"), dev.directory / "deploy.yaml"
    file.write_text(workflow)
    dev.call("POST", "/api/workflows", check_file(file).workflow.model_dump(mode="json", exclude_unset=True))
    path = f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}"
    token = dev.add_user("ann", "admin", "maintainer")
    return os.environ | dev.env | {"PATH": path, "ORCHESTRATOR_API_KEY": token, "NO_PROXY": "*", "no_proxy": "*"}


@pytest.fixture
def execute(env, tmp_path):
    def execute(*argv, input=None, **more):
        options = {"env": env | more, "cwd": tmp_path, "input": input, "timeout": PATIENCE}
        return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout

    return execute


@pytest.fixture
def run(dev, env):
    """It replaces the run of the test before, so that its gates are the only ones open."""
    return dev.run("deploy", PUSH)


def test_ci_and_a_bridge_of_ones_own_release_the_commit(dev, execute, run):
    database = f"sqlite:///{next(dev.data_dir.glob('*.db'))}"
    key = execute("sh", "-ec", MAKE_A_KEY, ORCHESTRATOR_DATABASE_URL=database).splitlines()[-1]
    assert json.loads(execute("sh", "-ec", REPORT, ORCHESTRATOR_API_KEY=key)) == {"runs": [run["id"]]}
    said = execute(sys.executable, "-c", OWN_BRIDGE, dev.socket_path, input="satisfy\nann\nFine\n")
    assert said.startswith("'Deploy example/app at 9f2c1e7?'") and said.endswith("completed\n")
    assert dev.wait(run["id"], "success")["output"]["deployed"] == PUSH["revision"]


def test_a_waiver_and_our_bridge_release_the_commit(dev, env, execute, run, tmp_path):
    execute("sh", "-ec", WAIVE, RUN=run["id"])
    key = {"ORCHESTRATOR_API_KEY": dev.add_user("chat", "bridge", kind="service")}
    with (
        HttpService() as webhook,
        Process(["sh", "-ec", BRIDGE], tmp_path / "log", env | key | {"ASK_URL": webhook.url}) as bridge,
    ):
        (tmp_path / "decisions" / webhook.wait(run["id"]).json()["decision_file"]).write_text(ANSWER)
        wait_until(lambda: "is recorded" in bridge.output(), bridge.output)
    dev.wait(run["id"], "success")


def test_the_template_is_exported(execute, tmp_path):
    execute("sh", "-ec", EXPORT)
    assert "Deploy {repository} at {revision}?" in (tmp_path / "template.json").read_text()


def test_mcp_clients_connect(execute, run):
    assert execute(sys.executable, "-c", MCP_CLIENT) == f"{run['id']} 'Deploy example/app at 9f2c1e7?'\n"
    assert json.loads(execute("sh", "-ec", LONE_CALL))["result"]["structuredContent"]["result"][0]["id"] == "deploy"
