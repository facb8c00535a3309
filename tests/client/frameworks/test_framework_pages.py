"""The manual's examples for other frameworks, on the real libraries, in an environment that has only the client."""

import hashlib
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from orchestrator import Client
from support.docs import ROOT, examples
from support.engines import missing
from support.servers.fleets import Redis
from support.servers.processes import Process
from support.waiting import PATIENCE, wait_until

HERE = Path(__file__).parent
PINS = HERE / "requirements.txt"


@pytest.fixture(scope="module")
def python(request):
    """The frameworks are large, so they are installed here, once, and not by `make run`."""
    home = request.config.cache.mkdir(f"frameworks-{hashlib.sha256(PINS.read_bytes()).hexdigest()[:8]}")
    uv, python = [sys.executable, "-m", "uv", "--quiet"], home / "bin/python"
    if not python.exists():
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, home], check=True)
    if subprocess.run([*uv, "pip", "install", "--python", python, "--requirements", PINS]).returncode:
        missing("a package index, to install the frameworks")
    return python


@pytest.fixture
def running(dev, python, tmp_path):
    """Gives a process that runs Python beside the pages' files."""
    for text in examples("with-langgraph", "with-pydantic-ai", "with-openai-agents", "gated-task", "gated-task-view"):
        (tmp_path / text.splitlines()[0].removeprefix("# ")).write_text(text)
    usual = {"ORCHESTRATOR_URL": dev.url, "PYTHONPATH": f"{tmp_path}:{ROOT / 'clients/python'}"}
    return lambda *args, **env: Process([python, *args], tmp_path / f"{uuid.uuid4().hex}.log", usual | env)


def asked(client, word, count, process):
    def look():
        assert process.alive, process.output()
        found = sorted((each.gate.prompt, each.run_id) for each in client.approvals() if word in each.gate.prompt)
        return len(found) == count and [run_id for _, run_id in found]

    return wait_until(look, process.output, 2 * PATIENCE)


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["langgraph", "pydantic_ai", "openai_agents"])
def test_two_calls_survive_a_restart_and_the_model_hears_of_a_rejection(dev, running, framework):
    word = uuid.uuid4().hex
    with Client(dev.url) as client:
        with running(HERE / "scripted.py", framework, word) as killed:
            first, second = asked(client, word, 2, killed)
        with running(HERE / "scripted.py", framework, word) as restarted:
            client.approve(first)
            client.reject(second, reason="Too much")
            wait_until(lambda: not restarted.alive, restarted.output, 2 * PATIENCE)
        assert restarted.output().splitlines()[-2:] == [
            f"Refunded 200 on {word}-200",
            "refund did not run, because its request was rejected by local: Too much",
        ], restarted.output()
        assert sum(word in (run.title or "") for run in client.runs()) == 2


@pytest.mark.slow
def test_a_django_view_sends_a_gated_task(dev, running):
    word = uuid.uuid4().hex
    with ExitStack() as stack, Client(dev.url, dev.add_user("fay", "finance")) as fay:
        urls = dict.fromkeys(["BROKER_URL", "RESULTS_URL"], stack.enter_context(Redis(stack)).url)
        worker = stack.enter_context(running("-m", "celery", "-A", "tasks", "worker", "--pool", "solo", **urls))
        site = stack.enter_context(running(HERE / "scripted.py", "django", word, **urls))
        fay.approve(asked(fay, word, 1, worker)[0])
        wait_until(lambda: not site.alive, worker.output)
        assert site.output() == "Refunded 500.10\n"
