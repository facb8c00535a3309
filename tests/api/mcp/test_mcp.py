"""MCP, through the SDK's own client and through lone calls."""

import asyncio
import json
import subprocess
import sys

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from orchestrator_client import limits
from support.flows import gate, put, sequence
from support.surfaces.control import bearer, mcp_call, mcp_refusal, request


def with_the_sdk(dev, use, token=None, mode="auto"):
    async def connected():
        async with (
            httpx2.AsyncClient(headers=bearer(token), trust_env=False, timeout=60) as http,
            Client(streamable_http_client(f"{dev.url}/api/mcp", http_client=http), mode=mode) as client,
        ):
            return await use(client)

    return asyncio.run(connected())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_sdks_client_uses_every_tool(dev, mode):
    name = f"agent-{mode}"
    token = dev.add_user(name, "operator", "approver", kind="agent")
    dev.call("POST", "/api/workflows", sequence(gate(prompt="Pay {amount}?"), put("pay"), id="pay"))

    async def use(client):
        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)  # It checks the result against the tool's schema.
            assert not result.is_error, result
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content

        assert "pay" in [each["id"] for each in (await call("list_workflows"))["result"]]
        start = {"workflow_id": "pay", "input": {"amount": 5}}
        run, again = [await call("run_workflow", **start, idempotency_key=mode) for _ in range(2)]
        unwanted = await call("run_workflow", **start)
        assert run["id"] == again["id"] != unwanted["id"]
        pending = (await call("list_pending_approvals", mine=True))["result"]
        (shown,) = [each["gate"] for each in pending if each["run_id"] == run["id"]]
        decision = {"run_id": run["id"], "approved": True, "activation_id": shown["activation_id"], "stage": 0}
        assert [(await call("approve_gate", **decision))["idempotent"] for _ in range(2)] == [False, True]
        assert (await call("cancel_run", run_id=unwanted["id"]))["status"] == "cancelled"
        assert (await client.call_tool("get_run", {"run_id": "nope"})).is_error
        stages = [{"approvers": ["user:local"], "deadline_seconds": "1h"}]
        asked = (await call("request_approval", prompt="Pay?", values={"n": 1}, stages=stages))["id"]
        assert (await call("get_answer", run_id=asked, wait=0.1))["outcome"] is None
        waiting = asyncio.create_task(call("get_answer", run_id=asked, wait=60))
        await asyncio.to_thread(dev.call, "POST", f"/api/runs/{asked}/approve", {"approved": True})
        assert (await waiting)["values"] == {"n": 1}
        return await call("get_run", run_id=run["id"])

    run = with_the_sdk(dev, use, token, mode)
    assert (run["started_by"], run["state"]["approval_review"]["approved"]) == (name, True)


def test_each_tool_says_what_it_does_and_whether_it_changes_things(dev):
    tools = with_the_sdk(dev, lambda client: client.list_tools()).tools
    changing = {"approve_gate", "run_workflow", "cancel_run", "request_approval", "send_signal"}
    assert {tool.name for tool in tools} == changing | {
        "list_pending_approvals",
        "list_workflows",
        "list_schedules",
        "list_runs",
        "get_run",
        "get_answer",
    }
    for tool in tools:
        reads = tool.name not in changing
        assert (tool.annotations.read_only_hint, tool.annotations.destructive_hint) == (reads, not reads)
        assert ("Changes nothing" in tool.description) == reads
    (approve,) = [tool.input_schema for tool in tools if tool.name == "approve_gate"]
    assert (set(approve["required"]), approve["properties"]["approved"]["type"]) == ({"run_id", "approved"}, "boolean")


def test_a_lone_call_from_curl_needs_no_header(dev):
    run = dev.run(sequence(gate()))
    body = json.dumps(request("tools/call", name="approve_gate", arguments={"run_id": run["id"], "approved": True}))
    reply = subprocess.check_output(["curl", "-sS", "--noproxy", "*", f"{dev.url}/api/mcp", "-d", body], timeout=60)
    assert json.loads(reply)["result"]["structuredContent"]["status"] == "success"
    events = dev.call("GET", f"/api/runs/{run['id']}/events")["items"]
    assert [each["actor"] for each in events if each["kind"] == "gate_voted"] == ["local-agent"]


def test_nothing_is_coerced_or_dropped(dev):
    run = dev.run(sequence(gate()))
    wrong = [{"approved": value} for value in ("yes", "true", "false", 1, 0, None)] + [{}]
    odd = ({"stage": "0"}, {"input": '{"a": 1}'}, {"outcom": "x"}, {"reason": "a\0b"}, {"input": {"n": float("nan")}})
    for arguments in wrong + [{"approved": True, **each} for each in odd]:
        call = request("tools/call", name="approve_gate", arguments={"run_id": run["id"], **arguments})
        result = dev.http.post("/api/mcp", content=json.dumps(call)).json()["result"]
        assert mcp_refusal(result) == "invalid_request", arguments
    assert dev.call("GET", f"/api/runs/{run['id']}") == run


def test_an_unknown_tool_is_a_protocol_error(dev):
    error = dev.http.post("/api/mcp", json=request("tools/call", name="approve_everything")).json()["error"]
    assert error["code"] == -32602 and "approve_gate" in error["message"]


def test_a_foreign_origin_is_refused_even_with_a_key(dev):
    key = bearer(dev.add_user("browser", "viewer"))

    def status(**headers):
        return dev.http.post("/api/mcp", json=request("tools/list"), headers=headers | key).status_code

    assert (status(), status(Origin=dev.url)) == (200, 200)
    assert (status(Origin="https://elsewhere.example"), status(Origin="null")) == (403, 403)
    assert status(Origin="http://rebound.example", Host="rebound.example") == 403


def test_a_list_says_when_there_is_more(dev):
    for name in "ab":
        dev.call("POST", "/api/workflows", sequence(gate(), id=name))
    whole, first = (mcp_call(dev, "list_workflows", **each)["structuredContent"] for each in ({}, {"limit": 1}))
    rest = mcp_call(dev, "list_workflows", cursor=first["next_cursor"])["structuredContent"]
    assert whole == {"result": first["result"] + rest["result"]}


def test_a_key_works_under_any_name_and_no_key_only_on_loopback(dev):
    def status(**headers):
        return dev.http.post("/api/mcp", json=request("tools/list"), headers=headers).status_code

    token = dev.add_user("reader", "viewer")
    assert status(Host="approvals.example", **bearer(token)) == 200
    assert (status(Host="approvals.example"), status(Origin="https://elsewhere.example")) == (403, 403)
    assert (status(**bearer("wrong")), dev.http.get("/api/mcp").status_code) == (401, 405)


def test_the_limit_on_a_body_is_ours(dev):
    body = json.dumps(request("tools/list")).encode().ljust(limits.BODY_BYTES)
    assert dev.http.post("/api/mcp", content=body).status_code == 200
    assert dev.http.post("/api/mcp", content=iter([body, b" "])).json()["error"]["code"] == "too_large"


def test_a_server_starts_without_importing_the_sdk():
    subprocess.run(
        [sys.executable, "-c", "import sys, orchestrator.api.app; assert 'mcp' not in sys.modules"], check=True
    )
