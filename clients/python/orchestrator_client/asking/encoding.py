"""Python values as the JSON that a reviewer sees."""

import dataclasses
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from uuid import UUID

from pydantic import BaseModel

from orchestrator_client import limits, values
from orchestrator_client.values import Json, NotJson


def encode(value: object, decimal: Callable[[Decimal], object] = "{:f}".format, _depth: int = 1) -> Json:
    """Raises NotJson, with the path to the part at fault. `decimal` converts each Decimal, by default to its text."""
    if _depth > limits.NESTING:
        raise NotJson(f"nested deeper than the limit of {limits.NESTING} levels")

    def member(key: str | int, part: object) -> Json:
        try:
            return encode(part, decimal, _depth + 1)
        except NotJson as fault:
            raise NotJson(fault.cause, (key, *fault.path)) from None

    if isinstance(value, Enum):
        return encode(value.value, decimal, _depth)
    if (named := named_parts(value)) is not None:
        values.check(dict.fromkeys(named))
        return {key: member(key, part) for key, part in named.items()}
    if isinstance(value, list | tuple | set | frozenset):
        members = [member(index, part) for index, part in enumerate(value)]
        # A set's order differs from one process to the next.
        return members if isinstance(value, list | tuple) else sorted(members, key=repr)
    if isinstance(value, Decimal):
        if not value.is_finite() or abs(value.adjusted()) >= limits.INTEGER_DIGITS:
            raise NotJson(f"the Decimal {value:.3g} cannot be written out as a number")
        return decimal(value)
    plain = _scalar(value)
    values.check(plain)
    return plain


def named_parts(value: object) -> Mapping[str, object] | None:
    """The members of a mapping, a dataclass or a pydantic model, and None for anything else."""
    if isinstance(value, BaseModel):
        dumped = value.model_dump(by_alias=False)
        return dumped if isinstance(dumped, dict) else {"root": dumped}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, Mapping) else None


def _scalar(value: object) -> object:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    # `str` gives a pydantic URL as its address, and a pydantic secret as a row of stars.
    if isinstance(value, UUID | PurePath) or type(value).__module__.startswith(("pydantic.", "ipaddress")):
        return str(value)
    return value
