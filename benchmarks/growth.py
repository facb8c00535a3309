"""Whether a list and a vote cost more as runs and approvers grow. Prints a Markdown table.

It calls the engine in this process, on SQLite or on PostgreSQL (PEERS_POSTGRES_URL), and needs no broker.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from unittest.mock import Mock

import harness
from copies import copy_run
from orchestrator.core.gates.records import Decision
from orchestrator.core.users import User
from orchestrator.engine.commands import decisions, runs, workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import users
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import approvals
from orchestrator.engine.queries.runs import run_queries
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.database import Database

SYSTEM = Caller.system("benchmark")
REPEATS = 30


def add_user(engine: Engine, name: str, role: str) -> Caller:
    users.add(engine, SYSTEM, User(name, (role,)))
    return Caller(User(name, (role,)))


def park(engine: Engine, name: str, approvers: list[tuple[str, str]], **config: object) -> str:
    config |= {"prompt": "Pay?", "approvers": [{"type": kind, "value": value} for kind, value in approvers]}
    document = {"name": name, "nodes": [{"id": "review", "type": "human_gate", "config": config}]}
    return runs.start(engine, SYSTEM, workflows.save(engine, SYSTEM, document).id, {}).run_id


def fastest_ms(calls: list[Callable[[], object]]) -> str:
    """Other load on the machine distorts the fastest call least."""
    took = []
    for call in calls:
        began = time.perf_counter()
        call()
        took.append(time.perf_counter() - began)
    return f"{min(took) * 1000:.1f} ms"


def lists(engine: Engine, sizes: list[int]) -> Iterator[tuple[str, str]]:
    """The reader has only a role that gates name, so sees just the runs that asked that role: here, all."""
    reader, run_id = add_user(engine, "reader", "finance"), park(engine, "Payout", [("role", "finance")])
    for have, size in zip([1, *sizes], sizes, strict=False):
        copy_run(engine.database, run_id, range(have, size))
        yield f"A page of runs, of {size:,}", fastest_ms([partial(run_queries.runs, engine, reader)] * REPEATS)
        gates = partial(approvals.listed, engine, reader, approvals.OpenGate.view)
        yield f"A page of open gates, of {size:,}", fastest_ms([gates] * REPEATS)


def votes(engine: Engine, sizes: list[int]) -> Iterator[tuple[str, str]]:
    voters = [add_user(engine, f"voter{number}", "board") for number in range(max(sizes))]
    for size in sizes:
        run_id = park(engine, f"Board of {size}", [("user", f"voter{n}") for n in range(size)], mode="all")
        cast = [partial(decisions.decide, engine, voter, run_id, Decision("approve")) for voter in voters[:REPEATS]]
        yield f"A vote, with {size:,} named approvers", fastest_ms(cast)
        read = partial(run_queries.run_after_command, engine, run_id)
        yield f"Reading that run, which lists up to {size:,} as eligible", fastest_ms([read] * REPEATS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["postgresql", "sqlite"], default="postgresql")
    parser.add_argument("--runs", type=int, nargs="*", default=[10_000, 100_000], help="in rising order")
    parser.add_argument("--approvers", type=int, nargs="+", default=[50, 500], help=f"each more than {REPEATS}")
    args = parser.parse_args()
    with ExitStack() as stack:
        if args.database == "sqlite":
            url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/growth.db"
        else:
            url = stack.enter_context(harness.scratch_database())
        database = stack.enter_context(closing(Database(url)))
        schema.upgrade(database)
        engine = Engine(database, Mock(), Settings())
        print("| What | Fastest of 30 |\n|---|---|")
        for what, measured in [*lists(engine, args.runs), *votes(engine, args.approvers)]:
            print(f"| {what} | {measured} |")


if __name__ == "__main__":
    main()
