"""How long insights take over many decided gates and many open ones. Prints a Markdown table.

It calls the engine in this process, on SQLite or on PostgreSQL (PEERS_POSTGRES_URL), and needs no broker. The open
gates are copies of real runs. The decided ones are written straight into the two tables that insights read.
"""

import argparse
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from unittest.mock import Mock

from growth import SYSTEM, add_user, fastest_ms, park
from sqlalchemy import text

import harness
from copies import copy_run
from orchestrator.engine.engine import Engine
from orchestrator.engine.queries.gates import insights
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.database import Database

WORKFLOWS, USERS, ROLES, REPEATS = 20, 100, 5, 5
DAY = 86_400


def add_decided(database: Database, count: int, now: float) -> None:
    """One vote each, spread evenly over a year, with times of up to three days."""
    counting = f"SELECT CAST(0 AS bigint) UNION ALL SELECT n + 1 FROM copies WHERE n < {count - 1}"
    numbers = f"WITH RECURSIVE copies(n) AS ({counting})"
    run = f"'decided-' || n, 1, 'flow-' || (n % {WORKFLOWS})"
    at, seconds = f"{now} - n * {365 * DAY / count}", f"(n * 7919 % {3 * DAY})"
    ending = "CASE WHEN (n % 7) = 0 THEN 'rejected' ELSE 'approved' END"
    with database.transaction() as connection:
        for table, columns in [
            ("gate_times", f"{run}, 'review', {at}, {ending}, {seconds}"),
            ("vote_times", f"{run}, 'user' || (n / 3 % {USERS}), {at}, {seconds}"),
        ]:
            connection.execute(text(f"{numbers} INSERT INTO {table} SELECT {columns} FROM copies"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["postgresql", "sqlite"], default="postgresql")
    parser.add_argument("--decided", type=int, default=1_000_000)
    parser.add_argument("--open", type=int, default=10_000)
    args = parser.parse_args()
    with ExitStack() as stack:
        if args.database == "sqlite":
            url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/insights.db"
        else:
            url = stack.enter_context(harness.scratch_database())
        database = stack.enter_context(closing(Database(url)))
        schema.upgrade(database)
        engine = Engine(database, Mock(), Settings())
        for number in range(USERS):
            add_user(engine, f"user{number}", f"team{number % ROLES}")
        add_decided(database, args.decided, engine.now())
        each = args.open // ROLES
        for number in range(ROLES):
            parked = park(engine, f"Flow {number}", [("role", f"team{number}")])
            copy_run(database, parked, range(number * each + 1, (number + 1) * each))
        print(f"| Insights, of {args.decided:,} decided and {args.open:,} open | Fastest of {REPEATS} |\n|---|---|")
        for what, wanted in [
            ("All", insights.Filter()),
            ("The last 30 days", insights.Filter(since=engine.now() - 30 * DAY)),
            ("One workflow", insights.Filter("flow-1")),
        ]:
            print(f"| {what} | {fastest_ms([partial(insights.report, engine, SYSTEM, wanted)] * REPEATS)} |")


if __name__ == "__main__":
    main()
