"""A run's place in a distributed trace.

A step's span begins in one process and may end in another, days later. So no process keeps a span open: ids are
derived from the run's, and whoever commits a step's end reports its span.
"""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Trace:
    """Ids are in hexadecimal, as in a `traceparent` header."""

    trace_id: str
    # The run's own span, when that began, and the span that caused it. Each resume begins another.
    span_id: str
    since: float
    parent_span_id: str | None
    sampled: bool
    # The `tracestate` header, which belongs to tracing vendors.
    state: str = ""

    def headers(self, span_id: str) -> dict[str, str]:
        """They make another service's spans the children of this one."""
        parent = {"traceparent": f"00-{self.trace_id}-{span_id}-{self.sampled:02x}"}
        return parent | {"tracestate": self.state} if self.state else parent


def step_span_id(run_id: str, number: int) -> str:
    return _span_id(f"{run_id} step {number}")


def run_span_id(run_id: str, revision: int) -> str:
    return _span_id(f"{run_id} revision {revision}")


def _span_id(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]
