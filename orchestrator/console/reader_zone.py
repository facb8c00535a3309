"""Remembers the time zone that a user's browser reports, so that their emails can give times in it."""

from functools import cache
from urllib.parse import unquote
from zoneinfo import available_timezones

from fastapi import Request

from orchestrator.store.identity import user_zones

# Written by `local_times.js`.
_COOKIE = "orchestrator_zone"
_known_zones = cache(available_timezones)


def remember(request: Request, name: str) -> None:
    zone = unquote(request.cookies.get(_COOKIE, ""))
    if not zone or zone not in _known_zones():
        return
    database = request.app.state.engine.database
    with database.connect() as connection:
        if user_zones.of(connection, name) != zone:
            with database.writing(connection):
                user_zones.put(connection, name, zone)
