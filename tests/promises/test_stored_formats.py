"""What a release stored opens whole in every later one, parked runs included."""

import base64
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData

from orchestrator.beat import lost_work
from orchestrator.engine.commands import gated_tasks, runs, signals, workflows
from orchestrator.engine.files import downloads
from orchestrator.engine.identity import access
from orchestrator.engine.queries.filters import Filter
from orchestrator.engine.queries.runs import answers, run_queries
from orchestrator.store import schema
from orchestrator.store.database import Database
from support import proof
from support.docs import ROOT, example, examples
from support.engines import Bench, empty_database, missing
from support.families import children

DUMPS = sorted(Path(__file__).with_name("formats").glob("*.jsonl"))


class Reopened(Bench):
    def user(self, name, *roles):
        return access.acting_as(self.engine, name)


def bytes_from_json(value):
    return base64.b64decode(value["$base64"]) if value.keys() == {"$base64"} else value


def load(dump, url):
    """Into the schema of the dump's own day."""
    facts, *rows = (json.loads(line, object_hook=bytes_from_json) for line in dump.read_text().splitlines())
    with closing(Database(url)) as database:
        schema.upgrade(database, dump.stem)
        with database.transaction() as connection:
            tables = MetaData()
            tables.reflect(connection)
            for table, row in rows:
                connection.execute(tables.tables[table].insert(), row)
    return facts


def upgrade_and_finish(url, facts):
    with closing(Database(url)) as database:
        schema.upgrade(database)
        settings = {"signing_key": facts["proof"]["key"]} if "proof" in facts else {}
        bench, ids = Reopened(database, **settings), facts["runs"]
        bench.now = facts["now"]
        second = access.authenticate(bench.engine, facts["token"])
        assert bench.run(ids["mid-quorum"]).pending_gate.eligible == ["second"]
        assert bench.run(ids["edit-held"]).pending_gate.prompt == "Pay 60?"
        found = run_queries.runs(bench.engine, bench.admin, wanted=Filter("pay 60 50")).items
        assert ids["edit-held"] in [run.id for run in found] and ids["mid-quorum"] not in [run.id for run in found]

        runs.resume(bench.engine, bench.admin, ids["rejected"])
        for name in ("rejected", "mid-join"):
            bench.decide(ids[name])
        for name in ("mid-quorum", "edit-held"):
            bench.decide(ids[name], by=second)
        bench.decide(ids["mid-loop"], "reject")
        verdict = {"result": "passed", "poll_id": "1", "source": "ci", "subject": {"type": "payment", "amount": 50}}
        bench.decide(ids["awaiting-a-verdict"], "report", node_id="ci", by=access.Caller.system("test"), **verdict)
        if "composed" in facts:
            finish_composed(bench, ids, **facts["composed"])
        if "asked" in facts:
            finish_asked(bench, **facts["asked"])
        for _ in range(15):
            bench.advance(10)
        for marker in bench.broker.markers:
            lost_work.resend(bench.engine, *marker)
        bench.work()

        ended = {name: bench.run(run_id) for name, run_id in ids.items()}
        assert ended.pop("cancelled").status == "cancelled"
        assert ended.pop("mid-loop").error_code == "loop_exhausted"
        assert {name: (run.output or {}).get("paid") for name, run in ended.items()} == dict.fromkeys(ended, 50) | {
            "edit-held": 60
        }
        assert len(bench.events(ids["on-the-ladder"], "gate_reminded")) == 1
        document = workflows.get(bench.engine, bench.admin, "mid-quorum").definition
        assert not workflows.save(bench.engine, bench.admin, document).created
        if "composed" in facts:
            bench.advance(3_600 - 150)
            [scheduled] = run_queries.runs(bench.engine, bench.admin, workflow_id="scheduled").items
            assert bench.run(scheduled.id).output["paid"] == 50
        if "proof" in facts:
            check_proof(bench, ids["rejected"], facts["proof"]["receipt"])


