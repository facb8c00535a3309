"""Reading one run within a bounded amount of memory, however large its steps and open gates are."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import Connection, func, select

from orchestrator.core import live_steps, long_texts
from orchestrator.core.gates import gate_draft
from orchestrator.core.gates.records import Gate
from orchestrator.core.run import Run, Step
from orchestrator.definition.model.graph import Graph
from orchestrator.store import large_rows, rows, tables
from orchestrator.store.composition import families
from orchestrator.store.lists import listings
from orchestrator.store.lists.listings import Contents
from orchestrator_client import limits, values

_NUMBERS_PER_QUERY = 5_000


class Room:
    """What is left of one answer's bytes."""

    def __init__(self) -> None:
        self.left = limits.ANSWER_BYTES

    def take(self, size: int) -> bool:
        """Returns whether it fits. A smaller item may still fit after a large one was refused."""
        fits = size <= self.left
        self.left -= size if fits else 0
        return fits


def contents(connection: Connection, graph: Graph, run: Run, *, with_steps: bool) -> Contents:
    """For showing only: what does not fit is left out, and named in `truncated_steps` or `truncated_gates`.

    Needs a snapshot.
    """
    (found,) = listings.contents(connection, [run], with_live=False)
    for_steps, for_gates = Room(), Room()
    if with_steps:
        _add_ended_steps(connection, found, for_steps)
        found.child_ids = families.child_ids(connection, run.id) if graph.calls else {}
    for body in large_rows.of_run(connection, tables.gates, run.id) if run.open_gates else ():
        gate = _as_shown(graph, rows.GATE.load(body))
        if not for_gates.take(values.size([gate.prompt, gate.values, gate.subject, gate.earlier_values])):
            found.truncated_gates.add(gate.number)
            prompt = long_texts.beginning(gate.prompt, limits.NAME_CHARACTERS)
            gate = replace(gate, prompt=prompt, values={}, held={}, subject=None, earlier_values={})
        if gate.number in found.truncated_gates or not for_steps.take(values.size(gate.prompt)):
            found.truncated_steps.add(gate.number)
        found.gates[gate.number] = gate
    for body in large_rows.of_run(connection, tables.queue, run.id) if run.live_work else ():
        work = rows.WORK.load(body)
        if not (with_steps and for_steps.take(values.size(live_steps.work_step(graph, work).input))):
            found.truncated_steps.add(work.number)
            if work.phase != "signal":  # The name and key that it waits for are short, and are always shown.
                work.inserts = {}
        found.work[work.number] = work
    return found


def whole_steps(connection: Connection, graph: Graph, run: Run, after: int, limit: int) -> tuple[list[Step], bool]:
    """A page of ended and live steps in the order created, and whether there are more. Needs a snapshot."""
    measured: list[large_rows.Row] = []
    for table in (tables.steps, tables.gates, tables.queue):
        wanted = select(*table.primary_key).where(table.c.run_id == run.id, table.c.number > after)
        wanted = wanted.order_by(table.c.number).limit(limit + 1)
        measured += large_rows.measured(connection, wanted, table, table.c.body)
    measured.sort(key=lambda row: row.columns.number)
    found, room = list[Step](), Room()
    for row in measured[:limit]:
        step = _step_of(graph, row)
        if not room.take(values.size([step.input, step.output])) and found:
            break
        found.append(step)
    return found, len(measured) > len(found)


def whole_gates(connection: Connection, run_id: str, numbers: list[int]) -> list[Gate]:
    """The first of these open gates that fit in one answer. Needs a snapshot."""
    if not numbers:
        return []
    gates = tables.gates
    wanted = select(*gates.primary_key).where(gates.c.run_id == run_id, gates.c.number.in_(numbers))
    measured = large_rows.measured(connection, wanted, gates, gates.c.body)
    measured.sort(key=lambda row: numbers.index(row.columns.number))
    return [rows.GATE.load(row.text()) for row in large_rows.page(measured, len(numbers), limits.ANSWER_BYTES)[0]]


def ended_steps(connection: Connection, run_id: str) -> Iterator[Step]:
    """Whole and one at a time, newest first. Needs a snapshot."""
    return map(rows.STEP.load, large_rows.of_run(connection, tables.steps, run_id, newest_first=True))


def ended_step(connection: Connection, run_id: str, number: int) -> Step | None:
    """Without its input, output and subject if they are large."""
    steps = tables.steps.c
    wanted = select(func.coalesce(steps.brief, steps.body)).where(steps.run_id == run_id, steps.number == number)
    body = connection.scalar(wanted)
    return rows.STEP.load(body) if body else None


def _add_ended_steps(connection: Connection, found: Contents, room: Room) -> None:
    steps = tables.steps.c
    of_run = steps.run_id == found.run.id
    # A large step is read without its values, along with their size.
    left_out = large_rows.size(connection, steps.body) - large_rows.size(connection, steps.brief)
    listed = select(func.coalesce(steps.brief, steps.body), left_out).where(of_run).order_by(steps.number)
    to_fetch = []
    for body, size in connection.execute(listed):
        step = rows.STEP.load(body)
        if not room.take(values.size([step.input, step.output]) + (size or 0)):
            found.truncated_steps.add(step.number)
            step.input = step.output = None
        elif size is not None:
            to_fetch.append(step.number)
        found.steps[step.number] = step
    for start in range(0, len(to_fetch), _NUMBERS_PER_QUERY):
        whole = select(steps.body).where(of_run, steps.number.in_(to_fetch[start : start + _NUMBERS_PER_QUERY]))
        found.steps |= {step.number: step for step in map(rows.STEP.load, connection.scalars(whole))}


def _as_shown(graph: Graph, gate: Gate) -> Gate:
    """Drops the values that signatures cover but that reviewers are not shown."""
    shown = gate_draft.context(gate, graph.policies[gate.node_id])
    held = {key: shown[key] for key in gate.held if key in shown}
    votes = [replace(vote, input={}) for vote in gate.votes]
    return replace(gate, values=shown, held=held, votes=votes, signed_input={})


def _step_of(graph: Graph, row: large_rows.Row) -> Step:
    if row.table is tables.queue:
        return live_steps.work_step(graph, rows.WORK.load(row.text()))
    step = live_steps.gate_step(rows.GATE.load(row.text())) if row.table is tables.gates else rows.STEP.load(row.text())
    return replace(step, subject=None)
