"""Deciding several gates in one call."""

from collections.abc import Sequence

from orchestrator.core.gates.records import Decision
from orchestrator.engine.commands import decisions
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator_client.errors import OrchestratorError
from orchestrator_client.models import DecisionError, DecisionResult


def decide(engine: Engine, caller: Caller, wanted: Sequence[tuple[str, Decision]]) -> list[DecisionResult]:
    """Each decision is committed separately, so that one refusal does not stop the others."""
    results = []
    for run_id, decision in wanted:
        try:
            decided, _ = decisions.decide(engine, caller, run_id, decision, in_bulk=True)
            results.append(DecisionResult(run_id=run_id, ok=True, idempotent=decided.idempotent))
        except OrchestratorError as error:
            refusal = DecisionError(code=error.code, message=error.message)
            results.append(DecisionResult(run_id=run_id, ok=False, error=refusal))
    return results
