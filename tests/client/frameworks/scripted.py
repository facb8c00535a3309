"""Runs one of the manual's agents with a model that asks for two refunds, and then repeats the tools' results."""

import asyncio
import sys
import uuid

# The ids are new in each process, so a model that was asked again after a restart would make new requests.
CALLS = [(uuid.uuid4().hex, {"order": f"{sys.argv[2]}-{amount}", "amount": amount}) for amount in (200, 300)]


def langgraph():
    from langchain_core.messages import AIMessage
    from with_langgraph import main

    class Model:
        def bind_tools(self, tools):
            assert list(tools[0].tool_call_schema.model_json_schema()["properties"]) == ["order", "amount"]
            return self

        def invoke(self, messages):
            results = [each.content for each in messages if each.type == "tool"]
            calls = [] if results else [{"name": "refund", "args": args, "id": id} for id, args in CALLS]
            return AIMessage("\n".join(results), tool_calls=calls)

    return main(Model(), "Refund both")


def pydantic_ai():
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from with_pydantic_ai import main

    def model(messages, info):
        assert list(info.function_tools[0].parameters_json_schema["properties"]) == ["order", "amount"]
        results = [part.content for part in messages[-1].parts if part.part_kind == "tool-return"]
        calls = [ToolCallPart("refund", args, id) for id, args in CALLS]
        return ModelResponse([TextPart("\n".join(results))] if results else calls)

    return asyncio.run(main(FunctionModel(model), "Refund both"))


def openai_agents():
    from agents import set_tracing_disabled
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
    from with_openai_agents import main

    def model(call):
        assert list(call.tools[0].params_json_schema["properties"]) == ["order", "amount"]
        results = [each["output"] for each in call.input if each.get("type") == "function_call_output"]
        calls = [function_call("refund", args, call_id=id) for id, args in CALLS]
        return [assistant_message("\n".join(results))] if results else calls

    set_tracing_disabled(True)
    return asyncio.run(main(ScriptedModel([ModelStep.respond(model)] * 2), "Refund both"))


def django():
    """Posts to the view of docs/guides/celery.md, and waits for the task's result."""
    import json

    from django.conf import settings
    from django.test import RequestFactory

    settings.configure()
    from tasks import app
    from views import start_refund

    response = start_refund(RequestFactory().post("/", {"amount": "500.10"}), sys.argv[2])
    assert response.status_code == 202
    return app.AsyncResult(json.loads(response.content)["task_id"]).get(timeout=120)


print(globals()[sys.argv[1]]())
