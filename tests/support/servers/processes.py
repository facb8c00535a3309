"""The product's own processes, on loopback, ended by their id."""

import os
import random
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx2

from support import warm_start
from support.waiting import PATIENCE, wait_until

PROGRAM = str(warm_start.programs() / "orchestrator")
FAST = {"ORCHESTRATOR_TICK_SECONDS": "0.25"}
_given_ports = set()


def free_port():
    """From below the range of outgoing connections, which could take it before the server does."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        if port not in _given_ports:
            _given_ports.add(port)
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                return port


def cli(*args, env=None, cwd=None, input=None):
    """Runs `orchestrator ARGS` to its end."""
    environment = os.environ | {"COLUMNS": "200"} | (env or {})
    argv = [PROGRAM, *map(str, args)]
    return subprocess.run(argv, env=environment, cwd=cwd, input=input, capture_output=True, text=True, timeout=PATIENCE)


class Process:
    """A process with a group of its own, and its output in a file."""

    def __init__(self, argv, log, env=None, cwd=None, **options):
        self.argv, self.log = [str(each) for each in argv], Path(log)
        self.options = {"env": os.environ | (env or {}), "cwd": cwd or self.log.parent, **options}
        self.popen = None

    def start(self):
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.popen = subprocess.Popen(self.argv, process_group=0, **streams, **self.options)
        try:
            wait_until(lambda: self.ready() or not self.alive, self.output, 2 * PATIENCE)
            assert self.alive or self.ready(), self.output()
        except BaseException:
            self.kill()
            raise
        return self

    def ready(self):
        return True

    @property
    def alive(self):
        return self.popen.poll() is None

    @property
    def pid(self):
        """Of the process that does the work. `popen.pid` is that of its group."""
        return warm_start.forked_pid(self.popen.pid) or self.popen.pid

    def output(self):
        return self.log.read_text(errors="replace")

    def signal(self, number):
        """To the whole group. Send SIGINT and SIGTERM through `popen`, or a warm start's launcher repeats them."""
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.popen.wait()
        wait_until(lambda: not warm_start.forked_pid(self.popen.pid), "the process to end")

    def stop(self):
        """SIGTERM to the process alone. Returns its exit status."""
        self.popen.terminate()
        return self.popen.wait(PATIENCE)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class AnnouncingProcess(Process):
    """Is ready once it prints `announcement`. Its log outlasts a restart, so only a new one counts."""

    announcement: str

    def start(self):
        self._starts = self.output().count(self.announcement) if self.log.exists() else 0
        return super().start()

    def ready(self):
        return self.output().count(self.announcement) > self._starts


class Server(Process):
    """`orchestrator serve` or `dev`. `http` and `cli` carry the token, if there is one."""

    def __init__(self, directory, *args, env=None, token=None):
        self.directory, self.port = Path(directory), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = FAST | {"ORCHESTRATOR_URL": self.url, "ORCHESTRATOR_PUBLIC_URL": self.url} | (env or {})
        headers = {"Connection": "close"}
        if token:
            self.env["ORCHESTRATOR_API_KEY"], headers["Authorization"] = token, f"Bearer {token}"
        self.http = httpx2.Client(base_url=self.url, timeout=PATIENCE, trust_env=False, headers=headers)
        super().__init__([PROGRAM, *args, "--port", self.port], self.directory / f"{args[0]}.log", self.env)

    def ready(self):
        with suppress(httpx2.TransportError):
            return self.http.get("/healthz").is_success

    def cli(self, *args, env=None, input=None):
        return cli(*args, env=self.env | (env or {}), cwd=self.directory, input=input)

    def call(self, method, route, body=None, token=None):
        """Asserts success, and returns the answer."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        response = self.http.request(method, route, json=body, headers=headers)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def add_user(self, name, *roles, **fields):
        """Returns a token of theirs."""
        self.call("POST", "/api/users", {"name": name, "roles": list(roles), **fields})
        return self.call("POST", f"/api/users/{name}/keys", {})["token"]

    def run(self, document, input=None, until="paused"):
        """Starts a document or a workflow id, and returns the run once it has that status."""
        workflow_id = document if isinstance(document, str) else self.call("POST", "/api/workflows", document)["id"]
        return self.wait(self.call("POST", f"/api/workflows/{workflow_id}/runs", {"input": input or {}})["id"], until)

    def wait(self, run_id, status):
        def reached():
            run = self.call("GET", f"/api/runs/{run_id}")
            return run if run["status"] in (status, "success", "failed", "cancelled") else None

        run = wait_until(reached, f"the run to be {status}")
        assert run["status"] == status, run
        return run


class Dev(Server):
    """`orchestrator dev`, called as the user `local`."""

    def __init__(self, directory, *flags, env=None):
        self.data_dir = Path(directory) / "data"
        super().__init__(directory, "dev", "--data-dir", self.data_dir, *flags, env=env)
