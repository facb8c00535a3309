"""How runs began: their input, their idempotency keys, and which run each one replaces."""

from sqlalchemy import Connection, update

from orchestrator.core.run import Run
from orchestrator.store import driver_sql
from orchestrator.store.database import insert
from orchestrator.store.runs.batch import Row
from orchestrator.store.tables import replacements
from orchestrator_client import values
from orchestrator_client.values import JsonObject

_BY_KEY = "SELECT run_id, input FROM starts WHERE workflow_id = :workflow_id AND start_key = :key"


def row(run: Run, input: JsonObject) -> Row:
    start_key = values.digest(run.idempotency_key) if run.idempotency_key else None
    return {"run_id": run.id, "workflow_id": run.workflow_id, "start_key": start_key, "input": values.dumps(input)}


def find(connection: Connection, workflow_id: str, idempotency_key: str) -> tuple[str, JsonObject] | None:
    """The id and the input of the run that this key started."""
    found = driver_sql.run(connection, _BY_KEY, {"workflow_id": workflow_id, "key": values.digest(idempotency_key)})
    return (found[0][0], values.loads(found[0][1])) if found else None


def succeed(connection: Connection, workflow_id: str, key: str, run_id: str) -> str | None:
    """Makes the run the newest for its key, and returns the previous one. Racing starts queue on the row's lock."""
    claim = insert(connection, replacements).values(workflow_id=workflow_id, key=key)
    claim = claim.on_conflict_do_update(index_elements=["workflow_id", "key"], set_={"key": key})
    earlier: str | None = connection.scalar(claim.returning(replacements.c.run_id))
    this = (replacements.c.workflow_id == workflow_id) & (replacements.c.key == key)
    connection.execute(update(replacements).where(this).values(run_id=run_id))
    return earlier
