"""Spots a role that is probably a typo. Any text can be a role, so a typo would silently grant nothing."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from orchestrator_client.errors import InvalidRequest


class DoubtfulRoles(InvalidRequest):
    """The form then offers to keep them as they were typed."""


def check(typed: Iterable[str], known: list[str]) -> None:
    by_folded = {role.casefold(): role for role in reversed(known)}
    doubts = [
        f"There is no role '{role}' yet. Did you mean '{meant}'?"
        for role in typed
        if role not in known and (meant := _meant(role.casefold(), by_folded))
    ]
    if doubts:
        raise DoubtfulRoles(f"Nothing was saved. {' '.join(doubts[:5])}")


def _meant(role: str, known: dict[str, str]) -> str | None:
    if role in known:
        return known[role]
    words = re.split(r"[\s;/|+&]+", role)
    if len(words) > 1 and any(word in known for word in words):
        return ", ".join(known.get(word, word) for word in words if word not in ("", "and"))
    return next((known[close] for close in get_close_matches(role[:100], known, n=1, cutoff=0.85)), None)
