"""Stores a file as its bytes arrive. No transaction stays open while it waits for more."""

import hashlib
import re
import secrets
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

from sqlalchemy.exc import IntegrityError

from orchestrator.core.visibility import Viewer
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller, check_storable
from orchestrator.store.files import contents, holders
from orchestrator.store.files.contents import CHUNK_BYTES, File
from orchestrator.store.identity.users import StoredDirectory
from orchestrator_client import files, limits, values
from orchestrator_client.errors import Conflict, Unavailable
from orchestrator_client.values import JsonObject

PDF = "application/pdf"
DOWNLOAD = "application/octet-stream"
# The kinds that a browser may show, by their first bytes. A name or a declared type is never believed.
_SHOWN = {
    PDF: rb"%PDF-",
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/avif": rb"....ftypavif",
    "image/bmp": rb"BM....\0\0\0\0",
}


class Upload:
    """Call `write` for each piece, and then `finish` or `discard`. An abandoned one expires like an unused file."""

    def __init__(self, engine: Engine, name: str, uploaded_by: str | None, idempotency_key: str | None = None) -> None:
        self._engine, self._idempotency_key = engine, idempotency_key
        self._waiting, self._chunks, self._sha256 = bytearray(), 0, hashlib.sha256()
        file_id, expires_at = f"file_{secrets.token_hex(16)}", engine.now() + limits.UNUSED_FILE_SECONDS
        self._file = File(file_id, files.checked_name(name), 0, None, DOWNLOAD, uploaded_by, None, expires_at)
        with engine.database.transaction() as connection:
            contents.begin(connection, self._file)

    def write(self, piece: bytes) -> None:
        files.check_size(self._file.size + len(self._waiting) + len(piece))
        self._waiting += piece
        while len(self._waiting) >= CHUNK_BYTES:
            self._store_chunk()

    def finish(self) -> JsonObject:
        """A repeat with the same idempotency key, name and bytes gives the file that the first was given."""
        if self._waiting:
            self._store_chunk()
        file, sha256 = self._file, self._sha256.hexdigest()
        key = retry_key(file.uploaded_by, self._idempotency_key, file.name, sha256) if self._idempotency_key else None
        file = replace(file, sha256=sha256, retry_key=key)
        try:
            with self._engine.database.transaction() as connection:
                if not contents.complete(connection, file):
                    raise Conflict("The upload took so long that it expired. Send the file again.")
        except IntegrityError:
            self.discard()
            if earlier := earlier_copy(self._engine, key or ""):
                return earlier
            raise Unavailable("The first copy of this upload has just been removed. Send the file again.") from None
        return file.value

    def discard(self) -> None:
        with suppress(Unavailable), self._engine.database.transaction() as connection:
            contents.remove(connection, [self._file.id])

    def read_from(self, source: BinaryIO) -> JsonObject:
        """Writes all of `source` and finishes, or else discards the upload."""
        try:
            while piece := source.read(CHUNK_BYTES):
                self.write(piece)
            return self.finish()
        except BaseException:
            self.discard()
            raise

    def _store_chunk(self) -> None:
        data = bytes(self._waiting[:CHUNK_BYTES])
        del self._waiting[:CHUNK_BYTES]
        with self._engine.database.transaction() as connection:
            contents.add_chunk(connection, self._file.id, self._chunks, data)
        media_type = self._file.media_type if self._chunks else _media_type(data)
        self._file = replace(self._file, size=self._file.size + len(data), media_type=media_type)
        self._sha256.update(data)
        self._chunks += 1


def begin(engine: Engine, caller: Caller, name: str, idempotency_key: str | None = None) -> Upload:
    check_storable(idempotency_key)
    if not (caller.has("run") or caller.has("approve_gates") or _is_asked(engine, caller)):
        raise caller.lacks("run")
    return Upload(engine, name, caller.user.name, idempotency_key)


def retry_key(uploaded_by: str | None, idempotency_key: str, name: str, sha256: str) -> str:
    return values.digest([uploaded_by, idempotency_key, name, sha256])


def earlier_copy(engine: Engine, key: str) -> JsonObject | None:
    """The file that has this `retry_key`. If no run holds it, its expiry is put off by a day."""
    expires_at = engine.now() + limits.UNUSED_FILE_SECONDS
    with engine.database.transaction() as connection:
        if earlier := contents.by_retry_key(connection, key):
            contents.keep_until(connection, [earlier.id], expires_at)
    return earlier.value if earlier else None


def _is_asked(engine: Engine, caller: Caller) -> bool:
    """An open gate gives `approve_gates` to those whom it asks, and its form may want a file."""
    if not caller.key_allows("approve_gates"):
        return False
    now = engine.now()
    with engine.database.connect() as connection:
        viewer = Viewer.of(caller.user, StoredDirectory(connection, now))
        return holders.any_gate_asks(connection, {tag.removeprefix("for:") for tag in viewer.asked_tags})


def _media_type(first_bytes: bytes) -> str:
    return next((kind for kind, start in _SHOWN.items() if re.match(start, first_bytes, re.DOTALL)), DOWNLOAD)
