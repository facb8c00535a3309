"""Turns templates into answers, each with the headers that keep users' text inert."""

import hashlib
import re
import secrets
from pathlib import Path
from typing import Any

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from orchestrator.console.auth import sessions
from orchestrator.console.auth.cookies import SignedCookie
from orchestrator.console.html import shown_files, template_filters
from orchestrator.console.html.state_labels import PAST_TENSE
from orchestrator_client import limits
from orchestrator_client.errors import OrchestratorError

ROOT = "/dashboard"
_CONSOLE = Path(__file__).parent.parent
STATIC = _CONSOLE / "static"
# Sent by a page that is refreshing itself, with the revision that it shows, if it has one.
REFRESH_HEADER = "x-refresh"

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "frame-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    # Not `no-referrer`, under which a form's Origin is `null`.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_NOTICE = SignedCookie("notice", seconds=60)
_LONGEST_NOTICE = 300
_OUR_PAGE = re.compile(rf"{ROOT}(/[\w%~@+-][\w.%~@+-]*)*(\?[\w.%~@+=&:*-]*)?(#[\w-]*)?", re.ASCII)

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_CONSOLE / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    # With `trim_blocks`, the words of two lines that end and begin with a tag would run together.
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(template_filters.FILTERS)
_templates.tests.update(template_filters.TESTS)
_templates.globals.update(limits=limits, PAST_TENSE=PAST_TENSE)
_templates.globals["static_version"] = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(STATIC.rglob("*.*")))
).hexdigest()[:10]


def render(request: Request, template: str, status: int = 200, /, **context: Any) -> Response:
    """A template also gets `request`, `csrf`, `once`, `notice` and, behind sign-in, `caller`."""
    notice = None if REFRESH_HEADER in request.headers else _NOTICE.read(request)
    shared: dict[str, Any] = {
        "request": request,
        "csrf": sessions.current(request).csrf,
        "notice": notice,
        # For `parts.once`.
        "once": secrets.token_hex(16),
        "caller": getattr(request.state, "caller", None),
        "users_to_act_as": getattr(request.state, "users_to_act_as", None),
        "error": None,
        "typed": {},
    }
    shown_files.current_request.set(request)
    template_filters.language.set(request.headers.get("accept-language", "")[:200])
    response = HTMLResponse(_templates.get_template(template).render(shared | context), status, HEADERS)
    sessions.keep(request, response)
    if notice:
        _NOTICE.clear(request, response)
    return response


def refusal(request: Request, error: OrchestratorError) -> Response:
    return render(request, "refusal.html", error.status, error=error, typed=unsent(request))


def unsent(request: Request) -> dict[str, str]:
    """The fields of a refused form, so that the page can show what was typed. Empty if another site sent it."""
    return {} if sessions.is_cross_site(request) else getattr(request.state, "form", {})


def redirect(request: Request, target: str | None, notice: str | None = None) -> Response:
    """To one of the console's pages, which then shows the notice once."""
    response = RedirectResponse(safe_next(target), 303, HEADERS)
    if notice:
        _NOTICE.write(request, response, notice[:_LONGEST_NOTICE])
    return response


def download(filename: str) -> dict[str, str]:
    """The headers of a file to save."""
    return HEADERS | {"Content-Disposition": f'attachment; filename="{filename}"'}


def safe_next(target: str | None) -> str:
    """The address, if it is one of the console's own, and else the inbox."""
    return target if target and _OUR_PAGE.fullmatch(target) else ROOT
