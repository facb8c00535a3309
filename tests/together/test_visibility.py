"""Follows every link of the console and reads every list, as somebody who may see one run of a family and no more."""

import re

import pytest
from together.company import DATABASE

from orchestrator.api.mcp.mcp_tools import TOOLS
from orchestrator.engine.commands import decisions, workflows
from orchestrator.engine.identity import api_keys, delegations
from support.families import children, cleaned_by, each, inline
from support.flows import flow, gate, node, put, sequence, users
from support.surfaces.pages import Site

SECRETS = {"parentsecret", "ownsecret", "siblingsecret", "changesecret", "signalsecret"}
RPC_READS = ("workflow.status", "workflow.inspect", "workflow.events", "gates.list")


@pytest.fixture
def payroll(company):
    """A hidden parent, whose items each ask somebody else through a shared policy that anybody may read."""
    review = gate(prompt="Pay {item.name}?", show=["item"], approvers=users("{item.signer}"))
    company.save(sequence(review, name="Policy", title="{item.name}"))
    nodes = [each("policy", tolerate=["rejected"]), node("wait", "signal", name="go", key="{key}")]
    things = [
        {"name": name, "signer": signer, "scan": company.upload(name)}
        for name, signer in (("ownsecret", "ann"), ("siblingsecret", "olga"))
    ]
    document = flow(nodes, title="{month}", visible_to=["hr"], **cleaned_by(inline(put("tidy", month="{month}"))))
    run = company.start(document, {"month": "parentsecret", "key": "signalsecret", "things": things})
    own, sibling = children(company, run)
    decisions.comment(company.engine, company.admin, sibling, "siblingsecret")
    company.decide(sibling, "reject", by=company.olga, reason="siblingsecret")
    company.hold(workflows.save, sequence(put("a", note="changesecret"), name="Held"))
    company.site = Site(company)
    company.files = [each["scan"]["$file"] for each in things]
    return own


def secrets_shown_to(company, name):
    visitor, token = company.site.visitor(), api_keys.create(company.engine, DATABASE, name).token
    visitor.sign_in(token)
    client, key = visitor.client, {"Authorization": f"Bearer {token}"}
    run_ids, seen = company.run_ids(), set()

    def note(response):
        assert response.status_code < 500, response.url
        seen.update(each for each in SECRETS if each in response.text)
        return response

    def call_rpc(path, method, **params):
        note(client.post(path, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers=key))

    paths = [f"/api/runs/{run_ids[-1]}", f"/api/changes/{run_ids[-1]}"]
    paths += ["/api/runs", "/api/approvals", "/api/schedules", "/api/workflows", "/api/signals", "/metrics"]
    for run_id in run_ids[:3]:  # The parent and its items.
        paths += [f"/api/runs/{run_id}{part}" for part in ("", "/events", "/steps", "/receipts", "/answer")]
        paths += [f"/api/runs/{run_id}/files/{file_id}" for file_id in company.files]
        paths += [f"/api/runs?parent_id={run_id}"]
        for method in RPC_READS:
            call_rpc("/api/rpc", method, workflow_id=run_id)
        for tool_name, tool in TOOLS.items():
            if tool.read_only and "run_id" in tool.model_fields:
                call_rpc("/api/mcp", "tools/call", name=tool_name, arguments={"run_id": run_id})
    for path in paths:
        note(client.get(path, headers=key))
    for secret in SECRETS:  # That a search finds something gives the word away too.
        if any(client.get(f"/api/{kind}?q={secret}", headers=key).json()["items"] for kind in ("runs", "approvals")):
            seen.add(secret)

    links = {"/dashboard", *(f"/dashboard/runs/{each}" for each in run_ids)}
    links |= {f"/dashboard/files/{each}" for each in company.files}
    opened = set()
    while links - opened:
        opened.add(link := min(links - opened))
        links |= set(re.findall(r'(?:href|src)="(/dashboard(?!/static|/admin)[^"?#]*)', note(client.get(link)).text))
    return seen


def test_an_admin_is_shown_everything(company, payroll):
    assert secrets_shown_to(company, "admin") == SECRETS


def test_a_viewer_is_shown_nothing_of_a_hidden_family_or_of_a_held_change(company, payroll):
    company.user("vic", "viewer", "operator", "approver")
    assert secrets_shown_to(company, "vic") == set()


def test_a_delegate_is_shown_the_one_item_and_only_during_the_delegation(company, payroll):
    delegation = company.delegate(company.ann, company.bob)
    assert secrets_shown_to(company, "bob") == {"ownsecret"}
    delegations.end(company.engine, company.ann, delegation)
    assert secrets_shown_to(company, "bob") == set()
