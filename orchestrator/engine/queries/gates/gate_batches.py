"""Reads many open gates with their runs and graphs, a few at a time."""

from collections.abc import Iterator, Sequence

from sqlalchemy import Connection

from orchestrator.engine.engine import Engine
from orchestrator.engine.queries.gates.approvals import OpenGate
from orchestrator.store.identity.preloaded_directory import PreloadedDirectory
from orchestrator.store.lists import gate_lists, listings

_AT_ONCE = 200


def read(
    engine: Engine, connection: Connection, directory: PreloadedDirectory, wanted: Sequence[tuple[str, int]]
) -> Iterator[OpenGate]:
    """By run and number. Needs the snapshot in which they were found."""
    for start in range(0, len(wanted), _AT_ONCE):
        listed = gate_lists.gates_by_key(connection, wanted[start : start + _AT_ONCE])
        runs = listings.runs_by_id(connection, {each.place[1] for each in listed})
        small = {each.place: each.read(connection)[0] for each in listed if each.inline}
        panels = [panel for gate in small.values() for panel in gate.panels.values()]
        directory.preload(tag for panel in panels for tag in panel.approvers + panel.fallbacks)
        for each in listed:
            run, gate = runs[each.place[1]], small.get(each.place) or each.read(connection)[0]
            yield OpenGate(each.place, engine.graph(connection, run.workflow_id, run.version), run, gate, directory)
