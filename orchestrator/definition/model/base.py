"""What the document's models share."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt

from orchestrator_client import limits
from orchestrator_client.values import as_text


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, serialize_by_alias=True)


def _outcome_as_text(value: object) -> object:
    return as_text(value) if isinstance(value, bool | int) else value


Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", max_length=limits.NAME_CHARACTERS)]
Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARACTERS)]
Outcome = Annotated[Name, BeforeValidator(_outcome_as_text, json_schema_input_type=str | bool | int)]
Count = Annotated[StrictInt, Field(ge=1, le=1_000_000)]
