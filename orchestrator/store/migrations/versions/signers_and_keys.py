"""Names are compared in one Unicode form, keys expire, sessions end, gates stall, and requesters see their runs."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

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
    for batch in _batches("user_tags", "tag", "name"):
        for tag, name in batch:
            if (new := _retagged(tag)) != tag:
                _run("DELETE FROM user_tags WHERE tag = :tag AND name = :name", tag=tag, name=name)
                taken = _run("SELECT 1 FROM user_tags WHERE identity = :tag", tag=new).first()
                row = {"tag": new, "name": name, "identity": None if taken else new}
                _run("INSERT INTO user_tags VALUES (:tag, :name, :identity) ON CONFLICT DO NOTHING", **row)


def _retag_gates() -> None:
    for batch in _batches("gates", "run_id", "number", also="body, shut_out"):
        for run_id, number, body, shut_out in batch:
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
            _run(
                f"UPDATE gates SET body = :body, shut_out = :shut_out WHERE {this}", run_id=run_id, number=number, **row
            )


def _barred_by(tag: str) -> list[str]:
    """An `exclude` that gave "ann, bob" barred nobody. Now it bars each, unless the whole is a user's name."""
    whole = tag.removeprefix("user:")
    parts = [_address(part.strip()) for part in _PART.findall(whole) if part.strip()]
    if parts == [whole] or _run("SELECT 1 FROM user_tags WHERE tag = :tag", tag=tag).first():
        return [tag]
    return [tag, *map(_user_tag, parts)]


def _retag_audiences() -> None:
    for batch in _batches("inbox", "run_id", "entry", also="number, tag, opened_at, urgency"):
        for row in batch:
            if (tag := _retagged(row.tag)) != row.tag:
                _run("DELETE FROM inbox WHERE run_id = :run_id AND entry = :entry", run_id=row.run_id, entry=row.entry)
                _run(
                    "INSERT INTO inbox (run_id, entry, number, tag, opened_at, urgency) "
                    "VALUES (:run_id, :entry, :number, :tag, :opened_at, :urgency) ON CONFLICT DO NOTHING",
                    **row._asdict() | {"entry": f"{row.number} {tag}", "tag": tag},
                )
    for batch in _batches("asked", "run_id", "tag"):
        _add_audience([(run_id, _retagged(tag)) for run_id, tag in batch if _retagged(tag) != tag])


def _add_requesters() -> None:
    for batch in _batches("runs", "id", also="body"):
        found = [(run_id, json.loads(body)) for run_id, body in batch]
        named = [(run_id, name) for run_id, run in found for name in (run["started_by"], run["requested_by"]) if name]
        _add_audience([(run_id, f"own:{_user_tag(each)}") for run_id, name in named for each in {name, _address(name)}])


def _add_audience(pairs: list[tuple[str, str]]) -> None:
    if pairs:
        statement = sa.text("INSERT INTO asked (run_id, tag) VALUES (:run_id, :tag) ON CONFLICT DO NOTHING")
        op.get_bind().execute(statement, [{"run_id": run_id, "tag": tag} for run_id, tag in pairs])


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


def _batches(table: str, *key: str, also: str = "") -> Iterator[Sequence[Any]]:
    columns, after = ", ".join(key), ""
    last: dict[str, Any] = {}
    selected = f"{columns}, {also}" if also else columns
    while batch := _run(f"SELECT {selected} FROM {table} {after} ORDER BY {columns} LIMIT {_BATCH}", **last).all():
        yield batch
        after = f"WHERE ({columns}) > ({', '.join(f':{name}' for name in key)})"
        last = dict(zip(key, batch[-1], strict=False))


def _run(statement: str, **parameters: Any) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), parameters)


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
