"""The spans of runs and steps. They hold ids and statuses, and never a value, a user or an error's text."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from opentelemetry import context
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import get_current_span
from sqlalchemy import Connection

from orchestrator.core.run import Run, Step
from orchestrator.core.trace import Trace, run_span_id, step_span_id
from orchestrator.core.turn import Turn
from orchestrator.engine.traces.exporting import W3C, Attributes, Exporter
from orchestrator.store.lists import listings

# The length that the W3C recommendation asks everybody to pass on.
_LONGEST_STATE = 512


class Tracer:
    def __init__(self, exporter: Exporter) -> None:
        self._exporter = exporter
        self.flush = exporter.flush

    @contextmanager
    def joined(self, headers: Mapping[str, object]) -> Iterator[None]:
        """Makes the span that the headers name the current one. Headers that are not valid are ignored."""
        carried = {name: text for name in W3C.fields if isinstance(text := headers.get(name), str)}
        token = context.attach(W3C.extract(carried, context.get_current()))
        try:
            yield
        finally:
            context.detach(token)

    def place(self, connection: Connection, turn: Turn, *, had_ended: bool) -> None:
        """Gives a run its span when it starts, and another when it is resumed. Call it before the run is saved."""
        run = turn.run
        span_id = run_span_id(run.id, run.revision)
        if run.revision == 0:
            run.trace = _under_parent(connection, run, span_id) or self._under_current_span(run, span_id)
        elif run.trace and had_ended and (not run.ended or any(each.kind == "run_resumed" for each in turn.events)):
            run.trace = replace(run.trace, span_id=span_id, since=turn.now, parent_span_id=run.trace.span_id)

    def report(self, turn: Turn) -> None:
        """Sends the spans of what has ended in a turn that is committed."""
        run, trace = turn.run, turn.run.trace
        if trace is None or not trace.sampled:
            return
        for step in turn.steps:
            if step.status != "skipped":
                self._report_step(turn, trace, step)
        if run.ended and any(each.kind in ("run_succeeded", "run_failed", "run_cancelled") for each in turn.events):
            self._exporter.send(
                _name(run),
                trace,
                span_id=trace.span_id,
                parent_id=trace.parent_span_id,
                times=(trace.since, turn.now),
                attributes=_attributes(run, status=run.status, outcome=run.outcome),
                failed=run.outcome == "failed",
            )

    def _report_step(self, turn: Turn, trace: Trace, step: Step) -> None:
        run, ended = turn.run, step.finished_at or turn.now
        about = {"node_id": step.node_id, "node_type": turn.graph.nodes[step.node_id].type, "status": step.status}
        # A rejection is not an error. A gate that failed with an error has no outcome.
        refused = step.outcome not in (None, "failed")
        self._exporter.send(
            f"{_name(run)}/{step.node_id}",
            trace,
            span_id=step_span_id(run.id, step.number),
            parent_id=trace.span_id,
            times=(step.started_at or ended, ended),
            attributes=_attributes(run, **about, attempts=step.attempts, outcome=step.outcome),
            failed=step.status == "failed" and not refused,
        )

    def _under_current_span(self, run: Run, span_id: str) -> Trace:
        caller = get_current_span().get_span_context()
        trace_id = caller.trace_id if caller.is_valid else RandomIdGenerator().generate_trace_id()
        sampled = (
            self._exporter.sampler.should_sample(None, trace_id, _name(run)).decision is Decision.RECORD_AND_SAMPLE
        )
        parent_id, state = f"{caller.span_id:016x}" if caller.is_valid else None, caller.trace_state.to_header()
        state = state if len(state) <= _LONGEST_STATE else ""
        return Trace(f"{trace_id:032x}", span_id, run.created_at, parent_id, sampled, state)


def _under_parent(connection: Connection, run: Run, span_id: str) -> Trace | None:
    """A child lies under the step that started it, and a clean-up under the run that it follows."""
    parent = run.parent
    above = listings.runs_by_id(connection, [parent.run_id]).get(parent.run_id) if parent else None
    if not (parent and above and above.trace):
        return None
    parent_id = step_span_id(above.id, parent.call) if parent.node_id else above.trace.span_id
    return replace(above.trace, span_id=span_id, since=run.created_at, parent_span_id=parent_id)


def _name(run: Run) -> str:
    """A request's workflow id is a digest, and span names should be few."""
    return "request" if run.is_request else run.workflow_id


def _attributes(run: Run, **more: str | int | None) -> Attributes:
    named = {"run_id": run.id, "workflow_id": _name(run), "workflow_version": run.version, **more}
    return {f"orchestrator.{name}": value for name, value in named.items() if value is not None}
