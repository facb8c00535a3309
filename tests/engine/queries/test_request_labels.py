"""Every request's gate has the id `request`, which tells a reader nothing."""

from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine.commands import requests
from orchestrator.engine.queries.gates import insights, stranded
from support.flows import gate, sequence, users


def test_insights_name_a_requests_policy_after_its_values(bench):
    for values in ({"amount": 5, "to": "Zoë"}, {}):
        requests.make(bench.engine, bench.admin, ApprovalRequest(prompt="Pay?", values=values))
    bench.start(sequence(gate()))
    gates = insights.report(bench.engine, bench.admin, insights.Filter()).gates
    labels = [label for _, label in insights.gate_names(bench.engine, gates).values()]
    assert sorted(labels) == ["Requests", "Requests with amount, to", "review"]


def test_a_stalled_request_has_its_prompt_and_no_label(bench):
    requests.make(bench.engine, bench.admin, ApprovalRequest(prompt="Pay?", approvers=users("nobody")))
    bench.start(sequence(gate(approvers=users("nobody"))))
    found = [each.request for each in stranded.stalled(bench.engine, bench.admin, None).items]
    assert sorted((each.heading, each.label) for each in found) == [("Pay?", ""), ("Proceed?", "review")]
