"""Settings that are numbers, or else one placeholder that gives the number when the run reaches the node."""

from functools import partial
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, TypeAdapter, ValidationError

from orchestrator.definition.model.base import Count
from orchestrator_client import values
from orchestrator_client.durations import Seconds
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import numbers, templates
from orchestrator_client.values import Json

_SECONDS: TypeAdapter[float] = TypeAdapter(Seconds)
_COUNT: TypeAdapter[int] = TypeAdapter(Count)


def _read(adapter: TypeAdapter[Any], value: object) -> Any:
    return value if templates.lone_path(value) else adapter.validate_python(value)


def _written(value: float | str) -> float | str:
    """Stores a default of 300 and a written `5m` alike. Otherwise saving an export would make a new version."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


SecondsOrPlaceholder = Annotated[
    float | str,
    PlainValidator(partial(_read, _SECONDS), json_schema_input_type=Seconds),
    PlainSerializer(_written, return_type=Any),
]
CountOrPlaceholder = Annotated[
    int | str,
    PlainValidator(partial(_read, _COUNT), json_schema_input_type=Count | str),
    PlainSerializer(_written, return_type=Any),
]


def seconds(placeholder: str, value: Json) -> float:
    """The duration that a placeholder gave. Raises EvaluationError if it is none."""
    try:
        return _SECONDS.validate_python(value.strip() if isinstance(value, str) else value)
    except ValidationError:
        raise _wrong_value_error(
            placeholder, value, "a number of seconds, or text such as 4h, of at most 100 years"
        ) from None


def count(placeholder: str, value: Json) -> int:
    """The number of approvals that a placeholder gave. Raises EvaluationError if it is none."""
    number = numbers.numeral(value) if isinstance(value, str) else value if numbers.is_number(value) else None
    if number is None or not 1 <= number <= 1_000_000 or number % 1:
        raise _wrong_value_error(placeholder, value, "a whole number from 1 to 1,000,000")
    return int(number)


def _wrong_value_error(placeholder: str, value: Json, wanted: str) -> EvaluationError:
    return EvaluationError(f"'{placeholder}' must give {wanted}, but gave {values.dumps(value)[:80]}")
