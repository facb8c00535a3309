"""What happens does not depend on how late beat is."""

from orchestrator.engine.commands import steps
from support.flows import flow, gate, put, users


def test_an_output_that_reopens_a_gate_does_not_lift_a_stage_deadline_that_has_passed(bench):
    stages = [{"approvers": users("admin"), "deadline_seconds": 60, "on_timeout": "auto_reject"}]
    document = flow([gate(prompt="Pay {amount}?", stages=stages), put("reprice")])
    run_id = bench.start(document, {"amount": 5}, work=False)
    claim = bench.claim()
    bench.now += 61
    steps.finish(bench.engine, claim, steps.Outcome({"amount": 6}))
    assert bench.run(run_id).error_code == "timed_out"
    assert bench.statuses(run_id) == {"review": "failed", "reprice": "success"}
