import pytest

from orchestrator.errors import InvalidWorkflow
from support.flows import gate, sequence, users

pytestmark = pytest.mark.parametrize("shared_database", ["sqlite"], indirect=True)
STAGES = [{"approvers": users("{first}")}, {"approvers": users("{second}")}]


def names(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


@pytest.mark.parametrize(
    "config",
    [
        {"approvers": users("{first}", "{second}")},
        {"approvers": users("{first}"), "exclude": ["{second}"]},
        {"approvers": users("{first}"), "fallback_approvers": users("{second}")},
        {"stages": STAGES},
    ],
)
def test_a_gate_opens_with_2000_names_and_fails_with_more(bench, config):
    workflow_id = bench.save(sequence(gate(**config)))
    assert bench.run(bench.start(workflow_id, {"first": names("a", 1000), "second": names("b", 1000)})).pending_gate
    failed = bench.run(bench.start(workflow_id, {"first": names("a", 1000), "second": names("b", 1001)}))
    assert failed.error_code == "step_failed"
    assert "limit of 2,000" in failed.error


def test_a_name_counts_once(bench):
    twice = {"first": names("a", 2000), "second": names("A", 2000)}
    assert bench.run(bench.start(sequence(gate(stages=STAGES)), twice)).pending_gate


def test_a_document_that_lists_too_many_is_refused(bench):
    bench.save(sequence(gate(approvers=users(*names("a", 1999)), exclude=["b"])))
    with pytest.raises(InvalidWorkflow, match="limit of 2,000"):
        bench.save(sequence(gate(approvers=users(*names("a", 2000)), exclude=["b"])))
