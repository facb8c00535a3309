"""The path of every command: load, let the core decide, commit, then publish."""

import random
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, TypeVar

from sqlalchemy import Connection, Table

from orchestrator.broker.interface import Broker, Message
from orchestrator.core.graph.advance import advance
from orchestrator.core.run import Actor, Run
from orchestrator.core.turn import Turn
from orchestrator.definition.model.graph import Graph
from orchestrator.engine import command_delivery, notices
from orchestrator.engine.relatives import StoredRelatives
from orchestrator.proof.keyring import Keyring
from orchestrator.settings import Settings
from orchestrator.store import tables
from orchestrator.store.audit import audit_trail
from orchestrator.store.database import Database
from orchestrator.store.definitions import workflows
from orchestrator.store.files import holders
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.runs import parked_tasks
from orchestrator.store.runs.batch import Batch, Row, write_together
from orchestrator.store.runs.stored_run import StoredRun
from orchestrator_client.errors import NotFound, Unavailable
from orchestrator_client.receipts import tokens
from orchestrator_client.values import Json, JsonObject

if TYPE_CHECKING:
    from orchestrator.engine.traces.spans import Tracer

Result = TypeVar("Result")
Command = Callable[[Turn], Result]

_CACHED_GRAPHS = 256


class _RunChanged(Exception):
    """Another command changed the run between our read and our write."""


class Engine:
    """What commands and queries share. Simulations pass in their own clock and random generator."""

    def __init__(
        self,
        database: Database,
        broker: Broker,
        settings: Settings,
        *,
        alerting: bool = False,
        clock: Callable[[], float] | None = None,
        chance: random.Random | None = None,
    ) -> None:
        self.database, self.broker, self.settings = database, broker, settings
        self.alerting = alerting
        self.keyring = Keyring(settings)
        self._clock = clock or database.now
        self._chance = chance or random.SystemRandom()
        self._graphs: OrderedDict[tuple[str, int], Graph] = OrderedDict()
        self._lock = threading.Lock()
        self._last_id_time = 0
        self.tracer: Tracer | None = None
        # Called with a run's id and revision after a command in this process has ended the run and committed.
        self.on_run_end: list[Callable[[str, int], None]] = []

    def now(self) -> float:
        """In whole microseconds, so that a time which we print can be handed back as a filter."""
        return round(self._clock(), 6)

    def new_id(self, now: float) -> str:
        """Ids sort by age, so that indexes grow at their ends and lists need no other order."""
        with self._lock:
            self._last_id_time = max(self._last_id_time + 1, int(now * 1e6))
            return f"{self._last_id_time:014x}{self._chance.getrandbits(40):010x}"

    def graph(self, connection: Connection, workflow_id: str, version: int) -> Graph:
        """A version never changes, so it is compiled once."""
        outer_id, inline, name = workflow_id.rpartition(".")
        if inline:
            return self.graph(connection, outer_id, version).inline(name)
        key = (workflow_id, version)
        graph = self._graphs.get(key) or Graph(workflows.definition(connection, workflow_id, version))
        with self._lock:
            self._graphs[key] = graph
            self._graphs.move_to_end(key)
            if len(self._graphs) > _CACHED_GRAPHS:
                self._graphs.popitem(last=False)
        return graph

    def change(
        self, run_id: str, command: Command[Result], *, number: int = 0, known: StoredRun | None = None
    ) -> tuple[Result, StoredRun]:
        """Applies a command to a run, about the work with that `number` if any. `known` spares reading the run again.

        The first try takes no lock, and its write succeeds only if the run's revision still stands. What it read may
        be inconsistent, so after any error the command is tried again under the lock, and that result is final.
        """
        now = self.now()
        # A run with work in parallel has most likely moved since it was read.
        if known is None or known.records.run.live_work <= 1:
            try:
                with self.unit(now, locked=False) as unit:
                    stored = known or unit.load(run_id, number)
                    return unit.apply(stored, command), stored
            except Unavailable:
                raise
            except Exception:
                pass
        with self.unit(now, locked=True) as unit:
            stored = unit.load(run_id, number)
            return unit.apply(stored, command), stored

    def change_together(self, run_ids: list[str], command: Command[Result]) -> dict[str, Result]:
        """Applies a command to many runs with one read and one write, on PostgreSQL. An error changes none of them.

        A run that is missing from the results was locked, large or gone, and is left for `change`.
        """
        with self.unit(self.now(), locked=True) as unit:
            unit.unwritten = []
            locked = StoredRun.lock_many(unit.connection, run_ids)
            results = {stored.records.run.id: unit.apply(stored, command) for stored in locked}
            write_together(unit.connection, unit.unwritten)
        return results

    @contextmanager
    def unit(self, now: float, *, locked: bool) -> Iterator["Unit"]:
        """Only a locked unit is a transaction, and so only it may change several runs."""
        with self.database.transaction() if locked else self.database.connect() as connection:
            unit = Unit(self, connection, now, locked)
            yield unit
        if self.tracer:
            for turn in unit.traced:
                self.tracer.report(turn)
        for run in unit.ended:
            for listener in self.on_run_end:
                listener(run.id, run.revision)
        if unit.messages:
            self.broker.publish(unit.messages)
        if unit.deliveries:
            command_delivery.carry_out(self, unit.deliveries)

    def sign_receipt(self, claims: JsonObject) -> str | None:
        """None if this process has no key."""
        if not self.keyring.can_sign:
            return None
        return self.keyring.sign({"iss": self.settings.public_url, **claims}, tokens.RECEIPT)

    def audit(self, connection: Connection, now: float, kind: str, by: Actor, /, **data: Json) -> None:
        """Records a change that belongs to no run."""
        audit_trail.add_change(connection, self.new_id(now), now, kind, by, data)


