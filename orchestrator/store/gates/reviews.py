"""A page of open gates for a reviewer, and what it needs beside them, one query for the whole page."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, func, select

from orchestrator.core.run import Event
from orchestrator.store import large_rows, rows
from orchestrator.store.audit import audit_trail
from orchestrator.store.lists import gate_lists
from orchestrator.store.lists.gate_lists import Asking, ListedGate
from orchestrator.store.lists.listings import Scope
from orchestrator.store.lists.search import Search
from orchestrator.store.tables import events, gates, inbox, starts, state
from orchestrator_client import values
from orchestrator_client.values import JsonObject

_CARRIED_VALUES = ("input", "subject", "evidence_ids", "source", "response_hash", "poll_id", "observed_at")


def remarks(
    connection: Connection, nodes: Collection[tuple[str, str]], most: int
) -> dict[tuple[str, str], list[Event]]:
    """The last remarks at each of these runs' nodes, oldest first, without the values that votes carried."""
    node = (events.c.run_id, events.c.remark_on)
    age = func.row_number().over(partition_by=node, order_by=events.c.seq.desc())
    of_nodes = (events.c.run_id.in_({run_id for run_id, _ in nodes}), events.c.remark_on.in_({id for _, id in nodes}))
    aged = select(*events.primary_key, age.label("age")).where(events.c.remark_on.is_not(None), *of_nodes).subquery()
    wanted = select(*events.primary_key, events.c.remark_on).where(aged.c.age <= most).order_by(events.c.seq)
    wanted = wanted.join_from(aged, events, (events.c.run_id == aged.c.run_id) & (events.c.seq == aged.c.seq))
    found: dict[tuple[str, str], list[Event]] = defaultdict(list)
    for row in large_rows.measured(connection, wanted, events, audit_trail.LISTED_EVENT):
        event = rows.EVENT.load(row.text())
        event.data = {name: value for name, value in event.data.items() if name not in _CARRIED_VALUES}
        found[row.columns.run_id, row.columns.remark_on].append(event)
    return found


def state_values(
    connection: Connection, run_ids: Collection[str], keys: Collection[str] | None
) -> dict[str, JsonObject]:
    """Those keys of each run's state, or all of it."""
    found: dict[str, JsonObject] = defaultdict(dict)
    if run_ids:
        wanted = select(state.c.run_id, state.c.key, state.c.body).where(state.c.run_id.in_(run_ids))
        for run_id, key, body in connection.execute(wanted if keys is None else wanted.where(state.c.key.in_(keys))):
            found[run_id][key] = values.loads(body)
    return found


def input_keys(connection: Connection, run_ids: Collection[str]) -> dict[str, list[str]]:
    found = connection.execute(select(starts.c.run_id, starts.c.input).where(starts.c.run_id.in_(run_ids)))
    return {run_id: list(values.loads(text)) for run_id, text in found}


def count_human_gates(connection: Connection, scope: Scope, search: Search, most: int) -> int:
    # For somebody who sees little, this starts from what they see.
    wanted = select(gates.c.number).where(~gates.c.external, scope.admits(gates.c.run_id, gates.c.workflow_id))
    counted = select(func.count()).select_from(wanted.where(*search.of_gates()).limit(most).subquery())
    return connection.execute(counted).scalar_one()


def gates_to_count(connection: Connection, asking: Asking, most: int) -> tuple[set[tuple[str, int]], list[ListedGate]]:
    """The gates that certainly wait for a user, and those that the core must judge: delegations and handovers."""
    handed_over = asking.of_gate(connection, gates.c.reassigned)
    certain, doubtful = set[tuple[str, int]](), list[str]()
    for tag in sorted(asking.tags, key=lambda tag: tag not in asking.own_tags):
        entries = select(inbox.c.run_id, inbox.c.number, handed_over.label("handed")).where(asking.with_tag(tag))
        # The offset keeps PostgreSQL from looking up each gate twice, once to filter and once to answer.
        judged = entries.offset(0).subquery()
        found = connection.execute(select(judged).where(judged.c.handed.is_not(None)).limit(most)).all()
        certain |= {(run_id, number) for run_id, number, handed in found if tag in asking.own_tags and not handed}
        if len(certain) >= most:
            return certain, []
        doubtful += [run_id for run_id, number, _ in found if (run_id, number) not in certain]
    wanted = select(gates.c.urgency, gates.c.run_id, gates.c.number, gate_lists.inline_gate(connection))
    wanted = wanted.where(gates.c.run_id.in_(doubtful[:most]), ~gates.c.external, *asking.conditions(connection))
    found_gates = gate_lists.listed_gates(connection.execute(wanted)) if doubtful else []
    return certain, [each for each in found_gates if each.place[1:] not in certain]
