"""The list of runs."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Depends, Response

from orchestrator.console import routing
from orchestrator.console.forms.list_filters import ListQuery, workflow_choices
from orchestrator.console.html import rendering
from orchestrator.console.routing import Visit
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import suggestions
from orchestrator.engine.queries.filters import Filter
from orchestrator.engine.queries.runs import console_run_list, run_queries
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
class RunsQuery(ListQuery):
    # A live run's status, or an ended one's outcome.
    status: str = ""
    decided_by: str = ""
    parent_id: str = ""
    children: bool = False

    @property
    def further_filters(self) -> int:
        return sum(map(bool, (self.requested_by, self.decided_by, self.since, self.until, self.children)))

    @property
    def narrows(self) -> bool:
        return bool(self.further_filters or self.q.strip() or self.status or self.workflow_id)

    def filter_for(self, caller: Caller) -> Filter:
        me = caller.user.name
        requested_by = me if self.view == "mine" else self.requested_by.strip()
        decided_by = me if self.view == "decided" else self.decided_by.strip()
        # Child runs are listed if a filter may match a child alone, or if the caller may see a child but not its root.
        about_a_child = self.q.strip() or self.workflow_id or decided_by or self.parent_id
        sees_roots = caller.has("view") or requested_by == me
        return replace(
            self.as_filter(),
            requested_by=requested_by or None,
            decided_by=decided_by or None,
            outcome=self.status if self.status in _OUTCOMES else None,
            roots_only=sees_roots and not (self.children or about_a_child),
        )


@router.get("")
def runs_page(visit: Visit, asked: Annotated[RunsQuery, Depends()]) -> Response:
    engine, caller, headers = visit.engine, visit.caller, visit.request.headers
    page, error, parent = Page[console_run_list.Row](items=[], next_cursor=None), None, None
    try:
        page = console_run_list.rows(
            engine,
            caller,
            status=asked.status if asked.status and asked.status not in _OUTCOMES else None,
            parent_id=asked.parent_id or None,
            wanted=asked.filter_for(caller),
            limit=_RUNS_PER_PAGE,
            cursor=asked.cursor,
        )
    except InvalidRequest as refusal:
        error = refusal
    with suppress(NotFound):
        parent = run_queries.heading(engine, caller, asked.parent_id) if asked.parent_id else None
    refreshing = rendering.REFRESH_HEADER in headers
    listed = {row.run.workflow_id: row.run.workflow_name for row in page.items}
    response = visit.render(
        "runs/runs.html",
        error,
        asked=asked,
        page=page,
        parent=parent,
        statuses=(*_LIVE, *_OUTCOMES),
        workflows={} if refreshing else workflow_choices(visit, asked.workflow_id, listed),
        user_names=[] if refreshing else suggestions.user_names(engine, caller),
    )
    unlisted = set(headers.get(_SHOWN_HEADER, "").split()[: limits.PAGE_SIZE]) - {row.run.id for row in page.items}
    if unlisted := {each for each in unlisted if each.isascii() and each.isalnum()}:
        response.headers[_GONE_HEADER] = " ".join(console_run_list.gone(engine, caller, list(unlisted)))
    return response
