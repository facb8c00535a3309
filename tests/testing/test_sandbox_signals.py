"""A sandbox follows the engine's rules for signals and kept verdicts."""

import pytest

from orchestrator.errors import Forbidden, InvalidRequest
from orchestrator.testing import Sandbox
from support.flows import external, node, sequence


def test_the_oldest_wait_takes_a_signal_that_fits_and_has_not_expired():
    sandbox = Sandbox(sequence(node("wait", "signal", name="paid", key="{n}", schema={"type": "integer"})))
    sandbox.add_user("ann", "approver")
    first, _ = sandbox.start({"n": 1}), sandbox.start({"n": 1})
    with pytest.raises(Forbidden):
        sandbox.signal("paid", 1, 5, by="ann")
    with pytest.raises(InvalidRequest):
        sandbox.signal("paid", 1, "five")
    assert (sandbox.signal("paid", 1, 5).id, sandbox.run.status) == (first.id, "running")
    assert sandbox.signal("paid", 2, 5, ttl="1h") is None
    sandbox.advance("1h")
    assert sandbox.start({"n": 2}).status == "running"


def test_a_kept_verdict_passes_one_gate():
    binding = {"type": "commit", "sha": {"from_state": "sha"}}
    sandbox = Sandbox(sequence(external(subject_type="commit", subject_binding=binding)))
    sandbox.keep_verdict("ci", {"type": "commit", "sha": "a"}, "passed")
    assert [sandbox.start({"sha": sha}).status for sha in "baa"] == ["paused", "success", "paused"]
