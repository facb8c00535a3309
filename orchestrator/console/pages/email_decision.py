"""Deciding from a signed link in an email. The link signs nobody in: it opens one page, and sets no cookie."""

from typing import Any

from fastapi import FastAPI, Response

from orchestrator.alerts.delivery import personal_messages
from orchestrator.alerts.delivery.personal_messages import NotAnswerable
from orchestrator.alerts.settings import AlertSettings
from orchestrator.console import rendering, routing
from orchestrator.console.forms import message_answers
from orchestrator.console.forms.cards import Card
from orchestrator.console.routing import Visit
from orchestrator.engine.identity import email_links
from orchestrator.engine.identity.email_links import Link
from orchestrator_client.errors import OrchestratorError, Unauthenticated

# No other site can know the address, so the form needs no token besides.
_router = routing.router(email_links.PATH.removeprefix(rendering.ROOT), public=True, csrf=False)


def install(app: FastAPI) -> None:
    app.state.require_sign_in = AlertSettings.load().require_sign_in
    app.include_router(_router)


@_router.api_route("/{rest:path}", methods=["GET", "HEAD", "POST"])
def decision_page(visit: Visit, rest: str) -> Response:
    link = None
    try:
        link = email_links.read(visit.engine, rest.partition("/")[0])
        response = _respond(visit, link)
    except OrchestratorError as error:
        response = _page(visit, link, error)
    response.headers["Referrer-Policy"] = "no-referrer"
    del response.headers["set-cookie"]
    return response


def _respond(visit: Visit, link: Link) -> Response:
    posting = visit.request.method == "POST"
    if visit.request.app.state.require_sign_in:
        if posting:
            raise Unauthenticated("Links no longer decide here. Sign in, and decide on the run’s page.")
        return visit.redirect(f"{rendering.ROOT}/runs/{link.gate_stage.run_id}")
    caller = email_links.holder(visit.engine, link)
    if posting:
        sent = message_answers.send(visit.engine, caller, link.gate_stage, visit.form)
        return _page(visit, link, sent.error, card=sent.card, done=sent.done)
    found = personal_messages.current_status(visit.engine, caller, link.gate_stage)
    if isinstance(found, NotAnswerable):
        return _page(visit, link, over=found.why)
    return _page(visit, link, card=Card(found.review))


def _page(visit: Visit, link: Link | None, error: OrchestratorError | None = None, **shown: Any) -> Response:
    nothing = {"card": None, "done": None, "over": None, "notice": None}
    return visit.render("link.html", error, link=link, **nothing | shown)
