"""The commonest claim as one statement, on PostgreSQL: a step's first attempt, in a run with no family and no trace.

It repeats `core.graph.work.claim` for that case, and `tests/store/test_first_claim.py` holds the two together. In
every other case it changes nothing, and the core decides.
"""

from typing import NamedTuple

from sqlalchemy import Connection

from orchestrator.store import driver_sql, lock_waits
from orchestrator.store.runs.stored_run import SMALL_STATE_BYTES, StoredRun
from orchestrator_client import values


def _with_fields(changes: str) -> str:
    """The row's body with these fields added at its end. Of a repeated key, every reader takes the last value.

    Taking the body apart and building it again would add half to the statement's cost.
    """
    return f"left(body, -1) || ',' || substr({changes}, 2)"


# The revision must still be the snapshot's, since the step's row and the state are read from that snapshot.
_CLAIM = f"""
WITH seen AS (
    SELECT revision FROM runs JOIN queue ON run_id = id AND number = :number, CAST(runs.body AS jsonb) AS header
    WHERE id = :id AND status IN ('pending', 'running')
    AND header ->> 'family' IS NULL AND header ->> 'trace' IS NULL AND (header -> 'updated_at')::float8 <= :now
    AND sent_at IS NOT NULL AND queue.body::json ->> 'attempts' = '0'
), run AS (
    UPDATE runs SET revision = revision + 1, status = 'running',
        body = CASE WHEN status = 'running' THEN body ELSE {_with_fields(":run_fields")} END
    WHERE id = :id AND revision = (SELECT revision FROM seen)
    AND set_config('lock_timeout', :lock_timeout, true) IS NOT NULL
    RETURNING id, revision, state_bytes, body
), work AS (
    UPDATE queue SET sent_at = NULL, holder = :holder, lease_until = :lease_until, due_at = :due_at,
        body = {_with_fields(":work_fields")}
    WHERE run_id = (SELECT id FROM run) AND number = :number RETURNING body
)
SELECT 'run', CAST(revision AS text), body FROM run
UNION ALL SELECT 'work', NULL, body FROM work
UNION ALL SELECT 'state', key, body FROM state
WHERE run_id = (SELECT id FROM run WHERE state_bytes <= {SMALL_STATE_BYTES})
"""


class Terms(NamedTuple):
    holder: str
    nonce: str | None
    now: float
    lease_seconds: float
    timeout_seconds: float | None


def claim(connection: Connection, run_id: str, number: int, terms: Terms) -> StoredRun | None:
    """Returns the run as the claim left it, or None if this is not that case."""
    holder, nonce, now, lease_seconds, timeout_seconds = terms
    due_at = now + timeout_seconds if timeout_seconds else None
    work = {"phase": "leased", "attempts": 1, "holder": holder, "nonce": nonce, "started_at": now, "due_at": due_at}
    parameters = {
        "id": run_id,
        "number": number,
        "now": now,
        "holder": holder,
        "lease_until": now + lease_seconds,
        "due_at": due_at,
        "work_fields": values.dumps(work),
        "run_fields": values.dumps({"status": "running", "updated_at": now}),
        "lock_timeout": lock_waits.timeout(),
    }
    return StoredRun.of_rows(connection, driver_sql.run(connection, _CLAIM, parameters), locked=False)
