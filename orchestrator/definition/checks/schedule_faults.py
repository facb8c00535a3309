"""Faults and risks in a workflow's `schedules`."""

from collections.abc import Iterator

from orchestrator.definition import inputs
from orchestrator.definition.checks import text_faults
from orchestrator.definition.checks.faults import Fault, nearest, quoted
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.schedule import SCHEDULED_FOR, Schedule
from orchestrator_client import limits
from orchestrator_client.errors import EvaluationError, InvalidRequest
from orchestrator_client.language import templates

_SHORTEST_SECONDS = 0.1


def faults(schedules: list[Schedule]) -> Iterator[Fault]:
    if len(schedules) > limits.SCHEDULES:
        yield Fault(("schedules",), f"there are {len(schedules):,} schedules, and the limit is {limits.SCHEDULES:,}")
        return
    first: dict[str, int] = {}
    for index, schedule in enumerate(schedules):
        if (earlier := first.setdefault(schedule.name, index)) != index:
            cause = f"duplicate name {quoted(schedule.name)}: schedules[{earlier}] has it too"
            yield Fault(("schedules", index, "name"), f"{cause}; give each schedule its own")
        yield from (Fault(("schedules", index, field), message) for field, message in _own_faults(schedule))
        yield from text_faults.of_stored_value(("schedules", index, "input"), schedule.input)


def _own_faults(schedule: Schedule) -> Iterator[tuple[str, str]]:
    if schedule.every_seconds is None:
        if schedule.cron is None:
            yield "cron", "is required, unless the schedule has `every_seconds`"
        elif schedule.time_zone is None:
            yield "time_zone", "is required with `cron`; give an IANA name, such as UTC or Europe/Berlin"
    elif schedule.cron is not None:
        yield "every_seconds", "cannot be used together with `cron`; keep one"
    elif schedule.time_zone is not None:
        yield "time_zone", "has no meaning with `every_seconds`; remove it, or use `cron` for a local time"
    elif schedule.every_seconds < _SHORTEST_SECONDS:
        yield "every_seconds", f"must be at least {_SHORTEST_SECONDS}"
    for path in dict.fromkeys(templates.paths(schedule.input)):
        if path != SCHEDULED_FOR:
            remedy = nearest(path, [SCHEDULED_FOR]) or "; to keep it as text, double its braces"
            yield "input", f"the placeholder {quoted(f'{{{path}}}')} is not known here{remedy}"


def warnings(graph: Graph) -> Iterator[Fault]:
    for index, schedule in enumerate(graph.workflow.schedules):
        try:
            inputs.first_state(graph, schedule.input_for(0))
        except (InvalidRequest, EvaluationError) as refusal:
            yield Fault(("schedules", index, "input"), f"no run could start. {refusal}")
        if any(templates.paths(schedule.requested_by)):
            yield Fault(("schedules", index, "requested_by"), "is fixed text, so this names nobody; give a user's name")
        if schedule.catch_up == "all" and schedule.overlap == "skip":
            cause = "while the first run that catches up is live, the other times are skipped"
            yield Fault(
                ("schedules", index, "catch_up"), f"{cause}; add `overlap: allow`, with `concurrency` if need be"
            )
