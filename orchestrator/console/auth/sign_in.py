"""Signing in with an API key, signing out, and `dev`'s switch to act as any user."""

from fastapi import Response

from orchestrator.api.callers import require_local
from orchestrator.console import routing
from orchestrator.console.auth import sessions
from orchestrator.console.html import rendering
from orchestrator.console.routing import Visit
from orchestrator.engine.identity import access
from orchestrator_client.errors import Forbidden, Unauthenticated

router = routing.router(public=True)


@router.get("/sign-in")
def sign_in_page(visit: Visit, next: str = "") -> Response:
    return visit.render("sign_in.html", next=rendering.safe_next(next))


@router.post("/sign-in")
def sign_in(visit: Visit) -> Response:
    try:
        caller = access.authenticate(visit.engine, visit.text("key"))
    except Unauthenticated as error:
        return visit.render("sign_in.html", error, next=rendering.safe_next(visit.text("next")))
    response = visit.redirect(visit.text("next"))
    sessions.start(visit.request, response, caller.user.name, caller.credential, "key")
    return response


@router.post("/sign-out")
def sign_out(visit: Visit) -> Response:
    response = visit.redirect(f"{rendering.ROOT}/sign-in", "You have signed out.")
    sessions.end(visit.request, response)
    return response


@router.post("/act-as")
def act_as(visit: Visit) -> Response:
    if not visit.request.app.state.dev:
        raise Forbidden("Only `orchestrator dev` lets one act as another user.")
    require_local(visit.request)
    name = access.acting_as(visit.engine, visit.text("user")).user.name
    response = visit.redirect(visit.text("next"))
    sessions.start(visit.request, response, name, None, "dev")
    return response
