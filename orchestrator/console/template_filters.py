"""Filters for templates. They give plain values, never markup, so escaping stays the template's job."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request

from orchestrator.definition.explain.gate_wording import listed
from orchestrator_client import durations, values
from orchestrator_client.values import Json

_MOST_COLUMNS = 6
_WEB_ADDRESS = re.compile(r"https?://[\w.-]+(:\d+)?([/?#][!-~]*)?", re.ASCII)
# Drawn as nothing, or reordering their neighbours, these could make a value read as another.
_DECEPTIVE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b\u202a-\u202e\u2066-\u2069\ufeff]")


def words(name: str) -> str:
    """`draft_reply` as `Draft reply`."""
    spaced = name.replace("_", " ").strip() or name
    return spaced[:1].upper() + spaced[1:]


def sentence(message: str) -> str:
    return message if message.endswith((".", "?", "!")) else f"{message}."


def pretty(value: Json) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def plain(value: Json) -> str:
    return _DECEPTIVE.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", values.as_text(value))


def columns(items: list[Json]) -> list[str]:
    """The headings under which a list of objects reads as a table, or none if it does not."""
    if not all(isinstance(item, dict) for item in items):
        return []
    keys = list(dict.fromkeys(key for item in items for key in item))
    return keys if len(keys) <= _MOST_COLUMNS else []


def commas(names: list[str]) -> str:
    return ", ".join('"{}"'.format(name.replace('"', '""')) if {",", '"'} & set(name) else name for name in names)


def gist(value: Json, most: int = 140) -> str:
    """The start of a value, on one line."""
    if isinstance(value, dict):
        given = (key for key in value if value[key] not in (None, "", [], {}))
        value = " · ".join(f"{words(key)}: {gist(value[key], most)}" for key in islice(given, _MOST_COLUMNS))
    elif isinstance(value, list):
        value = ", ".join(gist(each, most) for each in value[:_MOST_COLUMNS]) + ("…" if value[_MOST_COLUMNS:] else "")
    text = " ".join(plain(values.as_text(value)[: 2 * most]).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def span(start: datetime, end: datetime) -> str:
    seconds = (end - start).total_seconds()
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else " ".join(durations.in_words(round(seconds)).split()[:2])


def with_query(request: Request, **changes: str | int | None) -> str:
    """This page's query, with some parameters changed or left out."""
    return "?" + urlencode({name: value for name, value in {**request.query_params, **changes}.items() if value})


def unsent(typed: Mapping[str, str]) -> list[str]:
    """What a person wrote in a card, as opposed to what it was filled with."""
    changed = [name for name in typed if typed.get(f"{name}-was") not in (None, values.digest(typed[name]))]
    return [typed[name] for name in ["reason", "comment", "why", *changed] if typed.get(name, "").strip()]


FILTERS: dict[str, Callable[..., Any]] = {
    "words": words,
    "sentence": sentence,
    "pretty": pretty,
    "plain": plain,
    "columns": columns,
    "commas": commas,
    "gist": gist,
    "span": span,
    "with_query": with_query,
    "unsent": unsent,
    "listed": listed,
    "size": values.size,
    "segment": lambda text: quote(text, safe=""),
    "is_web_address": lambda text: bool(_WEB_ADDRESS.fullmatch(text)),
    "utc": lambda moment: f"{moment.astimezone(UTC):%d %b %Y, %H:%M} UTC".lstrip("0"),
}
