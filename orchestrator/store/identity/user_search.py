"""Finds users by part of a name, and lists the names and roles that there are."""

from collections.abc import Collection

from sqlalchemy import Connection, func, select

from orchestrator.core.users import User, role_tag, user_tag
from orchestrator.store.rows import USER
from orchestrator.store.tables import user_tags, users


def matching(connection: Connection, text: str, after: str, limit: int) -> list[User]:
    """Those who have each word in a name, email, alias or role."""
    value = func.lower(func.substr(user_tags.c.tag, len(user_tag("")) + 1))
    wanted = select(users.c.body).where(users.c.name > after).order_by(users.c.name).limit(limit)
    for word in user_tag(text).partition(":")[2].split():
        wanted = wanted.where(users.c.name.in_(select(user_tags.c.name).where(value.contains(word, autoescape=True))))
    return [USER.load(body) for body in connection.scalars(wanted)]


def names(connection: Connection, tags: Collection[str] | None, limit: int) -> list[str]:
    """Of those who have one of the tags, or of everybody."""
    wanted = select(users.c.name).order_by(users.c.name).limit(limit)
    if tags is not None:
        wanted = wanted.where(users.c.name.in_(select(user_tags.c.name).where(user_tags.c.tag.in_(tags))))
    return list(connection.scalars(wanted))


def roles(connection: Connection, limit: int) -> list[str]:
    prefix = role_tag("")
    wanted = select(user_tags.c.tag).distinct().where(user_tags.c.tag.startswith(prefix)).order_by(user_tags.c.tag)
    return [tag.removeprefix(prefix) for tag in connection.scalars(wanted.limit(limit))]
