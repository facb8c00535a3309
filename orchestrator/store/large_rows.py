"""Reading many rows of which any may hold megabytes, without holding them all in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from sqlalchemy import ColumnElement, Connection, LargeBinary, Select, Table, case, cast, func, select

# A text up to this size comes with its row. A larger one costs a statement of its own, if it is wanted.
_INLINE_BYTES = 16 * 1024
_ROWS_PER_QUERY = 1_000


@dataclass(frozen=True)
class Row:
    """A row whose large text has been measured, and perhaps not yet fetched."""

    columns: Any
    connection: Connection
    table: Table
    body: ColumnElement[Any]

    @property
    def size(self) -> int:
        return int(self.columns.size)

    def text(self) -> str:
        if self.columns.inline is not None:
            return str(self.columns.inline)
        this = (column == getattr(self.columns, column.name) for column in self.table.primary_key)
        return str(self.connection.execute(select(self.body).where(*this)).scalar_one())


def measured(connection: Connection, wanted: Select[Any], table: Table, body: ColumnElement[Any]) -> list[Row]:
    """`wanted` must select the table's primary key. Needs a snapshot, which must last until the texts are read."""
    wanted = wanted.add_columns(size(connection, body).label("size"), if_small(connection, body).label("inline"))
    return [Row(columns, connection, table, body) for columns in connection.execute(wanted)]


def if_small(connection: Connection, text: ColumnElement[Any]) -> ColumnElement[Any]:
    return case((size(connection, text) <= _INLINE_BYTES, text))


def of_run(
    connection: Connection, table: Table, run_id: str, *only: ColumnElement[bool], newest_first: bool = False
) -> Iterator[str]:
    """The bodies of a run's numbered rows, one at a time, however many there are. Needs a snapshot."""
    number = table.primary_key.columns[1]
    wanted = select(*table.primary_key).where(table.c.run_id == run_id, *only).limit(_ROWS_PER_QUERY)
    following = wanted = wanted.order_by(number.desc() if newest_first else number)
    while True:
        found = measured(connection, following, table, table.c.body)
        yield from (row.text() for row in found)
        if len(found) < _ROWS_PER_QUERY:
            return
        last = found[-1].columns[1]
        following = wanted.where(number < last if newest_first else number > last)


def size(connection: Connection, text: ColumnElement[Any]) -> ColumnElement[int]:
    return size_in(text, connection.dialect.name == "sqlite")


def size_in(text: ColumnElement[Any], on_sqlite: bool) -> ColumnElement[int]:
    """In bytes. PostgreSQL knows it without reading the text."""
    return func.length(cast(text, LargeBinary)) if on_sqlite else func.octet_length(text)


def fitting(sizes: Iterable[int], room: int) -> int:
    """How many of the first items fit. At least one is counted, so that paging always advances."""
    return max(1, sum(total <= room for total in accumulate(sizes)))


def page(found: Sequence[Row], limit: int, room: int) -> tuple[Sequence[Row], bool]:
    """The first rows that fit, and whether any are left. `found` has one more than `limit` if there is a next page."""
    count = fitting((row.size for row in found[:limit]), room)
    return found[:count], len(found) > count
