"""Runs one attempt of a step. Whatever the tool does, the result is an outcome."""

from contextlib import nullcontext

from orchestrator.definition.model.nodes import AgentConfig, ToolConfig
from orchestrator.engine.commands.steps import Claim, Outcome
from orchestrator.tools.execution import StepError, execute
from orchestrator.tools.registry import Context, with_files
from orchestrator.tools.step import TRACE_HEADERS
from orchestrator_client.language import templates


def run_attempt(claim: Claim) -> Outcome:
    assert isinstance(claim.config, ToolConfig | AgentConfig)
    context = Context(claim.run_id, claim.node_id, claim.attempt, claim.inserts[templates.IDEMPOTENCY_KEY])
    inserts, tracer = claim.inserts | {TRACE_HEADERS: claim.trace_headers}, claim.files.engine.tracer
    try:
        # Spans that the tool makes itself then lie under its step's.
        with tracer.joined(claim.trace_headers) if tracer else nullcontext():
            return Outcome(execute(claim.config, inserts, with_files(context, claim.files)))
    except StepError as error:
        return Outcome(error=error.message, permanent=error.permanent, retry_after=error.retry_after)
