"""A value as plain text, for email, Slack and the terminal."""

import json
import re

from orchestrator.display import files
from orchestrator.display.facts import Fact, words
from orchestrator_client import values
from orchestrator_client.files import is_file
from orchestrator_client.values import Json, JsonObject

# Anything longer is cut anyway, so it stays JSON.
_LONGEST_SPELT_OUT = 20_000
_NEEDS_NO_QUOTES = re.compile(r'([^,:()"]|:(?=\S))+')


def spans_lines(fact: Fact) -> bool:
    """Whether its line breaks carry meaning."""
    return fact.kind in ("markdown", "diff", "code") or (fact.kind == "table" and fact.entry.kind == "table")


def of(fact: Fact) -> str:
    if fact.kind == "money" and fact.money:
        return fact.money.written()
    if fact.kind == "diff":
        lines = [text for file in fact.files for text in [file.name, *(each.sign + each.text for each in file.lines)]]
        return "\n".join(filter(None, lines)) or "Nothing has changed."
    if fact.kind == "table" and (fact.entry.kind or fact.entry.columns):
        rows = ({words(key): row[key] for key in fact.columns if key in row} for row in fact.value)
        left_out = [f"(Not shown: {', '.join(fact.other_columns)})"] if fact.other_columns else []
        return ("\n" if spans_lines(fact) else "; ").join([*map(_spelt_out, rows), *left_out])
    if fact.kind == "code" and not isinstance(fact.value, str):
        return json.dumps(fact.value, indent=2, ensure_ascii=False)
    currency = f" {values.as_text(fact.currency)}" if fact.entry.kind == "money" and fact.currency else ""
    return plain(fact.value) + currency


def plain(value: Json) -> str:
    """Objects and lists without JSON's braces and quotes."""
    if is_file(value):
        return files.named(value)
    text = values.as_text(value)
    return _spelt_out(value) if value and isinstance(value, dict | list) and len(text) <= _LONGEST_SPELT_OUT else text


def _spelt_out(value: JsonObject | list[Json]) -> str:
    def part(each: Json) -> str:
        if is_file(each):
            return files.named(each | {"name": part(each["name"])})
        if each and isinstance(each, dict | list):
            return f"({_spelt_out(each)})"
        # Text keeps its quotes where it could be mistaken for another key or item.
        return each if isinstance(each, str) and _NEEDS_NO_QUOTES.fullmatch(each) else values.dumps(each)

    if isinstance(value, dict):
        return ", ".join(f"{part(key)}: {part(each)}" for key, each in value.items())
    return ", ".join(map(part, value))
