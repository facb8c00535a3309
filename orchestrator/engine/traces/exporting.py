"""Hands finished spans, with ids that we chose, to the OpenTelemetry SDK.

The provider is our own and not the global one, which belongs to the program that we may be running in.
"""

import threading
from collections.abc import Mapping
from importlib.metadata import entry_points

from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from orchestrator.core.trace import Trace

Attributes = Mapping[str, str | int]

W3C = TraceContextTextMapPropagator()
_FLUSH_SECONDS = 3


class _ChosenIds(IdGenerator):
    def __init__(self) -> None:
        self.next = threading.local()

    def generate_trace_id(self) -> int:
        return int(self.next.trace_id, 16)

    def generate_span_id(self) -> int:
        return int(self.next.span_id, 16)


class Exporter:
    def __init__(self, names: list[str]) -> None:
        # The settings' sampler is asked once, when a run starts, so that a trace is kept or dropped whole.
        self.sampler = TracerProvider(shutdown_on_exit=False).sampler
        self._ids = _ChosenIds()
        self._provider = TracerProvider(sampler=ALWAYS_ON, resource=_resource(), id_generator=self._ids)
        for name in names:
            self._provider.add_span_processor(BatchSpanProcessor(_exporter(name)))
        self._tracer = self._provider.get_tracer("orchestrator")

    def send(
        self,
        name: str,
        trace: Trace,
        *,
        span_id: str,
        parent_id: str | None,
        times: tuple[float, float],
        attributes: Attributes,
        failed: bool,
    ) -> None:
        """Only queues the span, so a collector that is slow or down holds up no run."""
        self._ids.next.trace_id, self._ids.next.span_id = trace.trace_id, span_id
        parent = W3C.extract(trace.headers(parent_id)) if parent_id else Context()
        began, ended = (round(moment * 1e6) * 1_000 for moment in times)
        span = self._tracer.start_span(name, parent, attributes=attributes, start_time=began)
        if failed:
            span.set_status(StatusCode.ERROR)
        span.end(ended)

    def flush(self) -> None:
        """On a thread, because the SDK does not keep to a time limit."""
        flushing = threading.Thread(target=self._provider.force_flush, daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)


def _resource() -> Resource:
    resource = Resource.create()
    unnamed = str(resource.attributes[SERVICE_NAME]).startswith("unknown_service")
    return resource.merge(Resource({SERVICE_NAME: "orchestrator"})) if unnamed else resource


def _exporter(name: str) -> SpanExporter:
    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = found.load()()
        return exporter
    raise LookupError(f"no package that is installed has the trace exporter '{name}'")
