"""Which runs hold which files.

A run holds a file from the commit that first writes it into the run's input, state, a vote or a step's output. Whether
it may be written there is checked before, in `engine/files/admission.py`. A kept signal holds the files in its data in
the same way, with its own id in place of a run's.
"""

from collections.abc import Collection, Iterator

from sqlalchemy import Connection, delete, exists, select, update

from orchestrator.core.run import Run
from orchestrator.core.signals.records import Signal
from orchestrator.store import tables
from orchestrator.store.database import insert
from orchestrator.store.files import contents
from orchestrator.store.lists.listings import Scope
from orchestrator.store.runs.batch import Batch
from orchestrator.store.tables import files, inbox, run_files, runs
from orchestrator_client import values
from orchestrator_client.files import KEY, MARK, is_file, mentioned
from orchestrator_client.values import Json, JsonObject

# Where a file can enter a run: a table, its column of JSON, and the field of that JSON, if not all of it.
_ENTRANCES = {
    tables.starts: ("input", None),
    tables.state: ("body", None),
    tables.steps: ("body", "output"),
    tables.decision_log: ("body", "input"),
}


def written_by(batch: Batch) -> list[JsonObject]:
    """The files that a command is about to write into its run. For most it costs one search of the text."""
    return [file for value in _marked_values(batch) for file in mentioned(value) if is_file(file)]


def _marked_values(batch: Batch) -> Iterator[Json]:
    for (verb, table), rows in batch.writes.items():
        if verb != "remove" and table in _ENTRANCES:
            column, field = _ENTRANCES[table]
            for value in (values.loads(row[column]) for row in rows if MARK in row[column]):
                yield value.get(field) if field else value


def hold(connection: Connection, holder: Run | Signal, written: list[JsonObject]) -> None:
    """Needs the transaction that writes them. Objects that were never issued are ordinary data."""
    stored = contents.by_id(connection, {file[KEY] for file in written}, lock=True)
    issued = {file[KEY] for file in written if file[KEY] in stored and stored[file[KEY]].value == file}
    add(connection, holder.id, issued)
    for some in contents.in_batches([each for each in issued if stored[each].expires_at is not None]):
        connection.execute(update(files).where(files.c.id.in_(some)).values(expires_at=None))


def add(connection: Connection, run_id: str, ids: Collection[str]) -> None:
    if ids:
        rows = [{"run_id": run_id, "file_id": file_id} for file_id in sorted(ids)]
        connection.execute(insert(connection, run_files).on_conflict_do_nothing(), rows)


def held(connection: Connection, run_id: str, ids: Collection[str]) -> set[str]:
    """Those of the files that this run holds."""
    of_run = select(run_files.c.file_id).where(run_files.c.run_id == run_id)
    return {
        file_id
        for some in contents.in_batches(ids)
        for file_id in connection.scalars(of_run.where(run_files.c.file_id.in_(some)))
    }


def visible(connection: Connection, scope: Scope, ids: Collection[str]) -> set[str]:
    """Those of the files that some run in the scope holds."""
    in_scope = exists().where(
        run_files.c.file_id == files.c.id,
        runs.c.id == run_files.c.run_id,
        scope.admits_one(runs.c.id, runs.c.workflow_id),
    )
    wanted = select(files.c.id).where(in_scope)
    return {
        each for some in contents.in_batches(ids) for each in connection.scalars(wanted.where(files.c.id.in_(some)))
    }


def any_gate_asks(connection: Connection, tags: Collection[str]) -> bool:
    return connection.scalar(select(inbox.c.run_id).where(inbox.c.tag.in_(tags)).limit(1)) is not None


def release(connection: Connection, run_ids: Collection[str]) -> None:
    """For runs that are being removed, and signals that are kept no longer: removes the files that none else holds."""
    let_go = delete(run_files).where(run_files.c.run_id.in_(run_ids)).returning(run_files.c.file_id)
    still_held = exists().where(run_files.c.file_id == files.c.id)
    for some in contents.in_batches(set(connection.scalars(let_go))):
        these = select(files.c.id).where(files.c.id.in_(some)).order_by(files.c.id)
        # Locked first, so that the next statement sees a run that was taking hold of one meanwhile.
        connection.execute(these.with_for_update())
        contents.remove(connection, connection.scalars(these.where(~still_held)).all())
