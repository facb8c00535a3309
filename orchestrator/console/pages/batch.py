"""The page that confirms several decisions at once."""

from typing import Annotated

from fastapi import Query, Response

from orchestrator.console import routing
from orchestrator.console.forms import batches
from orchestrator.console.html import rendering
from orchestrator.console.routing import Visit

router = routing.router("/batch")


@router.get("")
def batch_page(visit: Visit, pick: Annotated[list[str] | None, Query()] = None, next: str = "") -> Response:
    batch = batches.prepare(visit.engine, visit.caller, pick or [])
    return visit.render("inbox/batch.html", batch=batch, next=rendering.safe_next(next))


@router.post("")
def send_batch(visit: Visit) -> Response:
    result = batches.send(visit.engine, visit.caller, visit.form)
    if not result.undecided:
        return visit.redirect(visit.text("next"), result.summary)
    return visit.render(
        "inbox/batch_result.html", result=result, next=rendering.safe_next(visit.text("next")), unsent=visit.form
    )
