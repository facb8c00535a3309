"""Fills a database with runs in every state, and dumps it as `formats/<schema revision>.jsonl`.

Run `PYTHONPATH=tests python tests/promises/fill.py` once for each new schema revision. A released dump never changes.
"""

import json
import tempfile
from pathlib import Path

from alembic.script import ScriptDirectory

from orchestrator.engine.commands import runs, steps
from orchestrator.engine.identity import users
from orchestrator.store import schema
from orchestrator.store.tables import metadata
from support.engines import Bench, migrated_database
from support.flows import edge, external, flow, gate, line, node, put, roles, sequence

PAY = put("pay", paid="{amount}")
BOTH = {"prompt": "Pay {amount}?", "approvers": roles("finance"), "mode": "all"}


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
    start("mid-retry", sequence(PAY | {"config": PAY["config"] | {"retry": {"max_attempts": 2}}}), work=False)
    steps.finish(bench.engine, bench.claim(), steps.Outcome(error="The bank is busy"))
    start("mid-step", sequence(PAY), work=False)
    bench.claim()
    start("queued", sequence(PAY), work=False)
    return {"runs": started, "now": bench.now, "token": users.create_key(bench.engine, bench.admin, "second").token}


def main():
    revision = ScriptDirectory.from_config(schema.config()).get_current_head()
    with tempfile.TemporaryDirectory() as directory, migrated_database("sqlite", directory) as database:
        lines = [fill(Bench(database))]
        with database.connect() as connection:
            for table in metadata.sorted_tables:
                lines += [[table.name, dict(row)] for row in connection.execute(table.select()).mappings()]
    dump = Path(__file__).with_name("formats") / f"{revision}.jsonl"
    dump.write_text("".join(json.dumps(each) + "\n" for each in lines))


if __name__ == "__main__":
    main()
