"""Counts and percentiles of how long gates and their signers took."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, Text, case, cast, func, select

from orchestrator.store.composition import families
from orchestrator.store.tables import gate_times, gates, inbox, vote_times

ENDINGS = ("approved", "rejected", "timed_out")


@dataclass(frozen=True)
class Filter:
    """`since` is inclusive and `until` exclusive. A workflow includes those that are written inside it."""

    workflow_id: str | None = None
    since: float | None = None
    until: float | None = None

    def on(self, table: Table) -> list[ColumnElement[bool]]:
        time = table.c.at if table is vote_times else table.c.opened_at
        found = [] if self.workflow_id is None else [families.of_workflow(table.c.workflow_id, self.workflow_id)]
        found += [] if self.since is None else [time >= self.since]
        return found + ([] if self.until is None else [time < self.until])


def closed_gates(connection: Connection, wanted: Filter) -> dict[tuple[str, str], dict[str, int]]:
    """By workflow and node: how many there are of each of `ENDINGS`, and in all as `closed`."""
    gate = gate_times.c["workflow_id", "node_id"]
    counts = [func.count().filter(gate_times.c.ending == ending) for ending in ENDINGS]
    found = connection.execute(select(*gate, func.count(), *counts).where(*wanted.on(gate_times)).group_by(*gate))
    return {(row[0], row[1]): dict(zip(("closed", *ENDINGS), row[2:], strict=True)) for row in found}


def open_gates(connection: Connection, wanted: Filter) -> dict[tuple[str, str], int]:
    gate = gates.c["workflow_id", "node_id"]
    found = connection.execute(select(*gate, func.count()).where(*wanted.on(gates)).group_by(*gate))
    return {(row[0], row[1]): row[2] for row in found}


def votes(connection: Connection, wanted: Filter) -> dict[str, int]:
    counted = select(vote_times.c.person, func.count()).where(*wanted.on(vote_times)).group_by(vote_times.c.person)
    return {row[0]: row[1] for row in connection.execute(counted)}


@dataclass(frozen=True)
class Times:
    """How long one gate or one user took, `count` times over. Percentiles are read from the index, with no sort."""

    connection: Connection
    table: Table
    conditions: list[ColumnElement[bool]]
    count: int

    @classmethod
    def of_gate(cls, connection: Connection, wanted: Filter, gate: tuple[str, str], count: int) -> "Times":
        this = [gate_times.c.workflow_id == gate[0], gate_times.c.node_id == gate[1], gate_times.c.seconds >= 0]
        return cls(connection, gate_times, this + Filter(None, wanted.since, wanted.until).on(gate_times), count)

    @classmethod
    def of_user(cls, connection: Connection, wanted: Filter, name: str, count: int) -> "Times":
        return cls(connection, vote_times, [vote_times.c.person == name, *wanted.on(vote_times)], count)

    def median(self) -> float | None:
        return self._from_slowest((self.count - 1) // 2, 2 - self.count % 2)

    def p90(self) -> float | None:
        """The shortest time within which nine in ten were done."""
        return self._from_slowest(self.count - math.ceil(self.count * 9 / 10), 1)

    def _from_slowest(self, skip: int, take: int) -> float | None:
        if not self.count:
            return None
        seconds = self.table.c.seconds
        wanted = select(seconds).where(*self.conditions).order_by(seconds.desc()).offset(skip).limit(take)
        return round(fmean(self.connection.scalars(wanted)), 3)


def alike_open_gates(connection: Connection, wanted: Filter, limit: int) -> Sequence[Row[int, Any]]:
    """Groups of open gates that the same users can sign, largest first: each one's size and one of its activations."""
    of_gate = (inbox.c.run_id == gates.c.run_id) & (inbox.c.number == gates.c.number)
    activation = gates.c.run_id + "-" + cast(gates.c.number, Text)
    traits = [
        *gates.c["workflow_id", "node_id", "shut_out"],
        select(func.aggregate_strings(inbox.c.tag, "\n")).where(of_gate).scalar_subquery().label("tags"),
        # A gate with a reassigned seat forms a group by itself.
        case((gates.c.reassigned, activation)).label("handed_over"),
    ]
    each = select(activation.label("activation"), *traits).where(~gates.c.external, *wanted.on(gates)).subquery()
    grouped = select(func.count().label("size"), func.min(each.c.activation).label("activation"))
    return connection.execute(grouped.group_by(*list(each.c)[1:]).order_by(func.count().desc()).limit(limit)).all()
