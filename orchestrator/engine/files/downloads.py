"""Reads the files that a run holds, a chunk at a time. No connection is kept between chunks."""

import io
from collections.abc import Collection, Iterator
from typing import Any, BinaryIO

from orchestrator.engine.engine import Engine
from orchestrator.engine.files import admission
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.store.files import contents, holders
from orchestrator.store.files.contents import CHUNK_BYTES, File
from orchestrator_client import files
from orchestrator_client.errors import NotFound


def find(engine: Engine, caller: Caller, run_id: str, file_id: str) -> File:
    access.require_on_run(engine, caller, run_id, "view")
    if file := held_by(engine, run_id, [file_id]).get(file_id):
        return file
    raise NotFound("This run holds no such file")


def find_anywhere(engine: Engine, caller: Caller, file_id: str) -> File:
    """For a page, which may show the files of many runs, and those that its reader has just uploaded."""
    if not caller.key_allows("view"):
        raise caller.lacks("view")
    now, file = engine.now(), described(engine, [file_id]).get(file_id)
    with engine.database.connect() as connection:
        if file and admission.readable(connection, now, caller, [file]):
            return file
    raise NotFound("There is no such file, or you may not see it")


def described(engine: Engine, ids: Collection[str]) -> dict[str, File]:
    """Does not check access."""
    with engine.database.connect() as connection:
        return contents.by_id(connection, list(filter(files.is_id, ids)))


def held_by(engine: Engine, run_id: str, ids: Collection[str]) -> dict[str, File]:
    """Does not check access."""
    with engine.database.connect() as connection:
        return contents.by_id(connection, holders.held(connection, run_id, list(filter(files.is_id, ids))))


def chunks(engine: Engine, file: File) -> Iterator[bytes]:
    for start in range(0, file.size, CHUNK_BYTES):
        yield _chunk(engine, file, start // CHUNK_BYTES)


def opened(engine: Engine, file: File) -> BinaryIO:
    """It can seek, as readers of PDFs and archives need to."""
    return io.BufferedReader(_Reader(engine, file))


def _chunk(engine: Engine, file: File, number: int) -> bytes:
    with engine.database.connect() as connection:
        if (data := contents.chunk(connection, file.id, number)) is None:
            raise NotFound("The file was removed while it was being read")
        return data


class _Reader(io.RawIOBase):
    def __init__(self, engine: Engine, file: File) -> None:
        self.name = file.name
        self._engine, self._file, self._position = engine, file, 0
        self._number, self._data = -1, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._file.size}[whence]
        if position < 0:
            raise OSError("Cannot seek to before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._file.size:
            return 0
        number, start = divmod(self._position, CHUNK_BYTES)
        if number != self._number:
            self._number, self._data = number, _chunk(self._engine, self._file, number)
        piece = self._data[start : start + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)
