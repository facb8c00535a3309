"""Writes all of a command's changes, provided that nobody else has changed the run since it was read.

PostgreSQL gets them as one statement, and so in one round trip. SQLite has no round trips, and gets several.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

from sqlalchemy import Column, Connection, Table

from orchestrator.store import driver_sql, lock_waits, tables
from orchestrator_client import limits, values

Row = dict[str, Any]
Verb = Literal["append", "put", "extend", "remove"]

# Always true. It limits the statement's wait for the run's lock, with no extra round trip and no session setting.
_LIMIT_LOCK_WAIT = "AND set_config('lock_timeout', :lock_timeout, true) IS NOT NULL RETURNING"

# A claim checks only that its own row is unchanged, so that parallel steps do not make it fail.
_CLAIM = """
UPDATE queue
SET queued_at = :queued_at, sent_at = NULL, holder = :holder, lease_until = :lease_until, due_at = :due_at, body = :body
WHERE run_id = {run_id} AND number = :number AND body = :claimed RETURNING number
"""
# It raises the revision all the same, for commands that saw the work unclaimed. That takes the run's lock first.
_MOVE = "UPDATE runs SET revision = revision + 1 WHERE id = :run_id RETURNING id"
_CLAIM_IN_STEPS = [_MOVE, _CLAIM.format(run_id=":run_id")]
_MOVE_ON_POSTGRES = _MOVE.replace("RETURNING", _LIMIT_LOCK_WAIT)
_CLAIM_AT_ONCE = [f"WITH moved AS ({_MOVE_ON_POSTGRES}) {_CLAIM.format(run_id='(SELECT id FROM moved)')}"]


@dataclass
class Batch:
    """A row of `runs` whose revision is 1 is new. The other tables are keyed by the run's id and one more column."""

    run: Row
    writes: dict[tuple[Verb, Table], list[Any]] = field(default_factory=dict)
    # For a claim: the body that its row had. A claim with other writes is guarded by the run's revision instead.
    claimed: str | None = None

    def add(self, verb: Verb, table: Table, rows_or_keys: list[Any]) -> None:
        if rows_or_keys:
            self.writes.setdefault((verb, table), []).extend(rows_or_keys)

    def write(self, connection: Connection) -> bool:
        """Returns whether the guard held. SQLite needs a transaction around it."""
        in_steps = connection.dialect.name == "sqlite"
        if self.claimed and sum(map(len, self.writes.values())) == 1:
            [row] = self.writes["put", tables.queue]
            statements = _CLAIM_IN_STEPS if in_steps else _CLAIM_AT_ONCE
            parameters = row | {"claimed": self.claimed, "lock_timeout": lock_waits.timeout()}
            return all(driver_sql.run(connection, each, parameters) for each in statements)
        return self._write_in_steps(connection) if in_steps else self._write_at_once(connection)

    def _write_at_once(self, connection: Connection) -> bool:
        shape = tuple((verb, table, verb == "remove" and len(rows) == 1) for (verb, table), rows in self.writes.items())
        statement = _postgres_statement(self.run["revision"] == 1, shape)
        parameters = self.run | {
            f"{verb}_{table.name}": values.dumps(rows) for (verb, table), rows in self.writes.items()
        }
        parameters["lock_timeout"] = lock_waits.timeout()
        return bool(driver_sql.run(connection, statement, parameters))

    def _write_in_steps(self, connection: Connection) -> bool:
        if not driver_sql.run(connection, _guard(self.run["revision"] == 1), self.run):
            return False
        for (verb, table), rows in self.writes.items():
            bound = [{"run_id": self.run["id"], "key": key} for key in rows] if verb == "remove" else rows
            connection.exec_driver_sql(_sqlite_statement(verb, table), bound)
        return True


def write_together(connection: Connection, batches: list[Batch]) -> None:
    """Several runs' changes in one statement, on PostgreSQL. There is no guard, so the runs must be locked."""
    writes: dict[tuple[Verb, Table], list[Row]] = {("put", tables.runs): [batch.run for batch in batches]}
    for batch in batches:
        for (verb, table), rows in batch.writes.items():
            key = table.primary_key.columns.keys()[-1]
            written = [{"run_id": batch.run["id"], key: each} for each in rows] if verb == "remove" else rows
            writes.setdefault((verb, table), []).extend(written)
    parameters = {f"{verb}_{table.name}": values.dumps(rows) for (verb, table), rows in writes.items()}
    driver_sql.run(connection, _statement_for_many(tuple(writes)), parameters)


