"""What exporting decisions costs in memory, and what retention costs live runs. Prints a Markdown table.

It needs PostgreSQL (PEERS_POSTGRES_URL) and `redis-server` on the PATH, and runs real `orchestrator` processes.
"""

import argparse
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import psutil

import harness
from copies import copy_run
from orchestrator import Client
from orchestrator.direct import Direct
from orchestrator.store.database import Database
from orchestrator.store.runs import removal

PROGRAM = str(Path(sys.executable).with_name("orchestrator"))
RUNS_AT_ONCE = 20
NODES = [
    {"id": "check", "type": "tool", "config": {"tool_name": "set", "params": {"checked": "{amount}"}}},
    {"id": "review", "type": "human_gate", "config": {"prompt": "Pay {amount} to {payee}?"}},
    {"id": "pay", "type": "tool", "config": {"tool_name": "set", "params": {"paid": "{amount}"}}},
]
PAYOUT = {
    "name": "payout",
    "nodes": NODES,
    "edges": [{"source": a["id"], "target": b["id"]} for a, b in pairwise(NODES)],
}
Rows = Iterator[tuple[str, str]]


@contextmanager
def running(*args: str, **env: str) -> Iterator[int]:
    process = subprocess.Popen(
        [PROGRAM, *args], env=os.environ | env, stdout=subprocess.DEVNULL, start_new_session=True
    )
    try:
        yield process.pid
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def listen(stack: ExitStack, *command: str) -> tuple[psutil.Process, int]:
    """Starts a server, and returns once it holds its port itself: another process may take one that was free."""
    port = harness.free_port()
    server = stack.enter_context(psutil.Popen([*command, "--port", str(port)], stdout=subprocess.DEVNULL))
    stack.callback(lambda: server.poll() is None and server.kill())

    def listening() -> bool:
        if server.poll() is not None:
            raise RuntimeError(f"{command[0]} exited while starting")
        return any(each.status == psutil.CONN_LISTEN for each in server.net_connections())

    harness.wait_until(listening, 0.1)
    return server, port


class Fleet:
    def __init__(self, stack: ExitStack) -> None:
        url = stack.enter_context(harness.scratch_database())
        _, port = listen(stack, "redis-server", "--bind", "127.0.0.1", "--save", "")
        os.environ.update(
            ORCHESTRATOR_DATABASE_URL=url,
            ORCHESTRATOR_BROKER_URL=f"redis://127.0.0.1:{port}/0",
            ORCHESTRATOR_SIGNING_KEY=secrets.token_hex(32),
            ORCHESTRATOR_LOG_LEVEL="ERROR",
            C_FORCE_ROOT="1",
        )
        for args in (["db", "upgrade"], ["user", "add", "bench", "--role", "admin"], ["key", "create", "bench"]):
            self.key = subprocess.check_output([PROGRAM, *args], text=True).strip()
        self.direct, self.database = stack.enter_context(Direct(self.key)), Database(url)
        stack.callback(self.database.close)
        self.direct.save_workflow(PAYOUT)
        stack.enter_context(running("worker", "--concurrency", str(harness.WORKERS)))

    def sql(self, statement: str) -> object:
        with self.database.connect() as connection:
            result = connection.exec_driver_sql(statement)
            return result.scalar() if result.returns_rows else None

    def play(self, count: int) -> list[str]:
        """Takes that many runs from their start to their end."""
        run_ids = [self.direct.start("payout", {"amount": 250, "payee": "Example Ltd"}) for _ in range(count)]
        self._wait_idle()
        for run_id in run_ids:
            self.direct.approve(run_id, reason="It matches the invoice")
        self._wait_idle()
        return run_ids

    def runs_per_second(self, until: Callable[[float], object]) -> tuple[float, float]:
        """And for how long it measured. `until` is given the seconds so far."""
        began, count = time.monotonic(), 0
        while not count or not until(time.monotonic() - began):
            count += len(self.play(RUNS_AT_ONCE))
        seconds = time.monotonic() - began
        return count / seconds, seconds

    def _wait_idle(self) -> None:
        harness.wait_until(lambda: not self.sql("SELECT 1 FROM queue LIMIT 1"), 0.005)


