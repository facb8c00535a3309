"""What one fleet carries, on PostgreSQL and Redis: `capacity.py parked|deadlines|state|database|workers|soak`."""

import argparse
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from unittest import mock

import psutil
from sqlalchemy import event

import harness
from copies import copy_run
from orchestrator import Client
from orchestrator.engine import wiring
from orchestrator.engine.commands import runs, steps
from orchestrator.engine.identity.access import Caller
from orchestrator.settings import Settings
from orchestrator.store import driver_sql
from orchestrator.store.database import Database
from orchestrator_fleet import OrchestratorFleet, in_a_row, work


def median_ms(action: Callable[[], object], times: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        action()
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(times))


def scalar(fleet: OrchestratorFleet, query: str) -> float:
    return float(fleet.database.execute(query).fetchone()[0])


def parked(stack: ExitStack, size: int = 1_000_000) -> None:
    fleet = OrchestratorFleet(stack)
    client: Client = fleet.serve()
    harness.gate(fleet, 200)
    (model,), database, filled = harness.park(fleet, 1), Database(fleet.url), 1
    for count in (1_000, size):
        copy_run(database, model, range(filled, count))
        fleet.database.execute("CHECKPOINT")
        filled, started = count, []
        figures = {name.removeprefix("_"): value for name, value in harness.footprint(fleet, "").items()}
        figures["start_ms"] = median_ms(lambda: started.extend(fleet.start("gate", [0])), 300)  # noqa: B023
        fleet.wait_idle()
        figures["decide_ms"] = median_ms(lambda: fleet.approve([started.pop()]), 300)  # noqa: B023
        fleet.wait_idle()
        figures["inbox_ms"] = median_ms(lambda: client.request("GET", "/api/approvals?mine=true"), 50)
        print(f"{count:,} parked:", ", ".join(f"{name} {value:.2f}" for name, value in figures.items()), flush=True)


def deadlines(stack: ExitStack, size: int = 10_000) -> None:
    fleet, wait = OrchestratorFleet(stack), 20
    config = {"prompt": "Go on?", "deadline_seconds": wait, "on_timeout": "auto_reject"}
    fleet.direct.save_workflow(in_a_row("timed", [{"id": "review", "type": "human_gate", "config": config}]))
    due = time.monotonic() + wait
    copy_run(Database(fleet.url), fleet.direct.start("timed"), range(1, size))
    time.sleep(due - time.monotonic())
    beside = []
    while scalar(fleet, "SELECT count(*) FROM gates WHERE due_at IS NOT NULL"):
        beside.append(median_ms(lambda: harness.gate(fleet, 1), 1))
        time.sleep(0.2)
    took = time.monotonic() - due
    fired = """SELECT count(*), count(DISTINCT run_id) FROM events WHERE body LIKE '%"gate_timed_out"%'"""
    print(f"{size:,} deadlines applied in {took:.1f} s; (events, runs): {fleet.database.execute(fired).fetchone()}")
    print(f"Meanwhile {len(beside)} gated runs finished, in a median of {statistics.median(beside):.0f} ms")


