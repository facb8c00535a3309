"""What each method of the control protocol answers, and `orchestrator gate` on top of it."""

import json

import pytest
from typer.testing import CliRunner

from orchestrator.cli.main import app
from orchestrator.definition.bridge_template import bridge_template
from support.flows import condition, edge, external, flow, gate, node, put, sequence, tool, users
from support.surfaces.control import BINDING, OverHttp, commit, gate_command, refusal


@pytest.fixture(scope="module")
def tokens(dev):
    roles = {"ann": "approver", "bob": "approver", "bot": "bridge", "ci": "adapter", "ops": "operator"}
    return {name: dev.add_user(name, role, aliases=[f"{name}@chat"]) for name, role in roles.items()}


def decide(rpc, run, operation, /, **fields):
    return rpc.ask("workflow.command", workflow_id=run["id"], **gate_command(run["pending_gate"], operation, **fields))


def statuses(control, run):
    return [(each["node_id"], each["status"]) for each in control.call("workflow.inspect", run)["activations"]]


def test_status_reports_each_way_that_a_run_can_end(dev, control):
    approved, rejected, cancelled = (dev.run(sequence(gate(), id="ends")) for _ in range(3))
    parked = control.call("workflow.status", approved)
    assert parked | {"revision": 0} == {
        "workflow_id": approved["id"],
        "template_id": "ends",
        "template_version": "1",
        "status": "active",
        "revision": 0,
        "terminal_outcome": "",
    }
    revision = decide(control, approved, "satisfy")["result"]["revision"]
    assert parked["revision"] < revision == control.call("workflow.status", approved)["revision"]
    decide(control, rejected, "reject")
    assert control.call("workflow.cancel", cancelled, actor="ann@chat", reason="Stale")["status"] == "canceled"
    ends = [control.call("workflow.status", run)["terminal_outcome"] for run in (approved, rejected, cancelled)]
    assert ends == ["completed", "failed", "canceled"]


def test_every_kind_of_step_has_its_status(dev, control):
    nodes = [
        condition("if", "true"),
        put("not"),
        tool("broken", "no_such_tool"),
        gate(),
        node("nap", "delay", seconds=99),
    ]
    edges = [edge("if", "broken", "true"), edge("if", "not", "false"), edge("broken", "review", "failed")]
    run = dev.run(flow(nodes, [*edges, edge("review", "nap", "rejected")]))
    before = {"if": "satisfied", "not": "skipped", "broken": "attempt_failed"}
    assert dict(statuses(control, run)) == before | {"review": "awaiting_gate"}
    decide(control, run, "reject")
    assert dict(statuses(control, run)) == before | {"review": "rejected", "nap": "running"}


def test_each_round_has_its_own_pin_and_outputs(dev, control):
    review = gate(subject_binding=BINDING, gate_id="ship")
    run = dev.run(
        sequence(put("push", revision="{$idempotency_key}"), review, edges=[edge("review", "push", "rejected", 1)])
    )
    first = run["pending_gate"]["subject"]
    decide(control, run, "reject", evidence_ids=["a", "b"])
    second = dev.wait(run["id"], "paused")["pending_gate"]["subject"]
    seen = control.call("workflow.inspect", run)
    pins = [each["resolved_gates"] for each in seen["activations"]]
    assert pins == [{}, {"ship": {"subject": first}}, {}, {"ship": {"subject": second}}]
    pushed = [(each["revision"], each["value"]) for each in seen["outputs"] if each["definition_id"] == "revision"]
    assert pushed == [(1, first["revision"]), (2, second["revision"])]
    assert [(row["gate_id"], row["status"], row["subject"]) for row in seen["gates"]] == [("ship", "rejected", first)]
    assert [each["evidence_id"] for each in seen["evidence"]] == ["a", "b"]


