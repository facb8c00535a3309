"""The npm package against a real `orchestrator dev`: its own tests, its types, and the examples of its docs."""

import base64
import json
import shutil
import subprocess

import pytest

from support.docs import example, examples
from support.flows import gate, node, sequence
from support.outside.services import HttpService
from support.servers.processes import Dev, Process
from support.surfaces import typescript
from support.surfaces.typescript import PACKAGE, run
from support.waiting import PATIENCE, wait_until

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode().rstrip("=")


@pytest.fixture(scope="module")
def alerts():
    with HttpService() as service:
        yield service


@pytest.fixture(scope="module")
def dev(tmp_path_factory, alerts):
    typescript.built()
    env = {"ORCHESTRATOR_WEBHOOK_URL": alerts.url, "ORCHESTRATOR_WEBHOOK_SECRET": SECRET}
    with Dev(tmp_path_factory.mktemp("dev"), env=env) as server:
        server.call("POST", "/api/workflows", sequence(gate("first"), gate("second"), id="two-gates"))
        server.call("POST", "/api/workflows", sequence(node("child", "workflow", workflow="two-gates"), id="family"))
        yield server
        assert "Traceback" not in server.output()


@pytest.fixture
def env(dev, alerts):
    """The server's address and secret, and a webhook that it has just sent."""
    sent = alerts.wait(dev.run("two-gates")["id"], "gate_opened")
    return dev.env | {"DELIVERED_WEBHOOK": json.dumps({"body": sent.text, "headers": sent.headers})}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """An empty project, with the tarball installed as the README says."""
    source, project = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("project")
    # Packing builds, so it is done in a copy: other tests may be running the files in dist/.
    unbuilt = shutil.ignore_patterns("node_modules", "dist", "build")
    shutil.copytree(typescript.built(), source, ignore=unbuilt, dirs_exist_ok=True)
    (source / "node_modules").symlink_to(PACKAGE / "node_modules")
    run("npm", "pack", "--pack-destination", project, cwd=source)
    (project / "package.json").write_text("{}")
    run("sh", "-c", example("npm-install"), cwd=project, env={"npm_config_prefer_offline": "true"})
    for name, text in zip(("ask.mjs", "bridge.mjs"), examples("ask-from-node", "bridge-in-node"), strict=True):
        (project / name).write_text(text)
    return project


@pytest.fixture
def asking(dev, project, tmp_path):
    """The README's `ask.mjs`, waiting for its answer."""
    with Process(["node", "ask.mjs"], tmp_path / "ask.log", dev.env, project) as process:
        found = wait_until(lambda: dev.call("GET", "/api/approvals?q=Refund+Ada")["items"], process.output)
        process.run_id = found[0]["run_id"]
        yield process


def ending(process):
    return process.popen.wait(PATIENCE), process.output()


@pytest.mark.slow
def test_the_readme_asks_and_bridges_with_the_command(dev, project, asking, tmp_path):
    with (
        HttpService() as chat,
        Process(["sh", "-c", example("npx-bridge")], tmp_path / "log", dev.env | {"ASK_URL": chat.url}, project),
    ):
        question = chat.wait(asking.run_id).json()
        (project / "decisions" / question["decision_file"]).write_text(example("npx-bridge-answer"))
        assert ending(asking) == (0, "Refunding 40\n")


@pytest.mark.slow
def test_the_readme_bridges_with_its_own_transport(dev, project, asking, tmp_path):
    log, activation = tmp_path / "log", dev.wait(asking.run_id, "paused")["pending_gate"]["activation_id"]
    with log.open("w") as output:
        bridge = subprocess.Popen(
            [shutil.which("node"), "bridge.mjs"], cwd=project, env=dev.env, stdin=subprocess.PIPE, stdout=output
        )
    try:
        offer = f"satisfy decision-{activation}-stage-0.json"
        wait_until(lambda: f"To approve, type: {offer}" in log.read_text(), log.read_text)
        bridge.stdin.write(offer.replace("satisfy", "reject").encode() + b"\n")
        bridge.stdin.flush()
        assert ending(asking) == (0, "No refund: rejected\n")
    finally:
        bridge.kill()
        bridge.communicate()


def test_ask_waits_through_a_restart_of_the_server(dev, asking):
    dev.kill()
    dev.start()
    dev.call("POST", f"/api/runs/{asking.run_id}/approve", {"approved": True, "input": {"amount": 25}})
    assert ending(asking) == (0, "Refunding 25\n")


@pytest.mark.slow
def test_the_webhook_example_reads_a_real_webhook(project, env):
    receiver = example("webhook-in-javascript")
    call = "console.log((await receive(new Response(sent.body, { headers: sent.headers })))[0])"
    script = f"{receiver}\nconst sent = JSON.parse(process.env.DELIVERED_WEBHOOK);\n{call}"
    assert run("node", "--input-type=module", "--eval", script, cwd=project, env=env) == "gate_opened\n"


@pytest.mark.parametrize("name", sorted(path.stem for path in PACKAGE.glob("test/*.test.ts")))
def test_the_package_passes_its_own_tests(env, name):
    assert "\n# fail 0\n" in run("node", "--test-reporter=tap", f"build/{name}.js", env=env)


def test_the_generated_types_are_current(dev):
    assert typescript.SCHEMAS.read_text("utf-8") == typescript.generated_types(dev), "Run `make typescript-types`"


def test_the_lock_file_names_no_registry():
    packages = json.loads((PACKAGE / "package-lock.json").read_text())["packages"]
    assert [name for name, package in packages.items() if "resolved" in package] == []
