"""Filters for templates. All but `markdown` give plain values, so escaping stays the template's job."""

import json
import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from itertools import islice
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from markupsafe import Markup

from orchestrator.console.forms import refusals
from orchestrator.console.html import shown_files, state_labels
from orchestrator.definition import change_requests
from orchestrator.definition.explain.gate_wording import listed
from orchestrator.definition.model.workflow import saved_id
from orchestrator.display import files, hidden_characters, markdown, money
from orchestrator.display.facts import is_web_address, keys_of_rows, words
from orchestrator_client import durations, limits, models, values
from orchestrator_client.files import is_file
from orchestrator_client.request_ids import is_request
from orchestrator_client.values import Json, JsonObject

_MOST_COLUMNS = 6
_TYPED_IN_OUR_FORMS = (
    *("reason", "comment", "why", "heir", "state", "output", "input", "requested_by"),
    *("name", "roles", "email", "aliases", "delegate", "starts_at", "ends_at"),
)
_UTC_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d UTC)", re.ASCII)

# The browser's Accept-Language, while a page is rendered. Imported macros cannot see the request.
language: ContextVar[str] = ContextVar("language", default="")


def sentence(message: str) -> str:
    return message if message.endswith((".", "?", "!")) else f"{message}."


def pretty(value: Json) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def plain(value: Json) -> str:
    return hidden_characters.reveal(values.as_text(value))


def columns(items: list[Json]) -> list[str]:
    """The headings under which a list of objects reads as a table, or none if it does not."""
    keys = keys_of_rows(items)
    return keys if len(keys) <= _MOST_COLUMNS else []


def numeric_columns(rows: list[JsonObject], keys: list[str]) -> dict[str, int]:
    """The columns of numbers, each with its count of decimals. 0 means unformatted: integers may be years or ids."""
    found = {}
    for key in keys:
        numbers = [row[key] for row in rows if row.get(key) is not None]
        if all(type(each) in (int, float) for each in numbers):
            ordinary = all(abs(each) < 10**15 and "e" not in repr(each) for each in numbers)
            places = max((len(repr(each).partition(".")[2]) for each in numbers), default=0)
            found[key] = max(places, 2) if places and ordinary else 0
    return found


def count(number: int) -> str:
    """The engine stops counting just past the limit."""
    return f"{number:,}" if number <= limits.COUNTED_GATES else f"{limits.COUNTED_GATES:,}+"


def final_input(run: models.RunSummary) -> JsonObject:
    """The input's keys with the values that the run went on with, which a reviewer may have changed."""
    return {key: run.state.get(key, given) for key, given in run.input.items()}


def without_repeated_pauses(events: list[models.Event]) -> list[models.Event]:
    """A parent pauses again each time that a child has worked, with no event of its own in between."""
    kinds_before = [None, *(event.kind for event in events)]
    return [
        event for event, before in zip(events, kinds_before, strict=False) if not event.kind == before == "run_paused"
    ]


def times_apart(message: str) -> list[tuple[str, str | None]]:
    """Splits a message around its UTC times. Each piece comes with its time in ISO 8601, or None if it is text."""
    pieces = enumerate(_UTC_TIME.split(message))
    return [(piece, f"{piece[:10]}T{piece[11:16]}Z" if index % 2 else None) for index, piece in pieces]


def commas(names: list[str]) -> str:
    return ", ".join('"{}"'.format(name.replace('"', '""')) if {",", '"'} & set(name) else name for name in names)


def gist(value: Json, most: int = 140) -> str:
    """The start of a value, on one line."""
    if is_file(value):
        value = value["name"]
    elif isinstance(value, dict):
        given = (key for key in value if value[key] not in (None, "", [], {}))
        value = " · ".join(f"{words(key)}: {gist(value[key], most)}" for key in islice(given, _MOST_COLUMNS))
    elif isinstance(value, list):
        value = ", ".join(gist(each, most) for each in value[:_MOST_COLUMNS]) + ("…" if value[_MOST_COLUMNS:] else "")
    text = " ".join(plain(values.as_text(value)[: 2 * most]).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def span(start: datetime, end: datetime) -> str:
    seconds = (end - start).total_seconds()
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else durations.roughly(seconds)


def moment(stored: str | float) -> datetime:
    """A time as the audit trail stores it."""
    return datetime.fromisoformat(stored) if isinstance(stored, str) else datetime.fromtimestamp(stored, UTC)


def with_query(request: Request, **changes: str | int | None) -> str:
    """This page's query, with some parameters changed or left out."""
    return "?" + urlencode({name: value for name, value in {**request.query_params, **changes}.items() if value})


def unsent(typed: Mapping[str, str]) -> list[str]:
    """What somebody wrote in a form, as opposed to what it was filled with."""
    changed = [name for name in typed if typed.get(f"{name}-was") not in (None, values.digest(typed[name]))]
    own = [name for name in _TYPED_IN_OUR_FORMS if f"{name}-was" not in typed]
    return [typed[name] for name in [*own, *changed] if typed.get(name, "").strip()]


FILTERS: dict[str, Callable[..., Any]] = {
    "words": words,
    "saved_id": saved_id,
    "without_repeated_pauses": without_repeated_pauses,
    "run_state": state_labels.of_run,
    "state_name": state_labels.name,
    "moment": moment,
    "sentence": sentence,
    "pretty": pretty,
    "plain": plain,
    "columns": columns,
    "commas": commas,
    "gist": gist,
    "span": span,
    "roughly": durations.roughly,
    "with_query": with_query,
    "unsent": unsent,
    "listed": listed,
    "size": values.size,
    "segment": lambda text: quote(text, safe=""),
    "is_web_address": is_web_address,
    "is_file": is_file,
    "file_size": files.size,
    "file_address": shown_files.address,
    "previews": shown_files.previews,
    "numeric_columns": numeric_columns,
    "count": count,
    "final_input": final_input,
    "times_apart": times_apart,
    "for_people": refusals.for_people,
    "money": lambda amount: amount.written(money.locale_of(language.get())),
    "decimals": lambda number, places: money.with_decimals(number, places, money.locale_of(language.get())),
    "loses_text_as_markdown": markdown.loses_text,
    "markdown": lambda text: Markup(markdown.as_html(text)),
    "utc": lambda moment: f"{moment.astimezone(UTC):%d %b %Y, %H:%M} UTC".lstrip("0"),
}

# Both take a workflow's id.
TESTS: dict[str, Callable[..., bool]] = {"request": is_request, "held_change": change_requests.is_change}
