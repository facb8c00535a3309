"""Where `dev` keeps its database and its signing key."""

import fcntl
import os
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator_client.errors import SetupError

if TYPE_CHECKING:
    from orchestrator.store.database import Database

DEFAULT = Path(".orchestrator")


def database_path(directory: Path) -> Path:
    return directory.resolve() / "orchestrator.db"


def database_url(directory: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database_path(directory))).render_as_string()


def make(directory: Path) -> None:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        (directory / "lock").touch(mode=0o600)
    except OSError as error:
        cause = "it is not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise SetupError(f"Cannot keep data in {directory}: {cause}. Choose another with --data-dir.") from None


def take(directory: Path) -> None:
    """Holds the directory until this process ends, however it ends."""
    make(directory)
    try:
        fcntl.flock(os.open(directory / "lock", os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SetupError(
            f"Another `orchestrator dev` is using {directory}. Stop it, or choose another directory with --data-dir."
        ) from None


def upgrade(database: "Database", directory: Path) -> None:
    from sqlalchemy.exc import DatabaseError

    from orchestrator.store import schema

    try:
        schema.upgrade(database)
    except DatabaseError as error:
        cause = f"{database_path(directory)} cannot be used: {error.orig}"
        raise SetupError(f"{cause}. Restore it from a copy, or choose another directory with --data-dir.") from None


def open_database(directory: Path, *, create: bool = False) -> "Database":
    """With its schema up to date. A directory that has none is refused, unless `create` is set."""
    from orchestrator.store.database import Database

    if create:
        make(directory)
    elif not database_path(directory).is_file():
        raise SetupError(f"{directory} has no data of `orchestrator dev`. Check --data-dir.")
    database = Database(database_url(directory))
    upgrade(database, directory)
    return database


def stored_signing_key(directory: Path) -> str | None:
    path = directory / "signing-key"
    return path.read_text() if path.is_file() else None


def signing_key(directory: Path) -> str:
    path = directory / "signing-key"
    path.touch(mode=0o600)
    if not path.read_text():
        path.write_text(secrets.token_urlsafe(48))
    return path.read_text()