def state(stack: ExitStack, size: int = 2**20) -> None:
    fleet = OrchestratorFleet(stack)
    fleet.direct.save_workflow(in_a_row("long", [work(f"s{index}", "step", {"n": "{n}"}) for index in range(300)]))

    def per_step(ballast: str) -> float:
        run_id = fleet.direct.start("long", {"n": 0, "ballast": ballast})
        fleet.wait_idle()
        first, *_, last = fleet.direct.get(run_id).steps
        return (last.finished_at - first.finished_at).total_seconds() * 1000 / 299

    ballast = "".join(f"{index:07} " for index in range(size // 8))
    empty, full = map(statistics.median, zip(*[(per_step(""), per_step(ballast)) for _ in range(5)], strict=True))
    print(f"A step takes {empty:.2f} ms with an empty state, and {full:.2f} ms with {size:,} bytes")


def database(stack: ExitStack, size: int = 1_000) -> None:
    def cpu_seconds() -> float:
        # A live process's own time, and that of the backends which have ended.
        found = psutil.process_iter(["name", "cpu_times"])
        return sum(sum(each.info["cpu_times"][:4]) for each in found if each.info["name"] == "postgres")

    fleet, log_position = OrchestratorFleet(stack), "SELECT pg_current_wal_lsn() - '0/0'"
    harness.chain(fleet, 50)
    cpu, log = cpu_seconds(), scalar(fleet, log_position)
    fleet.start("chain", range(size))
    fleet.wait_idle()
    count = size * harness.CHAIN_STEPS
    print(f"Per step: {(cpu_seconds() - cpu) * 1000 / count:.2f} ms of PostgreSQL's CPU,", end=" ")
    print(f"{(scalar(fleet, log_position) - log) / count:,.0f} bytes of its log,", end=" ")

    engine, statements = wiring.build(Settings.load()), []
    fleet.direct.save_workflow(
        in_a_row("unserved", [work(f"s{i}", "step", {"n": "{n}"}, queue="none") for i in range(9)])
    )
    engine.broker.publish = lambda messages: None
    run_id = runs.start(engine, Caller.system("benchmark"), "unserved", {"n": 0}).run_id
    event.listen(engine.database.pool, "before_cursor_execute", lambda *args: statements.append(args))
    with mock.patch.object(driver_sql, "run", wraps=driver_sql.run) as past_sqlalchemy:
        steps.finish(engine, steps.claim(engine, f"{run_id}-1", "benchmark"), steps.Outcome({"n": 1}))
    print(f"and {len(statements) + past_sqlalchemy.call_count} round trips through the broker's path")
    engine.database.close()


def workers(stack: ExitStack, size: int = 8) -> None:
    fleet, nap, single = OrchestratorFleet(stack, workers=0), 0.05, 0.0
    fleet.direct.save_workflow(in_a_row("naps", [work(f"s{index}", "nap", {"seconds": nap}) for index in range(10)]))
    running = 0
    for count in (each for each in (1, 2, 4, 8) if each <= size):
        fleet.add_workers(count - running, ["--concurrency", "1"])
        running = count

        def load(runs: int) -> None:
            for _ in range(runs):
                fleet.direct.start("naps")
            fleet.wait_idle()

        load(count * 2)
        rate = count * 160 / median_ms(lambda: load(count * 16), 1) * 1000  # noqa: B023
        single = single or rate
        print(f"{count} workers: {rate:.1f} steps/s, {rate / single / count:.0%} of linear", flush=True)


def soak(stack: ExitStack, size: int = 20) -> None:
    """`size` minutes of 10 gated runs a second."""
    fleet = OrchestratorFleet(stack)
    processes = [psutil.Process(pid) for pid in (*fleet.worker_pids, *fleet.server_pids)]
    live = "SELECT sum(pg_total_relation_size(name)) FROM unnest(ARRAY['queue', 'gates', 'inbox', 'joins']) AS name"
    print("minute, MiB of workers and beat, KiB of live tables, median ms from approval to next step")
    for minute in range(1, size + 1):
        delays = []
        for _ in range(60):
            began = time.monotonic()
            parked_runs = harness.park(fleet, 10)
            approved_at = time.monotonic()
            delays.append((harness.release(fleet, parked_runs)[0]["at"] - approved_at) * 1000)
            time.sleep(max(0, began + 1 - time.monotonic()))
        memory = sum(process.memory_info().rss for process in processes) / 2**20
        print(f"{minute}, {memory:.0f}, {scalar(fleet, live) / 1024:.0f}, {statistics.median(delays):.1f}", flush=True)


if __name__ == "__main__":
    measures = {each.__name__: each for each in (parked, deadlines, state, database, workers, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("size", type=int, nargs="*", help="instead of the size that the docs report")
    arguments = parser.parse_args()
    with ExitStack() as exits:
        measures[arguments.measure](exits, *arguments.size[:1])