def test_a_vote_and_its_repeat_report_the_gates_progress(dev, control, tokens):
    run = dev.run(sequence(gate(approvers=users("ann", "bob"), mode="all")))
    first = decide(control, run, "satisfy", actor="ann@chat")["result"]
    assert (first["status"], first["activation_status"], first["gate_status"]) == ("gated", "awaiting_gate", "pending")
    assert decide(control, run, "satisfy", actor="bob")["result"]["gate_status"] == "passed"
    repeat = decide(control, run, "satisfy", actor="ann")["result"]
    assert repeat == {"idempotent": True, "status": "completed", "activation_status": "satisfied"}
    rows = control.call("workflow.inspect", run)["gates"]
    assert [row["actor"] for row in rows] == ["ann@chat", "bob"]
    assert rows[0]["gate_instance_id"] == first["gate_instance_id"] != rows[1]["gate_instance_id"]


def test_an_edit_says_that_its_activation_is_gone(dev, control, tokens):
    run = dev.run(sequence(gate(show=["amount"], approvers=users("ann", "bob"), mode="all")), {"amount": 5})
    result = decide(control, run, "satisfy", actor="ann", input={"amount": 6})["result"]
    assert (result["status"], result["activation_status"]) == ("gated", "canceled")
    assert statuses(control, run) == [("review", "canceled"), ("review", "awaiting_gate")]


def test_a_timeout_is_not_reported_as_a_decision(dev, control):
    run = dev.run(sequence(gate(deadline_seconds=0.01, on_timeout="auto_reject")), until="failed")
    assert (statuses(control, run), control.call("workflow.inspect", run)["gates"]) == ([("review", "rejected")], [])


@pytest.mark.parametrize("operation", ["satisfy", "reject", "waive", "external_result"])
def test_a_half_filled_command_changes_nothing(dev, control, operation):
    run = dev.run(sequence(external() if operation == "external_result" else gate()))
    whole = gate_command(run["pending_gate"], operation)
    before = control.call("workflow.inspect", run)
    spoilt = [whole | {name: bad} for name in whole.keys() - {"op", "subject"} for bad in (None, "", 7, [" "])]
    spoilt += [whole | more for more in ({"op": "x"}, {"outcom": "x"}, {"stage": "0"}, {"observed_at": "noon"})]
    spoilt += [whole | {"reason": text} for text in ("a\0b", "\ud800")] + [whole | {"input": {"n": float("nan")}}]
    for command in spoilt:
        reply = control.ask("workflow.command", workflow_id=run["id"], command=command)
        assert refusal(reply) == "invalid_request", command
    assert control.call("workflow.inspect", run) == before
    assert "result" in decide(control, run, operation, outcome="", input=None, lease_id="a field of another server")


def test_only_a_missing_run_is_workflow_not_found(dev, control):
    run = dev.run(sequence(gate()))
    params = {"workflow_id": "nope", **gate_command(run["pending_gate"], "satisfy")}
    for method in ("status", "inspect", "wait", "events", "cancel", "command"):
        assert control.ask(f"workflow.{method}", **params)["error"]["message"].startswith("workflow not found")
    assert refusal(control.ask("gates.list", workflow_id="nope")) == "not_found"
    assert decide(control, run, "satisfy", activation_id="x")["error"]["message"].startswith("The run has no")


def test_events_have_the_protocols_names_and_can_be_paged(dev, control):
    run = dev.run(sequence(put("first"), gate()))
    decide(control, run, "satisfy")
    events = control.call("workflow.events", run)["events"]
    kinds = ["run_started", "transition", "gate_opened", "run_paused", "gate", "transition"]
    assert [(each["sequence"], each["kind"]) for each in events[:6]] == [
        (number, f"workflow.event.{kind}") for number, kind in enumerate(kinds, 1)
    ]
    assert control.call("workflow.events", run, after_seq=2, limit=2)["events"] == events[2:4]


def test_events_are_not_cut_off_at_a_page(dev, control):
    run = dev.run(flow([gate(f"g{number}") for number in range(1001)]))
    assert len(control.call("workflow.events", run)["events"]) == 1003
    assert len(control.call("workflow.events", run, limit=1002)["events"]) == 1002
    control.call("workflow.cancel", run, actor="local", reason="Done")


