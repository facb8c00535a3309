"""One run in the database: fetched as far as a command asks for it, and saved as what the command changed."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import Any

from sqlalchemy import Connection, Table

from orchestrator.core import visibility
from orchestrator.core.gates.records import Gate
from orchestrator.core.run import Run, Work
from orchestrator.core.tracked import Tracked, Value
from orchestrator.core.turn import Records, Turn
from orchestrator.store import driver_sql, rows, tables
from orchestrator.store.composition import run_commands
from orchestrator.store.gates import insight_rows
from orchestrator.store.lists import search_words
from orchestrator.store.runs.batch import Batch
from orchestrator.store.runs.row_sources import Input, Reader, Rows
from orchestrator_client import values

# Reading a state this small whole costs less than a second round trip.
SMALL_STATE_BYTES = 2_048
# Runs that are changed together are all in memory at once.
_LOCK_MANY = "SELECT id FROM runs WHERE id = ANY(:ids) AND state_bytes <= 65536 FOR UPDATE SKIP LOCKED"


class StoredRun:
    def __init__(self, run: Run) -> None:
        self.records, self.reader = Records(run), Reader(run.id)
        # The body of the work that was loaded with the run.
        self.work_as_read: str | None = None
        self._indexed_title = run.title

    @classmethod
    def load(cls, connection: Connection, run_id: str, number: int = 0, *, lock: bool = False) -> "StoredRun | None":
        """Also fetches the rows that the command probably needs, such as the work with that number or an open gate."""
        first_rows = driver_sql.run(connection, _first_rows(bool(number), lock), {"id": run_id, "number": number})
        return cls.of_rows(connection, first_rows, locked=lock)

    @classmethod
    def lock_many(cls, connection: Connection, run_ids: list[str]) -> list["StoredRun"]:
        """On PostgreSQL, in a transaction. It leaves out runs that somebody else has locked, and large ones."""
        locked = [run_id for (run_id,) in driver_sql.run(connection, _LOCK_MANY, {"ids": run_ids})]
        by_run = defaultdict(list)
        for run_id, *row in driver_sql.run(connection, _first_rows_of_many(), {"ids": locked}):
            by_run[run_id].append(row)
        # The rows were read after the locks were granted, so none is from before a wait.
        return [stored for each in by_run.values() if (stored := cls.of_rows(connection, each, locked=False))]

    @classmethod
    def of_rows(cls, connection: Connection, first_rows: list[Any], *, locked: bool) -> "StoredRun | None":
        """From rows of kind, key and body, as `_first_rows` selects them."""
        found: dict[str, dict[Any, str]] = defaultdict(dict)
        for kind, key, body in first_rows:
            found[kind][key] = body
        if not found:
            return None
        [(revision, body)] = found["run"].items()
        stored = cls(rows.run_of((body, int(revision))))
        records, run, reader = stored.records, stored.records.run, stored.reader
        reader.connection, stored.work_as_read = connection, found["work"].get(None)
        records.state = Tracked(Rows(reader, tables.state, values.loads))
        records.input = Tracked(Input(reader))
        records.joins = Tracked(Rows(reader, tables.joins, rows.JOIN.load))
        records.exits = Tracked(Rows(reader, tables.exits, rows.EXIT.load))
        records.work = Tracked(Rows(reader, tables.queue, rows.WORK.load))
        records.gates = Tracked(Rows(reader, tables.gates, reader.load_gate))
        records.decisions = Tracked(Rows(reader, tables.decision_log, rows.DECISION.load))
        records.receipts = Tracked(Rows(reader, tables.gate_receipts, rows.RECEIPT.load))
        if run.family:
            records.calls = Tracked(Rows(reader, tables.calls, rows.CALL.load))
            records.children = Tracked(Rows(reader, tables.children, rows.CHILD.load))
            records.late_outputs = Tracked(Rows(reader, tables.late_outputs, values.loads))
        work = {each.number: each for each in map(rows.WORK.load, found["work"].values())}
        gates = {gate.number: gate for gate in map(reader.load_gate, found["gate"].values())}
        records.work.learn(work, everything=len(work) == run.live_work)
        records.gates.learn(gates, everything=len(gates) == run.open_gates)
        records.joins.learn({key: rows.JOIN.load(body) for key, body in found["join"].items()}, everything=False)
        for text in found["input"].values():
            records.input.learn(values.loads(text), everything=True)
        if not locked and run.state_bytes <= SMALL_STATE_BYTES:
            records.state.learn({key: values.loads(body) for key, body in found["state"].items()}, everything=True)
        return stored

    def changes(self, turn: Turn, lease_seconds: float) -> tuple[Batch, list[Work]]:
        """What the turn changed, and the work for which it needs messages sent."""
        records, run = self.records, self.records.run
        run.revision += 1
        batch = Batch(rows.run_row(run))

        state, dropped = records.state.take_changes()
        written = [{"slot": rows.slot(key), "key": key, "body": values.dumps(value)} for key, value in state.items()]
        batch.add("put", tables.state, [row | {"run_id": run.id} for row in written])
        batch.add("remove", tables.state, [rows.slot(key) for key in dropped])
        self._by_node(batch, tables.joins, records.joins, rows.JOIN)
        self._by_node(batch, tables.exits, records.exits, rows.EXIT)

        work, ended = records.work.take_changes()
        batch.add("put", tables.queue, [rows.work_row(run, turn.graph, each, lease_seconds) for each in work.values()])
        batch.add("remove", tables.queue, ended)
        if turn.graph.signals:
            waiting = [rows.wait_row(run, each) for each in work.values() if each.phase == "signal"]
            batch.add("put", tables.signal_waits, waiting)
            batch.add("remove", tables.signal_waits, ended)
        audience = self._gates(batch, turn) | (visibility.audience_of_run(run) if run.revision == 1 else set())
        batch.add("put", tables.asked, rows.audience_rows(run, audience))
        if run.family:
            self._family(batch)
        if turn.sent:
            batch.add("append", tables.commands, run_commands.rows(f"{run.id}-{run.revision:09}", turn.sent, turn.now))
        batch.add("remove", tables.commands, turn.received)

        decisions, _ = records.decisions.take_changes()
        batch.add("put", tables.decision_log, [rows.decision_row(run, record) for record in decisions.values()])
        receipts, _ = records.receipts.take_changes()
        batch.add("append", tables.gate_receipts, [rows.receipt_row(run, each) for each in receipts.values()])
        batch.add("append", tables.steps, [rows.step_row(run, step) for step in turn.steps])
        batch.add("append", tables.events, [rows.event_row(run, event) for event in turn.events])
        input = dict(records.input) if run.revision == 1 else None
        words = search_words.rows(run, input, turn.events, retitled=run.title != self._indexed_title)
        batch.add("extend", tables.search_words, words)
        self._indexed_title = run.title
        return batch, [each for each in work.values() if each.phase == "ready"]

    def _by_node(self, batch: Batch, table: Table, tracked: Tracked[str, Value], body: rows.Body[Value]) -> None:
        written, removed = tracked.take_changes()
        run_id = self.records.run.id
        batch.add("put", table, [{"run_id": run_id, "node_id": k, "body": body.dump(v)} for k, v in written.items()])
        batch.add("remove", table, removed)

    def _family(self, batch: Batch) -> None:
        records, run = self.records, self.records.run
        self._by_node(batch, tables.calls, records.calls, rows.CALL)
        late, passed_on = records.late_outputs.take_changes()
        batch.add(
            "put",
            tables.late_outputs,
            [{"run_id": run.id, "node_id": k, "body": values.dumps(v)} for k, v in late.items()],
        )
        batch.add("remove", tables.late_outputs, passed_on)
        children, _ = records.children.take_changes()
        batch.add("put", tables.children, [rows.child_row(run, child) for child in children.values()])

    def _gates(self, batch: Batch, turn: Turn) -> set[str]:
        """Returns the audience of the gates that it wrote, where that may be new."""
        run, policies = turn.run, turn.graph.policies
        gates, closed = self.records.gates.take_changes()
        if not gates and not closed:
            return set()
        bodies = (self.reader.gate_bodies.pop(number, None) for number in [*gates, *closed])
        before = {gate.number: gate for gate in map(rows.GATE.load, filter(None, bodies))}
        written = [rows.gate_row(run, policies[gate.node_id], gate) for gate in gates.values()]
        self.reader.gate_bodies |= {row["number"]: row["body"] for row in written}
        batch.add("put", tables.gates, written)
        batch.add("remove", tables.gates, closed)
        batch.add("append", tables.gate_times, insight_rows.of_closed_gates(turn))
        batch.add("append", tables.vote_times, insight_rows.of_votes(self.reader.connection, turn, before))

        # A vote within a stage changes nothing about whom the gate asks, who may be thousands.
        same = {number for number, gate in gates.items() if _only_gained_votes(before.get(number), gate)}
        changed = [(policies[gate.node_id], gate) for number, gate in gates.items() if number not in same]
        earlier = [(policies[gate.node_id], gate) for number, gate in before.items() if number not in same]
        inbox = [row for policy, gate in changed for row in rows.inbox_rows(run, policy, gate)]
        listed = {row["entry"] for policy, gate in earlier for row in rows.inbox_rows(run, policy, gate)}
        batch.add("put", tables.inbox, inbox)
        batch.add("remove", tables.inbox, sorted(listed - {row["entry"] for row in inbox}))
        # A gate that was passed or withdrawn in the turn that opened it has asked nobody.
        return {tag for policy, gate in changed for tag in visibility.audience_of_gate(gate, policy)}


def _only_gained_votes(before: Gate | None, gate: Gate) -> bool:
    carried: dict[str, Any] = {name: getattr(gate, name) for name in ("votes", "held", "values", "signed_input")}
    return before is not None and replace(before, **carried) == gate


@cache
def _first_rows(for_work: bool, lock: bool) -> str:
    """A statement that waited for the run's lock sees other rows as they were before, unless it locks those too."""
    locking, of_run = "FOR UPDATE" if lock else "", "run_id = (SELECT id FROM run)"
    small = f"(SELECT state_bytes FROM run) <= {SMALL_STATE_BYTES}"
    parts = [
        "SELECT 'run', CAST(revision AS text), body FROM run",
        f"SELECT 'work', NULL, body FROM queue WHERE {of_run} AND number = :number {locking}"
        if for_work
        else f"SELECT 'gate', NULL, body FROM gates WHERE {of_run} LIMIT 1 {locking}",
        # The state is not prefetched under a lock, since a parallel step may have added a key during the wait.
        f"SELECT 'join', node_id, body FROM joins WHERE {of_run} LIMIT 1 {locking}"
        if lock
        else f"SELECT 'state', key, body FROM state WHERE {of_run} AND {small}",
    ]
    if not for_work:
        parts.append(f"SELECT 'input', NULL, input FROM starts WHERE {of_run} AND {small}")
    run = f"SELECT id, revision, state_bytes, body FROM runs WHERE id = :id {locking}"
    return f"WITH run AS ({run}) " + " UNION ALL ".join(f"SELECT * FROM ({part}) AS part" for part in parts)


@cache
def _first_rows_of_many() -> str:
    of_one = _first_rows(for_work=False, lock=False).replace(":id", "wanted.id")
    return f"SELECT wanted.id, parts.* FROM unnest(:ids::text[]) AS wanted (id), LATERAL ({of_one}) AS parts"
