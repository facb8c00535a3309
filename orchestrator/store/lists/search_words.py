"""Splits runs and queries into the same words. Stored runs keep the words that they were given, so a change here
needs a migration.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from decimal import Decimal

from orchestrator.core.run import Event, Run
from orchestrator.store.runs.batch import Row
from orchestrator_client import limits
from orchestrator_client.values import Json, JsonObject

_LONGEST_WORD = 64
# Lists show this much of the end of a run's id.
_SHORT_ID = 6
# Chinese and Japanese put no spaces between words, so each character counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_MARKS = re.compile("[\u0300-\u036f\xad\u200b-\u200f\u2060\ufeff]")
# Thousands' commas and a fraction's last zeros, so that 1,250.50 is found by 1250.5, and the other way round.
_DECORATION = re.compile(r"(?<=\d),(?=\d{3}(?!\d))|(?<=\d)\.0{1,9}(?!\d)|(?<=\.\d)0{1,9}(?!\d)|(?<=\.\d\d)0{1,9}(?!\d)")


def of_query(query: str) -> list[str]:
    return list(dict.fromkeys(_split(_DECORATION.sub("", _folded(query)))))


def of_user(identity: str) -> str:
    """A word that stands for a requester or starter. It begins with `§`, so that no typed query can match it."""
    name = unicodedata.normalize("NFKC", identity).strip().casefold()
    return "§" + hashlib.sha256(name.encode()).hexdigest()[:16]


def rows(run: Run, input: JsonObject | None, events: list[Event], *, retitled: bool) -> list[Row]:
    """What a command adds to its run's words, if anything. `input` is given at the start."""
    texts = [event.data["prompt"] for event in events if event.kind == "gate_opened"]
    texts += [run.title] if retitled and run.title else []
    words = []
    if input is not None:
        texts += _texts(input)
        words = [run.id, run.id[-_SHORT_ID:], *(of_user(name) for name in (run.started_by, run.requested_by) if name)]
    words += _of_texts(texts) if texts else ()
    return [{"run_id": run.id, "words": f" {' '.join(dict.fromkeys(words))} "}] if words else []


def _of_texts(texts: Iterable[str]) -> list[str]:
    # Shortest first, so that one long document cannot crowd out the invoice's number.
    text = _folded(" ".join(sorted(texts, key=len))[: limits.SEARCHED_CHARACTERS])
    bare = _DECORATION.sub("", text)
    return _split(text if bare == text else f"{text} {bare}")


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
    elif isinstance(value, str):
        yield value
    elif type(value) in (int, float):
        yield f"{Decimal(repr(value)):f}"


def _folded(text: str) -> str:
    """Without case or accents."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold()))


def _split(text: str) -> list[str]:
    return [word[:_LONGEST_WORD] for word in _WORD.findall(text)]
