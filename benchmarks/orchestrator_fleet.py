# /// script
# requires-python = ">=3.11"
# dependencies = ["gated-orchestrator", "psutil"]
#
# [tool.uv.sources]
# gated-orchestrator = { path = "..", editable = true }
# ///
"""Orchestrator on PostgreSQL and Redis: real `orchestrator worker` and `beat` processes.

With no switch, every step goes through the broker. PEERS_HANDOFF=1 turns hand-off on. PEERS_DEFAULTS=1 gives the
workers no flags. PEERS_REST=1 starts and decides over HTTP, through `orchestrator serve`, instead of in this process.
"""

import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil
import psycopg
import redis

import harness
from harness import Flow, Output
from orchestrator import Client
from orchestrator.direct import Direct

PROGRAM = str(Path(sys.executable).with_name("orchestrator"))
QUEUE = "peers"
# As Celery's own adapter is tuned: no pool, a deep prefetch, no events and no logs.
TUNED = ["--pool", "solo", "--prefetch", "16", "--no-events"]


def switched_on(name: str) -> bool:
    return os.environ.get(f"PEERS_{name}") == "1"


def work(node_id: str, tool_name: str, params: dict[str, Any], **config: Any) -> dict[str, Any]:
    return {
        "id": node_id,
        "type": "tool",
        "config": {"tool_name": tool_name, "params": params, "queue": QUEUE, **config},
    }


def in_a_row(name: str, nodes: list[dict[str, Any]]) -> dict[str, Any]:
    return {"name": name, "nodes": nodes, "edges": [{"source": a["id"], "target": b["id"]} for a, b in pairwise(nodes)]}


def fanout(width: int) -> dict[str, Any]:
    branches = [work(f"b{index}", "step", {"n": index}, output_key=f"b{index}") for index in range(width)]
    join = work("join", "join", {"branches": [f"{{{each['id']}.n}}" for each in branches]})
    edges = [{"source": each["id"], "target": "join"} for each in branches]
    return {"name": f"fanout-{width}", "nodes": [*branches, join], "edges": edges}


CHAIN = in_a_row("chain", [work(f"s{index}", "step", {"n": "{n}"}) for index in range(harness.CHAIN_STEPS)])
GATE = in_a_row(
    "gate",
    [
        work("before", "step", {"n": "{n}"}),
        {"id": "approve", "type": "human_gate", "config": {"prompt": "Go on?"}},
        work("after", "step", {"n": "{n}", "plus": "{answer}"}),
    ],
)


class OrchestratorFleet(harness.Peer[str]):
    packages = ("gated-orchestrator", "celery", "sqlalchemy", "psycopg")

    def __init__(self, stack: ExitStack, workers: int = harness.WORKERS) -> None:
        self.stack, self.url = stack, stack.enter_context(harness.scratch_database())
        os.environ.update(
            ORCHESTRATOR_DATABASE_URL=self.url,
            ORCHESTRATOR_BROKER_URL=harness.REDIS_URL,
            ORCHESTRATOR_SIGNING_KEY=secrets.token_hex(32),
            ORCHESTRATOR_IMPORTS="benchmark_tools",
            C_FORCE_ROOT="1",
        )
        if not switched_on("DEFAULTS"):
            os.environ["ORCHESTRATOR_LOG_LEVEL"] = "ERROR"
        with redis.Redis.from_url(harness.REDIS_URL) as broker:
            broker.delete(QUEUE)
        self.command("db", "upgrade")
        self.command("user", "add", "bench", "--role", "admin")
        self.key = self.command("key", "create", "bench")
        self.direct = stack.enter_context(Direct(self.key))
        self.database = stack.enter_context(psycopg.connect(self.url, autocommit=True))
        widths = {harness.WARM_UP, int(sys.argv[-1])} if "fanout" in sys.argv else set()
        for document in [CHAIN, GATE, *map(fanout, widths)]:
            self.direct.save_workflow(document)
        self.server_pids = [self.spawn("beat")]
        self.caller: Direct | Client = self.serve() if switched_on("REST") else self.direct
        self.callers = stack.enter_context(ThreadPoolExecutor(2))
        self.worker_pids: list[int] = []
        self.add_workers(workers)

    def command(self, *args: str) -> str:
        return subprocess.run([PROGRAM, *args], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def spawn(self, *args: str) -> int:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL if switched_on("DEFAULTS") else None}
        process = subprocess.Popen([PROGRAM, *args], cwd=Path(__file__).parent, start_new_session=True, **quiet)
        self.stack.callback(process.wait)
        self.stack.callback(os.killpg, process.pid, signal.SIGKILL)
        return process.pid

    def add_workers(self, count: int, options: Sequence[str] | None = None) -> None:
        """Returns once they all answer Celery's ping."""
        from celery import Celery

        if options is None:
            handoff = "--handoff" if switched_on("HANDOFF") else "--no-handoff"
            options = [] if switched_on("DEFAULTS") else [*TUNED, handoff]
        pids = [self.spawn("worker", "--queues", QUEUE, *options) for _ in range(count)]
        with Celery(broker=harness.REDIS_URL) as app:
            harness.wait_until(lambda: all(f"worker-{pid}@" in str(app.control.ping(timeout=0.3)) for pid in pids))
        self.worker_pids += [
            each.pid for pid in pids for each in [psutil.Process(pid), *psutil.Process(pid).children()]
        ]

    def serve(self) -> Client:
        port = harness.free_port()
        self.server_pids = [
            *self.server_pids,
            harness.start_server(self.stack, [PROGRAM, "serve", "--port", str(port)], port),
        ]
        return Client(f"http://127.0.0.1:{port}", api_key=self.key)

    def each(self, call: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """LangGraph's calls are made by two processes, and Temporal's overlap too. Ours are made by two threads."""
        return list((map if len(items) == 1 or switched_on("DEFAULTS") else self.callers.map)(call, items))

    def start(self, flow: Flow, inputs: Sequence[int]) -> list[str]:
        started = self.each(lambda n: self.caller.start(f"fanout-{n}" if flow == "fanout" else flow, {"n": n}), inputs)
        return [run if isinstance(run, str) else run.id for run in started]

    def wait_parked(self, runs: list[str]) -> None:
        self.wait_idle()

    def wait_idle(self) -> None:
        busy = "SELECT 1 FROM queue LIMIT 1"
        harness.wait_until(lambda: not self.database.execute(busy).fetchone())

    def approve(self, runs: list[str]) -> None:
        self.each(lambda run: self.caller.approve(run, input={"answer": harness.APPROVAL}), runs)

    def outputs(self, runs: list[str]) -> list[Output]:
        self.wait_idle()
        newest = self.direct.runs(page_size=min(len(runs), 1000))
        by_id: dict[str, Any] = {run.id: run.output for _, run in zip(runs, newest, strict=False)}
        return [by_id[run] for run in runs]

    def counters(self) -> dict[str, int]:
        return harness.postgres_counters()


if __name__ == "__main__":
    harness.main(OrchestratorFleet)
