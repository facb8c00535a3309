"""The answer to a start or a decision: the run, or with `Prefer: return=minimal` only what identifies it."""

import re
from typing import Annotated

from fastapi import Header, Response
from pydantic import BaseModel

from orchestrator_client import values
from orchestrator_client.values import JsonObject

Prefer = Annotated[
    str | None,
    Header(description="With `return=minimal`, the answer has the run's `id`, a decision's `idempotent`, and no more."),
]

_MINIMAL = re.compile(r'(^|,)\s*return\s*=\s*"?minimal"?\s*($|[,;])', re.IGNORECASE)


def wants_minimal(prefer: str | None) -> bool:
    return bool(prefer and _MINIMAL.search(prefer))


def minimal(fields: JsonObject, status: int = 200) -> Response:
    return Response(values.dumps(fields), status, {"Preference-Applied": "return=minimal"}, "application/json")


def whole(run: BaseModel, status: int = 200) -> Response:
    """Written here, on the command's thread. FastAPI would do it on the event loop, and a run may be large."""
    return Response(run.model_dump_json(by_alias=True), status, media_type="application/json")
