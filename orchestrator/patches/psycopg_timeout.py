"""A psycopg connection that gives up on a statement which gets no answer.

psycopg has no such option. TCP keepalives do not help when a proxy accepts our packets and forwards nothing, and
`statement_timeout` runs on the server, whose answer would be lost too. So this overrides `Connection.wait`, through
which every statement passes, and catches the private error that it raises.
"""

from contextlib import suppress
from typing import Any

import psycopg
from psycopg.errors import _WaitTimeout

_CANCEL_SECONDS = 1


class TimedConnection(psycopg.Connection[Any]):
    answer_seconds: float | None = None

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        options.setdefault("timeout", self.answer_seconds)
        try:
            return super().wait(gen, *args, **options)
        except _WaitTimeout:
            # If the server is only slow, the statement would otherwise go on and keep one of its connections.
            with suppress(psycopg.Error):
                self.cancel_safe(timeout=_CANCEL_SECONDS)
            self.close()
            raise psycopg.OperationalError(f"no answer in {options['timeout']:g} s") from None
