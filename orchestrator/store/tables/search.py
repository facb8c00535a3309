"""The words by which each run is found, under each database's own inverted index."""

from sqlalchemy import DDL, Index, Table, event, text

from orchestrator.store.tables.columns import key, metadata, required

# `words` has a space on each side of every word.
search_words = Table(
    "search_words",
    metadata,
    key("run_id"),
    required("words"),
    # A short pending list, because every search reads all of it, and the start that fills it has to merge it.
    Index(
        "search_words_by_word",
        text("string_to_array(btrim(words), ' ')"),
        postgresql_using="gin",
        postgresql_with={"gin_pending_list_limit": 512},
    ).ddl_if(dialect="postgresql"),
)

# SQLite's full-text index is a table of its own, which triggers keep in step. It cannot refer to rows by their rowid,
# which VACUUM may change, so it finds a run's entry by the run's id, which is always one of the words.
FULL_TEXT = "search_index"
_ADD = f"INSERT INTO {FULL_TEXT} VALUES (new.run_id, new.words);"
_REMOVE = f"""DELETE FROM {FULL_TEXT} WHERE {FULL_TEXT} MATCH '"' || old.run_id || '"' AND run_id = old.run_id;"""
for _statement in [
    f"CREATE VIRTUAL TABLE {FULL_TEXT} USING fts5(run_id UNINDEXED, words, tokenize=ascii, detail=none, columnsize=0)",
    f"CREATE TRIGGER search_words_added AFTER INSERT ON search_words BEGIN {_ADD} END",
    f"CREATE TRIGGER search_words_changed AFTER UPDATE ON search_words BEGIN {_REMOVE} {_ADD} END",
    f"CREATE TRIGGER search_words_removed AFTER DELETE ON search_words BEGIN {_REMOVE} END",
]:
    event.listen(search_words, "after_create", DDL(_statement).execute_if(dialect="sqlite"))  # type: ignore[no-untyped-call]
event.listen(search_words, "after_drop", DDL(f"DROP TABLE {FULL_TEXT}").execute_if(dialect="sqlite"))  # type: ignore[no-untyped-call]
