from ruamel.yaml import YAML

from support.docs import examples


def test_the_example_gate_sends_the_example_message_and_webhook(office):
    document, message, code = examples("alerted-workflow", "alert-text", "webhook-in-python")
    run = office.start(YAML().load(document))
    office.deliver()
    assert office.mails("ops")[0]["text"] == message.strip().replace("<id>", run)
    exec(code, names := {})
    [request] = office.webhook.requests
    assert names["receive"](request.body, request.headers) == ("gate_opened", run)
