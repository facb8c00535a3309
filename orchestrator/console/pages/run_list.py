"""The list of runs."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Response

from orchestrator.console import rendering, routing
from orchestrator.console.forms import local_times
from orchestrator.console.routing import Visit
from orchestrator.definition.model.workflow import saved_id
from orchestrator.engine.commands import workflows
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import suggestions
from orchestrator.engine.queries.filters import Filter
from orchestrator.engine.queries.runs import console_run_list, run_queries
from orchestrator.store.definitions.workflows import REQUEST_PREFIX
from orchestrator_client import limits
from orchestrator_client.errors import InvalidRequest, NotFound
from orchestrator_client.models import Page

router = routing.router("/runs")

_RUNS_PER_PAGE = 30
_LIVE = ("pending", "running", "paused")
_OUTCOMES = ("success", "rejected", "timed_out", "failed", "cancelled")
# An open page names the runs that it shows, and is told which of them it must blank.
_SHOWN_HEADER, _GONE_HEADER = "x-shown-runs", "x-gone-runs"


@dataclass(frozen=True)
class Asked:
    """What the address asks for."""

    view: str = ""
    q: str = ""
    # A live run's status, or an ended one's outcome.
    status: str = ""
    workflow_id: str = ""
    requested_by: str = ""
    decided_by: str = ""
    since: str = ""
    until: str = ""
    zone: str = ""
    parent_id: str = ""
    children: bool = False
    cursor: str = ""

    @property
    def further_filters(self) -> int:
        return sum(map(bool, (self.requested_by, self.decided_by, self.since, self.until, self.children)))

    @property
    def narrows(self) -> bool:
        return bool(self.further_filters or self.q.strip() or self.status or self.workflow_id)

    def as_filter(self, caller: Caller) -> Filter:
        me = caller.user.name
        requested_by = me if self.view == "mine" else self.requested_by.strip()
        decided_by = me if self.view == "decided" else self.decided_by.strip()
        # These may be true of a child alone. So may somebody's right to see a run, unless they asked for it.
        about_a_child = self.q.strip() or self.workflow_id or decided_by or self.parent_id
        sees_roots = caller.has("view") or requested_by == me
        return Filter(
            q=self.q.strip() or None,
            workflow_id=self.workflow_id or None,
            requested_by=requested_by or None,
            since=local_times.read(self.since, self.zone),
            until=local_times.read(self.until, self.zone, days_later=1),
            decided_by=decided_by or None,
            outcome=self.status if self.status in _OUTCOMES else None,
            roots_only=sees_roots and not (self.children or about_a_child),
        )


@router.get("")
def runs_page(visit: Visit, asked: Annotated[Asked, Depends()]) -> Response:
    engine, caller, headers = visit.engine, visit.caller, visit.request.headers
    page, error, parent = Page[console_run_list.Row](items=[], next_cursor=None), None, None
    try:
        page = console_run_list.rows(
            engine,
            caller,
            status=asked.status if asked.status and asked.status not in _OUTCOMES else None,
            parent_id=asked.parent_id or None,
            wanted=asked.as_filter(caller),
            limit=_RUNS_PER_PAGE,
            cursor=asked.cursor,
        )
    except InvalidRequest as refusal:
        error = refusal
    with suppress(NotFound):
        parent = run_queries.heading(engine, caller, asked.parent_id) if asked.parent_id else None
    refreshing = rendering.REFRESH_HEADER in headers
    response = visit.render(
        "runs/runs.html",
        error,
        asked=asked,
        page=page,
        parent=parent,
        statuses=(*_LIVE, *_OUTCOMES),
        workflows={} if refreshing else _workflow_names(visit, page.items, asked),
        user_names=[] if refreshing else suggestions.user_names(engine, caller),
        longest_query=limits.QUERY_CHARACTERS,
    )
    unlisted = set(headers.get(_SHOWN_HEADER, "").split()[: limits.PAGE_SIZE]) - {row.run.id for row in page.items}
    if unlisted := {each for each in unlisted if each.isascii() and each.isalnum()}:
        response.headers[_GONE_HEADER] = " ".join(console_run_list.gone(engine, caller, list(unlisted)))
    return response


def _workflow_names(visit: Visit, rows: list[console_run_list.Row], asked: Asked) -> dict[str, str]:
    """Somebody who sees only the runs that asked them can choose among the workflows of those."""
    names = {row.run.workflow_id: row.run.workflow_name for row in rows}
    names = {id: name for id, name in names.items() if id == saved_id(id) and not id.startswith(REQUEST_PREFIX)}
    if visit.caller.has("view"):
        names |= {each.id: each.name for each in workflows.listed(visit.engine, visit.caller, limits.PAGE_SIZE).items}
    if asked.workflow_id:
        names.setdefault(asked.workflow_id, asked.workflow_id)
    return dict(sorted(names.items(), key=lambda pair: pair[1].casefold()))
