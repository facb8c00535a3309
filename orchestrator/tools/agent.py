"""The `agent` node: one call to a language model, through pydantic-ai, which is an optional extra."""

import copy
from typing import TYPE_CHECKING

from orchestrator.alerts import outgoing_http
from orchestrator.definition.model.nodes import AgentConfig
from orchestrator.definition.schemas import user_schemas
from orchestrator.tools.step import StepError
from orchestrator_client import values
from orchestrator_client.errors import PermanentError
from orchestrator_client.values import Json, JsonObject

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.models import Model, ModelRequestParameters

_UNFINISHED = {
    "length": "cut short at the limit of tokens (max_tokens)",
    "content_filter": "stopped by a content filter",
}
# What OpenAI-compatible servers call a normal end, besides the reasons that pydantic-ai knows.
_OTHER_NORMAL_ENDS = ("eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed", "stop")


async def call_model(config: AgentConfig, filled: JsonObject) -> Json:
    response = await _request(_model(config.model), config, filled)
    if cause := _why_unfinished(response):
        raise StepError(f"The answer of {config.model} was {cause}")
    if config.output_schema is None:
        if not response.text:
            raise StepError(f"{config.model} answered with no text")
        return {"text": values.storable(response.text)}
    # A model may answer better the next time, so none of this is permanent.
    output = _structured(response, config.output_schema)
    if violations := user_schemas.violations(config.output_schema, output):
        raise StepError(f"The answer of {config.model} does not fit output_schema: {'; '.join(violations)}")
    return output


def _why_unfinished(response: "ModelResponse") -> str | None:
    """An unknown finish reason counts as unfinished, so that half an answer never reaches a gate."""
    if response.finish_reason in _UNFINISHED:
        return _UNFINISHED[response.finish_reason]
    reported = (response.provider_details or {}).get("finish_reason")
    unknown = response.finish_reason is None and reported and str(reported).lower() not in _OTHER_NORMAL_ENDS
    if unknown or response.finish_reason == "error" or response.state != "complete":
        return f"not finished: the provider reported '{reported or response.finish_reason or response.state}'"
    return None


def _model(name: str) -> "Model":
    try:
        from pydantic_ai.exceptions import UserError
        from pydantic_ai.models import infer_model
    except ImportError:
        raise PermanentError(
            "Agent nodes need the 'agent' extra, which this worker lacks. "
            'In a checkout of Orchestrator, run: pip install ".[agent]"'
        ) from None
    try:
        return infer_model(name)
    # An ImportError here names the provider's own package.
    except (UserError, ImportError) as error:
        raise PermanentError(f"The model '{name}' cannot be used: {error}") from None


async def _request(model: "Model", config: AgentConfig, filled: JsonObject) -> "ModelResponse":
    from pydantic_ai.direct import model_request
    from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UserError
    from pydantic_ai.messages import ModelRequest
    from pydantic_ai.settings import ModelSettings

    system = values.as_text(filled["system"]) if "system" in filled else None
    request = ModelRequest.user_text_prompt(values.as_text(filled["prompt"]), instructions=system)
    # The library must not retry by itself, so that each recorded attempt is exactly one call.
    settings = ModelSettings(max_retries=0)
    if config.max_tokens:
        settings["max_tokens"] = config.max_tokens
    if config.timeout_seconds:
        # Otherwise the provider's default timeout could end a longer step early.
        settings["timeout"] = config.timeout_seconds + 1
    try:
        async with model:
            return await model_request(
                model, [request], model_settings=settings, model_request_parameters=_parameters(config.output_schema)
            )
    except ModelHTTPError as error:
        message = f"{config.model} answered {error.status_code}: {error.body}"
        raise StepError(message, not outgoing_http.is_temporary(error.status_code), error.retry_after) from None
    except (ModelAPIError, UserError) as error:
        raise StepError(f"The call to {config.model} failed: {error}", isinstance(error, UserError)) from None


def _parameters(schema: JsonObject | None) -> "ModelRequestParameters":
    """Offers the schema both as a tool and as a format. pydantic-ai picks the one that the model does best."""
    from pydantic_ai.models import ModelRequestParameters
    from pydantic_ai.output import OutputObjectDefinition
    from pydantic_ai.tools import ToolDefinition

    if schema is None:
        return ModelRequestParameters()
    # Copied, because providers modify the schema and other steps share the definition.
    offered = copy.deepcopy(schema)
    if not _is_object(schema):
        shared: JsonObject = {key: offered.pop(key) for key in ("$defs", "definitions") if key in offered}
        offered = {"properties": {"value": offered}, "required": ["value"], **shared}
    offered["type"] = "object"
    return ModelRequestParameters(
        output_mode="auto",
        output_object=OutputObjectDefinition(offered, name="answer"),
        output_tools=[
            ToolDefinition(
                name="answer", description="Give your answer.", parameters_json_schema=offered, kind="output"
            )
        ],
    )


def _is_object(schema: JsonObject) -> bool:
    """Providers take only objects, so any other answer travels under the key `value`."""
    return bool(schema.get("type", "object") == "object")


def _structured(response: "ModelResponse", schema: JsonObject) -> Json:
    calls = response.tool_calls
    answer = (calls[0].args or {}) if calls else (response.text or "")
    if isinstance(answer, str):
        answer = answer.strip().removeprefix("```json").strip("`")
    try:
        output = values.parse(answer if isinstance(answer, str) else values.dumps(answer))
    except values.NotJson as fault:
        raise StepError(f"The model's answer does not fit output_schema: {fault}") from None
    if not isinstance(output, dict):
        raise StepError("The model's answer does not fit output_schema: it is not an object")
    return output if _is_object(schema) else output.get("value")
