"""Who signs in whose place while they are away: one's own delegations, or everybody's for an admin."""

from fastapi import Response

from orchestrator.console import routing
from orchestrator.console.forms import local_times, send_once
from orchestrator.console.forms.send_once import Done
from orchestrator.console.html import rendering
from orchestrator.console.routing import Visit
from orchestrator.engine.identity import delegations
from orchestrator.engine.queries import suggestions
from orchestrator_client.errors import InvalidRequest, OrchestratorError

router = routing.router("/delegations")

_HERE = f"{rendering.ROOT}/delegations"


@router.get("")
def delegation_list(visit: Visit, cursor: str | None = None) -> Response:
    return _page(visit, cursor=cursor)


@router.post("")
def command(visit: Visit) -> Response:
    try:
        return send_once.redirect(visit, lambda: _end(visit) if visit.text("end") else _add(visit))
    except OrchestratorError as error:
        return _page(visit, error)


def _end(visit: Visit) -> Done:
    delegations.end(visit.engine, visit.caller, visit.text("end"))
    return Done(_HERE, "The delegation has ended.")


def _add(visit: Visit) -> Done:
    starts_at, ends_at = (local_times.read(visit.text(name), visit.text("zone")) for name in ("starts_at", "ends_at"))
    if ends_at is None:
        raise InvalidRequest("Say until when the delegation holds")
    delegate, away = visit.text("delegate"), visit.text("user") or None
    added = delegations.add(visit.engine, visit.caller, delegate, starts_at=starts_at, ends_at=ends_at, user=away)
    whose = "your" if added.user == visit.caller.user.name else f"{added.user}’s"
    return Done(_HERE, f"{added.delegate} is {whose} delegate for that time.")


def _page(visit: Visit, error: OrchestratorError | None = None, cursor: str | None = None) -> Response:
    page = delegations.listed(visit.engine, visit.caller, cursor=cursor)
    return visit.render(
        "users/delegations.html", error, page=page, user_names=suggestions.user_names(visit.engine, visit.caller)
    )
