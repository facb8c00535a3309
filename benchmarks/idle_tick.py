"""Whether an idle tick costs more as schedules and kept signals grow. Prints a Markdown table.

It calls beat's duties in this process, on SQLite or on PostgreSQL (PEERS_POSTGRES_URL), and needs no broker.
"""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from unittest.mock import Mock

from growth import REPEATS, SYSTEM, fastest_ms

import harness
from orchestrator.beat.schedule import DUTIES
from orchestrator.core.signals.records import address
from orchestrator.engine.commands import signals, workflows
from orchestrator.engine.engine import Engine
from orchestrator.settings import Settings
from orchestrator.store import schema, tables
from orchestrator.store.database import Database
from orchestrator_client import limits


def add_schedules(engine: Engine, count: int) -> None:
    for first in range(0, count, limits.SCHEDULES):
        numbers = range(first, min(count, first + limits.SCHEDULES))
        schedules = [{"name": f"s{number}", "every_seconds": 86_400 + number} for number in numbers]
        document = {"name": f"From {first}", "nodes": [{"id": "start", "type": "trigger"}], "schedules": schedules}
        workflows.save(engine, SYSTEM, document)


def add_signals(engine: Engine, count: int) -> None:
    """Sends one, and copies its row to other keys."""
    signals.send(engine, SYSTEM, "paid", "first", {"reference": "R-1"})
    with engine.database.transaction() as connection:
        row = dict(connection.execute(tables.signals.select()).mappings().one())
        copies = [row | {"id": f"{row['id']}{n}", "address": address("paid", str(n))} for n in range(1, count)]
        connection.execute(tables.signals.insert(), copies)
        connection.exec_driver_sql("ANALYZE")


def measure(engine: Engine) -> dict[str, str]:
    duties: dict[str, Callable[[], object]] = {d.name: partial(d.run, engine) for d in DUTIES if d.is_on()}
    calls = {f"The duty `{name}`": duty for name, duty in duties.items()}
    calls["A whole tick"] = lambda: [duty() for duty in duties.values()]
    return {what: fastest_ms([call] * REPEATS) for what, call in calls.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["postgresql", "sqlite"], default="postgresql")
    parser.add_argument("--schedules", type=int, default=10_000)
    parser.add_argument("--signals", type=int, default=100_000, help="at least 2")
    args = parser.parse_args()
    with ExitStack() as stack:
        if args.database == "sqlite":
            url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/idle.db"
        else:
            url = stack.enter_context(harness.scratch_database())
        database = stack.enter_context(closing(Database(url)))
        schema.upgrade(database)
        engine = Engine(database, Mock(), Settings())
        empty = measure(engine)
        add_schedules(engine, args.schedules)
        add_signals(engine, args.signals)
        print(f"| Fastest of {REPEATS} | Empty | {args.schedules:,} schedules and {args.signals:,} kept signals |")
        print("|---|---|---|")
        for what, full in measure(engine).items():
            print(f"| {what} | {empty[what]} | {full} |")


if __name__ == "__main__":
    main()
