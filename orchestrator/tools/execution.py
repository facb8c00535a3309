"""Runs one attempt at a `tool` or `agent` node."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable

from orchestrator.core.step_errors import after_work
from orchestrator.definition.model.nodes import AgentConfig, ToolConfig
from orchestrator.patches import billiard_shutdown
from orchestrator.tools import parameters, registry, secrets
from orchestrator.tools.registry import Context
from orchestrator.tools.step import Step, StepError
from orchestrator_client import conversion, limits, values
from orchestrator_client.errors import EvaluationError, PermanentError
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject

__all__ = ["StepError", "execute"]

ERROR_CHARACTERS = 2_000

log = logging.getLogger(__name__)


def execute(config: ToolConfig | AgentConfig, inserts: JsonObject, context: Context) -> Json:
    """Returns the step's output or raises StepError, and neither holds a secret."""
    hidden: frozenset[str] = frozenset()
    retry_after = None
    try:
        found = secrets.read(config.template)
        hidden = frozenset(found.values())
        output = _run(config, Step(config, inserts | found, context))
        return _within_limit(secrets.redact(as_json(output), hidden))
    except StepError as error:
        message, permanent, retry_after = error.message, error.permanent, error.retry_after
    except (PermanentError, EvaluationError) as error:
        message, permanent = str(error) or type(error).__name__, True
    # Even `sys.exit()` or a cancelled coroutine ends only the attempt, not the worker.
    except BaseException as error:
        if _stops_the_worker(error):
            raise
        log.warning("Step '%s' of run %s raised", context.node_id, context.run_id, exc_info=True)
        message, permanent = describe(error), False
    # Raised outside the handlers, so that it is not chained to an exception that may hold a secret.
    # Redacted before it is cut, since half a secret would not be recognised.
    message = values.storable(secrets.redact(message, hidden))
    if len(message) > ERROR_CHARACTERS:
        message = message[: ERROR_CHARACTERS - 1] + "…"
    raise StepError(message, permanent, retry_after)


def _run(config: ToolConfig | AgentConfig, step: Step) -> object:
    filled = templates.fill(config.template, step.inserts)
    if isinstance(config, AgentConfig):
        from orchestrator.tools import agent

        return asyncio.run(_with_timeout(config.timeout_seconds, agent.call_model(config, filled)))
    name = config.tool_name
    if (function := registry.find(name)) is None:
        raise StepError(
            f"This worker has no tool named '{name}'{parameters.nearest(name, registry.names())}. "
            "Check the name, and that ORCHESTRATOR_IMPORTS names the tool's module.",
            permanent=True,
        )
    args, kwargs = parameters.of(name, function).bind(filled, step)
    output = function(*args, **kwargs)
    return asyncio.run(_with_timeout(config.timeout_seconds, output)) if inspect.isawaitable(output) else output


async def _with_timeout(seconds: float | None, work: Awaitable[object]) -> object:
    try:
        async with asyncio.timeout(seconds) as timeout:
            return await work
    except TimeoutError:
        if timeout.expired():
            raise StepError(f"The step timed out after {seconds:g} seconds") from None
        raise


def _stops_the_worker(error: BaseException) -> bool:
    """Whether a signal raised this, not the tool. The attempt is then lost with its worker, and is run again."""
    return isinstance(error, SystemExit) and billiard_shutdown.came_from_signal(error)


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def as_json(output: object) -> Json:
    try:
        return conversion.to_json(output)
    except values.NotJson as fault:
        raise StepError(after_work(f"The step's output is not JSON: {fault}"), permanent=True) from None


def _within_limit(output: Json) -> Json:
    if values.size(output) > limits.STATE_BYTES:
        cause = f"The step's output is larger than the state's limit of {limits.STATE_BYTES >> 20} MiB"
        raise StepError(after_work(f"{cause}. Store it elsewhere, and return where it is."), permanent=True)
    return output