def finish_composed(bench, ids, open_item, waiting_for_a_turn):
    bench.decide(open_item)
    called_items_and_clean_up = children(bench, ids["mid-family"])
    assert [bench.run(child).status for child in called_items_and_clean_up] == ["success"] * 4

    assert bench.run(waiting_for_a_turn).pending_gate is None
    bench.decide(ids["holding-the-turn"])
    bench.decide(waiting_for_a_turn)
    assert bench.run(waiting_for_a_turn).output["paid"] == 50

    sent = signals.send(bench.engine, bench.user("adapter"), "signed", "late")
    assert sent.run_id == ids["awaiting-a-signal"]
    bench.decide(ids["before-its-signal"])
    assert bench.run(ids["before-its-signal"]).output["wait"] == {"by": "Zoë"}


def finish_asked(bench, request, file, parked, task):
    assert bench.run(request).pending_gate.prompt == "Pay this?"
    bench.decide(request)
    answer = answers.answer(bench.engine, bench.admin, request)
    assert (answer.approved, answer.values) == (True, {"amount": 50, "invoice": file})
    found = downloads.find(bench.engine, bench.admin, request, file["$file"])
    assert b"".join(downloads.chunks(bench.engine, found)) == b"%PDF-1.4 \xff\x00"

    bench.decide(parked)
    [due] = gated_tasks.lease(bench.engine, bench.admin, [task["name"]])
    assert (due.run_id, due.message) == (parked, task["message"])
    claim = gated_tasks.claim(bench.engine, bench.admin, gated_tasks.Received(**task))
    assert (claim.verdict, claim.run_id, claim.answer.approved) == ("answered", parked, True)


def check_proof(bench, resumed_run, old_receipt):
    assert proof.tokens(bench, resumed_run)[0] == old_receipt
    assert [claims["approved"] for claims in proof.claims(bench, resumed_run)] == [False, True]
    assert proof.seal(bench)
    proof.verify_trail(bench)  # Raises unless the old seals still hold, and the new ones follow them.


def test_the_newest_schema_has_a_dump():
    assert DUMPS[-1].stem == ScriptDirectory.from_config(schema.config()).get_current_head()


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_its_runs_finish_after_an_upgrade(dump, kind, tmp_path):
    with empty_database(kind, tmp_path) as url:
        upgrade_and_finish(url, load(dump, url))


@pytest.fixture(scope="module")
def todays_dump(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    subprocess.run([sys.executable, Path(__file__).with_name("fill.py"), folder], env=env, check=True)
    [dump] = folder.iterdir()
    return dump


def test_runs_finish_from_a_dump_made_today(todays_dump, tmp_path):
    with empty_database("sqlite", tmp_path) as url:
        upgrade_and_finish(url, load(todays_dump, url))


def test_runs_finish_from_a_backup_made_as_the_docs_say(tmp_path):
    if not shutil.which("pg_dump"):
        missing("pg_dump")
    backup, restore = examples("back-up-a-fleet", "restore-a-fleet")
    with empty_database("postgresql", tmp_path) as old, empty_database("postgresql", tmp_path) as new:
        facts = load(DUMPS[0], old)
        for script, url in [(backup, old), (restore, new)]:
            environment = os.environ | {"ORCHESTRATOR_DATABASE_URL": url}
            subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, check=True)
        upgrade_and_finish(new, facts)


def test_runs_finish_from_a_copy_of_devs_directory(tmp_path):
    (tmp_path / ".orchestrator").mkdir()
    facts = load(DUMPS[0], f"sqlite:///{tmp_path}/.orchestrator/orchestrator.db")
    subprocess.run(["sh", "-ec", example("back-up-dev")], cwd=tmp_path, check=True)
    upgrade_and_finish(f"sqlite:///{tmp_path}/orchestrator-backup/orchestrator.db", facts)
