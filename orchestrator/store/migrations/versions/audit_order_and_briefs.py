"""Columns for what was matched inside JSON, for the order of the audit trail, and for short forms of large rows."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_KEYS = {"events": ("run_id", "seq"), "changes": ("id",), "receipts": ("run_id", "seq"), "steps": ("run_id", "number")}
_LISTED = ("events", "changes", "receipts")
_ROWS_PER_UPDATE = 10_000
_ROWS_PER_READ = 200
_TEXT_BYTES = 64 * 1024
_SMALL_STEP_BYTES = 1024


def upgrade() -> None:
    for table in _LISTED:
        op.add_column(table, sa.Column("listed_at", sa.Double()))
    op.add_column("events", sa.Column("kind", sa.Text(), nullable=False, server_default=""))
    op.add_column("events", sa.Column("remark_on", _ID))
    op.add_column("events", sa.Column("brief", sa.Text()))
    op.add_column("steps", sa.Column("brief", sa.Text()))
    op.add_column("changes", sa.Column("disabled_user", _ID))
    op.drop_index("events_by_time", "events")
    op.drop_index("changes_by_time", "changes")

    _fill_columns()
    _fill_briefs("events", _TEXT_BYTES, _brief_event)
    _fill_briefs("steps", _SMALL_STEP_BYTES, lambda step: step | {"input": None, "output": None, "subject": None})

    for table in _LISTED:
        _index(f"{table}_in_order", table, ["listed_at", *_KEYS[table]], "listed_at IS NOT NULL")
        _index(f"{table}_unlisted", table, ["at"], "listed_at IS NULL")
    _index("events_remarks", "events", ["run_id", "remark_on", "seq"], "remark_on IS NOT NULL")
    _index("changes_disabling", "changes", ["disabled_user", "at"], "disabled_user IS NOT NULL")


def _index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where))


def _fill_columns() -> None:
    """Every row is listed at its own time, so a cursor from before the upgrade means the same place after it."""
    kind, reason = _field("body", "kind"), _field("body", "data", "reason")
    is_remark = f"""{kind} IN ('gate_commented', 'gate_reassigned', 'gate_withdrawn')
        OR ({kind} = 'gate_voted' AND {reason} IS NOT NULL)"""
    disables = f"kind = 'user_changed' AND CAST({_field('data', 'disabled')} AS text) IN ('true', '1')"
    more = {
        "events": f", kind = {kind}, remark_on = CASE WHEN {is_remark} THEN {_field('body', 'node_id')} END",
        "changes": f", disabled_user = CASE WHEN {disables} THEN {_field('data', 'user')} END",
        "receipts": "",
    }
    for table in _LISTED:
        for where, bounds in _ranges(table, _ROWS_PER_UPDATE):
            _run(f"UPDATE {table} SET listed_at = at{more[table]} WHERE {where}", bounds)
    latest = " UNION ALL ".join(f"SELECT max(at) AS at FROM {table}" for table in _LISTED)
    if (at := _run(f"SELECT max(at) FROM ({latest}) AS latest").scalar()) is not None:
        _run("INSERT INTO gauges (name, value) VALUES ('audit_listed_until', :at)", {"at": at})


def _fill_briefs(table: str, larger_than: int, brief_of: Callable[[dict[str, Any]], dict[str, Any] | None]) -> None:
    size = "length(CAST(body AS blob))" if _on_sqlite() else "octet_length(body)"
    number = _KEYS[table][1]
    this = f"run_id = :run_id AND {number} = :number"
    # A very large body is read by itself, so that a batch holds at most one.
    inline = f"CASE WHEN {size} <= {_TEXT_BYTES} THEN body END"
    for where, bounds in _ranges(table, _ROWS_PER_READ):
        large = f"SELECT run_id, {number}, {inline} FROM {table} WHERE {where} AND {size} > {larger_than}"
        briefs = []
        for run_id, key, body in _run(large, bounds).all():
            row = {"run_id": run_id, "number": key}
            if brief := brief_of(json.loads(body or _run(f"SELECT body FROM {table} WHERE {this}", row).scalar_one())):
                briefs.append(row | {"brief": json.dumps(brief, ensure_ascii=False, separators=(",", ":"))})
                if body is None:
                    _run(f"UPDATE {table} SET brief = :brief WHERE {this}", briefs.pop())
        if briefs:
            _run(f"UPDATE {table} SET brief = :brief WHERE {this}", briefs)


def _brief_event(event: dict[str, Any]) -> dict[str, Any] | None:
    data = event["data"]
    texts = {name: data[name].encode() for name in ("text", "reason") if isinstance(data.get(name), str)}
    cut = {name: text[:_TEXT_BYTES].decode(errors="ignore") for name, text in texts.items() if text[_TEXT_BYTES:]}
    return event | {"data": data | cut | {"truncated": True}} if cut else None


def _ranges(table: str, rows: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Conditions on the primary key, with their parameters, that cover the table so many rows at a time."""
    names = _KEYS[table]
    key = ", ".join(names)
    after, until = (", ".join(f":{end}_{name}" for name in names) for end in ("after", "until"))
    where, bounds = "1 = 1", dict[str, Any]()
    while last := _run(f"SELECT {key} FROM {table} WHERE {where} ORDER BY {key} LIMIT 1 OFFSET {rows}", bounds).first():
        yield f"{where} AND ({key}) <= ({until})", bounds | {f"until_{n}": v for n, v in last._mapping.items()}
        where, bounds = f"({key}) > ({after})", {f"after_{name}": value for name, value in last._mapping.items()}
    yield where, bounds


def _field(column: str, *path: str) -> str:
    if _on_sqlite():
        return f"json_extract({column}, '$.{'.'.join(path)}')"
    return f"(CAST({column} AS json) #>> '{{{','.join(path)}}}')"


def _on_sqlite() -> bool:
    return op.get_bind().dialect.name == "sqlite"


def _run(statement: str, parameters: Any = None) -> Any:
    return op.get_bind().execute(sa.text(statement), parameters)
