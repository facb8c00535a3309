"""What receipts and seals cost. Prints a Markdown table.

It calls the engine in this process, and then runs a fleet to compare with. It needs PostgreSQL and Redis
(PEERS_POSTGRES_URL and PEERS_REDIS_URL). Times are processor time, without theirs.
"""

import argparse
import operator
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from unittest.mock import patch

import harness
from copies import copy_run
from orchestrator.core.gates.records import Decision
from orchestrator.core.users import User
from orchestrator.engine.commands import decisions, runs, sealing, steps, workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import users
from orchestrator.engine.identity.access import Caller
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.audit import audit_order
from orchestrator.store.database import Database
from orchestrator_fleet import GATE

KEY = secrets.token_hex(32)
APPROVER = Caller(User("ann", ("admin",)))
RUNS_PER_ROUND = 100


class Messages(list):
    publish = list.extend


def new_engine(database: Database) -> Engine:
    schema.upgrade(database)
    engine = Engine(database, Messages(), Settings(signing_key=KEY))
    users.add(engine, Caller.system("benchmark"), APPROVER.user)
    workflows.save(engine, APPROVER, GATE)
    return engine


def gate_run(engine: Engine) -> str:
    """The `gate` scenario: a step, an approval and a step."""

    def work() -> None:
        claim = steps.claim(engine, engine.broker.pop().activation_id, "benchmark")
        steps.finish(engine, claim, steps.Outcome({"n": 1}))

    run_id = runs.start(engine, APPROVER, "gate", {"n": 1}).run_id
    work()
    decisions.decide(engine, APPROVER, run_id, Decision("approve", input={"answer": 1}))
    work()
    return run_id


def overhead(engine: Engine, rounds: int) -> Iterator[tuple[str, str]]:
    """Runs with and without a receipt take turns, so that load falls on both alike. Each round gets one seal."""
    bare, signed, sealed = [], [], []
    for _ in range(rounds):
        for _ in range(RUNS_PER_ROUND // 2):
            with patch("orchestrator.core.gates.receipts.issue", lambda *_, **__: None):
                bare.append(milliseconds(gate_run, engine))
            signed.append(milliseconds(gate_run, engine))
        audit_order.catch_up(engine.database)
        sealed.append(milliseconds(sealing.seal_all, engine) / RUNS_PER_ROUND)
    run, receipt, seal = median(bare), median(map(operator.sub, signed, bare)), median(sealed)
    in_a_fleet = (fleet_seconds(6 * RUNS_PER_ROUND) - fleet_seconds(RUNS_PER_ROUND)) * 1000 / (5 * RUNS_PER_ROUND)
    yield "A run's receipt", f"{receipt:.2f} ms"
    yield "Sealing its entries", f"{seal:.2f} ms"
    for where, whole in [("in the engine alone", run), ("in a fleet", in_a_fleet - receipt - seal)]:
        yield f"The rest of the run, {where}", f"{whole:.1f} ms, to which they add {(receipt + seal) / whole:.1%}"


def fleet_seconds(count: int) -> float:
    """Of all the processes of the `gate` workload."""
    command = [sys.executable, Path(__file__).with_name("orchestrator_fleet.py"), "gate", str(count)]
    before = sum(os.times()[2:4])
    subprocess.run(command, check=True, stdout=sys.stderr)
    return sum(os.times()[2:4]) - before


def milliseconds(call: Callable[[Engine], object], engine: Engine) -> float:
    began = time.process_time()
    call(engine)
    return (time.process_time() - began) * 1000


def verifying(engine: Engine, url: str, sizes: list[int]) -> Iterator[tuple[str, str]]:
    """Through the commands, each in a process of its own, whose peak memory the system reports."""
    model, copies = gate_run(engine), 0
    with engine.database.connect() as connection:
        per_run = connection.exec_driver_sql(f"SELECT count(*) FROM events WHERE run_id = '{model}'").scalar_one()
    for size in sizes:
        copy_run(engine.database, model, range(copies, size // per_run))
        copies = size // per_run
        for what, *command in [("Sealing up to", "db", "upgrade"), ("Verifying", "audit", "verify")]:
            yield f"{what} {size:,} events", measure(url, command)
        model = gate_run(engine)  # The last one has been listed, and its copies would seem to have been added.


def measure(url: str, command: list[str]) -> str:
    env = os.environ | {"ORCHESTRATOR_DATABASE_URL": url, "ORCHESTRATOR_SIGNING_KEY": KEY}
    process = subprocess.Popen([Path(sys.executable).with_name("orchestrator"), *command], env=env, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`orchestrator {' '.join(command)}` failed")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help=f"of {RUNS_PER_ROUND} runs each")
    parser.add_argument("--events", type=int, nargs="*", default=[100_000, 1_000_000], help="in rising order")
    args = parser.parse_args()
    print("| What | Processor time |\n|---|---|")
    with harness.scratch_database() as url, closing(Database(url)) as database:
        for what, measured in overhead(new_engine(database), args.rounds) if args.rounds else ():
            print(f"| {what} | {measured} |", flush=True)
    with harness.scratch_database() as url, closing(Database(url)) as database:
        for what, measured in verifying(new_engine(database), url, args.events):
            print(f"| {what} | {measured} |", flush=True)


if __name__ == "__main__":
    main()
