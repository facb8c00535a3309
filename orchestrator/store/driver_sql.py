"""Statements that nearly every command runs. They go straight to the driver, past SQLAlchemy's cost in Python."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, exc

_PLACEHOLDER = re.compile(r"(?<!:):(\w+)")


def run(connection: Connection, statement: str, parameters: Mapping[str, object]) -> list[Any]:
    """Takes SQL with `:name` placeholders, and returns plain tuples. It fails as `Connection.execute` would."""
    driver: Any = connection.connection.driver_connection
    dialect = connection.dialect
    try:
        if dialect.name == "sqlite":
            return list(driver.execute(statement, parameters))
        numbered, names = _numbered(statement)
        return list(driver.rows(numbered, [parameters[name] for name in names]))
    except dialect.loaded_dbapi.Error as error:
        lost = dialect.is_disconnect(error, connection.connection, None)
        if lost:
            connection.invalidate(error)
            connection.engine.dispose()  # Its other connections are most likely lost too.
        raise exc.DBAPIError.instance(statement, None, error, dialect.loaded_dbapi.Error, False, lost) from error
    except BaseException as error:
        connection.invalidate(error)  # Such as a time limit's signal, which may leave an answer unread.
        raise


@lru_cache(maxsize=1024)
def _numbered(statement: str) -> tuple[bytes, list[str]]:
    names = list(dict.fromkeys(_PLACEHOLDER.findall(statement)))
    return _PLACEHOLDER.sub(lambda found: f"${names.index(found[1]) + 1}", statement).encode(), names
