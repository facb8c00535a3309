"""The client's methods for files."""

import os
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import httpx2

from orchestrator_client import files
from orchestrator_client.blocking import call, iterator
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.methods.runs import run_route
from orchestrator_client.transport import Transport, segment

_PIECE_BYTES = 256 * 1024


class FileMethods(Transport):
    @call
    async def upload(
        self, path: str | os.PathLike[str], *, name: str | None = None, idempotency_key: str | None = None
    ) -> dict[str, Any]:
        """Returns the object to put in a run's input, a request's values or a vote's input."""
        params = {"name": files.checked_name(name or Path(path).name)}
        with opened(path) as source:
            plain = self._build("POST", "/api/files", None, params, idempotency_key or uuid.uuid4().hex)
            headers = {"Idempotency-Key": plain.headers["Idempotency-Key"], "Content-Type": "application/octet-stream"}
            http = self._connection.http
            body = _AsyncBody(source) if isinstance(http, httpx2.AsyncClient) else _Body(source)
            response = await self._send(
                http.build_request("POST", plain.url, content=body, headers=headers), stream=False
            )
        try:
            issued = response.json()
        except ValueError:
            issued = None
        if not files.is_file(issued):
            raise self._stranger(response)
        return issued

    @iterator
    def download(self, run_id: str, file: dict[str, Any]) -> AsyncIterator[bytes]:
        """The bytes of a file that the run holds, a piece at a time."""
        return self._download(f"{run_route(run_id)}/files/{segment(files.id_of(file))}")


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to upload. One that is too large is refused before any of it is sent."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise InvalidRequest(f"{path} cannot be uploaded, since it is not an ordinary file")
        source = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InvalidRequest(f"{path} cannot be read: {error.strerror}") from None
    with source:
        files.check_size(os.fstat(source.fileno()).st_size)
        yield source


@dataclass(frozen=True)
class _Body:
    """A retry reads it again from its start, which a generator would not allow."""

    source: BinaryIO

    def __iter__(self) -> Iterator[bytes]:
        self.source.seek(0)
        return iter(lambda: self.source.read(_PIECE_BYTES), b"")


@dataclass(frozen=True)
class _AsyncBody:
    source: BinaryIO

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in _Body(self.source):
            yield piece
