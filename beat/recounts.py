"""Duty: after a user has changed, escalate or stall the gates that are left with too few signers."""

from contextlib import suppress

from sqlalchemy.exc import DBAPIError

from orchestrator.core.gates import transitions
from orchestrator.core.gates.signers import shortage
from orchestrator.engine.engine import Engine
from orchestrator.store.gates import recounts
from orchestrator.store.gates.recounts import Recount
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.lists import listings
from orchestrator_client.errors import NotFound

from .run_isolation import RunIsolation

_BATCH = 100
_MOST_BATCHES = 50
# A gate that was opening as the user changed may commit after the first pass, so a second follows this much later.
SECOND_PASS_SECONDS = 30


def count_again(engine: Engine) -> int:
    """Returns how many runs it changed."""
    changed = 0
    for _ in range(_MOST_BATCHES):
        now = engine.now()
        with engine.database.connect() as connection:
            recount = recounts.next_due(connection, now)
        if recount is None:
            break
        run_ids, last = _affected_runs(engine, recount, now)
        isolation = RunIsolation(engine, "Counting signers")
        changed += sum(_apply(engine, isolation, run_id) for run_id in run_ids)
        again = recount.again or bool(isolation.skipped)  # A further pass comes back to a run that was skipped.
        with engine.database.transaction() as connection:
            if last:
                recounts.postpone(connection, recount, now, last, again=again)
            elif again:
                recounts.postpone(connection, recount, now + SECOND_PASS_SECONDS, None, again=False)
            else:
                recounts.remove(connection, recount)
    return changed


def _affected_runs(engine: Engine, recount: Recount, now: float) -> tuple[list[str], recounts.Position | None]:
    """Among the group's next batch of gates. Also returns the last gate's place, if more may follow."""
    with engine.database.snapshot() as connection:
        found = recounts.next_gates(connection, recount, _BATCH)
        runs = listings.runs_by_id(connection, {place[1] for place, _ in found})
        directory, affected = StoredDirectory(connection, now), []
        for (_, run_id, _), gate in found:
            try:
                graph = engine.graph(connection, runs[run_id].workflow_id, runs[run_id].version)
                affected += [run_id] if shortage.has_changed(graph, gate, directory) else []
            except DBAPIError:
                raise
            except Exception:
                affected.append(run_id)  # `_apply` meets the same error, logs it and goes on.
    return list(dict.fromkeys(affected)), found[-1][0] if len(found) == _BATCH else None


def _apply(engine: Engine, isolation: RunIsolation, run_id: str) -> bool:
    with isolation.of(run_id), suppress(NotFound):
        engine.change(run_id, transitions.recount_signers)
        return True
    return False