@lru_cache
def _statement_for_many(writes: tuple[tuple[Verb, Table], ...]) -> str:
    parts = []
    for verb, table in writes:
        name = f"{verb}_{table.name}"
        rows = f"json_populate_recordset(NULL::{table.name}, :{name}::json)"
        if verb == "remove":
            keys = ", ".join(table.primary_key.columns.keys())
            parts.append(f"{name} AS (DELETE FROM {table.name} WHERE ({keys}) IN (SELECT {keys} FROM {rows}))")
        else:
            parts.append(f"{name} AS (INSERT INTO {table.name} SELECT * FROM {rows} {_on_conflict(verb, table)})")
    return f"WITH {', '.join(parts)} SELECT 1"


@lru_cache
def _guard(new: bool) -> str:
    names = tables.runs.columns.keys()
    if new:
        return f"INSERT INTO runs ({', '.join(names)}) VALUES ({_placeholders(names)}) RETURNING id"
    changed = ", ".join(f"{name} = :{name}" for name in names if name not in ("id", "workflow_id"))
    return f"UPDATE runs SET {changed} WHERE id = :id AND revision = :revision - 1 RETURNING id"


@lru_cache(maxsize=1024)
def _postgres_statement(new: bool, writes: tuple[tuple[Verb, Table, bool], ...]) -> str:
    """Each write joins on the guard, so none happens if the revision has moved."""
    guard = _guard(new) if new else _guard(new).replace("RETURNING", _LIMIT_LOCK_WAIT)
    parts = [f"guard AS ({guard})"]
    for verb, table, one_key in writes:
        name = f"{verb}_{table.name}"
        if verb == "remove":
            key = table.primary_key.columns[1]
            keys = f"SELECT json_array_elements_text(:{name}::json)::{key.type}"
            # Given a list, the planner reads all of the run's rows, and a wide fan-out would cost its width squared.
            wanted = f"({keys})" if one_key else f"ANY(ARRAY({keys}))"
            write = f"DELETE FROM {table.name} USING guard WHERE run_id = :id AND {key.name} = {wanted}"
        else:
            rows = f"SELECT new.* FROM guard, json_populate_recordset(NULL::{table.name}, :{name}::json) AS new"
            write = f"INSERT INTO {table.name} {rows} {_on_conflict(verb, table)}"
        parts.append(f"{name} AS ({write})")
    return f"WITH {', '.join(parts)} SELECT id FROM guard"


@lru_cache
def _sqlite_statement(verb: Verb, table: Table) -> str:
    if verb == "remove":
        return f"DELETE FROM {table.name} WHERE run_id = :run_id AND {table.primary_key.columns[1].name} = :key"
    names = [column.name for column in _written(table)]
    return f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({_placeholders(names)}) {_on_conflict(verb, table)}"


def _written(table: Table) -> list[Column[Any]]:
    return [column for column in table.columns if not column.info.get("filled_later")]


def _placeholders(names: list[str]) -> str:
    return ", ".join(f":{name}" for name in names)


def _on_conflict(verb: Verb, table: Table) -> str:
    if verb == "append":
        return ""
    if verb == "extend":
        # Only for `search_words`. A loop that opens the same gate again adds nothing.
        old, new = f"{table.name}.words", "excluded.words"
        adds = f"length({old}) < {2 * limits.SEARCHED_CHARACTERS} AND replace({old}, {new}, '') = {old}"
        return f"ON CONFLICT (run_id) DO UPDATE SET words = {old} || ltrim({new}) WHERE {adds}"
    others = ", ".join(
        f"{column.name} = excluded.{column.name}" for column in _written(table) if not column.primary_key
    )
    action = f"UPDATE SET {others}" if others else "NOTHING"
    return f"ON CONFLICT ({', '.join(table.primary_key.columns.keys())}) DO {action}"
