"""Named numbers that the processes of a fleet share."""

from sqlalchemy import Connection, delete

from orchestrator.store import driver_sql
from orchestrator.store.database import insert
from orchestrator.store.tables import gauges

LAST_SWEEP = "last_sweep"
STEADY_SINCE = "steady_since"
RECOVERIES = "recoveries"
# The time of the last entry that was stored before the audit trail had seals.
UNSEALED_UNTIL = "unsealed_until"

_READ = "SELECT value FROM gauges WHERE name = :name"
_WRITE = """
INSERT INTO gauges (name, value) VALUES (:name, :value)
ON CONFLICT (name) DO UPDATE SET value = excluded.value {} RETURNING name
"""


def read(connection: Connection, name: str) -> float | None:
    return next((value for (value,) in driver_sql.run(connection, _READ, {"name": name})), None)


def write(connection: Connection, name: str, value: float, *, if_at_most: float | None = None) -> bool:
    """Returns whether it did. With `if_at_most`, one of several racing processes does."""
    statement = _WRITE.format("" if if_at_most is None else "WHERE gauges.value <= :if_at_most")
    return bool(driver_sql.run(connection, statement, {"name": name, "value": value, "if_at_most": if_at_most}))


def lock(connection: Connection, name: str) -> float:
    """Reads it, as 0 if it is new, and keeps others from it until the transaction ends."""
    statement = insert(connection, gauges).values(name=name, value=0)
    statement = statement.on_conflict_do_update(index_elements=["name"], set_={"value": gauges.c.value})
    return float(connection.execute(statement.returning(gauges.c.value)).scalar_one())


def increase(connection: Connection, name: str) -> None:
    statement = insert(connection, gauges).values(name=name, value=1)
    connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"value": gauges.c.value + 1}))


def remove_below(connection: Connection, prefix: str, value: float) -> None:
    connection.execute(delete(gauges).where(gauges.c.name.startswith(prefix), gauges.c.value < value))
