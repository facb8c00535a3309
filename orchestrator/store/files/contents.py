"""A file's row and its bytes. The bytes are stored in chunks, so that no process holds a whole file."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sqlalchemy import Connection, delete, insert, select, update

from orchestrator.store.tables import file_chunks, files, run_files
from orchestrator_client.files import KEY
from orchestrator_client.values import JsonObject

# Every chunk but a file's last has this size. Stored files depend on it, so it cannot change.
CHUNK_BYTES = 512 * 1024
_IDS_AT_ONCE = 1_000


@dataclass(frozen=True)
class File:
    """A row of `files`."""

    id: str
    name: str
    size: int
    sha256: str | None
    media_type: str
    uploaded_by: str | None
    retry_key: str | None
    expires_at: float | None

    @property
    def value(self) -> JsonObject:
        """What stands for it in JSON."""
        return {KEY: self.id, "name": self.name, "size": self.size, "sha256": self.sha256}


def begin(connection: Connection, file: File) -> None:
    connection.execute(insert(files), vars(file))


def add_chunk(connection: Connection, file_id: str, number: int, data: bytes) -> None:
    connection.execute(insert(file_chunks), {"file_id": file_id, "number": number, "data": data})


def complete(connection: Connection, file: File) -> bool:
    """Returns False if the unfinished file has been removed meanwhile."""
    return bool(connection.execute(update(files).where(files.c.id == file.id).values(vars(file))).rowcount)


def by_id(connection: Connection, ids: Collection[str], *, lock: bool = False) -> dict[str, File]:
    """The complete files among these. The lock keeps them from being removed, and is shared with other readers."""
    wanted = select(files).where(files.c.sha256.is_not(None)).order_by(files.c.id)
    wanted = wanted.with_for_update(read=True, key_share=True) if lock else wanted
    found = (row for some in in_batches(ids) for row in connection.execute(wanted.where(files.c.id.in_(some))))
    return {row.id: File(*row) for row in found}


def by_retry_key(connection: Connection, retry_key: str) -> File | None:
    row = connection.execute(select(files).where(files.c.retry_key == retry_key)).first()
    return File(*row) if row else None


def chunk(connection: Connection, file_id: str, number: int) -> bytes | None:
    this = select(file_chunks.c.data).where(file_chunks.c.file_id == file_id, file_chunks.c.number == number)
    data: bytes | None = connection.scalar(this)
    return data


def keep_until(connection: Connection, ids: Collection[str], moment: float) -> None:
    """Puts off the expiry of those that no run has held yet."""
    for some in in_batches(ids):
        sooner = update(files).where(files.c.id.in_(some), files.c.expires_at < moment)
        connection.execute(sooner.values(expires_at=moment))


def lock_expired(connection: Connection, now: float, limit: int) -> list[str]:
    expired = select(files.c.id).where(files.c.expires_at <= now).order_by(files.c.expires_at).limit(limit)
    return list(connection.scalars(expired.with_for_update(skip_locked=True)))


def remove(connection: Connection, ids: Collection[str]) -> None:
    for file_id in ids:  # A statement each, since one for gigabytes would outlast the database's time limit.
        connection.execute(delete(file_chunks).where(file_chunks.c.file_id == file_id))
    for some in in_batches(ids):
        connection.execute(delete(run_files).where(run_files.c.file_id.in_(some)))
        connection.execute(delete(files).where(files.c.id.in_(some)))


def in_batches(ids: Collection[str]) -> Iterator[list[str]]:
    """Sorted, so that two transactions take their locks in the same order."""
    ordered = sorted(ids)
    return (ordered[start : start + _IDS_AT_ONCE] for start in range(0, len(ordered), _IDS_AT_ONCE))
