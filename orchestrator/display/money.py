"""Amounts of money, grouped for the reader's locale and never rounded."""

import re
from dataclasses import dataclass
from decimal import Decimal, localcontext
from functools import lru_cache

from orchestrator_client.values import Json

DEFAULT_LOCALE = "en"
_MOST_DIGITS = 40
_NUMERAL = re.compile(r"\s*[-+]?\d+(\.\d+)?\s*", re.ASCII)


@dataclass(frozen=True)
class Money:
    amount: Decimal
    currency: str

    def __add__(self, other: "Money") -> "Money":
        with localcontext(prec=4 * _MOST_DIGITS):
            return Money(self.amount + other.amount, self.currency)

    def written(self, locale: str = DEFAULT_LOCALE) -> str:
        from babel.numbers import format_currency  # Slow to import, and most workflows show no money.

        with localcontext(prec=4 * _MOST_DIGITS):
            return format_currency(self.amount, self.currency, locale=locale, decimal_quantization=False)


def read(amount: Json, currency: Json) -> Money | None:
    """None unless the amount is a number or a plain numeral, and the currency a code of three letters."""
    if not (isinstance(currency, str) and re.fullmatch(r"\s*[A-Za-z]{3}\s*", currency)):
        return None
    if type(amount) not in (int, float) and not (isinstance(amount, str) and _NUMERAL.fullmatch(amount)):
        return None
    number = Decimal(str(amount))
    too_long = abs(number.adjusted()) > _MOST_DIGITS or len(number.as_tuple().digits) > _MOST_DIGITS
    return None if too_long else Money(number, currency.strip().upper())


def with_decimals(number: float, places: int, locale: str) -> str:
    """For a column of amounts, which reads best with its points in line."""
    from babel.numbers import format_decimal

    with localcontext(prec=4 * _MOST_DIGITS):
        return format_decimal(Decimal(str(number)), f"#,##0.{'0' * places}", locale, decimal_quantization=False)


@lru_cache(256)
def locale_of(accept_language: str) -> str:
    """The first language of a browser's header that Babel knows."""
    from babel import Locale, UnknownLocaleError

    for tag in re.findall(r"(?:^|,)\s*([A-Za-z]{2,3}(?:-[A-Za-z0-9]{2,8}){0,2})", accept_language[:200]):
        try:
            return str(Locale.parse(tag, sep="-"))
        except (UnknownLocaleError, ValueError):
            continue
    return DEFAULT_LOCALE
