"""Index every run for search.

The rules for words are repeated here as they were on this day, so that later changes cannot alter this migration.
"""

import hashlib
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from alembic import op

from orchestrator.store.migrations.backfill import insert, on_sqlite, progress, ranges, run, within

revision = "0006"
down_revision = "0005"

_RUNS_PER_BATCH = 500
# Inputs and events up to this size are read with their batch, and larger ones one at a time.
_INLINE_CHARACTERS = 20_000
_SEARCHED_CHARACTERS = 200_000
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_MARKS = re.compile("[\u0300-\u036f\xad\u200b-\u200f\u2060\ufeff]")
_DECORATION = re.compile(r"(?<=\d),(?=\d{3}(?!\d))|(?<=\d)\.0{1,9}(?!\d)|(?<=\.\d)0{1,9}(?!\d)|(?<=\.\d\d)0{1,9}(?!\d)")
_ADD = "INSERT INTO search_index VALUES (new.run_id, new.words);"
_REMOVE = """DELETE FROM search_index WHERE search_index MATCH '"' || old.run_id || '"' AND run_id = old.run_id;"""


def upgrade() -> None:
    run_id = sa.Column("run_id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), primary_key=True)
    op.create_table("search_words", run_id, sa.Column("words", sa.Text(), nullable=False))
    op.create_index("receipts_by_person", "receipts", ["person", "run_id"])
    for bounds in ranges("Runs", "runs", "id", _RUNS_PER_BATCH):
        insert("search_words", _words_of_runs(bounds))
    progress().say("  Building the index")
    if not on_sqlite():
        op.execute(
            "CREATE INDEX search_words_by_word ON search_words USING gin (string_to_array(btrim(words), ' ')) "
            "WITH (gin_pending_list_limit = 512)"
        )
        return
    op.execute(
        "CREATE VIRTUAL TABLE search_index "
        "USING fts5(run_id UNINDEXED, words, tokenize=ascii, detail=none, columnsize=0)"
    )
    op.execute("INSERT INTO search_index SELECT run_id, words FROM search_words")
    op.execute(f"CREATE TRIGGER search_words_added AFTER INSERT ON search_words BEGIN {_ADD} END")
    op.execute(f"CREATE TRIGGER search_words_changed AFTER UPDATE ON search_words BEGIN {_REMOVE} {_ADD} END")
    op.execute(f"CREATE TRIGGER search_words_removed AFTER DELETE ON search_words BEGIN {_REMOVE} END")


def _words_of_runs(bounds: dict[str, str]) -> list[dict[str, str]]:
    def small(column: str) -> str:
        return f"CASE WHEN length({column}) <= {_INLINE_CHARACTERS} THEN {column} END"

    inputs = dict(run(f"SELECT run_id, {small('input')} FROM starts WHERE {within('run_id')}", bounds).all())
    opened = defaultdict(list)
    events = f"SELECT run_id, seq, {small('body')} FROM events WHERE {within('run_id')} AND kind = 'gate_opened'"
    for run_id, seq, body in run(events, bounds).all():
        opened[run_id].append((seq, body))
    found = []
    for run_id, body in run(f"SELECT id, body FROM runs WHERE {within('id')}", bounds).all():
        header = json.loads(body)
        given = inputs.get(run_id) or run("SELECT input FROM starts WHERE run_id = :id", {"id": run_id}).scalar()
        texts = [*_texts(json.loads(given or "{}")), header.get("title") or ""]
        for seq, inline in opened[run_id]:
            whole = "SELECT body FROM events WHERE run_id = :id AND seq = :seq"
            event = json.loads(inline or run(whole, {"id": run_id, "seq": seq}).scalar_one())
            texts.append(event["data"]["prompt"][:_SEARCHED_CHARACTERS])
        users = [_user(header[field]) for field in ("started_by", "requested_by") if header.get(field)]
        words = dict.fromkeys([run_id, run_id[-6:], *users, *_words(texts)])
        found.append({"run_id": run_id, "words": f" {' '.join(words)} "})
    return found


def _user(identity: str) -> str:
    return "§" + hashlib.sha256(unicodedata.normalize("NFKC", identity).strip().casefold().encode()).hexdigest()[:16]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
    elif isinstance(value, str):
        yield value
    elif type(value) in (int, float):
        yield f"{Decimal(repr(value)):f}"


def _words(texts: list[str]) -> list[str]:
    text = " ".join(sorted(texts, key=len))[:_SEARCHED_CHARACTERS]
    text = unicodedata.normalize("NFC", _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold()))
    return [word[:64] for word in _WORD.findall(f"{text} {_DECORATION.sub('', text)}")]
