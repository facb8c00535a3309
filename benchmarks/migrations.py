"""How long the upgrade from release 0.1 takes, step by step. Prints a Markdown table.

It fills a database of that release's schema with copies of four invoice runs that the release stored. Of 10 runs,
7 were approved, 1 was approved in two stages, 1 was rejected and 1 is parked. Each has its own invoice number, and one
of 1,000 vendors and requesters. Ended runs get no rows in `state` and `exits`, which no migration reads.

It uses SQLite, or PostgreSQL (PEERS_POSTGRES_URL), whose processor time counts if it is on this machine.
"""

import argparse
import json
import os
import re
import resource
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import Mock

import psutil
import sqlalchemy as sa

import harness
from orchestrator.cli import stored_trail
from orchestrator.engine.engine import Engine
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.database import Database

MODELS = Path(__file__).parents[1] / "tests/promises/released/invoices.jsonl"
MIX = ["approved"] * 7 + ["two_stages", "rejected", "parked"]
TIMES = ("at", "opened_at", "finished_at", "created_at", "urgency")
RUNS_AT_ONCE = 20_000


def fill(database: Database, count: int) -> None:
    """The runs are a second apart, and the last began a minute ago."""
    facts, *rows = map(json.loads, MODELS.read_text().splitlines())
    shift = time.time() - 60 - count - facts["now"]
    schema.upgrade(database, "0002")
    with database.transaction() as connection:
        (released := sa.MetaData()).reflect(connection)
        models: dict[str, list[dict]] = {}
        for name, row in rows:
            row |= {column: row[column] + shift for column in TIMES if row.get(column)}
            run_id = row.get("id" if name == "runs" else "run_id")
            if run_id is None:
                connection.execute(released.tables[name].insert(), row)
            elif name not in ("state", "exits") or run_id == facts["runs"]["parked"]:
                places = [place for place, kind in enumerate(MIX) if facts["runs"][kind] == run_id]
                models.setdefault(name, []).extend(row | {"place": place, "model": run_id} for place in places)
        for name, model_rows in models.items():
            copy_rows(connection, released.tables[name], model_rows, count)
    with database.connect() as connection:
        for statement in [] if database.is_sqlite else ["VACUUM ANALYZE", "CHECKPOINT"]:
            connection.exec_driver_sql(statement)


def copy_rows(connection: sa.Connection, table: sa.Table, model_rows: list[dict], count: int) -> None:
    columns = [sa.Column(each.name, each.type) for each in table.columns]
    extra = [sa.Column("place", sa.Integer, index=True), sa.Column("model", sa.Text)]
    models = sa.Table("models", sa.MetaData(), *columns, *extra, prefixes=["TEMPORARY"])
    models.create(connection)
    connection.execute(models.insert(), model_rows)
    new_id = "printf('%024x', n)" if connection.dialect.name == "sqlite" else "lpad(to_hex(n), 24, '0')"

    def copied(name: str) -> str:
        if name in ("id", "run_id"):
            return new_id
        if name in ("body", "input"):
            numbered = f"replace(replace({name}, '<run>', CAST(n AS text)), '<vendor>', CAST(n / 7 % 1000 AS text))"
            return f"replace({numbered}, model, {new_id})"
        return f"{name} + n" if name in TIMES else name

    selected = ", ".join(map(copied, table.columns.keys()))
    for start in range(0, count, RUNS_AT_ONCE):
        last = min(start + RUNS_AT_ONCE, count) - 1
        copies = f"WITH RECURSIVE copies(n) AS (SELECT {start} UNION ALL SELECT n + 1 FROM copies WHERE n < {last})"
        source = f"SELECT {selected} FROM copies CROSS JOIN models WHERE place = n % {len(MIX)} ORDER BY n"
        connection.execute(sa.text(f"{copies} INSERT INTO {table.name} {source}"))
    models.drop(connection)


class Stopwatch:
    """Prints a row for each lap."""

    def __init__(self, database: Database) -> None:
        self._processes = [psutil.Process()]
        if database.url.host in ("127.0.0.1", "localhost"):
            with database.connect() as connection:  # The pool hands out this connection again.
                self._processes.append(psutil.Process(connection.scalar(sa.text("SELECT pg_backend_pid()"))))
        self._what, self._began = "", self._now()
        self._lap_began = self._began

    def lap(self, what: str) -> None:
        """Ends the lap that is under way, and begins this one."""
        if self._what:
            self._print(self._what, self._lap_began)
        self._what, self._lap_began = what, self._now()

    def total(self, what: str) -> None:
        self.lap("")
        self._print(what, self._began)

    def _now(self) -> tuple[float, float]:
        return time.monotonic(), sum(sum(process.cpu_times()[:2]) for process in self._processes)

    def _print(self, what: str, since: tuple[float, float]) -> None:
        wall, processor = (now - then for now, then in zip(self._now(), since, strict=True))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"| {what} | {wall:.1f} s | {processor:.1f} s | {peak:.0f} MiB | {os.getloadavg()[0]:.1f} |", flush=True)


def migrate(database: Database, *, seal: bool) -> None:
    def report(line: str) -> None:
        print(line, file=sys.stderr)
        if step := re.match(r"Step \d+ of \d+: (.*)\.", line):
            watch.lap(step[1])
        elif line.startswith("Saving"):
            watch.lap("Statistics and the commit")

    before, watch = gibibytes(database), Stopwatch(database)
    print("| Step | Wall time | Processor time | Peak memory so far | Load average |\n|---|--:|--:|--:|--:|")
    schema.upgrade(database, report=report)
    watch.total("The whole migration")
    migrated = gibibytes(database)
    if seal:
        watch.lap("Sealing the audit trail")
        stored_trail.bring_up_to_date(Engine(database, Mock(), Settings(signing_key="k" * 32)))
        watch.lap("")
    print(
        f"\nThe database took {before:.2f} GiB before, {migrated:.2f} migrated and {gibibytes(database):.2f} at last."
    )


def gibibytes(database: Database) -> float:
    on_sqlite = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    with database.connect() as connection:
        statement = on_sqlite if database.is_sqlite else "SELECT pg_database_size(current_database())"
        return connection.scalar(sa.text(statement)) / 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["postgresql", "sqlite"], default="postgresql")
    parser.add_argument("--runs", type=int, default=50_000, help="at least 2,000")
    parser.add_argument("--url", help="an empty database to use, and to keep afterwards")
    parser.add_argument("--no-seals", action="store_true", help="leave sealing to beat")
    args = parser.parse_args()
    with ExitStack() as stack:
        if args.url:
            url = args.url
        elif args.database == "sqlite":
            url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/orchestrator.db"
        else:
            url = stack.enter_context(harness.scratch_database())
        with closing(Database(url)) as database:
            fill(database, args.runs)
        with closing(Database(url)) as database:
            migrate(database, seal=not args.no_seals)


if __name__ == "__main__":
    main()
