"""Admin pages for users, their keys, and the requests that depend on them."""

import base64
import csv
import hmac
import secrets
from datetime import UTC, datetime
from typing import Any, get_args
from urllib.parse import quote

from fastapi import Response

from orchestrator.console import routing
from orchestrator.console.forms import local_times, refusals, roles, send_once
from orchestrator.console.forms.send_once import Done
from orchestrator.console.html import rendering
from orchestrator.console.routing import Visit
from orchestrator.core.run import split_activation_id
from orchestrator.core.users import ROLES, Capability, Kind, User
from orchestrator.engine.commands import decisions
from orchestrator.engine.identity import api_keys, two_people, users
from orchestrator.engine.queries import admin_queries, suggestions
from orchestrator.engine.queries.gates import stranded
from orchestrator_client import limits
from orchestrator_client.errors import InvalidRequest, OrchestratorError

router = routing.router("/admin/users")


@router.get("")
def user_list(visit: Visit, cursor: str | None = None, find: str = "") -> Response:
    page = users.listed(visit.engine, visit.caller, cursor=cursor, find=find)
    if find.strip() and not cursor and len(page.items) == 1:
        return visit.redirect(_address(page.items[0].name))
    return visit.render("users/users.html", page=page, **_choices(visit))


@router.post("")
def add_user(visit: Visit) -> Response:
    def add() -> Done:
        user = users.add(visit.engine, visit.caller, User(visit.text("name"), **_described(visit)))
        return Done(_address(user.name), f"{user.name} is added.")

    try:
        return send_once.redirect(visit, add)
    except OrchestratorError as error:
        return visit.render(
            "users/users.html", error, page=users.listed(visit.engine, visit.caller), **_choices(visit, error)
        )


@router.get("/{name}")
def user_page(visit: Visit, name: str) -> Response:
    return _page(visit, name)


@router.post("/{name}")
def command(visit: Visit, name: str) -> Response:
    try:
        if visit.text("command") == "create_key":
            return _create_key(visit, name)
        return send_once.redirect(visit, lambda: Done(_address(name), _carry_out(visit, name)))
    except OrchestratorError as error:
        return _page(visit, name, error)


def _carry_out(visit: Visit, name: str) -> str:
    engine, caller = visit.engine, visit.caller
    match visit.text("command"):
        case "save":
            users.change(engine, caller, name, _described(visit), seen=visit.text("seen"))
            return "Your changes are saved."
        case "disable" | "enable" as switch:
            users.change(engine, caller, name, {"disabled": switch == "disable"})
            if two_people.applies(engine, caller) and switch == "disable":
                return f"{name} is disabled. Gates still count them until a second person confirms it."
            return f"{name} is {switch}d."
        case "revoke_key":
            api_keys.revoke(engine, caller, visit.text("key_id"))
            return "The key is revoked."
        case "reassign":
            return _reassign(visit, name)
    raise refusals.no_button()


def _create_key(visit: Visit, name: str) -> Response:
    """Answers with a page and not a redirect, so that the token is never in an address or a cookie.

    The token is derived from the form and the signing key. So a double click shows the same one, which is not stored.
    """
    engine, caller = visit.engine, visit.caller
    caller.require("manage")
    seed = send_once.digest(visit) if visit.text("once") else secrets.token_hex(32)
    signed = hmac.digest(engine.settings.required("signing_key").encode(), f"api key:{seed}".encode(), "sha256")
    secret = base64.urlsafe_b64encode(signed).decode().rstrip("=")

    def create() -> Done:
        narrowed = [each for each in get_args(Capability) if visit.text(f"can-{each}")]
        expires_at = local_times.read(visit.text("expires_at"), visit.text("zone"))
        api_keys.create(engine, caller, name, narrowed or None, expires_at, secret)
        return Done(_address(name), "The key was created, and cannot be shown again.")

    repeated, token = send_once.act(visit, create)[1], api_keys.token_of(secret)
    if repeated and not admin_queries.is_new_key(engine, caller, token):
        return send_once.redirect(visit, create)
    return _page(visit, name, new_token=token, repeated=repeated)


def _reassign(visit: Visit, name: str) -> str:
    """Each request is handed on by itself, so one that is refused holds up no other."""
    visit.caller.require("manage")
    ticked = [field.removeprefix("hand-") for field in visit.form if field.startswith("hand-")]
    if not 0 < len(ticked) <= limits.BULK_DECISIONS:
        raise InvalidRequest(f"Tick the requests to reassign, at most {limits.BULK_DECISIONS}")
    heir, why, errors = visit.text("heir"), visit.text("why"), []
    for activation in ticked:
        try:
            run_id = split_activation_id(activation)[0]
            decisions.reassign(
                visit.engine, visit.caller, run_id, leaver=name, heir=heir, reason=why, activation=activation
            )
        except OrchestratorError as error:
            errors.append(error)
    handed = len(ticked) - len(errors)
    if not handed:
        raise errors[0]
    said = f"The place of {name} on {handed} request{'s' if handed > 1 else ''} went to {heir}."
    return f"{said} {len(errors)} could not be reassigned. {refusals.for_people(errors[0].message)}" if errors else said


def _described(visit: Visit) -> dict[str, Any]:
    known_roles = suggestions.roles(visit.engine, visit.caller)
    if (kind := visit.text("kind")) not in get_args(Kind):
        raise InvalidRequest(f"A user's kind is one of: {', '.join(get_args(Kind))}")
    lists = {name: _names(visit.form.get(name, "")) for name in ("roles", "aliases")}
    if visit.text("roles_as_typed") != visit.text("roles"):
        roles.check(lists["roles"], known_roles)
    return {"kind": kind, "email": visit.text("email") or None, **lists}


def _names(text: str) -> tuple[str, ...]:
    """Separated by commas. One that holds a comma is in double quotes, as the template filter `commas` writes it."""
    try:
        names = [name.strip() for line in csv.reader(text.splitlines(), skipinitialspace=True) for name in line]
    except csv.Error as error:
        raise InvalidRequest(f"A list of roles or aliases cannot be read: {error}") from None
    return tuple(dict.fromkeys(filter(None, names)))


def _address(name: str) -> str:
    return f"{rendering.ROOT}/admin/users/{quote(name, safe='')}"


def _choices(visit: Visit, error: OrchestratorError | None = None) -> dict[str, Any]:
    """What `user_fields.html` needs."""
    known_roles, doubted = suggestions.roles(visit.engine, visit.caller), isinstance(error, roles.DoubtfulRoles)
    return {"kinds": get_args(Kind), "built_in_roles": list(ROLES), "roles": known_roles, "roles_doubted": doubted}


def _page(
    visit: Visit, name: str, error: OrchestratorError | None = None, new_token: str = "", *, repeated: bool = False
) -> Response:
    engine, caller = visit.engine, visit.caller
    user = admin_queries.user(engine, caller, name)
    return visit.render(
        "users/user.html",
        error,
        user=user,
        seen=users.fingerprint(user),
        keys=api_keys.listed(engine, caller, name, limits.PAGE_SIZE).items,
        new_token=new_token,
        repeated=repeated,
        today=datetime.fromtimestamp(engine.now(), UTC),
        dependents=stranded.depending_on(engine, caller, name),
        user_names=suggestions.user_names(engine, caller),
        capabilities=get_args(Capability),
        **_choices(visit, error),
    )
