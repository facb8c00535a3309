"""Exact numbers. A float counts as the digits that JSON shows for it, and arithmetic is done on fractions."""

import decimal
import math
import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from orchestrator_client import limits
from orchestrator_client.errors import EvaluationError
from orchestrator_client.values import Json

Exact = int | Fraction

# Every integer of this many bits has fewer digits than the limit.
_INTEGER_BITS = int((limits.INTEGER_DIGITS - 1) * math.log2(10))
_NUMERAL = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]{1,9})?")
# For what cannot be kept exactly: a root, or a fraction that has grown too long.
_ROUNDED = decimal.Context(prec=50, Emax=limits.INTEGER_DIGITS, Emin=-limits.INTEGER_DIGITS // 2)
# For showing a fraction such as 1/3, with as many digits as Python's `decimal` gives.
_SHOWN = decimal.Context(prec=28)


def is_number(value: Json) -> bool:
    return isinstance(value, int | float | Fraction) and not isinstance(value, bool)


def exact(number: float | Exact) -> Exact:
    return Fraction(Decimal(repr(number))) if isinstance(number, float) else number


def numeral(text: str) -> Decimal | None:
    """The value of a decimal numeral, surrounding space aside."""
    return _numeral(text) if len(text) <= limits.INTEGER_DIGITS else None


# One text may be compared with each member of a long list.
@lru_cache(16)
def _numeral(text: str) -> Decimal | None:
    return Decimal(text) if _NUMERAL.fullmatch(text := text.strip()) else None


def of_decimal(number: Decimal) -> Exact:
    """Raises OverflowError if it is too long to work with."""
    _, digits, exponent = number.as_tuple()
    if len(digits) + abs(int(exponent)) >= limits.INTEGER_DIGITS:
        raise OverflowError
    return bounded(Fraction(number))


def bounded(number: Exact) -> Exact:
    """Rounds an overlong fraction, and makes a whole number an int. Raises OverflowError past the digit limit."""
    if number.denominator > 1 and bits(number) > _INTEGER_BITS:
        number = Fraction(_ROUNDED.divide(number.numerator, number.denominator))
    if bits(number) > _INTEGER_BITS:
        raise OverflowError
    return number.numerator if number.denominator == 1 else number


def bits(number: Exact) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def power(base: Exact, exponent: Exact) -> Exact:
    if base == 0 and exponent < 0:
        raise ZeroDivisionError
    if exponent.denominator > 1 and base < 0:
        raise EvaluationError("a negative number has no fractional power")
    # Judged beforehand, since working out 9 ** 9 ** 9 would take hours.
    if exponent.denominator == 1 and (
        base in (-1, 0, 1) or (bits(base) - 1) * abs(exponent.numerator) <= _INTEGER_BITS
    ):
        return Fraction(base) ** exponent.numerator
    try:
        return Fraction(_ROUNDED.power(*(_ROUNDED.divide(x.numerator, x.denominator) for x in (base, exponent))))
    except decimal.Overflow:
        raise OverflowError from None


def rounded(number: Exact, places: int) -> Exact:
    """A half goes away from zero, as it does on an invoice."""
    unit = Fraction(10) ** -places
    size = math.floor(abs(Fraction(number)) / unit + Fraction(1, 2)) * unit
    return size if number >= 0 else -size


def as_text(number: Fraction) -> str:
    """Every digit, unless they never end."""
    context = decimal.Context(prec=2 * bits(number) + 1)
    whole = context.divide(number.numerator, number.denominator)
    if context.flags[decimal.Inexact]:
        return f"{_SHOWN.divide(number.numerator, number.denominator):f}"
    return f"{whole:f}"
