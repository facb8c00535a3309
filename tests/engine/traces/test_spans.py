"""Which spans a run has, through the SDK's in-memory exporter."""

import subprocess
import sys

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from orchestrator.engine.commands import runs
from orchestrator.engine.traces import exporting, switch
from support import families, flows
from support.engines import Bench, migrated_database

TRACE_ID, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SECRET = "a-confidential-value"


@pytest.fixture
def bench(tmp_path):
    with migrated_database("sqlite", tmp_path) as database:
        yield Bench(database)


@pytest.fixture
def spans(bench, monkeypatch):
    """Gives the spans so far, oldest end first."""
    memory = InMemorySpanExporter()
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    monkeypatch.setattr(exporting, "_exporter", lambda name: memory)
    bench.engine.tracer = switch.tracer()

    def finished():
        bench.engine.tracer.flush()
        return memory.get_finished_spans()

    return finished


def start(bench, document, input=None, traceparent=f"00-{TRACE_ID}-{CALLER}-01"):
    with bench.engine.tracer.joined({"traceparent": traceparent}):
        run_id = bench.start(document, input, work=False)
    bench.work()
    return run_id


def parents(found):
    names = {each.context.span_id: each.name for each in found} | {int(CALLER, 16): "caller"}
    return [(each.name, each.parent and names[each.parent.span_id]) for each in found]


def test_a_gates_span_lasts_as_long_as_its_wait_and_a_refusal_is_no_error(bench, spans):
    run_id = start(bench, flows.sequence(flows.put("a"), flows.gate(), flows.put("never")))
    bench.advance(3_600)
    bench.decide(run_id, "reject")
    _, gate, run = found = spans()
    assert parents(found) == [("flow/a", "flow"), ("flow/review", "flow"), ("flow", "caller")]
    assert gate.end_time - gate.start_time == run.end_time - run.start_time == 3_600 * 10**9
    assert (gate.attributes["orchestrator.outcome"], run.attributes["orchestrator.run_id"]) == ("rejected", run_id)
    assert {(each.context.trace_id, each.status.status_code) for each in found} == {
        (int(TRACE_ID, 16), StatusCode.UNSET)
    }


def test_children_lie_under_their_step_and_a_clean_up_under_its_run(bench, spans):
    clean_up = families.cleaned_by(families.inline(flows.put("tidy")))
    start(bench, flows.sequence(families.each(families.inline(flows.put("a"))), **clean_up), {"things": [1, 2]})
    bench.advance(1)
    found = parents(spans())
    assert found.count(("flow.each", "flow/each")) == found.count(("flow.each/a", "flow.each")) == 2
    assert ("flow.finally", "flow") in found


def test_a_resumed_run_gets_a_further_span_and_no_span_holds_a_value(bench, spans):
    document = flows.sequence(flows.gate(prompt="Pay {what}?"), flows.condition("broken", "what > 1"), title="{what}")
    run_id = start(bench, document, {"what": SECRET})
    bench.decide(run_id, reason=SECRET)
    runs.resume(bench.engine, bench.admin, run_id)
    found = spans()
    assert [pair for pair in parents(found) if pair[0] == "flow"] == [("flow", "caller"), ("flow", "flow")]
    assert len({each.context.span_id for each in found}) == len(found) == 5
    assert found[-1].status.status_code == StatusCode.ERROR
    assert not any(word in each.to_json() for each in found for word in (SECRET, "admin"))


def test_a_trace_that_the_caller_drops_is_passed_on_but_not_reported(bench, spans):
    with bench.engine.tracer.joined({"traceparent": f"00-{TRACE_ID}-{CALLER}-00", "tracestate": "vendor=1"}):
        run_id = bench.start(flows.sequence(flows.put("a")), work=False)
    headers = bench.claim().trace_headers
    runs.cancel(bench.engine, bench.admin, run_id)
    assert (headers["traceparent"].split("-")[1::2], headers["tracestate"]) == ([TRACE_ID, "00"], "vendor=1")
    assert spans() == ()


@pytest.mark.parametrize("traceparent", ["nonsense", f"00-{'0' * 32}-{CALLER}-01", 7, None])
def test_a_run_with_no_valid_traceparent_begins_a_trace(bench, spans, traceparent):
    start(bench, flows.sequence(flows.put("a")), traceparent=traceparent)
    assert parents(spans()) == [("flow/a", "flow"), ("flow", None)]


@pytest.mark.parametrize(
    "setting", ["OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none", "OTEL_TRACES_EXPORTER=typo"]
)
def test_settings_that_turn_traces_off_or_cannot_be_used_stop_nothing(setting, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318")
    monkeypatch.setenv(*setting.split("="))
    assert switch.tracer() is None
    assert ("'typo'" in caplog.text) == setting.endswith("typo")


def test_without_the_settings_a_worker_imports_nothing_for_traces(tmp_path):
    # redis-py imports the SDK's metrics wherever it finds them installed.
    wanted = ("opentelemetry.sdk.trace", "opentelemetry.exporter", "orchestrator.engine.traces.spans")
    program = f"import sys, orchestrator.workers.app; print([m for m in sys.modules if m.startswith({wanted})])"
    env = {"ORCHESTRATOR_DATABASE_URL": f"sqlite:///{tmp_path}/db", "ORCHESTRATOR_BROKER_URL": "memory://"}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr
