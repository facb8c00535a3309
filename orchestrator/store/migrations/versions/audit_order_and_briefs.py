"""Put the audit trail in order, and store short forms of large events and steps."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

from orchestrator.store.migrations.backfill import json_text, on_sqlite, progress, ranges, run, within

revision = "0003"
down_revision = "0002"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_KEYS = {"events": ("run_id", "seq"), "changes": ("id",), "receipts": ("run_id", "seq"), "steps": ("run_id", "number")}
_LISTED = ("events", "changes", "receipts")
_ROWS_AT_ONCE = 10_000
_BRIEFS_AT_ONCE = 200
_RANDOM_TEXT = {"sqlite": "hex(randomblob(16))", "postgresql": "replace(gen_random_uuid()::text, '-', '')"}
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
    for table in _LISTED:  # Seals need it, in 0010. Filling it in here spares a second rewrite of every row.
        op.add_column(table, sa.Column("salt", sa.Text()))
    op.drop_index("events_by_time", "events")
    op.drop_index("changes_by_time", "changes")

    _fill_briefs("events", _TEXT_BYTES, _brief_event)
    _fill_briefs("steps", _SMALL_STEP_BYTES, lambda step: step | {"input": None, "output": None, "subject": None})
    _fill_columns()

    progress().say("  Building indexes")
    for table in _LISTED:
        _index(f"{table}_in_order", table, ["listed_at", *_KEYS[table]], "listed_at IS NOT NULL")
        _index(f"{table}_unlisted", table, ["at"], "listed_at IS NULL")
    _index("events_remarks", "events", ["run_id", "remark_on", "seq"], "remark_on IS NOT NULL")
    _index("changes_disabling", "changes", ["disabled_user", "at"], "disabled_user IS NOT NULL")


def _index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where))


def _fill_columns() -> None:
    """Every row is listed at its own time, so a cursor from before the upgrade means the same place after it."""
    kind, node = json_text("body", "kind"), json_text("body", "node_id")
    remark_on = f"""CASE {kind}
        WHEN 'gate_commented' THEN {node} WHEN 'gate_reassigned' THEN {node} WHEN 'gate_withdrawn' THEN {node}
        WHEN 'gate_voted' THEN CASE WHEN {json_text("body", "data", "reason")} IS NOT NULL THEN {node} END END"""
    disables = f"kind = 'user_changed' AND {json_text('data', 'disabled')} IN ('true', '1')"
    salt = _RANDOM_TEXT[op.get_bind().dialect.name]
    for what, table, more in [
        ("Events", "events", f", kind = {kind}, remark_on = {remark_on}"),
        ("Changes", "changes", f", disabled_user = CASE WHEN {disables} THEN {json_text('data', 'user')} END"),
        ("Decisions", "receipts", ""),
    ]:
        key = _KEYS[table][0]
        for bounds in ranges(what, table, key, _ROWS_AT_ONCE):
            run(f"UPDATE {table} SET listed_at = at, salt = {salt}{more} WHERE {within(key)}", bounds)
    latest = " UNION ALL ".join(f"SELECT max(at) AS at FROM {table}" for table in _LISTED)
    if (at := run(f"SELECT max(at) FROM ({latest}) AS latest").scalar()) is not None:
        run("INSERT INTO gauges (name, value) VALUES ('audit_listed_until', :at)", {"at": at})


def _fill_briefs(table: str, larger_than: int, brief_of: Callable[[dict[str, Any]], dict[str, Any] | None]) -> None:
    size = "length(CAST(body AS blob))" if on_sqlite() else "octet_length(body)"
    number = _KEYS[table][1]
    this = f"run_id = :run_id AND {number} = :number"
    # A very large body is read by itself, so that memory holds at most one.
    large = f"""SELECT run_id, {number}, CASE WHEN {size} <= {_TEXT_BYTES} THEN body END FROM {table}
        WHERE {within("run_id")} AND (run_id, {number}) > (:after_run, :after_number) AND {size} > {larger_than}
        ORDER BY run_id, {number} LIMIT {_BRIEFS_AT_ONCE}"""
    for bounds in ranges(f"Looking for large {table}", table, "run_id", _ROWS_AT_ONCE):
        last = {"after_run": bounds["after"], "after_number": 0}
        while found := run(large, bounds | last).all():
            briefs = []
            for run_id, key, body in found:
                row = {"run_id": run_id, "number": key}
                whole = json.loads(body or run(f"SELECT body FROM {table} WHERE {this}", row).scalar_one())
                if brief := brief_of(whole):
                    briefs.append(row | {"brief": json.dumps(brief, ensure_ascii=False, separators=(",", ":"))})
                    if body is None:
                        run(f"UPDATE {table} SET brief = :brief WHERE {this}", briefs.pop())
            if briefs:
                run(f"UPDATE {table} SET brief = :brief WHERE {this}", briefs)
            last = {"after_run": found[-1][0], "after_number": found[-1][1]}


def _brief_event(event: dict[str, Any]) -> dict[str, Any] | None:
    data = event["data"]
    texts = {name: data[name].encode() for name in ("text", "reason") if isinstance(data.get(name), str)}
    cut = {name: text[:_TEXT_BYTES].decode(errors="ignore") for name, text in texts.items() if text[_TEXT_BYTES:]}
    return event | {"data": data | cut | {"truncated": True}} if cut else None
