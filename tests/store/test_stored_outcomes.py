"""Runs that were stored before outcomes were have the right one too."""

import json

import pytest
from sqlalchemy import select

from orchestrator.engine.queries.runs import run_queries
from orchestrator.store.tables import runs
from support.flows import edge, flow, gate, put

REVIEW = gate(deadline_seconds=60, on_timeout="auto_reject")
FLOW = flow([REVIEW, put("tell"), gate("other")], [edge("review", "tell", "rejected")])


def store_as_released(bench):
    with bench.engine.database.transaction() as connection:
        body = json.loads(connection.scalar(select(runs.c.body)))
        del body["outcome"], body["detoured"]
        connection.execute(runs.update().values(body=json.dumps(body)))


@pytest.mark.parametrize("parked", [True, False], ids=["parked", "ended"])
@pytest.mark.parametrize(("act", "outcome"), [("approve", "success"), ("reject", "rejected"), ("wait", "timed_out")])
def test_a_run_of_the_release_has_its_outcome(bench, parked, act, outcome):
    run_id = bench.start(FLOW)
    bench.advance(60) if act == "wait" else bench.decide(run_id, act, node_id="review")
    if parked:
        store_as_released(bench)
    bench.decide(run_id, node_id="other")
    if not parked:
        store_as_released(bench)
    (listed,) = run_queries.runs(bench.engine, bench.admin).items
    assert (listed.status, listed.outcome, bench.run(run_id).outcome) == ("success", outcome, outcome)
