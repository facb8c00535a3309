"""The columns of schema 0003 are filled for what the first release stored, just as a command fills them."""

from contextlib import closing

import pytest
from sqlalchemy import text

from orchestrator.core.run import Event, Run, Step
from orchestrator.store import rows, schema, tables
from orchestrator.store.audit import audit_order
from orchestrator.store.database import Database
from orchestrator.store.gates import gate_endings
from orchestrator_client import values
from support.engines import empty_database

RUN = Run("run", "flow", 1, 0)
LONG = "é" * 100_000
SAID = [
    ("gate_commented", {"text": "Why?"}),
    ("gate_commented", {"text": f"a{LONG}"}),
    ("gate_voted", {"approved": True}),
    ("gate_voted", {"approved": True, "reason": LONG, "input": {"n": 10**30}}),
    ("gate_voted", {"approved": True, "input": {"reason": LONG}}),
    ("step_failed", {"error": '"kind":"gate_commented"'}),
    *[("step_succeeded", {})] * 450,
    ("gate_reassigned", {"reason": LONG}),
]
EVENTS = [Event(seq, kind, 100.0 + seq, None, None, "review", 1, data) for seq, (kind, data) in enumerate(SAID, 1)]
STEPS = [Step(n, "work", "success", {"in": 1}, {"out": "é" * size}) for n, size in enumerate([1, 600, 10**5], 1)]
CHANGES = [
    ("user_changed", {"user": "ann", "disabled": True}),
    ("user_changed", {"user": "bob", "disabled": False, "aliases": ['"disabled":true']}),
    ("key_created", {"user": "cy"}),
]


@pytest.fixture(params=["sqlite", "postgresql"])
def upgraded(request, tmp_path):
    with empty_database(request.param, tmp_path) as url, closing(Database(url)) as database:
        schema.upgrade(database, "0002")
        changes = [
            {"id": n, "kind": kind, "data": values.dumps(data)} for n, (kind, data) in zip("abc", CHANGES, strict=True)
        ]
        with database.transaction() as connection:
            for statement, stored in {
                "events VALUES (:run_id, :seq, :at, :body)": [rows.event_row(RUN, each) for each in EVENTS],
                "steps VALUES (:run_id, :number, :body)": [rows.step_row(RUN, each) for each in STEPS],
                "changes VALUES (:id, 50, :kind, 'admin', NULL, :data)": changes,
            }.items():
                connection.execute(text(f"INSERT INTO {statement}"), stored)
        schema.upgrade(database)
        yield database


def parsed(row):
    return {**row, "brief": row["brief"] and values.loads(row["brief"])}


def test_old_rows_get_their_columns_and_a_late_one_is_listed_after_them(upgraded):
    with upgraded.connect() as connection:
        events = [dict(row) for row in connection.execute(tables.events.select().order_by("seq")).mappings()]
        assert len({row.pop("salt") for row in events} - {None}) == len(EVENTS)
        assert list(map(parsed, events)) == [parsed(rows.event_row(RUN, e) | {"listed_at": e.at}) for e in EVENTS]
        steps = connection.execute(tables.steps.select().order_by("number")).mappings().all()
        assert list(map(parsed, steps)) == [parsed(rows.step_row(RUN, step)) for step in STEPS]
        assert [name for name in ("ann", "bob", "cy") if gate_endings.user_disabled_since(connection, name, 0)] == [
            "ann"
        ]
        connection.execute(tables.events.insert(), rows.event_row(RUN, EVENTS[0]) | {"run_id": "late"})
    assert audit_order.catch_up(upgraded) == 1
    with upgraded.connect() as connection:
        assert connection.scalar(text("SELECT listed_at FROM events WHERE run_id = 'late'")) > EVENTS[-1].at
