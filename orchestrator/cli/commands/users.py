"""Commands for users and keys."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from orchestrator.cli import output
from orchestrator.cli.options import AsJson, future
from orchestrator_client.errors import InvalidRequest, Unauthenticated, Unavailable

if TYPE_CHECKING:
    from orchestrator.cli.stored_users import StoredUsers
    from orchestrator_client.client import Client
    from orchestrator_client.methods.users import UserFields
    from orchestrator_client.models import User

_WHERE = "With --data-dir or ORCHESTRATOR_DATABASE_URL, these work straight on the database, and else over the API."
user = typer.Typer(help="Add, list and change users.", epilog=_WHERE, no_args_is_help=True)
key = typer.Typer(help="Create, list and revoke API keys.", epilog=_WHERE, no_args_is_help=True)

Kind = Literal["human", "agent", "service"]
Name = Annotated[str, typer.Argument(help="The user's name.", show_default=False)]
DataDir = Annotated[Path | None, typer.Option(help="Work straight on the database in this directory of `dev`.")]
Roles = Annotated[list[str] | None, typer.Option("--role", help="A role. Repeat it for more.")]
Aliases = Annotated[list[str] | None, typer.Option("--alias", help="Their name in another system. Repeat it for more.")]
Email = Annotated[str | None, typer.Option(help="Where their alerts go.")]


@user.command("add")
def add_user(
    name: Name,
    roles: Roles = None,
    kind: Annotated[Kind, typer.Option(help="Only humans count at a `human_only` gate.")] = "human",
    email: Email = None,
    aliases: Aliases = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Add a user."""
    with _users_at(data_dir, create=True) as source:
        added = source.add_user(name, roles=_names(roles), kind=kind, email=email or None, aliases=_given(aliases))
    _report("Added", added, as_json)


@user.command("list")
def list_users(data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """List users."""
    with _users_at(data_dir) as source:
        output.listing(
            source.users(),
            as_json,
            ["name", "kind", "status", "roles", "email", "aliases"],
            lambda each: [
                each.name,
                each.kind,
                "disabled" if each.disabled else "active",
                _joined(each.roles),
                each.email,
                _joined(each.aliases),
            ],
            empty="There are no users.",
        )


@user.command("change")
def change_user(
    name: Name,
    roles: Roles = None,
    kind: Annotated[Kind | None, typer.Option(help="What they are.")] = None,
    email: Email = None,
    aliases: Aliases = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Replace a user's roles, kind, email or aliases. An empty value, as in --role '', clears one."""
    changes: UserFields = {}
    if roles:
        changes["roles"] = _names(roles)
    if kind:
        changes["kind"] = kind
    if email is not None:
        changes["email"] = email or None
    if aliases:
        changes["aliases"] = _given(aliases)
    if not changes:
        raise InvalidRequest("Say what to change, with --role, --kind, --email or --alias")
    with _users_at(data_dir) as source:
        _report("Changed", source.change_user(name, **changes), as_json)


@user.command()
def disable(name: Name, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Stop a user's keys from working, and gates from counting on them."""
    with _users_at(data_dir) as source:
        _report("Disabled", source.change_user(name, disabled=True), as_json)


@user.command()
def enable(name: Name, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Undo `disable`."""
    with _users_at(data_dir) as source:
        _report("Enabled", source.change_user(name, disabled=False), as_json)


@key.command("create")
def create_key(
    name: Name,
    capabilities: Annotated[
        list[str] | None, typer.Option("--capability", help="Narrow the key to this. Repeat it for more.")
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it stops: a local date or time, or a length such as 90d.")
    ] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Create a key for a user, and print its token. It is shown this once."""
    from orchestrator.core.users import Capability

    narrowed, known = _names(capabilities) if capabilities else None, get_args(Capability)
    if unknown := set(narrowed or ()).difference(known):
        raise InvalidRequest(f"There is no capability {min(unknown)!r}; choose from {', '.join(known)}")
    expires_at = None if expires is None else future(expires, "--expires", datetime.now(UTC))
    with _users_at(data_dir) as source:
        created = source.create_key(name, narrowed, expires_at=expires_at)
    output.answer(created, as_json, created.token)


@key.command("list")
def list_keys(name: Name, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """List a user's keys."""
    with _users_at(data_dir) as source:
        output.listing(
            source.keys(name),
            as_json,
            ["key", "created", "capabilities", "expires", "last used"],
            lambda each: [
                each.id,
                each.created_at,
                "all" if each.capabilities is None else _joined(each.capabilities),
                each.expires_at or "never",
                each.last_used_at,
            ],
            empty=f"'{name}' has no keys.",
        )


@key.command("revoke")
def revoke_key(
    key_id: Annotated[str, typer.Argument(metavar="KEY", help="The key's id, from `key list`.")],
    data_dir: DataDir = None,
) -> None:
    """Stop a key from working, for good."""
    with _users_at(data_dir) as source:
        source.revoke_key(key_id)
    output.say(f"Revoked {key_id}")


@contextmanager
def _users_at(data_dir: Path | None, *, create: bool = False) -> Iterator["StoredUsers | Client"]:
    if data_dir or os.environ.get("ORCHESTRATOR_DATABASE_URL"):
        from orchestrator.cli.stored_users import StoredUsers

        yield StoredUsers(data_dir, create=create)
        return
    try:
        yield output.client()
    except (Unavailable, Unauthenticated) as error:
        remedy = "To work straight on the database, set ORCHESTRATOR_DATABASE_URL, or give `dev`'s --data-dir."
        raise type(error)(f"{error.message}\n{remedy}") from None


def _report(verb: str, user: "User", as_json: bool) -> None:
    output.answer(user, as_json, f"{verb} {user.name} ({user.kind}; {_joined(user.roles) or 'no roles'})")


def _given(options: list[str] | None) -> list[str]:
    return [each for each in options or [] if each]


def _names(options: list[str] | None) -> list[str]:
    """`--role a,b` means two roles, and not one that grants nothing."""
    return _given([name.strip() for option in options or [] for name in option.split(",")])


def _joined(names: list[str]) -> str:
    return ", ".join(names)
