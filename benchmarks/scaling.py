"""How costs grow under `orchestrator dev`. Prints a Markdown table. Name some sections to run only those."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx2
import psutil

import harness
from copies import copy_run
from orchestrator.beat import alerts, lost_work, retention, timers
from orchestrator.core.users import User
from orchestrator.engine import wiring
from orchestrator.engine.engine import Engine
from orchestrator.settings import Settings
from orchestrator.store.identity import users
from orchestrator.store.lists import listings

PROGRAM = str(Path(sys.executable).with_name("orchestrator"))
Rows = Iterator[tuple[str, str]]


class Dev:
    def __init__(self, stack: ExitStack) -> None:
        directory, port = stack.enter_context(tempfile.TemporaryDirectory()), harness.free_port()
        os.environ |= {"ORCHESTRATOR_IMPORTS": "benchmark_tools", "PYTHONPATH": str(Path(__file__).parent)}
        self.pid = harness.start_server(stack, [PROGRAM, "dev", "--port", str(port), "--data-dir", directory], port)
        self.http = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False)
        self.call("GET", "/readyz")
        settings = Settings(database_url=f"sqlite:///{directory}/orchestrator.db", broker_url="memory://localhost")
        self.engine: Engine = wiring.build(settings)

    def call(self, method: str, route: str, body: Any = None, **options: Any) -> Any:
        return self.http.request(method, route, json=body, **options).raise_for_status().json()

    def save(self, name: str, nodes: list[Any], edges: list[tuple[str, str]]) -> str:
        document = {"name": name, "nodes": nodes, "edges": [{"source": a, "target": b} for a, b in edges]}
        return self.call("POST", "/api/workflows", document)["id"]

    def run(self, workflow_id: str, status: str) -> str:
        run_id = self.call("POST", f"/api/workflows/{workflow_id}/runs", {"input": {"n": 0}})["id"]
        self.wait(run_id, status)
        return run_id

    def wait(self, run_id: str, status: str) -> None:
        """Reads one row, since fetching a run of 5,000 steps over and over would be most of the load."""

        def reached() -> bool:
            with self.engine.database.connect() as connection:
                return listings.revisions(connection, [run_id])[run_id][1] == status

        harness.wait_until(reached)


@contextmanager
def dev() -> Iterator[Dev]:
    with ExitStack() as stack:
        yield Dev(stack)


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def median_ms(action: Callable[[], object], times: int = 30) -> float:
    return statistics.median(seconds(action) for _ in range(times)) * 1000


def step(node_id: str) -> dict[str, Any]:
    return {"id": node_id, "type": "tool", "config": {"tool_name": "step", "params": {"n": "{n}"}}}


def gate(**config: Any) -> dict[str, Any]:
    return {"id": "review", "type": "human_gate", "config": {"prompt": "Pay {n}?", "show": ["n"], **config}}


def growth(small: float, large: float) -> str:
    return f"{small:.2f} ms, then {large:.2f} ms: {large / small:.2f} times"


def graphs() -> Rows:
    def per_step(server: Dev, shape: str, size: int) -> float:
        ids = [f"n{index}" for index in range(size)]
        edges = list(pairwise(ids)) if shape == "chain" else [(each, ids[-1]) for each in ids[:-1]]
        workflow_id = server.save(f"{shape}-{size}", list(map(step, ids)), edges)
        return median_ms(lambda: server.run(workflow_id, "success"), 3) / size

    with dev() as server:
        for shape in ("chain", "fan-out"):
            yield (
                f"A step of a {shape} of 500 nodes, then 5,000",
                growth(*(per_step(server, shape, n) for n in (500, 5000))),
            )
        ids = [f"n{index}" for index in range(20_000)]
        took = seconds(lambda: server.save("large", list(map(step, ids)), list(pairwise(ids))))
        yield "Saving 20,000 nodes", f"{took:.1f} s"


def responsiveness() -> Rows:
    with dev() as server:
        workflow_id, delays = server.save("gated", [gate(), step("after")], [("review", "after")]), []
        for _ in range(50):
            run_id = server.run(workflow_id, "paused")
            began = time.monotonic()
            server.call("POST", f"/api/runs/{run_id}/approve", {"approved": True})
            server.wait(run_id, "success")
            delays.append(server.call("GET", f"/api/runs/{run_id}")["output"]["at"] - began)
        yield "From an approval's request to the next step", f"{statistics.median(delays) * 1000:.1f} ms"
        yield "Idle CPU", f"{psutil.Process(server.pid).cpu_percent(interval=15):.1f}% of a core"
    took = median_ms(lambda: subprocess.run([PROGRAM, "--help"], check=True, capture_output=True), 9)
    yield "`orchestrator --help`", f"{took / 1000:.2f} s"


def parked() -> Rows:
    def tick() -> None:
        for duty in (timers.fire, lost_work.sweep, alerts.deliver, retention.remove_old):
            duty(server.engine)

    with dev() as server:
        server.call("POST", "/api/users", {"name": "clerk", "roles": ["finance"]})
        key = {"Authorization": f"Bearer {server.call('POST', '/api/users/clerk/keys', {})['token']}"}
        asked = [{"type": "role", "value": "finance"}, {"type": "user", "value": "local"}]
        run_id = server.run(server.save("parked", [gate(approvers=asked, deadline_seconds="30d")], []), "paused")
        copy_run(server.engine.database, run_id, range(1, 100))
        few = median_ms(tick, 200)
        copy_run(server.engine.database, run_id, range(100, 100_000))
        yield "An idle tick with 100 parked gates, then 100,000", growth(few, median_ms(tick, 200))
        for what, route, headers in [
            ("A page of `approvals?mine=true`", "/api/approvals?mine=true", key),
            ("The console's inbox", "/dashboard", None),
            ("A run's page in the console", f"/dashboard/runs/{run_id}", None),
        ]:
            took = median_ms(lambda: server.http.get(route, headers=headers).raise_for_status())  # noqa: B023
            yield f"{what}, with 100,000 parked", f"{took:.1f} ms"


def crowd() -> Rows:
    def decision_ms() -> float:
        runs = [server.run(workflow_id, "paused") for _ in range(50)]
        return median_ms(lambda: server.call("POST", f"/api/runs/{runs.pop()}/approve", {"approved": True}), 50)

    with dev() as server:
        everybody = gate(approvers=[{"type": "role", "value": "admin"}], mode="all")
        workflow_id = server.save("quorum", [everybody], [])
        few = decision_ms()
        with server.engine.database.transaction() as connection:
            for index in range(10_000):
                person = User(f"user-{index}", ("approver", f"team-{index % 100}"))
                users.add_user(connection, person)
                users.put_user(connection, person)
        yield "A decision with 2 users, then 10,000 more whom it does not name", growth(few, decision_ms())


if __name__ == "__main__":
    print("| What | Measured |\n|---|---|")
    for section in (graphs, responsiveness, parked, crowd):
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            for row in section():
                print("| {} | {} |".format(*row), flush=True)