def export(fleet: Fleet, sizes: list[int]) -> Rows:
    [run_id] = fleet.play(1)
    with fleet.database.transaction() as connection:
        removal.remove(connection, removal.lock_family(connection, run_id))  # So that only its decision is copied.
    peaks = []
    for have, size in pairwise([1, *sizes]):
        copy_run(fleet.database, run_id, range(have, size))
        with ExitStack() as stack:
            server, port = listen(stack, PROGRAM, "serve")
            client = stack.enter_context(Client(f"http://127.0.0.1:{port}", api_key=fleet.key))
            began, lines, peak = time.monotonic(), 0, 0
            with client.stream("/api/decisions", {"format": "csv"}) as response:
                for piece in response.iter_bytes():
                    lines, peak = lines + piece.count(b"\n"), max(peak, server.memory_info().rss)
            seconds = time.monotonic() - began
        if lines != 1 + size:
            raise RuntimeError(f"the export has {lines - 1:,} rows, not {size:,}")
        peaks.append(peak)
        yield f"Export {size:,} decisions: the server's peak memory", f"{peak / 2**20:.0f} MiB, in {seconds:.1f} s"
    yield "The larger export's memory against the smaller's", f"{peaks[-1] / peaks[0]:.2f} times"


def retention(fleet: Fleet, count: int, baseline_seconds: float) -> Rows:
    def baseline() -> float:
        with running("beat"):
            fleet.runs_per_second(lambda seconds: seconds > baseline_seconds / 4)  # While beat starts.
            return fleet.runs_per_second(lambda seconds: seconds > baseline_seconds)[0]

    def left() -> object:
        return fleet.sql("SELECT id FROM runs WHERE finished_at < 86400 ORDER BY finished_at DESC LIMIT 1")

    [run_id] = fleet.play(1)
    fleet.sql(f"UPDATE runs SET finished_at = 1 WHERE id = '{run_id}'")
    fleet.sql(f"UPDATE events SET at = 1000 WHERE run_id = '{run_id}'")  # A recent event keeps its run.
    copy_run(fleet.database, run_id, range(1, count))
    subprocess.run([PROGRAM, "db", "upgrade"], check=True, stdout=subprocess.DEVNULL)  # Seals the copies.
    before = baseline()
    with running("beat", ORCHESTRATOR_KEEP_RUNS="1d"):
        harness.wait_until(lambda: fleet.sql("SELECT 1 FROM changes WHERE kind = 'runs_removed' LIMIT 1"))
        during, seconds = fleet.runs_per_second(lambda seconds: not left() or seconds > 60 + count / 20)
    if left():
        raise RuntimeError(f"retention had not finished after {seconds:.0f} s")
    after = baseline()
    yield f"Retention removes {count:,} runs", f"{seconds:.0f} s"
    yield "Live runs a second before, meanwhile and after", f"{before:.1f}, {during:.1f}, {after:.1f}"
    yield "Live runs slow by", f"{1 - during / ((before + after) / 2):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="1 is a million decisions and 100,000 runs")
    parser.add_argument("--only", choices=["export", "retention"])
    args = parser.parse_args()
    if not 0.001 <= args.scale <= 10:
        parser.error("the scale must be from 0.001 to 10")
    signal.signal(signal.SIGTERM, harness.abort)
    sections = {
        "export": lambda fleet: export(fleet, [round(10_000 * args.scale), round(1_000_000 * args.scale)]),
        "retention": lambda fleet: retention(fleet, round(100_000 * args.scale), max(3, 30 * args.scale)),
    }
    print("| What | Measured |\n|---|---|")
    for name in [args.only] if args.only else sections:
        with ExitStack() as stack:
            for what, measured in sections[name](Fleet(stack)):
                print(f"| {what} | {measured} |", flush=True)


if __name__ == "__main__":
    main()
