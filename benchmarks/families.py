"""What `for_each` and `concurrency` cost on a fleet: PostgreSQL, Redis, two workers and beat.

    python benchmarks/families.py [--only lists|deadlines|turns] [--scale 0.1]

It prints one line of JSON for each measurement. Processor time is that of the fleet's processes and this one,
without the database's, so that a busy machine distorts it less than it does the rates.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import psutil

import harness
from orchestrator.beat import lost_work, run_commands, timers
from orchestrator.engine import wiring
from orchestrator.settings import Settings
from orchestrator_fleet import OrchestratorFleet, in_a_row, work


def for_each(name: str, node: dict[str, Any]) -> dict[str, Any]:
    config = {"items": "{items}", "keep": ["n"], "workflow": {"nodes": [node]}}
    return in_a_row(name, [{"id": "each", "type": "for_each", "config": config}])


def gate(**config: Any) -> dict[str, Any]:
    return {"id": "review", "type": "human_gate", "config": {"prompt": "Go on?", **config}}


DOCUMENTS = [
    for_each("working", work("step", "step", {"n": "{item}"})),
    for_each("asking", gate()),
    in_a_row("deadline", [gate(deadline_seconds=0.5, on_timeout="auto_reject")]),
    in_a_row("turns", [gate()]) | {"concurrency": {"limit": 1}},
]


def report(what: str, **figures: float) -> None:
    print(json.dumps({"what": what} | {name: round(value, 2) for name, value in figures.items()}), flush=True)


def timed(fleet: OrchestratorFleet, count: int, action: Callable[[], object]) -> dict[str, float]:
    processes = [psutil.Process(), *map(psutil.Process, [*fleet.worker_pids, *fleet.server_pids])]

    def spent() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    began, before = time.monotonic(), spent()
    action()
    return {"per_s": count / (time.monotonic() - began), "processor_ms_each": (spent() - before) * 1000 / count}


def ask(fleet: OrchestratorFleet, query: str, *parameters: object) -> Any:
    row = fleet.database.execute(query, parameters).fetchone()  # type: ignore[arg-type]
    return row and row[0]


def has_status(fleet: OrchestratorFleet, run_id: str, status: str) -> bool:
    return bool(ask(fleet, "SELECT status FROM runs WHERE id = %s", run_id) == status)


def run_list(fleet: OrchestratorFleet, size: int) -> str:
    run_id = fleet.direct.start("working", {"items": list(range(size))})
    harness.wait_until(lambda: has_status(fleet, run_id, "success"), 0.05)
    return run_id


def lists(fleet: OrchestratorFleet, scale: float) -> None:
    run_list(fleet, 100)
    chains = int(300 * scale) or 1
    chain = timed(fleet, chains * harness.CHAIN_STEPS, lambda: harness.chain(fleet, chains))
    report(f"a step of {chains} chains", **chain)
    for size in (int(1_000 * scale), int(10_000 * scale)):
        started: list[str] = []
        took = timed(fleet, size, lambda: started.append(run_list(fleet, size)))  # noqa: B023
        results = json.loads(ask(fleet, "SELECT body FROM state WHERE run_id = %s AND key = 'each'", started[0]))
        if [each["output"]["n"] for each in results] != list(range(1, size + 1)):
            raise RuntimeError("the list finished with the wrong output")
        report(f"an item of {size}", **took, share_of_chain_rate=took["per_s"] / chain["per_s"])


def lateness(fleet: OrchestratorFleet, what: str, is_over: Callable[[], object]) -> None:
    """Starts four runs a second with a deadline, until the other work is over."""
    began, started = time.monotonic(), []
    while not (started and is_over()):
        started.append(fleet.direct.start("deadline", {}))
        time.sleep(0.25)
    seconds = time.monotonic() - began
    harness.wait_until(lambda: all(has_status(fleet, run_id, "failed") for run_id in started))
    runs = [fleet.direct.get(run_id) for run_id in started]
    late = [(run.finished_at - run.created_at).total_seconds() - 0.5 for run in runs if run.finished_at]
    report(what, seconds=seconds, deadlines=len(late), median_late_s=statistics.median(late), most_late_s=max(late))


def deadlines(fleet: OrchestratorFleet, scale: float) -> None:
    items = {"items": list(range(size := int(10_000 * scale)))}
    working = fleet.direct.start("working", items)
    lateness(fleet, f"while {size} items run", lambda: has_status(fleet, working, "success"))
    asking = fleet.direct.start("asking", items)
    lateness(fleet, f"while {size} items open their gates", lambda: has_status(fleet, asking, "paused"))
    report("the cancellation's answer", seconds=1 / timed(fleet, 1, lambda: fleet.direct.cancel(asking))["per_s"])
    lateness(fleet, f"while {size} items are cancelled", lambda: not ask(fleet, "SELECT 1 FROM commands LIMIT 1"))


def turns(fleet: OrchestratorFleet, scale: float) -> None:
    """The long line is made of copies of the last waiting run, which stand behind the real ones."""
    engine = wiring.build(Settings.load())
    real = [fleet.direct.start("turns", {}) for _ in range(100)]
    for waiting in (100, int(100_000 * scale)):
        copies = f"generate_series(1, {waiting - 100}) AS n"
        for statement in (
            "INSERT INTO runs (id, workflow_id, status, revision, body) SELECT id || n, workflow_id, status, revision, "
            f"replace(body, id, id || n) FROM runs, {copies} WHERE id = %s",
            "INSERT INTO tickets (run_id, ticket, line, has_turn, most_at_once) SELECT run_id || n, ticket || n, line, "
            f"has_turn, most_at_once FROM tickets, {copies} WHERE run_id = %s",
        ):
            fleet.database.execute(statement, [real[-1]])  # type: ignore[arg-type]
        fleet.database.execute("ANALYZE")

        def tick() -> None:
            for duty in (timers.fire, lost_work.sweep, run_commands.sweep):
                duty(engine)

        report(
            f"with {waiting} runs waiting for a turn",
            idle_tick_ms=median_ms(tick),
            passing_a_turn_ms=median_ms(lambda: fleet.direct.approve(real.pop(0))),
            joining_the_line_ms=median_ms(lambda: fleet.direct.start("turns", {})),
        )


def median_ms(action: Callable[[], object]) -> float:
    took = []
    for _ in range(31):
        began = time.monotonic()
        action()
        took.append((time.monotonic() - began) * 1000)
    return statistics.median(took)


MEASUREMENTS = {each.__name__: each for each in (lists, deadlines, turns)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=MEASUREMENTS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    options = parser.parse_args()
    with ExitStack() as stack:
        the_fleet = OrchestratorFleet(stack)
        for document in DOCUMENTS:
            the_fleet.direct.save_workflow(document)
        for name in [options.only] if options.only else MEASUREMENTS:
            MEASUREMENTS[name](the_fleet, options.scale)
