"""Fills a database with runs in every state, and dumps it as `formats/<schema revision>.jsonl`.

Run `PYTHONPATH=tests python tests/promises/fill.py` once for each new schema revision. A released dump never changes.
An argument names another folder for the dump.
"""

import base64
import io
import json
import sys
import tempfile
from pathlib import Path

from alembic.script import ScriptDirectory

from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine.commands import gated_tasks, requests, runs, sealing, signals, steps
from orchestrator.engine.files import uploads
from orchestrator.engine.identity import api_keys
from orchestrator.engine.queries.audit import receipts
from orchestrator.store import schema
from orchestrator.store.tables import metadata
from support.engines import Bench, migrated_database
from support.families import call, children, cleaned_by, each, inline
from support.flows import edge, external, flow, gate, line, node, put, roles, sequence

PAY = put("pay", paid="{amount}")
BOTH = {"prompt": "Pay {amount}?", "approvers": roles("finance"), "mode": "all"}
SIGNING_KEY = "the key that signed the stored formats"


def fill(bench):
    """Returns what a test needs to carry on: each run's id by its workflow's, the time and a token."""
    first, _ = (bench.user(name, "finance") for name in ("first", "second"))
    started = {}

    def start(name, document, **options):
        started[name] = bench.start(document | {"name": name}, {"amount": 50}, **options)
        return started[name]

    start("succeeded", sequence(PAY))
    runs.cancel(bench.engine, bench.admin, start("cancelled", sequence(gate(), PAY)))
    bench.decide(start("rejected", sequence(gate(), PAY)), "reject")
    bench.decide(start("mid-quorum", sequence(gate(**BOTH), PAY)), by=first)
    bench.decide(start("edit-held", sequence(gate(**BOTH), PAY)), by=first, input={"amount": 60})
    ladder = {"reminders": [{"after_seconds": 60, "action": "remind"}], "deadline_seconds": 120}
    start("on-the-ladder", sequence(gate(**ladder, on_timeout="auto_approve"), PAY))
    start("mid-delay", sequence(node("wait", "delay", seconds=60), PAY))
    start("mid-join", flow([put("side", side=1), gate(), PAY], line("side", "pay") + line("review", "pay")))
    bench.decide(start("mid-loop", sequence(gate(), PAY, edges=[edge("review", "review", "rejected", 1)])), "reject")
    pinned = {"type": "payment", "amount": {"from_state": "amount"}}
    start("awaiting-a-verdict", sequence(external(subject_binding=pinned), PAY))
    composed = fill_composed(bench, start)
    asked = fill_asked(bench)
    start("mid-retry", sequence(PAY | {"config": PAY["config"] | {"retry": {"max_attempts": 2}}}), work=False)
    steps.finish(bench.engine, bench.claim(), steps.Outcome(error="The bank is busy"))
    start("mid-step", sequence(PAY), work=False)
    bench.claim()
    start("queued", sequence(PAY), work=False)
    token = api_keys.create(bench.engine, bench.admin, "second").token
    sealing.seal_all(bench.engine)
    proof = {"key": SIGNING_KEY, "receipt": receipts.last_token(bench.engine, started["rejected"])}
    return {"runs": started, "now": bench.now, "token": token, "composed": composed, "asked": asked, "proof": proof}


def fill_composed(bench, start):
    """Families, turns, signals and a schedule. Returns the gated children of the family."""
    items = each(inline(gate(), put("done", ok=True)), items="{things}")
    family = sequence(put("list", things=[1, 2]), call(inline(gate())), items, PAY, **cleaned_by(inline(put("tidy"))))
    root = start("mid-family", family)
    bench.decide(children(bench, root)[0])
    _, first_item, second_item = children(bench, root)
    bench.decide(first_item)

    start("holding-the-turn", sequence(gate(), PAY, concurrency={"key": "{amount}"}))
    waiting = bench.start("holding-the-turn", {"amount": 50})

    start("awaiting-a-signal", sequence(node("wait", "signal", name="signed", key="late"), PAY))
    start("before-its-signal", sequence(gate(), node("wait", "signal", name="signed", key="early"), PAY))
    signals.send(bench.engine, bench.user("adapter", "adapter"), "signed", "early", {"by": "Zoë"})

    hourly = {"cron": "0 * * * *", "time_zone": "UTC", "input": {"amount": 50}}
    bench.save(sequence(PAY, name="scheduled", schedules=[hourly]))
    return {"open_item": second_item, "waiting_for_a_turn": waiting}


def fill_asked(bench):
    """A request that holds a file, and a parked task. Returns their ids and the task's message."""
    file = uploads.begin(bench.engine, bench.admin, "invoice.pdf").read_from(io.BytesIO(b"%PDF-1.4 \xff\x00"))
    request = {"prompt": "Pay this?", "values": {"amount": 50}}
    with_file = ApprovalRequest.parse(request | {"values": {"amount": 50, "invoice": file}})
    request_id = requests.make(bench.engine, bench.admin, with_file).run_id
    task = {"name": "pay", "task_id": "t1", "message": "the message", "request": request, "holder": "a worker"}
    task |= {"retries": 0, "expires_at": None, "resent_run": None, "needs_approval": True, "max_recoveries": 1}
    parked = gated_tasks.claim(bench.engine, bench.admin, gated_tasks.Received(**task)).run_id
    bench.work()
    return {"request": request_id, "file": file, "parked": parked, "task": task}


def bytes_as_json(value):
    return {"$base64": base64.b64encode(value).decode()}


def write(folder):
    revision = ScriptDirectory.from_config(schema.config()).get_current_head()
    with tempfile.TemporaryDirectory() as directory, migrated_database("sqlite", directory) as database:
        lines = [fill(Bench(database, signing_key=SIGNING_KEY))]
        with database.connect() as connection:
            for table in metadata.sorted_tables:
                lines += [[table.name, dict(row)] for row in connection.execute(table.select()).mappings()]
    dump = folder / f"{revision}.jsonl"
    dump.write_text("".join(json.dumps(entry, default=bytes_as_json) + "\n" for entry in lines))


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("formats"))
