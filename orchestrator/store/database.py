"""Connections, transactions and the clock, on SQLite or PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from sqlalchemy import URL, Connection, QueuePool, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from orchestrator.store import lock_waits
from orchestrator_client.errors import SetupError, Unavailable

# A process that freezes while it holds a run's lock must not hold up the run for good.
_BEGIN_ON_POSTGRES = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '15s'; SET LOCAL lock_timeout = '{}'"
# A database that vanishes without closing its connections is noticed in seconds, not after TCP's quarter of an hour.
_POSTGRES_OPTIONS = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10, "keepalives_interval": 5}
_CLOCK_CHECK_SECONDS = 30
_POOL_SIZE = 8
# PostgreSQL's codes for a lock that was not granted in time, and for a deadlock.
_LOCK_ERRORS = ("55P03", "40P01")


class Database:
    """Connections commit each statement by themselves, since most commands write with just one."""

    def __init__(self, url: str, *, answer_seconds: float | None = None, prepare: bool = True) -> None:
        """On PostgreSQL, a statement with no answer after `answer_seconds` fails, and the pool connects anew."""
        self.url = _parse(url)
        self._answer_seconds, self._prepare = answer_seconds, prepare
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        options: dict[str, Any] = {"timeout": 30} if self.is_sqlite else _POSTGRES_OPTIONS
        self.pool = create_engine(
            self.url,
            isolation_level="AUTOCOMMIT",
            connect_args={name: value for name, value in options.items() if name not in self.url.query},
            pool_size=_POOL_SIZE,
            max_overflow=64 if self.is_sqlite else 8,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        # Kept out of the pool between uses. Going through it each time would cost a tenth of a gated run.
        self._idle: list[Connection] = []
        # Threads queue here, and not in SQLite's busy handler, which polls.
        self._one_writer: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()
        self._clock_offset = 0.0
        self._clock_checked = -float("inf")
        if self.is_sqlite:
            event.listen(self.pool, "connect", _prepare_sqlite)
        else:
            event.listen(self.pool, "do_connect", self._connect_to_postgres)

    def _connect_to_postgres(self, _dialect: object, _record: object, args: list[Any], options: dict[str, Any]) -> Any:
        from orchestrator.patches.psycopg_prepared import QuickConnection  # Slow to import, and SQLite does without.

        connection = QuickConnection.connect(*args, **options)
        connection.answer_seconds = self._answer_seconds
        if not self._prepare:
            connection.prepare_threshold = None
        return connection

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        try:
            connection = self._take()
            try:
                yield connection
            except BaseException:
                connection.close()
                raise
            self._put_back(connection)
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if isinstance(error, exc.DBAPIError) and _code(error) in _LOCK_ERRORS:
                raise lock_waits.Locked(
                    "Another session of the database holds a lock that this needs. Try again shortly."
                ) from None
            if isinstance(error, exc.DBAPIError) and not _is_outage(error):
                raise
            for idle in self._take_idle():  # They are most likely lost too.
                idle.invalidate()
                idle.close()
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise Unavailable(f"The database is not available ({cause}). Try again shortly.") from None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.connect() as connection, self.writing(connection):
            yield connection

    @contextmanager
    def writing(self, connection: Connection) -> Iterator[None]:
        begin = "BEGIN IMMEDIATE" if self.is_sqlite else _BEGIN_ON_POSTGRES.format(lock_waits.timeout())
        with self._one_writer, _between(connection, begin):
            yield

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """For reading several tables as they were at one moment."""
        begin = "BEGIN" if self.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with self.connect() as connection, _between(connection, begin):
            yield connection

    def now(self) -> float:
        """The database's time, which all processes share. A cached offset saves each command a round trip."""
        if not self.is_sqlite and abs(time.time() - self._clock_checked) > _CLOCK_CHECK_SECONDS:
            with self.connect() as connection:
                theirs = connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one()
                self._clock_offset, self._clock_checked = float(theirs) - time.monotonic(), time.time()
        return time.time() if self.is_sqlite else time.monotonic() + self._clock_offset

    def ping(self) -> None:
        """Raises Unavailable unless the database answers."""
        with self.connect() as connection:
            connection.exec_driver_sql("SELECT 1")

    def close(self, *, after_fork: bool = False) -> None:
        """A forked process only forgets its parent's connections. Closing them would end them for the parent too."""
        for idle in self._take_idle():
            idle.close()
        self.pool.dispose(close=not after_fork)

    def _take(self) -> Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return self.pool.connect()

    def _take_idle(self) -> Iterator[Connection]:
        with suppress(IndexError):
            while True:
                yield self._idle.pop()

    def _put_back(self, connection: Connection) -> None:
        """The pool gets it if it needs a rollback or replacing, or if other threads may be waiting there."""
        is_clean = not connection.invalidated and not _in_transaction(connection)
        if is_clean and self._checked_out() <= _POOL_SIZE:
            self._idle.append(connection)
        else:
            connection.close()

    def _checked_out(self) -> int:
        assert isinstance(self.pool.pool, QueuePool)
        return self.pool.pool.checkedout()


def insert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can say what to do on a conflict."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


@contextmanager
def _between(connection: Connection, begin: str) -> Iterator[None]:
    connection.exec_driver_sql(begin)
    try:
        yield
        connection.exec_driver_sql("COMMIT")
    except BaseException:
        if not connection.invalidated:
            connection.rollback()
        raise


def _in_transaction(connection: Connection) -> bool:
    driver: Any = connection.connection.driver_connection
    return bool(driver.in_transaction if isinstance(driver, sqlite3.Connection) else driver.pgconn.transaction_status)


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise SetupError("ORCHESTRATOR_DATABASE_URL is not a URL such as postgresql://user@host/database") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        if "@" in (url.host or ""):
            raise SetupError("ORCHESTRATOR_DATABASE_URL has an @ in its password; write it as %40")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise SetupError(f"ORCHESTRATOR_DATABASE_URL must be PostgreSQL's, not {url.get_backend_name()}'s")
    return url


def _code(error: exc.DBAPIError) -> str:
    return getattr(error.orig, "sqlstate", None) or ""


def _is_outage(error: exc.DBAPIError) -> bool:
    if _code(error).startswith("54"):  # The statement is past one of PostgreSQL's limits, and always will be.
        return False
    read_only = _code(error) == "25006"  # A primary that has just become a standby.
    return error.connection_invalidated or read_only or isinstance(error, exc.OperationalError | exc.InterfaceError)


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")  # An acknowledged decision survives a power cut too.
    connection.execute("PRAGMA secure_delete = ON")  # What is erased leaves the file.
