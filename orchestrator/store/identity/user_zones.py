"""The time zone of the browser that each user last came with."""

from sqlalchemy import Connection, select

from orchestrator.store.database import insert
from orchestrator.store.tables import user_zones


def of(connection: Connection, name: str) -> str | None:
    zone: str | None = connection.scalar(select(user_zones.c.zone).where(user_zones.c.name == name))
    return zone


def put(connection: Connection, name: str, zone: str) -> None:
    row = insert(connection, user_zones).values(name=name, zone=zone)
    connection.execute(row.on_conflict_do_update(index_elements=["name"], set_={"zone": zone}))
