"""How a migration works through a large table: in batches, with little memory, and saying how far it is."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

from orchestrator.store.migrations.progress import Progress


def progress() -> Progress:
    found: Progress = op.get_context().opts.get("progress", Progress())
    return found


def on_sqlite() -> bool:
    return op.get_bind().dialect.name == "sqlite"


def run(statement: str, parameters: Any = None) -> Any:
    return op.get_bind().execute(sa.text(statement), parameters)


def ranges(what: str, table: str, column: str, rows: int) -> Iterator[dict[str, str]]:
    """Parameters for `within`, which cover the table in order, about so many rows at a time.

    `column` is the first of the primary key. PostgreSQL misjudges a range of several columns.
    """
    total, last = run(f"SELECT (SELECT count(*) FROM {table}), (SELECT max({column}) FROM {table})").one()
    ahead = f"SELECT {column} FROM {table} WHERE {column} > :after ORDER BY {column} LIMIT 1 OFFSET {rows - 1}"
    after, done = "", 0
    while last is not None and after < last:
        until = run(ahead, {"after": after}).scalar() or last
        yield {"after": after, "until": until}
        after, done = until, min(done + rows, total)
        progress().count(what, total if until >= last else done, total)


def within(column: str) -> str:
    """Give it to each table of a join, or PostgreSQL may read that one from its start for every batch."""
    return f"{column} > :after AND {column} <= :until"


def insert(table: str, rows: Sequence[dict[str, Any]]) -> None:
    """Skips rows whose key is taken. SQLAlchemy's own insert takes several times as long."""
    if not rows:
        return
    if on_sqlite():
        into = f"{table} ({', '.join(rows[0])}) VALUES ({', '.join(f':{name}' for name in rows[0])})"
        op.get_bind().exec_driver_sql(f"INSERT INTO {into} ON CONFLICT DO NOTHING", list(rows))
    else:
        source = f"json_populate_recordset(CAST(NULL AS {table}), CAST(:rows AS json))"
        run(f"INSERT INTO {table} SELECT * FROM {source} ON CONFLICT DO NOTHING", {"rows": json.dumps(rows)})


def json_text(column: str, *path: str) -> str:
    """SQL for a field of stored JSON, as text. On SQLite, true is '1'."""
    if on_sqlite():
        return f"CAST(json_extract({column}, '$.{'.'.join(path)}') AS text)"
    return f"(CAST({column} AS json) #>> '{{{','.join(path)}}}')"
