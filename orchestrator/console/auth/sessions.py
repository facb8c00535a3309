"""Browser sessions. The cookie holds only names: the user and key are looked up on every request."""

import secrets
from dataclasses import asdict, dataclass, field
from typing import Literal

from fastapi import Request, Response

from orchestrator.api.callers import LOCAL_USER, require_local
from orchestrator.console.auth.cookies import SignedCookie
from orchestrator.engine.identity import access, session_users
from orchestrator.engine.identity.access import Caller
from orchestrator_client.errors import Forbidden, Unauthenticated

# How the user signed in: with an API key, from `dev`'s own machine, or (`vouched`) through company sign-in.
Proof = Literal["key", "dev", "vouched"]

_COOKIE = SignedCookie("session", seconds=12 * 3600)
# A cookie's age is judged by this machine's clock, and a session's by the database's.
_CLOCK_MARGIN_SECONDS = 3600


@dataclass(frozen=True)
class Session:
    """A browser has a session before it signs in, since the sign-in form needs a CSRF token."""

    user: str | None = None
    credential: str | None = None
    proof: Proof = "dev"
    since: float = 0
    csrf: str = field(default_factory=lambda: secrets.token_urlsafe(24))


def start(request: Request, response: Response, user: str, credential: str | None, proof: Proof = "vouched") -> None:
    """Signs the browser in. `credential` is what the audit trail records beside the user's name."""
    _end_on_server(request)  # The old session could not be signed out once its cookie is replaced.
    _COOKIE.write(request, response, asdict(Session(user, credential, proof, request.app.state.engine.now())))


def end(request: Request, response: Response) -> None:
    _end_on_server(request)
    _COOKIE.clear(request, response)


def _end_on_server(request: Request) -> None:
    engine, session = request.app.state.engine, current(request)
    if session.proof != "dev":
        session_users.end(engine, session.csrf, session.since + _COOKIE.seconds + _CLOCK_MARGIN_SECONDS)


def current(request: Request) -> Session:
    if not hasattr(request.state, "session"):
        stored = _COOKIE.read(request)
        request.state.session, request.state.session_is_new = Session(**stored or {}), not stored
    session: Session = request.state.session
    return session


def keep(request: Request, response: Response) -> None:
    """Sets the cookie of a new session, so that the CSRF token in the page's forms will be accepted."""
    session = current(request)
    if request.state.session_is_new:
        _COOKIE.write(request, response, asdict(session))


def identify(request: Request) -> Caller:
    """Reads the database, so it belongs on a thread."""
    engine, session = request.app.state.engine, current(request)
    if session.proof != "dev":
        session_users.require_not_ended(engine, session.csrf)
    if session.proof == "key":
        return session_users.by_key(engine, session.credential or "", session.since)
    if session.proof == "vouched":
        return session_users.by_name(engine, session.user or "", session.credential, session.since)
    if not request.app.state.dev:
        raise Unauthenticated("You are not signed in, or your session has ended. Sign in, and try again.")
    require_local(request)
    return access.acting_as(engine, session.user or LOCAL_USER, session.credential)


def is_cross_site(request: Request) -> bool:
    return request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none")


def check_csrf(request: Request, token: str) -> None:
    if is_cross_site(request):
        raise Forbidden("That form was sent from another site, so nothing was done.")
    if not secrets.compare_digest(token.encode(), current(request).csrf.encode()):
        raise Forbidden(
            "That form is from an earlier sign-in, or cookies are blocked, so nothing was done. "
            "Load the page again and send it once more."
        )
