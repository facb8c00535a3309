"""Python values as JSON, for what users' own code hands over: a tool's output, a task's result or a trigger."""

import dataclasses
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from orchestrator_client import limits, values
from orchestrator_client.values import Json, NotJson

_ANY: TypeAdapter[Any] = TypeAdapter(Any)


def to_json(value: object) -> Json:
    """Decimals, dates, times and UUIDs become text, tuples lists, and models objects. Raises NotJson for the rest."""
    try:
        values.check(value)
    except NotJson:
        value = _plain(value, 0)
        values.check(value)
    return value


def _plain(value: object, depth: int) -> object:
    if depth > limits.NESTING:
        raise NotJson(f"nested deeper than the limit of {limits.NESTING} levels")
    if isinstance(value, dict):
        found = {_as_text(key): _plain(member, depth + 1) for key, member in value.items()}
        if len(found) < len(value):
            raise NotJson("two keys of one object are written as the same text")
        return found
    if isinstance(value, list | tuple):
        return [_plain(member, depth + 1) for member in value]
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        try:
            # A model may say how its fields are written in JSON, so pydantic writes it.
            written = value.model_dump(mode="json") if isinstance(value, BaseModel) else to_jsonable_python(value)
            return _without_exponents(written, _ANY.dump_python(value))
        except ValueError as error:
            raise NotJson(str(error)) from None
    return _as_text(value)


def _as_text(value: object) -> object:
    """Any other value is left as it is, for `values.check` to refuse by name."""
    if isinstance(value, Decimal):
        if not value.is_finite() or abs(value.adjusted()) >= limits.INTEGER_DIGITS:
            raise NotJson(f"the Decimal {str(value)[:80]} cannot be written out in digits")
        return f"{value:f}"
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, UUID) else value


def _without_exponents(written: Json, original: object) -> Json:
    """pydantic writes a Decimal as `str` does, which may give 1E+3."""
    if isinstance(original, Decimal) and original.is_finite() and written == str(original):
        return _as_text(original)
    if isinstance(written, dict) and isinstance(original, dict):
        return {key: _without_exponents(member, original.get(key)) for key, member in written.items()}
    if isinstance(written, list) and isinstance(original, list | tuple) and len(written) == len(original):
        return list(map(_without_exponents, written, original))
    return written