class Unit:
    """Changes that commit together, and the messages to send once they have."""

    def __init__(self, engine: Engine, connection: Connection, now: float, locked: bool) -> None:
        self.engine, self.connection, self.now, self.locked = engine, connection, now, locked
        self.messages: list[Message] = []
        self.deliveries: list[command_delivery.Delivery] = []
        self.ended: list[Run] = []
        self.traced: list[Turn] = []
        # If set, batches are gathered here instead of being written one by one.
        self.unwritten: list[Batch] | None = None

    def load(self, run_id: str, number: int = 0) -> StoredRun:
        lock = self.locked and not self.engine.database.is_sqlite  # SQLite's transaction locks everything.
        stored = StoredRun.load(self.connection, run_id, number, lock=lock)
        if stored is None:
            raise no_such_run(run_id)
        return stored

    def apply(
        self,
        stored: StoredRun,
        command: Command[Result],
        start: Row | None = None,
        more: dict[Table, list[Row]] | None = None,
    ) -> Result:
        """`start` and `more` are rows that a new run is stored with."""
        engine, connection, run = self.engine, self.connection, stored.records.run
        stored.reader.connection = connection
        graph = engine.graph(connection, run.workflow_id, run.version)
        turn = Turn(
            graph,
            stored.records,
            StoredDirectory(connection, self.now),
            self.now,
            StoredRelatives(engine, connection, self.now),
        )
        turn.sign_receipt = engine.sign_receipt
        before, had_ended = (run.replaced_by, run.gates_due_at), run.ended
        result = command(turn)
        advance(turn)
        if engine.tracer:
            engine.tracer.place(connection, turn, had_ended=had_ended)
        batch, ready = stored.changes(turn, engine.settings.lease_seconds)
        if not batch.writes and before == (run.replaced_by, run.gates_due_at):
            self._confirm(stored)
            return result
        batch.add("append", tables.starts, [start] if start else [])
        for table, new_rows in (more or {}).items():
            batch.add("append", table, new_rows)
        batch.add("append", tables.outbox, notices.outgoing(turn, alerting=engine.alerting))
        if run.parks_task and run.ended and not had_ended:
            batch.add("put", tables.due_tasks, [parked_tasks.due_row(run, self.now)])
        if turn.is_claim:
            batch.claimed = stored.work_as_read
        self._write(batch, run)
        if run.trace:
            self.traced.append(turn)
        if run.ended and not had_ended:
            self.ended.append(run)
        if turn.sent:
            self.deliveries += command_delivery.deliveries(
                turn.sent, (row["command_id"] for row in batch.writes["append", tables.commands])
            )
        self.messages += [Message.of(graph, run, work) for work in ready]
        return result

    def _write(self, batch: Batch, run: Run) -> None:
        """On PostgreSQL a batch is one statement, and needs a transaction only if the run takes hold of files."""
        database, files = self.engine.database, holders.written_by(batch)
        with database.writing(self.connection) if (database.is_sqlite or files) and not self.locked else nullcontext():
            if self.unwritten is not None:
                self.unwritten.append(batch)
            elif not batch.write(self.connection):
                raise _RunChanged
            if files:
                holders.hold(self.connection, run, files)

    def _confirm(self, stored: StoredRun) -> None:
        """A command that writes nothing has no revision guard, so this checks that the run did not change meanwhile."""
        run = stored.records.run
        run.revision -= 1
        if not self.locked and self.load(run.id).records.run.revision != run.revision:
            raise _RunChanged


def no_such_run(run_id: str) -> NotFound:
    return NotFound(f"There is no run '{run_id[:80]}'. `orchestrator run list` shows those that you may see.")
