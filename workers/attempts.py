"""Runs one attempt of a step. Whatever the tool does, the result is an outcome."""

from orchestrator.definition.model.nodes import AgentConfig, ToolConfig
from orchestrator.engine.commands.steps import Claim, Outcome
from orchestrator.tools.execution import StepError, execute
from orchestrator.tools.registry import Context
from orchestrator_client.language import templates


def run_attempt(claim: Claim) -> Outcome:
    assert isinstance(claim.config, ToolConfig | AgentConfig)
    context = Context(claim.run_id, claim.node_id, claim.attempt, claim.inserts[templates.IDEMPOTENCY_KEY])
    try:
        return Outcome(execute(claim.config, claim.inserts, context))
    except StepError as error:
        return Outcome(error=error.message, permanent=error.permanent, retry_after=error.retry_after)
