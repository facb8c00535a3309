import pytest
from ruamel.yaml import YAML

from support.docs import example, examples
from support.outside.services import Reply, set_channels

WORKFLOWS = examples("shop-tool-workflow", "http-workflow", "message-workflow", "agent-workflow")
EXAMPLES = {document["name"]: document for document in map(YAML().load, WORKFLOWS)}


@pytest.fixture
def output(bench):
    def output(name):
        run = bench.run(bench.start(EXAMPLES[name]))
        assert run.status == "success", run.error
        return run.output

    return output


def test_the_example_tool_runs(output):
    exec(example("shop-tool"), {"__name__": "shop_tools"})
    assert output("Refund an order")["refund_id"].startswith("A17-")


def test_the_example_request_is_sent(output, service, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SECRET_HELPDESK_URL", service.url)
    monkeypatch.setenv("ORCHESTRATOR_SECRET_HELPDESK_TOKEN", "T0KEN")
    output("Close a ticket")
    [request] = service.requests
    assert (request.method, request.path, request.headers["authorization"]) == ("PATCH", "/tickets/42", "Bearer T0KEN")


def test_the_example_messages_are_sent(output, service, monkeypatch):
    resend = {"RESEND_API_URL": service.url, "RESEND_API_KEY": "re_1", "ALERT_EMAIL": "ops@example.com"}
    set_channels(monkeypatch, SLACK_WEBHOOK_URL=service.url, **resend)
    output("Tell the customer")
    mail, post = (each.json() for each in service.requests)
    assert (mail["subject"], post["text"]) == ("Order A17", "<!here> Order A17 was refunded.")


def test_the_example_agent_answers(output, service, monkeypatch):
    pytest.importorskip("pydantic_ai", reason="The 'agent' extra is not installed")
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": '{"category": "bug"}'}}
    service.default = Reply(
        200, {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
    )
    assert output("Sort a ticket")["category"] == "bug"
