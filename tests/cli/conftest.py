import io
import json
import shlex
import sys
import uuid
from dataclasses import dataclass

import pytest

from orchestrator.cli.main import main
from support.servers.processes import Dev


@dataclass
class Done:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)

    def printed_command(self, verb):
        """The arguments of the one command of that kind that the output offers."""
        (line,) = [line for line in self.out.splitlines() if line.startswith(f"  orchestrator {verb} ")]
        return shlex.split(line)[1:]


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("cli"), "--examples") as dev:
        yield dev
        assert "Traceback" not in dev.output()


@pytest.fixture
def name():
    """For a workflow, user or role that no other test on the shared server has."""
    return f"n{uuid.uuid4().hex[:12]}"


@pytest.fixture
def orchestrator(dev, monkeypatch, capsys, tmp_path):
    """Runs the program in this process, which is many times quicker than starting it, and checks its exit status."""
    monkeypatch.setenv("ORCHESTRATOR_URL", dev.url)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, key="", stdin=b""):
        texts = [json.dumps(each) if isinstance(each, dict) else str(each) for each in arguments]
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setenv("ORCHESTRATOR_API_KEY", key)
            patch.setattr(sys, "argv", ["in-process", *texts])
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
            patch.setattr(sys, "excepthook", sys.excepthook)
            main()
        done = Done(ended.value.code or 0, *capsys.readouterr())
        assert done.status == status, done
        return done

    return run
