"""Deciding from a signed link in an email. The link signs nobody in: it opens one page, and sets no cookie."""

from typing import Any

from fastapi import FastAPI, Request, Response

from orchestrator.alerts.delivery import personal_messages
from orchestrator.alerts.delivery.personal_messages import NotAnswerable
from orchestrator.alerts.settings import AlertSettings
from orchestrator.api import file_responses
from orchestrator.console import routing
from orchestrator.console.forms import message_answers
from orchestrator.console.forms.cards import Card
from orchestrator.console.forms.fields import NOTHING
from orchestrator.console.html import rendering
from orchestrator.console.routing import Visit
from orchestrator.engine.files import downloads
from orchestrator.engine.identity import email_links
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.identity.email_links import Link
from orchestrator.store.files.contents import File
from orchestrator_client import files
from orchestrator_client.errors import NotFound, OrchestratorError, Unauthenticated

_SIGN_IN = "Links no longer decide here. Sign in, and decide on the run’s page."


def _link(request: Request) -> Link:
    return email_links.read(request.app.state.engine, request.path_params["rest"].partition("/")[0])


def _holder(request: Request, link: Link | None = None) -> Caller:
    if request.app.state.require_sign_in:
        raise Unauthenticated(_SIGN_IN)
    return email_links.holder(request.app.state.engine, link or _link(request))


# No other site can know the address, so the form needs no token besides.
_router = routing.router(email_links.PATH.removeprefix(rendering.ROOT), public=True, csrf=False, uploader=_holder)


def install(app: FastAPI) -> None:
    app.state.require_sign_in = AlertSettings.load().require_sign_in
    app.include_router(_router)


@_router.get("/{token}/files/{file_id}")
def file_contents(visit: Visit, token: str, file_id: str, save: bool = False) -> Response:
    try:
        return file_responses.of(visit.engine, _shown_file(visit, token, file_id), save=save)
    except OrchestratorError as error:
        return _private(_page(visit, None, error))


@_router.api_route("/{rest:path}", methods=["GET", "HEAD", "POST"])
def decision_page(visit: Visit, rest: str) -> Response:
    link = None
    try:
        link = _link(visit.request)
        visit.request.state.files_at = email_links.to_files(visit.engine, link)
        response = _respond(visit, link)
    except OrchestratorError as error:
        response = _page(visit, link, error)
    return _private(response)


def _private(response: Response) -> Response:
    response.headers["Referrer-Policy"] = "no-referrer"
    del response.headers["set-cookie"]
    return response


def _respond(visit: Visit, link: Link) -> Response:
    posting = visit.request.method == "POST"
    if visit.request.app.state.require_sign_in:
        if posting:
            raise Unauthenticated(_SIGN_IN)
        return visit.redirect(f"{rendering.ROOT}/runs/{link.gate_stage.run_id}")
    caller = email_links.holder(visit.engine, link)
    if posting:
        sent = message_answers.send(visit.engine, caller, link.gate_stage, visit.form)
        return _page(visit, link, sent.error, card=sent.card, done=sent.done)
    found = personal_messages.current_status(visit.engine, caller, link.gate_stage)
    if isinstance(found, NotAnswerable):
        return _page(visit, link, over=found.why)
    return _page(visit, link, card=Card(found.review))


def _shown_file(visit: Visit, token: str, file_id: str) -> File:
    """A link opens only the files that its page shows, and only while the request waits for its holder."""
    link = email_links.read(visit.engine, token, for_files=True)
    caller = _holder(visit.request, link)
    found = personal_messages.current_status(visit.engine, caller, link.gate_stage)
    if not isinstance(found, NotAnswerable):
        card, file = Card(found.review), downloads.find_anywhere(visit.engine, caller, file_id)
        fields = [each.value for each in card.approval_fields + card.rejection_fields if each.value is not NOTHING]
        facts = [each.value for fact in found.review.facts for each in (fact, *fact.earlier)]
        just_chosen = file.uploaded_by == link.name and file.expires_at is not None
        if just_chosen or file.value in files.mentioned([facts, fields, found.review.gate.subject]):
            return file
    raise NotFound("This link does not open that file. Sign in to see the run.")


def _page(visit: Visit, link: Link | None, error: OrchestratorError | None = None, **shown: Any) -> Response:
    nothing = {"card": None, "done": None, "over": None, "notice": None}
    return visit.render("inbox/link.html", error, link=link, **nothing | shown)
