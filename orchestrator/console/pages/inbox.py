"""The front page, and the decisions that are sent from any page behind sign-in."""

from fastapi import Response

from orchestrator.console import rendering, routing
from orchestrator.console.forms import cards
from orchestrator.console.forms.cards import Card
from orchestrator.console.routing import Visit
from orchestrator.engine.queries import reviews

router = routing.router()

_PAGE = 15


@router.api_route("", methods=["GET", "HEAD"])
def inbox(visit: Visit, mine: str | None = None, others: str | None = None) -> Response:
    """`mine` and `others` are the cursors of the two lists."""
    own = reviews.signable(visit.engine, visit.caller, _PAGE, mine)
    seen = reviews.visible(visit.engine, visit.caller, _PAGE + len(own.items), others)
    above = {review.gate.activation_id for review in own.items}
    return visit.render(
        "inbox.html",
        mine=[Card(review) for review in own.items],
        others=[Card(review) for review in seen.items if review.gate.activation_id not in above],
        more_mine=own.next_cursor,
        more_others=seen.next_cursor,
    )


@router.post("/runs/{run_id}/gate")
def send_card(visit: Visit, run_id: str) -> Response:
    sent = cards.send(visit.engine, visit.caller, run_id, visit.form)
    if sent.done:
        return visit.redirect(visit.text("next"), sent.done)
    return visit.render(
        "gate.html", sent.error, card=sent.card, run_id=run_id, next=rendering.safe_next(visit.text("next"))
    )
