"""Runs a statement that psycopg has prepared, without a cursor.

A cursor copies the connection's adapters and looks each one up again, which costs more than the round trip. So this
finds the statement's name in psycopg's private cache, and keeps one set of adapters. psycopg still decides what is
prepared, and when it is forgotten.
"""

from functools import cached_property
from typing import Any

import psycopg
from psycopg import abc
from psycopg.adapt import PyFormat, Transformer
from psycopg.generators import execute
from psycopg.pq import ExecStatus

from orchestrator.patches.psycopg_timeout import TimedConnection


class QuickConnection(TimedConnection):
    @cached_property
    def _transformer(self) -> abc.Transformer:
        return Transformer(self)

    def rows(self, statement: bytes, parameters: list[Any]) -> list[Any]:
        """Takes SQL with `$1` placeholders that returns rows."""
        transformer, prepared = self._transformer, self._prepared._names
        dumped = transformer.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        key = (statement, transformer.types or ())
        if key not in prepared:
            return psycopg.RawCursor(self).execute(statement, parameters).fetchall()
        prepared.move_to_end(key)
        self.pgconn.send_query_prepared(prepared[key], dumped, transformer.formats)
        [result, *_] = self.wait(execute(self.pgconn))
        if result.status != ExecStatus.TUPLES_OK:
            raise psycopg.errors.error_from_result(result, self.info.encoding)
        transformer.set_pgresult(result)
        try:
            return transformer.load_rows(0, result.ntuples, tuple)
        finally:
            transformer.set_pgresult(None)  # An idle connection keeps no large answer in memory.