def test_the_socket_lists_a_hidden_run_only_by_its_id(dev, control):
    shown, hidden = dev.run(sequence(gate(gate_id="ship"))), dev.run(sequence(gate(), id="hidden", visible_to=["hr"]))
    listed, page = {}, {"next_cursor": ""}
    while page["next_cursor"] is not None:
        page = control.call("gates.list", cursor=page["next_cursor"], limit=2)
        listed |= {item["run_id"]: item["gate_id"] for item in page["items"]}
    assert (listed[shown["id"]], hidden["id"] in listed) == ("ship", False)
    assert control.call("gates.list", hidden)["items"][0]["gate"] == hidden["pending_gate"]


@pytest.mark.parametrize(
    ("operation", "actor", "entitled"),
    [("satisfy", "ann", {"ann", "bot"}), ("waive", "local", {"local"}), ("external_result", None, {"ci"})],
)
def test_over_http_an_operation_needs_its_capability(dev, tokens, operation, actor, entitled):
    run = dev.run(sequence(gate() if operation == "satisfy" else external()))
    everybody = tokens | {"local": None}
    replies = {name: decide(OverHttp(dev, token), run, operation, actor=actor) for name, token in everybody.items()}
    assert {name for name, reply in replies.items() if "result" in reply} == entitled
    assert {refusal(reply) for reply in replies.values() if "error" in reply} == {"forbidden"}


def test_the_template_has_what_a_bridge_loads():
    review = gate(prompt="Ship {revision}?", gate_id="ship", subject_binding=BINDING, allowed_outcomes=["now", "later"])
    first, human, machine = bridge_template(sequence(put("first"), review, external()))["nodes"]
    assert first == {"id": "first", "gates": []}
    named = {"id": "ship", "name": "Ship {revision}?", "type": "human", "required": True}
    bound = {"subject_type": "commit", "subject_binding": BINDING, "allowed_outcomes": ["now", "later"]}
    assert human == {"id": "review", "gates": [named | bound]}
    assert (machine["gates"][0]["type"], machine["gates"][0]["subject_binding"]) == ("external", None)


class TestTheGateCommand:
    @pytest.fixture
    def command(self, dev):
        def command(run, operation, *options, path=dev.socket_path):
            words = [run["id"], operation, "--actor", "local", "--reason", "Agreed", "--socket", str(path), *options]
            return CliRunner().invoke(app, ["gate", *words])

        return command

    def test_it_waives_an_external_gate_whatever_its_id(self, dev, control, command):
        run = dev.run(sequence(external(gate_id="checks")))
        result = command(run, "waive", "--evidence", "INC-7", "--json")
        assert json.loads(result.stdout)["gate_status"] == "waived"
        assert control.call("workflow.inspect", run)["gates"][0]["evidence_ids"] == ["INC-7"]

    def test_it_never_guesses_the_gate_or_the_subject(self, dev, command):
        run = dev.run(flow([gate("a"), gate("b", subject_binding=BINDING)]), {"revision": "abc"})
        assert command(run, "satisfy").exception.code == "ambiguous_gate"
        assert command(run, "satisfy", "--node", "c").exception.code == "gate_closed"
        assert command(run, "satisfy", "--activation", "c").exception.code == "not_found"
        assert command(run, "satisfy", "--node", "b").exception.code == "subject_mismatch"
        named = ["--activation", run["pending_gates"][1]["activation_id"], "--subject", json.dumps(commit("abc"))]
        assert command(run, "satisfy", *named).stdout == "Recorded. The gate is passed.\n"
        assert "recorded before" in command(run, "satisfy", *named).stdout
        assert command(run, "reject").stdout == "Recorded. The gate is rejected.\n"
        assert command(run, "reject").exception.code == "not_paused"

    def test_a_missing_server_gives_one_clear_message(self, command):
        assert "No server answers on /no/where" in command({"id": "x"}, "reject", path="/no/where").exception.message
