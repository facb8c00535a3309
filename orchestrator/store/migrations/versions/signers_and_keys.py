"""Compare names in one Unicode form, let requesters see their runs, and let keys and sessions expire."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from orchestrator.store.migrations.backfill import insert, json_text, on_sqlite, ranges, run, within

revision = "0004"
down_revision = "0003"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_BATCH = 1_000

# These copy the rules of this release for reading a name, so that later ones do not change the migration.
_PART = re.compile(r'(?:"[^"\n]*"(?=\s*<)|[^,;\r\n，；、])+')
_IN_ANGLE_BRACKETS = re.compile(r"[^<>]*<\s*([^<>@\s]+@[^<>@\s]+)\s*>\s*")


def upgrade() -> None:
    op.add_column("keys", sa.Column("expires_at", sa.Double()))
    op.add_column("keys", sa.Column("last_used_at", sa.Double()))
    op.add_column("gates", sa.Column("stalled", sa.Boolean(), nullable=False, server_default=sa.false()))
    stalled = sa.text("stalled")
    op.create_index(
        "gates_stalled", "gates", ["opened_at", "run_id", "number"], postgresql_where=stalled, sqlite_where=stalled
    )
    op.create_table(
        "ended_sessions", sa.Column("id", Id, primary_key=True), sa.Column("expires_at", sa.Double(), nullable=False)
    )
    op.create_index("ended_sessions_by_expiry", "ended_sessions", ["expires_at"])
    op.create_table(
        "recounts",
        sa.Column("tag", Id, primary_key=True),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("after", sa.Text()),
        sa.Column("again", sa.Boolean(), nullable=False),
    )
    _retag_users()
    _retag_gates()
    _retag_audiences()
    _add_requesters()
    # Beat then finds the parked gates that too few can sign.
    op.execute("INSERT INTO recounts SELECT 'all', 0, 0, NULL, false WHERE EXISTS (SELECT 1 FROM gates)")


def _retag_users() -> None:
    """Two users who now share a tag both keep it, but only one holds it as the unique `identity`."""
    for tag, name in _rows("Names", "user_tags", "tag", "tag, name", _beyond_ascii("tag")):
        if (new := _retagged(tag)) != tag:
            run("DELETE FROM user_tags WHERE tag = :tag AND name = :name", {"tag": tag, "name": name})
            taken = run("SELECT 1 FROM user_tags WHERE identity = :tag", {"tag": new}).first()
            insert("user_tags", [{"tag": new, "name": name, "identity": None if taken else new}])


def _retag_gates() -> None:
    for run_id, number, body, shut_out in _rows("Open gates", "gates", "run_id", "run_id, number, body, shut_out"):
        gate = json.loads(body)
        for panel in gate["panels"].values():
            for field in ("approvers", "fallbacks"):
                panel[field] = list(dict.fromkeys(map(_retagged, panel[field])))
        barred = {each for tag in gate["barred"] for each in _barred_by(_retagged(tag))}
        if gate == json.loads(body) and barred == set(gate["barred"]) and shut_out.isascii():
            continue
        gate["barred"] = sorted(barred)
        row = {"body": _dumps(gate), "shut_out": _dumps(sorted({*barred, *map(_retagged, json.loads(shut_out))}))}
        this = "run_id = :run_id AND number = :number"
        run(
            f"UPDATE gates SET body = :body, shut_out = :shut_out WHERE {this}",
            row | {"run_id": run_id, "number": number},
        )


def _barred_by(tag: str) -> list[str]:
    """An `exclude` that gave "ann, bob" barred nobody. Now it bars each, unless the whole is a user's name."""
    whole = tag.removeprefix("user:")
    parts = [_address(part.strip()) for part in _PART.findall(whole) if part.strip()]
    if parts == [whole] or run("SELECT 1 FROM user_tags WHERE tag = :tag", {"tag": tag}).first():
        return [tag]
    return [tag, *map(_user_tag, parts)]


def _retag_audiences() -> None:
    columns = "run_id, entry, number, tag, opened_at, urgency"
    for row in _rows("Inbox entries", "inbox", "run_id", columns, _beyond_ascii("tag")):
        if (tag := _retagged(row.tag)) != row.tag:
            run("DELETE FROM inbox WHERE run_id = :run_id AND entry = :entry", row._asdict())
            insert("inbox", [row._asdict() | {"entry": f"{row.number} {tag}", "tag": tag}])
    for run_id, tag in _rows("Names that gates asked", "asked", "run_id", "run_id, tag", _beyond_ascii("tag")):
        if (new := _retagged(tag)) != tag:
            insert("asked", [{"run_id": run_id, "tag": new}])


def _add_requesters() -> None:
    names = f"{json_text('body', 'started_by')}, {json_text('body', 'requested_by')}"
    for bounds in ranges("Runs", "runs", "id", _BATCH):
        found = run(f"SELECT id, {names} FROM runs WHERE {within('id')}", bounds).all()
        named = [(run_id, each) for run_id, *both in found for name in both if name for each in {name, _address(name)}]
        insert("asked", [{"run_id": run_id, "tag": f"own:{_user_tag(name)}"} for run_id, name in named])


def _retagged(tag: str) -> str:
    for prefix in ("", "for:"):
        if tag.startswith(f"{prefix}user:") and not tag.isascii():
            return prefix + _user_tag(tag.removeprefix(f"{prefix}user:"))
    return tag


def _user_tag(name: str) -> str:
    plain = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold()).strip()
    return f"user:{plain if len(plain) <= 600 else hashlib.sha256(plain.encode()).hexdigest()}"


def _address(text: str) -> str:
    found = _IN_ANGLE_BRACKETS.fullmatch(text)
    return found[1] if found else text


def _rows(what: str, table: str, key: str, columns: str, wanted: str = "TRUE") -> Iterator[Any]:
    """In the order of the primary key, which is the first two of the `columns`."""
    for bounds in ranges(what, table, key, _BATCH):
        yield from run(f"SELECT {columns} FROM {table} WHERE {within(key)} AND {wanted} ORDER BY 1, 2", bounds).all()


def _beyond_ascii(column: str) -> str:
    return f"{column} GLOB '*[^ -~]*'" if on_sqlite() else f"{column} ~ '[^ -~]'"


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
