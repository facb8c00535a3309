import json

import pytest
import typer
from typer.testing import CliRunner

from orchestrator.cli.commands import authoring
from orchestrator.definition.document import check
from orchestrator.definition.explain.diagram import mermaid
from orchestrator.definition.explain.gate_wording import describe_gate
from orchestrator.definition.explain.run_explanation import explain
from orchestrator.errors import InvalidRequest, InvalidWorkflow
from support.flows import condition, edge, external, flow, gate, line, node, put, roles, sequence, tool, users


def explained(document, **run_input):
    return explain(check(document).graph, run_input)


def described(gate_node):
    return describe_gate(check(flow([gate_node])).graph.policies[gate_node["id"]])


def test_a_policy_is_described_in_sentences():
    stages = [
        {"name": "Leads", "approvers": users("ann", "bob", "cy"), "min_approvals": 2, "deadline_seconds": "1h"},
        {"approvers": roles("legal"), "mode": "all", "when": "abroad"},
    ]
    ladder = [{"after_seconds": "2h", "action": "escalate"}, {"after_seconds": "30m", "action": "remind"}]
    timing = {"reminders": ladder, "deadline_seconds": "4h", "on_timeout": "auto_reject"}
    assert described(gate(stages=stages, fallback_approvers=roles("cfo"), allow_self_approval=False, **timing)) == [
        "First, 'Leads' needs approvals from 2 different people among ann, bob and cy.",
        "After 1h in that stage, the gate is rejected automatically.",
        "Then 'Stage 2' needs the approval of everyone among the role legal, but only if `abroad`.",
        "Whoever started or requested the run cannot approve.",
        "After 30m undecided, those who can sign are reminded.",
        "After 2h undecided, it escalates: the role cfo may sign too.",
        "After 4h undecided, the gate is rejected automatically.",
    ]
    assert described(gate()) == [
        "It needs one approval from anyone who may approve gates.",
        "If nobody answers, it goes on waiting.",
        "An admin may waive it.",
    ]
    assert "After 1m undecided, the gate is rejected automatically." in described(external(deadline_seconds=60))


def branching(*before, sides=(True,)):
    nodes = [*before, condition("large", "amount > 100")]
    edges = [*line(*(each["id"] for each in nodes)), *(edge("large", "review", side) for side in sides)]
    return flow([*nodes, gate(approvers=users("{manager}"))], edges)


def test_the_input_decides_conditions_and_people():
    assert "one approval from ann or bob." in explained(branching(), amount=500, manager=["ann", "bob"])
    assert "Not reached with this input: 'review'" in explained(branching(), amount=5)
    assert "from cy." in explained(branching(put("copy", amount="{total}", manager="cy")), total=500)
    assert "from nobody" in explained(branching(), amount=500, manager=[])


def test_explain_says_what_depends_on_a_step_or_a_reviewer():
    text = explained(branching(tool("price", "lookup", output_key="amount")), amount=5, manager="ann")
    assert "'amount' comes from the output of 'price'" in text and "Asked only if 'large' gives 'true'." in text
    text = explained(branching(gate("first", form={"properties": {"manager": {}}})), amount=500)
    assert "'manager' comes from a reviewer's input at 'first'" in text and "It comes after 'first'." in text
    assert "Asked only if" not in explained(branching(tool("price", "lookup"), sides=(True, False)))


def test_explain_says_where_the_run_would_fail():
    assert "would fail here" in explained(branching())
    assert "no 'manager'" in explained(branching(), amount=500)
    with pytest.raises(InvalidRequest, match="'amount' is a required"):
        explained(branching() | {"input_schema": {"required": ["amount"]}})


def test_stages_that_do_not_apply():
    document = flow([gate(stages=[{"approvers": users("ann"), "when": "abroad"}])])
    assert "No stage applies, so the gate approves itself." in explained(document, abroad=False)
    assert "'Stage 1' needs one approval from ann." in explained(document, abroad=True)


def test_refusals_and_joins():
    nodes = [gate("a", deadline_seconds=1, on_timeout="auto_reject"), gate("b"), node("join", "merge"), gate("last")]
    edges = [
        *line("a", "join", "last"),
        edge("b", "join"),
        edge("b", "b", "rejected", 2),
        edge("a", "boss", "timed_out"),
    ]
    text = explained(flow([*nodes, gate("boss")], edges))
    assert "When a deadline rejects it, the run goes on to 'boss'." in text
    assert "On 'rejected', the run goes back to 'b', 2 times at most." in text
    assert "'last'\n   It comes after 'a' and 'b'." in text
    assert "'boss'\n   Asked only if 'a' gives 'timed_out'." in text


def test_a_diagram_keeps_users_text_as_text():
    hostile = put("end") | {"label": '"]\nclick n0 <b>`#1;'}
    assert mermaid(check(sequence(hostile, gate(), edges=[edge("review", "end", "rejected", 2)])).graph).split(
        "\n"
    ) == [
        "flowchart TD",
        '    n0["#34;#93; click n0 #60;b#62;#96;#35;1#59;"]',
        '    n1{{"review"}}',
        "    n0 --> n1",
        '    n1 -.->|"rejected, at most 2"| n0',
    ]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.json").write_text(json.dumps(flow([gate(on_timeout="auto_reject")], name="\x1b[2JFlow")))
    (tmp_path / "bad.json").write_text(json.dumps(flow([])))
    app = typer.Typer()
    for command in (authoring.check, authoring.explain, authoring.graph, authoring.schema):
        app.command()(command)
    return lambda *arguments: CliRunner().invoke(app, arguments)


def test_check_goes_through_every_file(run):
    result = run("check", "bad.json", "good.json", "absent.json")
    assert "good.json: the workflow" in result.stdout and "warning: good.json:1: " in result.stderr
    assert isinstance(result.exception, InvalidWorkflow)
    assert [line.partition(":")[0] for line in result.exception.message.split("\n")] == ["bad.json", "absent.json"]
    assert run("check", "good.json").exit_code == 0


def test_the_other_commands(run):
    assert run("explain", "good.json").stdout.startswith("\\u001b[2JFlow\n")
    for bad in ("{", "[]"):
        assert isinstance(run("explain", "good.json", "--input", bad).exception, InvalidRequest)
    assert run("graph", "good.json").stdout.startswith("flowchart TD")
    assert json.loads(run("schema").stdout)["required"] == ["name", "nodes"]
