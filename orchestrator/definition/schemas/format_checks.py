"""The values of `format` that a workflow with `check_formats` enforces.

jsonschema's own checks depend on which other packages happen to be installed, and take any text with an @ for an email.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from orchestrator_client.language import times

if TYPE_CHECKING:
    from jsonschema import FormatChecker

_DATE = r"\d{4}-\d\d-\d\d"
_DATE_TIME = rf"{_DATE}[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[-+]\d\d:\d\d)"
_WORD = r'[^\s\x00-\x1f@.,;:<>()\[\]\\"]++'


def _fits(pattern: str) -> Callable[[str], object]:
    return re.compile(pattern).fullmatch


CHECKED: dict[str, Callable[[str], object]] = {
    "date": lambda text: re.fullmatch(_DATE, text) and times.read(text),
    "date-time": lambda text: re.fullmatch(_DATE_TIME, text) and times.read(text),
    "email": _fits(rf"{_WORD}(\.{_WORD})*+@[\w-]++(\.[\w-]++)*+"),
    "uuid": _fits(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    "uri": _fits(r'[A-Za-z][A-Za-z0-9+.-]*+:([^\s\x00-\x1f<>"{}|\\^`%]|%[0-9a-fA-F]{2})++'),
}


@cache
def checker() -> "FormatChecker":
    from jsonschema import FormatChecker

    def of_texts(fits: Callable[[str], object]) -> Callable[[object], bool]:
        return lambda value: not isinstance(value, str) or bool(fits(value))

    found = FormatChecker(())
    for name, fits in CHECKED.items():
        found.checks(name)(of_texts(fits))
    return found
