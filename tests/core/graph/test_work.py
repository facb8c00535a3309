"""Work nodes: outputs, retries, recoveries, timeouts and the fence."""

import pytest

from orchestrator.core.graph import work
from orchestrator.errors import InvalidRequest
from orchestrator_client import limits
from support.flows import edge, flow, gate, node, put, sequence, tool
from support.tabletop import Tabletop


def alone(**config):
    return Tabletop(flow([tool("a", "set", **config)]))


@pytest.mark.parametrize(
    ("config", "output", "state"),
    [({}, {"x": 1}, {"x": 1}), ({}, 0, {"a": 0}), ({}, None, {}), ({"output_key": "k"}, {"x": 1}, {"k": {"x": 1}})],
)
def test_an_output_is_written_to_its_key_or_merged_into_the_state(config, output, state):
    play = alone(**config)
    play.finish("a", output)
    assert play.state == state


def test_a_template_reads_the_state_as_it_was_when_the_node_was_enqueued():
    play = Tabletop(flow([put("a", seen="{x}"), put("b")], defaults={"x": 0}), {"x": 1})
    play.finish("b", {"x": 2})
    assert play.settle().state == {"x": 2, "seen": 1}


def test_a_missing_name_fails_the_step():
    assert "no 'nope'" in Tabletop(flow([put("a", x="{nope}")])).run.error


def test_only_a_gate_writes_its_record():
    document = sequence(tool("a", "set", retry={"max_attempts": 3}), gate())
    with pytest.raises(InvalidRequest, match="approval_review"):
        Tabletop(document, {"approval_review": {}})
    play = Tabletop(document)
    assert "approval_review" in play.finish("a", {"approval_review": {"approved": True}})
    assert (play.run.status, play.state) == ("failed", {})


def test_retries_back_off_by_doubling_up_to_a_ceiling():
    play = alone(retry={"max_attempts": 4, "backoff_seconds": 10, "max_backoff_seconds": 30})
    for longest in (10, 20, 30):
        play.fail("a")
        assert 0.75 * longest <= play.job("a").due_at - play.now <= longest
        assert play.claim("a") is None
        play.wait(longest)
    play.fail("a")
    assert (play.run.error, play.steps[1].attempts) == ("Step 'a' failed: boom", 4)


def test_a_permanent_error_is_not_retried():
    play = alone(retry={"max_attempts": 3})
    play.fail("a", permanent=True)
    assert play.run.status == "failed"


def test_recoveries_are_counted_apart_from_retries():
    play = alone(max_recoveries=1, retry={"max_attempts": 2})
    play.lose("a")
    play.fail("a")
    play.wait(1)
    assert play.claim("a").attempts == 3
    play.lose("a")
    assert "worker was lost" in play.run.error


def test_only_the_executing_attempt_can_record_an_outcome():
    play = alone()
    play.lose("a")
    assert play.apply(lambda turn: work.current(turn, 1, 1)) is None
    play.claim("a")
    assert play.claim("a") is None
    assert play.apply(lambda turn: [bool(work.current(turn, 1, attempt)) for attempt in (1, 2)]) == [False, True]


def test_a_timeout_counts_from_the_claim():
    play = alone(timeout_seconds=5)
    play.wait(100)
    play.claim("a")
    play.wait(4)
    assert play.run.status == "running"
    play.wait(1)
    assert "Timed out after 5 seconds" in play.run.error


def test_a_failure_cancels_what_waits_and_lets_what_executes_finish():
    nodes = [put("a"), put("busy"), put("queued"), node("nap", "delay", seconds=5), gate(), put("next")]
    play = Tabletop(flow(nodes, [edge("busy", "next")]))
    play.claim("busy")
    play.fail("a")
    play.finish("busy", {"x": 1})
    assert [step.status for step in play.all_steps()] == ["failed", "success", "cancelled", "cancelled", "cancelled"]
    play.resume()
    assert [step.node_id for step in play.all_steps()[5:]] == ["a", "queued", "nap", "review", "next"]
    assert (play.state, play.run.error) == ({"x": 1}, None)
    assert play.job("a").inserts["$idempotency_key"] == "run-a-1"


@pytest.mark.parametrize("mishap", [Tabletop.fail, Tabletop.lose])
def test_a_step_with_attempts_left_takes_no_failure_edge_after_the_run_has_failed(mishap):
    nodes = [put("a"), tool("b", "set", retry={"max_attempts": 2}), put("mend")]
    play = Tabletop(flow(nodes, [edge("b", "mend", "failed")]))
    play.claim("b")
    play.fail("a")
    mishap(play, "b")
    assert "'a'" in play.run.error
    play.resume()
    assert (play.settle().history("b"), play.history("mend")) == (["failed", "success"], ["skipped"])


def test_the_state_has_a_limit_towards_which_overwritten_values_do_not_count(monkeypatch):
    monkeypatch.setattr(limits, "STATE_BYTES", 1000)
    document = sequence(put("a"), gate(), put("b"))
    with pytest.raises(InvalidRequest, match="limit"):
        Tabletop(document, {"x": "a" * 1000})
    play = Tabletop(document, {"x": "a" * 700})
    assert play.finish("a", {"x": "b" * 700}) is None
    with pytest.raises(InvalidRequest, match="limit"):
        play.approve(input={"y": "c" * 200})  # It is stored twice: in the state, and in the gate's record.
    play.approve()
    assert "limit" in play.finish("b", {"y": "c" * 400})
