"""Users and gates stored before names were compared in one Unicode form."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import MetaData

from orchestrator.beat import recounts
from orchestrator.cli.processes import shared_names
from orchestrator.engine.identity import access, users
from orchestrator.engine.queries.gates import approvals
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import Conflict, NotEligible
from orchestrator.store import schema
from orchestrator.store.database import Database
from support.engines import Bench, empty_database

COMPOSED, DECOMPOSED = "zo\u00eb", "zoe\u0308"
FACTS, *ROWS = map(json.loads, (Path(__file__).with_name("formats") / "0002.jsonl").read_text().splitlines())
RUN = FACTS["runs"]["mid-quorum"]


class Reopened(Bench):
    def user(self, name, *roles):
        return access.acting_as(self.engine, name)


@pytest.fixture(params=["sqlite", "postgresql"])
def upgraded(request, tmp_path):
    """Gives a function that loads the dump with further users and changes to one run and its gate, and upgrades."""
    with empty_database(request.param, tmp_path) as url, closing(Database(url)) as database:

        def upgrade(names, *, run=None, gate=None):
            schema.upgrade(database, "0002")
            rows = [(table, dict(row)) for table, row in ROWS]
            for name in names:
                tag = f"user:{name}"
                rows += [("users", {"name": name, "body": json.dumps({"name": name})})]
                rows += [("user_tags", {"tag": tag, "name": name, "identity": tag})]
            for table, row in list(rows):
                if table in ("runs", "gates") and RUN in (row.get("id"), row.get("run_id")):
                    row["body"] = json.dumps(json.loads(row["body"]) | ((run if table == "runs" else gate) or {}))
                    for tag in (gate or {}).get("panels", {}).get("0", {}).get("approvers", []) * (table == "gates"):
                        place = {name: row[name] for name in ("run_id", "number", "opened_at", "urgency")}
                        rows += [("inbox", place | {"entry": f"{row['number']} {tag}", "tag": tag})]
                        rows += [("asked", {"run_id": RUN, "tag": tag})]
            with database.transaction() as connection:
                tables = MetaData()
                tables.reflect(connection)
                for table, row in rows:
                    connection.execute(tables.tables[table].insert(), row)
            schema.upgrade(database)
            bench = Reopened(database)
            bench.now = FACTS["now"]
            return bench

        yield upgrade


def test_a_user_stored_in_another_form_still_signs_their_parked_gate(upgraded):
    panels = {"0": {"approvers": [f"user:{DECOMPOSED}"], "fallbacks": [], "needed": 2}}
    bench = upgraded([DECOMPOSED, "rita"], run={"requested_by": "Rita"}, gate={"panels": panels})
    zoe = bench.user(COMPOSED)
    assert approvals.listed(bench.engine, zoe, lambda each: each.run.id, mine=True).items == [RUN]
    assert [run.id for run in run_queries.runs(bench.engine, bench.user("rita")).items] == [RUN]
    assert bench.decide(RUN, by=zoe).record.closed_gate


def test_users_who_now_collide_are_named_and_keep_working(upgraded, capsys):
    bench = upgraded([DECOMPOSED, COMPOSED], gate={"barred": ["user:nobody, second"]})
    shared_names.warn(bench.engine.database)
    warning = capsys.readouterr().err
    assert all(ascii(name) in warning for name in (COMPOSED, DECOMPOSED))
    for name in (COMPOSED, DECOMPOSED):
        assert bench.user(name).user.name == name
        assert users.change(bench.engine, bench.admin, name, {"roles": ["viewer"]}).name == name
    with pytest.raises(Conflict):
        users.change(bench.engine, bench.admin, "second", {"aliases": [COMPOSED.upper()]})

    # A list that barred nobody now bars each part, and that leaves this gate short.
    with pytest.raises(NotEligible, match="excluded"):
        bench.decide(RUN, by=bench.user("second"))
    recounts.count_again(bench.engine)
    assert bench.run(RUN).pending_gate.stalled
