"""Fetches a run's rows when the core first asks for them.

Nothing here refers back to the run's records. So they are freed when the command ends, and not at the next garbage
collection, by which time hundreds of runs' states would have piled up.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic

from sqlalchemy import Connection, Select, Table, bindparam, select

from orchestrator.core.gates.records import Gate
from orchestrator.core.tracked import Key, Value
from orchestrator.store import driver_sql, large_rows, rows, tables
from orchestrator_client import values
from orchestrator_client.values import JsonObject

# Well under the number of parameters that either database takes.
_KEYS_PER_QUERY = 5_000


@dataclass
class Reader:
    """What one run's sources share. It may outlive a connection: whoever uses it sets `connection` first."""

    run_id: str
    connection: Connection = field(init=False)
    # Each open gate's body as it is stored, from which its rows in `inbox` follow.
    gate_bodies: dict[int, str] = field(default_factory=dict)

    def load_gate(self, body: str) -> Gate:
        gate = rows.GATE.load(body)
        self.gate_bodies.setdefault(gate.number, body)
        return gate


class Rows(Generic[Key, Value]):
    """A run's rows in one table, as the source of a `Tracked`."""

    def __init__(self, reader: Reader, table: Table, load: Callable[[str], Value]) -> None:
        self._reader, self._table, self._load = reader, table, load

    def by_key(self, keys: Collection[Key]) -> dict[Key, Value]:
        slots = [rows.slot(key) for key in keys]
        found: dict[Key, Value] = {}
        for start in range(0, len(slots), _KEYS_PER_QUERY):
            found |= self._fetch(_select_keys(self._table), keys=slots[start : start + _KEYS_PER_QUERY])
        return found

    def matching(self, **attributes: object) -> dict[Key, Value]:
        in_columns = {name: value for name, value in attributes.items() if name in self._table.c}
        if len(in_columns) == len(attributes):
            statement, run_id = _select_matching(self._table, tuple(attributes)), self._reader.run_id
            found = driver_sql.run(self._reader.connection, statement, {"run_id": run_id, **attributes})
            return {key: self._load(body) for key, body in found}
        # The rest are compared here, a row at a time, since a gate may have many large decisions.
        only = (self._table.c[name] == value for name, value in in_columns.items())
        bodies = large_rows.of_run(self._reader.connection, self._table, self._reader.run_id, *only)
        return {
            getattr(each, self._table.primary_key.columns[1].name): each
            for each in map(self._load, bodies)
            if all(getattr(each, name) == value for name, value in attributes.items())
        }

    def _fetch(self, statement: Select[Any, str], **parameters: object) -> dict[Key, Value]:
        result = self._reader.connection.execute(statement, {"run_id": self._reader.run_id, **parameters})
        return {key: self._load(body) for key, body in result}


class Input:
    """A run's input as the source of a `Tracked`. It is one row, so the first question fetches all of it."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._whole: JsonObject | None = None

    def by_key(self, keys: Collection[str]) -> JsonObject:
        whole = self.matching()
        return {key: whole[key] for key in keys if key in whole}

    def matching(self, **attributes: object) -> JsonObject:
        if self._whole is None:
            starts = tables.starts.c
            text = self._reader.connection.scalar(select(starts.input).where(starts.run_id == self._reader.run_id))
            self._whole = dict(values.loads(text or "{}"))
        return self._whole


@cache
def _select_keys(table: Table) -> Select[Any, str]:
    key = table.primary_key.columns[1]
    statement = select(table.c.get("key", key), table.c.body).where(table.c.run_id == bindparam("run_id"))
    return statement.where(key.in_(bindparam("keys", expanding=True)))


@cache
def _select_matching(table: Table, columns: tuple[str, ...]) -> str:
    key = table.c.get("key", table.primary_key.columns[1])
    conditions = " AND ".join(f"{name} = :{name}" for name in ("run_id", *columns))
    return f"SELECT {key.name}, body FROM {table.name} WHERE {conditions}"
