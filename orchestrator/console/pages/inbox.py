"""The front page, and the decisions that are sent from any page behind sign-in."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Response

from orchestrator.console import routing
from orchestrator.console.forms import cards, closed_cards
from orchestrator.console.forms.cards import Card
from orchestrator.console.forms.list_filters import ListQuery, workflow_choices
from orchestrator.console.html import rendering
from orchestrator.console.routing import Visit
from orchestrator.core.run import split_activation_id
from orchestrator.engine.queries import filters
from orchestrator.engine.queries.gates import approvals, inbox, reviews
from orchestrator.engine.queries.gates.inbox import Row
from orchestrator_client import limits
from orchestrator_client.errors import InvalidRequest, NotFound
from orchestrator_client.models import Page

router = routing.router()

# A page is as much as can be decided together.
_PAGE = limits.BULK_DECISIONS


@dataclass(frozen=True)
class InboxQuery(ListQuery):
    # The activation to show beside the list, or `none`. By default, the first.
    open: str = ""

    @property
    def mine(self) -> bool:
        return self.view != "all"

    @property
    def filters(self) -> int:
        return sum(bool(each.strip()) for each in (self.workflow_id, self.requested_by, self.since, self.until))

    @property
    def narrows(self) -> bool:
        return bool(self.filters or self.q.strip())


@router.api_route("", methods=["GET", "HEAD"])
def inbox_page(visit: Visit, asked: Annotated[InboxQuery, Depends()]) -> Response:
    engine, caller = visit.engine, visit.caller
    refreshing = rendering.REFRESH_HEADER in visit.request.headers
    page, wanted, error = Page[Row](items=[], next_cursor=None), filters.EVERYTHING, None
    try:
        wanted = asked.as_filter()
        page = inbox.rows(engine, caller, mine=asked.mine, wanted=wanted, limit=_PAGE, cursor=asked.cursor)
    except InvalidRequest as refusal:
        error = refusal
    if asked.cursor and not (page.items or error or refreshing):
        # This page has been emptied, but earlier ones may not be.
        return visit.redirect(f"{rendering.ROOT}?{visit.request.url.remove_query_params('cursor').query}".rstrip("?"))
    whole = error is None and not (asked.cursor or page.next_cursor)
    matching = len(page.items) if whole or error else approvals.count(engine, caller, mine=asked.mine, wanted=wanted)

    def total(*, mine: bool) -> int:
        counted = mine == asked.mine and not asked.narrows and error is None
        return matching if counted else approvals.count(engine, caller, mine=mine)

    opened = asked.open or (page.items[0].activation_id if page.items else "none")
    review, listed = None, {row.workflow_id: row.workflow_name for row in page.items}
    with suppress(NotFound):
        review = None if opened == "none" else reviews.following(engine, caller, opened)
    return visit.render(
        "inbox/inbox.html",
        error,
        asked=asked,
        rows=page.items,
        next_cursor=page.next_cursor,
        counts={"mine": total(mine=True), "open": total(mine=False), "matching": matching},
        workflows={} if refreshing else workflow_choices(visit, asked.workflow_id, listed),
        card=review and Card(review),
        ending=None if review or opened == "none" else closed_cards.of_activation(engine, caller, opened),
        ended_run=split_activation_id(opened)[0],
    )


@router.get("/endings")
def endings_of_requests(visit: Visit, of: Annotated[list[str], Query(max_length=2 * _PAGE)]) -> Response:
    """For a live page that still shows requests which the server no longer lists."""
    found = {key: ending for key in of if (ending := closed_cards.of_key(visit.engine, visit.caller, key))}
    return visit.render("inbox/endings.html", endings=found)


@router.post("/runs/{run_id}/gate")
def send_card(visit: Visit, run_id: str) -> Response:
    sent = cards.send(visit.engine, visit.caller, run_id, visit.form)
    if sent.done:
        return visit.redirect(visit.text("next"), sent.done)
    return visit.render(
        "inbox/gate.html", sent.error, card=sent.card, run_id=run_id, next=rendering.safe_next(visit.text("next"))
    )
