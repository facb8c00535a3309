"""Admin pages for users and their keys."""

import csv
from datetime import UTC, datetime
from typing import Any, get_args
from urllib.parse import quote

from fastapi import Response

from orchestrator.console import rendering, routing
from orchestrator.console.forms import local_times
from orchestrator.console.routing import Visit
from orchestrator.core.users import ROLES, Capability, Kind, User
from orchestrator.engine.identity import users
from orchestrator.engine.queries import admin_queries
from orchestrator_client import limits, models
from orchestrator_client.errors import InvalidRequest, NotFound, OrchestratorError

router = routing.router("/admin/users")

_CHOICES = {"kinds": get_args(Kind), "roles": list(ROLES), "capabilities": get_args(Capability)}


@router.get("")
def user_list(visit: Visit, cursor: str | None = None, find: str = "") -> Response:
    if not find.strip():
        return _list(visit, cursor=cursor)
    try:
        return visit.redirect(_address(admin_queries.user(visit.engine, visit.caller, find.strip()).name))
    except NotFound:
        return _list(visit, NotFound(f"No user has the name, email or alias '{find[:80]}'"))


@router.post("")
def add_user(visit: Visit) -> Response:
    try:
        user = users.add(visit.engine, visit.caller, User(visit.text("name"), **_described(visit)))
    except OrchestratorError as error:
        return _list(visit, error)
    return visit.redirect(_address(user.name), f"{user.name} is added.")


@router.get("/{name}")
def user_page(visit: Visit, name: str) -> Response:
    return _page(visit, name)


@router.post("/{name}")
def command(visit: Visit, name: str) -> Response:
    engine, caller = visit.engine, visit.caller
    try:
        match visit.text("command"):
            case "save":
                users.change(engine, caller, name, _described(visit), seen=visit.text("seen"))
                return visit.redirect(_address(name), "Your changes are saved.")
            case "disable" | "enable" as switch:
                users.change(engine, caller, name, {"disabled": switch == "disable"})
                return visit.redirect(_address(name), f"{name} is {switch}d.")
            case "create_key":
                narrowed = [each for each in get_args(Capability) if visit.text(f"can-{each}")]
                expires_at = local_times.read(visit.text("expires_at"), visit.text("zone"))
                # Not a redirect: the token goes in this one answer, and in no address or cookie.
                return _page(visit, name, new_key=users.create_key(engine, caller, name, narrowed or None, expires_at))
            case "revoke_key":
                users.revoke_key(engine, caller, visit.text("key_id"))
                return visit.redirect(_address(name), "The key is revoked.")
        raise InvalidRequest("The form did not say what to do; press one of its buttons")
    except OrchestratorError as error:
        return _page(visit, name, error)


def _described(visit: Visit) -> dict[str, Any]:
    if (kind := visit.text("kind")) not in get_args(Kind):
        raise InvalidRequest(f"A user's kind is one of: {', '.join(get_args(Kind))}")
    lists = {name: _names(visit.form.get(name, "")) for name in ("roles", "aliases")}
    return {"kind": kind, "email": visit.text("email") or None, **lists}


def _names(text: str) -> tuple[str, ...]:
    """Separated by commas. One that holds a comma is in double quotes, as `display.commas` writes it."""
    try:
        names = [name.strip() for line in csv.reader(text.splitlines(), skipinitialspace=True) for name in line]
    except csv.Error as error:
        raise InvalidRequest(f"A list of roles or aliases cannot be read: {error}") from None
    return tuple(dict.fromkeys(filter(None, names)))


def _address(name: str) -> str:
    return f"{rendering.ROOT}/admin/users/{quote(name, safe='')}"


def _list(visit: Visit, error: OrchestratorError | None = None, cursor: str | None = None) -> Response:
    return visit.render("users.html", error, page=users.listed(visit.engine, visit.caller, cursor=cursor), **_CHOICES)


def _page(
    visit: Visit, name: str, error: OrchestratorError | None = None, new_key: models.NewKey | None = None
) -> Response:
    user = admin_queries.user(visit.engine, visit.caller, name)
    keys = users.keys(visit.engine, visit.caller, name, limits.PAGE_SIZE).items
    now = datetime.fromtimestamp(visit.engine.now(), UTC)
    seen = users.fingerprint(user)
    return visit.render("user.html", error, user=user, seen=seen, keys=keys, new_key=new_key, today=now, **_CHOICES)
