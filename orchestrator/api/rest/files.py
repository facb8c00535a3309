"""Routes for files."""

from typing import Annotated

import anyio
from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from orchestrator.api import file_responses
from orchestrator.api.rest import routing
from orchestrator.api.rest.routing import IdempotencyKey, TheCaller, TheEngine
from orchestrator.engine.files import downloads, uploads
from orchestrator_client.errors import InvalidRequest

router = routing.router("Files")

_BYTES = {"content": {uploads.DOWNLOAD: {"schema": {"type": "string", "format": "binary"}}}}


class File(BaseModel):
    """Put this object, unchanged, anywhere in a run's input, a request's values or a vote's input."""

    id: str = Field(alias="$file")
    name: str
    size: int
    sha256: str


@router.post("/files", status_code=201, openapi_extra={"requestBody": _BYTES})
async def upload_file(
    engine: TheEngine,
    caller: TheCaller,
    request: Request,
    name: Annotated[str, Query(description="The file's name, as reviewers will see it.")],
    idempotency_key: IdempotencyKey = None,
) -> File:
    """The body is the file's bytes, at most 25 MiB. A file that no run takes is removed after a day."""
    if request.state.content_type.lower().startswith("multipart/form-data"):
        raise InvalidRequest("Send the file's bytes as the body, not a form. With curl, use --data-binary @FILE.")
    upload = await run_in_threadpool(uploads.begin, engine, caller, name, idempotency_key)
    try:
        # No thread waits for a slow sender.
        async for piece in request.stream():
            await run_in_threadpool(upload.write, piece)
        return File.model_validate(await run_in_threadpool(upload.finish))
    except BaseException as error:
        with anyio.CancelScope(shield=True):
            await run_in_threadpool(upload.discard)
        if isinstance(error, ClientDisconnect):
            raise InvalidRequest("The upload broke off") from None
        raise


@router.get("/runs/{run_id}/files/{file_id}", response_class=Response, responses={200: _BYTES})
def download_file(engine: TheEngine, caller: TheCaller, run_id: str, file_id: str) -> Response:
    """The bytes of a file that the run holds."""
    return file_responses.of(engine, downloads.find(engine, caller, run_id, file_id))
