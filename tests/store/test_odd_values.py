"""Each case runs on both databases, against one expected result."""

import json
import random

import pytest

from orchestrator.errors import Conflict, InvalidRequest
from orchestrator_client import limits
from support.flows import gate, put, sequence, tool, users

# PostgreSQL compresses an index entry, so only text with no pattern finds its limit.
NOISE = "".join(random.Random(1).choices([chr(code) for code in range(0x1F300, 0x1F600)], k=5_000))


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


STATES = {
    "long keys": {NOISE: 1, NOISE + "a": 2, NOISE[:200]: 3, NOISE[:201]: 4},
    "keys that nearly match": {"key": 1, "KEY": 2, "key ": 3, "é": 4, "e\u0301": 5, "": 6, "1": 7, "01": 8},
    "keys that look like SQL": {"%(id)s": 1, ":key": 2, "'; --": 3, "\\": 4, '"': 5, "%": 6, "null": 7},
    "huge integers": {"v": [2**63, -(2**63) - 1, 10**400, 10**4000]},
    "floats": {"v": [1.0, -0.0, 0.1, 1e308, 5e-324, 1e22]},
    "text": {"v": ["👩‍👩‍👧", "\\u0000", "\x01\x7f\u2028\ufeff\uffff", "\r\n", "{other}", "NaN"]},
    "empty values": {"v": None, "a": "", "b": [], "c": {}, "d": False},
    "the order of keys": {"v": {"z": 1, "a": 2, "mm": 3}},
    "deep nesting": {"v": nested(limits.NESTING - 2)},
}


def exactly(state):
    """Tells 1.0 from 1, and sees the order of nested keys."""
    return {key: json.dumps(value) for key, value in state.items()}


@pytest.mark.parametrize("state", STATES.values(), ids=STATES)
def test_a_value_comes_back_as_it_went_in(bench, state):
    run_id = bench.start(sequence(gate(show=["v"]), put("copy", copied="{v}"), defaults={"v": 0}), state)
    assert exactly(bench.run(run_id).input) == exactly(state)
    bench.decide(run_id, input=state)
    expected = {"v": 0, **state, "copied": state.get("v", 0), "approval_review": {"approved": True, "input": state}}
    assert exactly(bench.run(run_id).output) == exactly(expected)
    assert exactly(bench.events(run_id, "gate_voted")[0].data["input"]) == exactly(state)


@pytest.mark.parametrize("value", ["\0", "\ud800", float("nan"), 10**4300, nested(65), {"\0": 1}], ids=range(6))
def test_what_cannot_be_stored_is_refused_and_changes_nothing(bench, value):
    run_id = bench.start(sequence(gate()))
    with pytest.raises(InvalidRequest):
        bench.start("flow", {"v": value})
    with pytest.raises(InvalidRequest):
        bench.decide(run_id, input={"v": value})
    assert bench.events(run_id, "gate_voted") == []


def test_idempotency_keys_and_node_ids_that_differ_by_case_are_different(bench):
    workflow_id = bench.save(sequence(put("step", a=1), put("STEP", b=2)))
    lower, upper, again = (bench.start(workflow_id, idempotency_key=key) for key in ("key", "KEY", "key"))
    assert lower == again != upper
    assert bench.run(lower).output == {"a": 1, "b": 2}
    with pytest.raises(Conflict):
        bench.start(workflow_id, {"other": True}, idempotency_key="key")


def test_the_longest_names_fit_every_index(bench):
    name, node_id = NOISE[: limits.NAME_CHARACTERS], "n" * limits.NAME_CHARACTERS
    signer = bench.user(name)
    document = sequence(gate(node_id, approvers=users(name)), tool("after", "set", queue=name), name=name, id=node_id)
    run_id = bench.start(document, idempotency_key=name, requested_by=name)
    bench.decide(run_id, by=signer, idempotency_key=name)
    assert bench.run(run_id).status == "success"


def test_an_approver_longer_than_any_name_fails_the_step_and_not_the_database(bench):
    run = bench.run(bench.start(sequence(put("look_up"), gate(approvers=users("{manager}"))), {"manager": NOISE}))
    assert (run.status, run.error_code) == ("failed", "step_failed")
