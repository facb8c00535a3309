import json
import sys

import pytest

from orchestrator.definition.model.nodes import AgentConfig
from orchestrator.tools.execution import StepError, execute
from orchestrator.tools.registry import Context
from support.outside.services import Reply

pytest.importorskip("pydantic_ai", reason="The 'agent' extra is not installed")

SCHEMA = {"type": "object", "properties": {"category": {"enum": ["billing", "other"]}}, "required": ["category"]}


@pytest.fixture(autouse=True)
def _provider(service, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{service.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")


def ask(**config):
    config = AgentConfig(**{"model": "openai-chat:small", "prompt": "Sort {ticket}", **config})
    return execute(config, {"ticket": "Charged twice"}, Context("run-1", "sort", 1, "key-1"))


def failure(**config):
    with pytest.raises(StepError) as caught:
        ask(**config)
    return caught.value


def completion(content=None, arguments=None, finish_reason="stop"):
    message = {"role": "assistant", "content": content}
    if arguments is not None:
        message["tool_calls"] = [
            {"id": "1", "type": "function", "function": {"name": "answer", "arguments": arguments}}
        ]
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Reply(200, {"id": "1", "object": "chat.completion", "created": 1, "model": "small", "choices": [choice]})


def test_a_prompt_gives_text(service):
    service.default = completion("Billing.")
    assert ask(system="Be brief.") == {"text": "Billing."}
    [request] = service.requests
    assert [each["content"] for each in request.json()["messages"]] == ["Be brief.", "Sort Charged twice"]


def test_openais_responses_protocol_gives_an_object(service):
    call = {"type": "function_call", "call_id": "1", "name": "answer", "arguments": '{"category": "billing"}'}
    body = {"id": "1", "object": "response", "created_at": 1, "model": "small", "status": "completed", "output": [call]}
    service.default = Reply(200, body)
    assert ask(model="openai:small", output_schema=SCHEMA) == {"category": "billing"}
    assert service.requests[0].path == "/v1/responses"


@pytest.mark.parametrize(
    "reply", [completion(arguments='{"category": "billing"}'), completion('```json\n{"category": "billing"}\n```')]
)
def test_with_a_schema_the_output_is_its_object(service, reply):
    service.default = reply
    assert ask(output_schema=SCHEMA) == {"category": "billing"}
    assert json.dumps(["billing", "other"], separators=(",", ":")) in service.requests[0].text


def test_a_schema_may_describe_a_list(service):
    service.default = completion(arguments='{"value": ["a"]}')
    assert ask(output_schema={"type": "array", "items": {"type": "string"}}) == ["a"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(arguments='{"category": "sales"}'), "category: 'sales' is not one of"),
        (completion(arguments='{"category": '), "not valid JSON"),
        (completion("It is billing."), "not valid JSON"),
        (completion('{"cat', finish_reason="length"), "limit"),
    ],
)
def test_an_answer_that_breaks_the_schema_may_be_retried(service, reply, cause):
    service.default = reply
    error = failure(output_schema=SCHEMA)
    assert not error.permanent and cause in error.message
    assert len(service.requests) == 1


@pytest.mark.parametrize(("status", "permanent"), [(429, False), (500, False), (400, True), (401, True)])
def test_an_http_error_is_not_retried_within_the_attempt(service, status, permanent):
    service.default = Reply(status, {"error": {"message": "the reason"}})
    error = failure()
    assert error.permanent is permanent and str(status) in error.message and "the reason" in error.message
    assert len(service.requests) == 1


def test_a_timeout_may_be_retried(service):
    with service.hanging():
        error = failure(timeout_seconds=0.3)
    assert not error.permanent and "timed out" in error.message


def test_an_unknown_provider_is_permanent():
    error = failure(model="nobody:small")
    assert error.permanent and "nobody:small" in error.message


def test_without_the_extra_the_step_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai.exceptions", None)
    error = failure()
    assert error.permanent and 'pip install ".[agent]"' in error.message


@pytest.mark.parametrize("reason", ["error", "guardrail_intervened"])
def test_half_an_answer_from_chat_completions_fails_the_attempt(service, reason):
    service.default = completion("Refund the", finish_reason=reason)
    error = failure()
    assert not error.permanent and f"reported '{reason}'" in error.message


@pytest.mark.parametrize("status", ["cancelled", "incomplete", "failed"])
def test_half_an_answer_from_the_responses_protocol_fails_the_attempt(service, status):
    text = {"type": "output_text", "text": "Refund the", "annotations": []}
    output = [{"type": "message", "id": "m", "role": "assistant", "status": "incomplete", "content": [text]}]
    body = {"id": "1", "object": "response", "created_at": 1, "model": "small", "status": status, "output": output}
    service.default = Reply(200, body)
    error = failure(model="openai:small")
    assert not error.permanent and f"reported '{status}'" in error.message


def test_another_servers_word_for_a_normal_end_is_accepted(service):
    service.default = completion("Billing.", finish_reason="eos")
    assert ask() == {"text": "Billing."}


def test_max_tokens_reaches_the_provider(service):
    service.default = completion("Billing.")
    ask(max_tokens=50)
    assert service.requests[0].json()["max_completion_tokens"] == 50


def test_the_providers_retry_after_is_passed_on(service):
    service.default = Reply(429, {"error": {"message": "Slow down"}}, {"Retry-After": "20"})
    assert failure().retry_after == 20
