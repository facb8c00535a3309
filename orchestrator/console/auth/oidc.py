"""Sign-in through OpenID Connect. `oidc_provider` is slow to import, so it is left to the first sign-in."""

import logging
from dataclasses import asdict
from urllib.parse import urlencode, urlsplit

from fastapi import FastAPI, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from orchestrator.console import routing
from orchestrator.console.auth import oidc_claims, sessions
from orchestrator.console.auth.cookies import SignedCookie
from orchestrator.console.auth.oidc_settings import OidcSettings
from orchestrator.console.html import rendering, template_filters
from orchestrator.console.routing import Visit
from orchestrator.engine.identity import provider_users
from orchestrator.engine.identity.access import Caller
from orchestrator_client import values
from orchestrator_client.errors import Forbidden, OrchestratorError, SetupError, Unauthenticated

log = logging.getLogger(__name__)

_ATTEMPT_SECONDS = 900
# The address to return to is kept in a cookie, which holds at most 4,096 bytes.
_LONGEST_NEXT = 1_000

_router = routing.router("/oidc", public=True)


def install(app: FastAPI) -> None:
    settings = OidcSettings.load()
    if settings.oidc_issuer is None:
        return
    if not app.state.dev and "public_url" not in app.state.engine.settings.model_fields_set:
        raise SetupError("Company sign-in needs ORCHESTRATOR_PUBLIC_URL, to which the provider sends users back")
    if settings.admits_any_account:
        log.warning(
            'ORCHESTRATOR_OIDC_ROLES has "*", which admits every account at %s. At Google that includes any gmail.com '
            "address: set ORCHESTRATOR_OIDC_ALLOWED_DOMAINS. At Microsoft Entra, set ORCHESTRATOR_OIDC_TENANT.",
            settings.oidc_issuer,
        )
    app.state.oidc = settings
    app.include_router(_router)


@_router.get("/start")
async def start(visit: Visit, next: str = "", moved: bool = False) -> Response:
    from orchestrator.console.auth import oidc_provider

    target = rendering.safe_next(next if len(next) <= _LONGEST_NEXT else None)
    # The provider returns users to the public address, so the cookie must be set there. A proxy may hide the real
    # host name, so `moved` limits this to one redirect.
    if not moved and visit.request.url.hostname != urlsplit(_address(visit, "start")).hostname:
        query = urlencode({"next": target, "moved": "true"})
        return RedirectResponse(f"{_address(visit, 'start')}?{query}", 303, rendering.HEADERS)
    try:
        url, attempt = await oidc_provider.begin(visit.request.app.state.oidc, _address(visit, "callback"))
    except OrchestratorError as error:
        return _refused(visit, error, target)
    response = RedirectResponse(url, 303, rendering.HEADERS)
    _cookie(attempt.state).write(visit.request, response, {"attempt": asdict(attempt), "next": target})
    return response


@_router.get("/callback")
async def callback(
    visit: Visit, state: str = "", code: str = "", error: str = "", error_description: str = ""
) -> Response:
    kept = _cookie(state).read(visit.request)
    if kept is None:
        cause = "That sign-in took too long, has been used, or began in another browser. Try again."
        return _refused(visit, Unauthenticated(cause), rendering.ROOT)
    try:
        if error or not code:
            cause = template_filters.gist(": ".join(filter(None, [error, error_description])), 300) or "it sent no code"
            raise Unauthenticated(f"Your provider did not sign you in ({cause}). Try again.")
        caller = await _admit(visit, kept["attempt"], code)
    except OrchestratorError as refusal:
        response = _refused(visit, refusal, kept["next"])
    else:
        response = visit.redirect(kept["next"])
        sessions.start(visit.request, response, caller.user.name, caller.credential)
    _cookie(state).clear(visit.request, response)
    return response


async def _admit(visit: Visit, kept: dict[str, str], code: str) -> Caller:
    from orchestrator.console.auth import oidc_provider

    attempt = oidc_provider.Attempt(**kept)
    settings = visit.request.app.state.oidc
    answers = await oidc_provider.finish(settings, _address(visit, "callback"), attempt, code)
    try:
        account = oidc_claims.account(settings, answers.issuer, answers.id_token, answers.userinfo, answers.groups)
        return await run_in_threadpool(provider_users.admit, visit.engine, account)
    except Forbidden:
        log.warning(
            "The refused account %.300r came with these groups in the claim %r: %.2000r. Its ID token had: %.500r",
            answers.id_token["sub"],
            settings.oidc_groups_claim,
            answers.groups,
            sorted(answers.id_token),
        )
        raise


def _cookie(state: str) -> SignedCookie:
    """Each attempt has its own cookie, named after its state, since several tabs may be signing in."""
    return SignedCookie(f"oidc_{values.digest(state)}", _ATTEMPT_SECONDS)


def _address(visit: Visit, route: str) -> str:
    return f"{visit.engine.settings.public_url.rstrip('/')}{rendering.ROOT}/oidc/{route}"


def _refused(visit: Visit, error: OrchestratorError, target: str) -> Response:
    log.warning("A company sign-in failed: %s", error.message)
    response = visit.render("sign_in.html", error, next=target)
    response.headers["Referrer-Policy"] = "no-referrer"  # The address may hold a code.
    return response
