"""Adds the console to the application."""

from fastapi import FastAPI, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from orchestrator.console import routing
from orchestrator.console.auth import oidc, sign_in
from orchestrator.console.html import rendering
from orchestrator.console.pages import (
    admin,
    audit,
    batch,
    changes,
    delegations,
    email_decision,
    files,
    inbox,
    insights,
    run_list,
    runs,
    schedules,
    users,
    workflows,
)
from orchestrator.console.slack import slack_routes
from orchestrator_client.errors import NotFound

_PAGES = (
    inbox,
    batch,
    run_list,
    runs,
    workflows,
    schedules,
    insights,
    delegations,
    changes,
    users,
    admin,
    audit,
    files,
)
_ROUTERS = [each.router for each in (sign_in, *_PAGES)]
_not_found = routing.router(public=True)


class _Revalidated(StaticFiles):
    """Scripts import each other with no version in the address, so a browser must revalidate its cached copy."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def install(app: FastAPI) -> None:
    app.state.oidc = None
    app.state.flower_url = admin.ConsoleSettings.load().flower_url
    app.add_api_route("/", _to_console, methods=["GET", "HEAD"], include_in_schema=False)
    app.mount(f"{rendering.ROOT}/static", _Revalidated(directory=rendering.STATIC))
    for router in _ROUTERS:
        app.include_router(router)
    for surface in (oidc, email_decision, slack_routes):
        surface.install(app)
    app.include_router(_not_found)


async def _to_console() -> Response:
    return RedirectResponse(rendering.ROOT)


@_not_found.get("/{path:path}")
def unknown_page(visit: routing.Visit) -> Response:
    if (path := visit.request.url.path).endswith("/"):
        return visit.redirect(path.rstrip("/"))
    raise NotFound("There is no such page. Check the address, or start from the inbox.")
