"""The upgrade marks the open gates on which a seat had been reassigned."""

from contextlib import closing

import pytest
from sqlalchemy import select, text

from orchestrator.core.gates.records import Gate, Handover
from orchestrator.core.run import Trail
from orchestrator.core.users import User
from orchestrator.store import rows, schema, tables
from orchestrator.store.database import Database
from support.engines import empty_database

INSERT = text(
    "INSERT INTO gates (run_id, number, node_id, workflow_id, external, opened_at, urgency, shut_out, body) "
    "VALUES ('run', :number, 'review', 'flow', FALSE, 0, 0, '[]', :body)"
)


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_only_gates_with_a_handover_are_marked_in_every_batch(kind, tmp_path):
    gates = [Gate(number, "review", Trail(), 0, values={"handovers": {"a": 1}}) for number in range(1, 251)]
    gates[0].handovers = gates[-1].handovers = {"ann": Handover(User("ann"), "bob")}
    with empty_database(kind, tmp_path) as url, closing(Database(url)) as database:
        schema.upgrade(database, "0012")
        with database.transaction() as connection:
            connection.execute(INSERT, [{"number": gate.number, "body": rows.GATE.dump(gate)} for gate in gates])
        schema.upgrade(database, "0013")
        with database.connect() as connection:
            assert set(connection.scalars(select(tables.gates.c.number).where(tables.gates.c.reassigned))) == {1, 250}
