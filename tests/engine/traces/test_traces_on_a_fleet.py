"""Real processes, which send their spans with the SDK's OTLP exporter to a collector on loopback."""

import kombu
from celery import Celery
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support import flows
from support.outside.services import HttpService, Reply
from support.servers.fleets import Fleet
from support.waiting import wait_until

OVER_REST, OVER_BROKER, CALLER = "1" * 32, "2" * 32, "b7ad6b7169203331"
SECRET = "a-confidential-value"


def spans(collector, trace_id):
    batches = (ExportTraceServiceRequest.FromString(each.body) for each in list(collector.requests))
    found = (s for b in batches for resource in b.resource_spans for scope in resource.scope_spans for s in scope.spans)
    return {span.name: span for span in found if span.trace_id.hex() == trace_id}


def wait_for(collector, trace_id, name):
    wait_until(lambda: name in spans(collector, trace_id), f"the span {name}")
    return spans(collector, trace_id)


def test_a_trace_runs_from_the_caller_through_a_worker_to_other_services(tmp_path):
    with HttpService(Reply(body=b"")) as collector, HttpService() as service:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
        with Fleet(tmp_path, env=env) as fleet:
            # It would keep its spans for an hour, so they arrive only if it sends them as it stops.
            worker = fleet.worker("--concurrency", "1", env={"OTEL_BSP_SCHEDULE_DELAY": "3600000"})
            fleet.spawn("triggers")
            api = fleet.api
            call = flows.tool("call", "http_request", {"url": service.url, "query": {"what": "{what}"}})
            task = flows.node("task", "celery_task", task="team.pay", queue="team")
            api.call("POST", "/api/workflows", flows.sequence(call, flows.gate(prompt="Pay {what}?"), task))
            api.call("POST", "/api/workflows", flows.sequence(flows.condition("check", "true"), name="Quick"))

            headers = {"traceparent": f"00-{OVER_REST}-{CALLER}-01", "tracestate": "vendor=1"}
            run = api.http.post("/api/workflows/flow/runs", json={"input": {"what": SECRET}}, headers=headers).json()
            api.wait(run["id"], "paused")
            api.call("POST", f"/api/runs/{run['id']}/approve", {"approved": True, "reason": SECRET})
            with kombu.Connection(fleet.broker.url) as connection:
                sent_task = wait_until(lambda: connection.default_channel.basic_get("team", no_ack=True), "the task")
            api.call("POST", f"/api/runs/{run['id']}/cancel", {"reason": SECRET})

            with Celery(broker=fleet.broker.url, set_as_current=False) as app:
                traced = {"traceparent": f"00-{OVER_BROKER}-{CALLER}-01"}
                app.send_task(
                    "orchestrator.start_run",
                    kwargs={"workflow": "quick"},
                    queue="orchestrator.triggers",
                    headers=traced,
                )
            assert wait_for(collector, OVER_BROKER, "quick")["quick"].parent_span_id.hex() == CALLER

            wait_for(collector, OVER_REST, "flow")
            worker.stop()
            found = wait_for(collector, OVER_REST, "flow/call")

    run_span = found.pop("flow")
    assert run_span.parent_span_id.hex() == CALLER
    assert {name: span.parent_span_id for name, span in found.items()} == dict.fromkeys(
        ["flow/call", "flow/review", "flow/task"], run_span.span_id
    )
    for name, passed_on in [("flow/call", service.requests[0].headers), ("flow/task", sent_task.headers)]:
        assert passed_on["traceparent"] == f"00-{OVER_REST}-{found[name].span_id.hex()}-01"
        assert passed_on["tracestate"] == "vendor=1"
    assert not any(SECRET.encode() in each.body for each in collector.requests)
