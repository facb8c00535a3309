"""The workflows of `docs/guides/policies.md` do what the page says, and the manual's sandbox tests pass."""

import inspect
import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from orchestrator.definition.model.gates import HumanGateConfig
from orchestrator.definition.reading.files import read
from orchestrator.errors import InvalidRequest, NotEligible, SubjectMismatch
from orchestrator.models import DecisionRecord
from orchestrator.testing import Sandbox
from support.docs import ROOT, example, examples

STAFF = {"ann": ["finance", "security"], "bob": ["finance", "security"], "cy": ["security"], "cfo": []}
STAFF |= {"lea": ["lead"], "lex": ["legal"], "root": ["admin"], "dee": []}


def staffed(text, **options):
    sandbox = Sandbox(read(text.encode()).document, **options)
    for name, roles in STAFF.items():
        sandbox.add_user(name, *roles)
    return sandbox


def test_two_of_three():
    sandbox = staffed(example("two-of-three"))
    sandbox.start({"purpose": "an audit"})
    with pytest.raises(NotEligible):
        sandbox.approve("root")
    assert sandbox.approve("ann").status == sandbox.comment("cy", "Which vault?").status == "paused"
    assert sandbox.reassign("bob", "dee").pending_gate.eligible == ["cy", "dee"]
    assert sandbox.approve("dee").status == "success"
    sandbox.start({"purpose": "fun"}), sandbox.approve("ann")
    assert sandbox.reject("cy").error_code == "rejected"


@pytest.mark.parametrize(("country", "waiting_for"), [("US", []), ("FR", [["lex"]])])
def test_legal_abroad(country, waiting_for):
    sandbox = staffed(example("legal-abroad"))
    sandbox.start({"amount": 5, "country": country, "manager": "ann"})
    assert sandbox.approve("ann").pending_gate.eligible == ["bob"]
    assert [gate.eligible for gate in sandbox.approve("bob").pending_gates] == waiting_for


def test_four_eyes():
    sandbox = staffed(example("four-eyes"))
    sandbox.add_user("bot", "security", kind="agent")
    assert sandbox.start({"beneficiary": "bob"}, requested_by="ann").pending_gate.eligible == ["cy"]
    assert sandbox.reject("ann").error_code == "rejected"


def test_ladder():
    sandbox = staffed(example("ladder"))
    sandbox.start()
    assert "cfo" not in sandbox.advance("30m").pending_gate.eligible and sandbox.events("gate_reminded")
    assert "cfo" in sandbox.advance("30m").pending_gate.eligible
    assert sandbox.advance("3h").error_code == "timed_out"


def test_office_hours():
    sandbox = staffed(example("office-hours"), now=datetime.fromisoformat("2027-03-26T15:00+01:00"))
    sandbox.start()
    assert sandbox.advance("7d").finished_at == datetime.fromisoformat("2027-03-30T11:00+02:00").astimezone(UTC)


def test_a_form_refuses_what_it_does_not_declare():
    sandbox = staffed(example("purchase-form"))
    sandbox.start({"item": "a desk", "price": 320})
    for input in ({}, {"budget": "Fun"}, {"budget": "Sales", "item": "a car"}):
        with pytest.raises(InvalidRequest):
            sandbox.approve("root", input)
    assert sandbox.approve("root", {"budget": "Sales"}).output["budget"] == "Sales"


def test_editable():
    sandbox = staffed(example("editable"))
    sandbox.start({"amount": 500}), sandbox.approve("lea")
    gate = sandbox.approve("ann", {"amount": 20_000}).pending_gate
    assert (gate.prompt, gate.votes) == ("Pay 20000?", [])
    sandbox.approve("lea", {"amount": 600})
    assert sandbox.approve("ann").pending_gate.eligible == ["cfo"]
    assert sandbox.approve("cfo").output["paid"] == 600


def test_rework():
    sandbox = staffed(example("rework"))
    sandbox.stub("write_post", lambda notes: {"text": f"Draft {notes}"})
    sandbox.start()
    run = sandbox.reject("root", {"notes": "shorter"}, outcome="changes_requested")
    assert run.pending_gate.context == {"text": "Draft shorter"}


@pytest.mark.parametrize(("amount", "asked_again"), [(300, ["Pay 300?"]), (80, [])])
def test_resubmit(amount, asked_again):
    sandbox = staffed(example("resubmit"))
    sandbox.start({"amount": 500, "submitter": "dee"})
    run = sandbox.reject("ann", {"notes": "Too high."}, outcome="changes_requested")
    assert run.pending_gate.prompt == "Please correct the invoice. Too high."
    run = sandbox.approve("dee", {"amount": amount})
    assert [gate.prompt for gate in run.pending_gates] == asked_again
    assert (sandbox.approve("bob") if asked_again else run).output["paid"] == amount


def test_an_exact_commit():
    sandbox = staffed(example("deploy-a-commit"))
    sandbox.add_user("max", "maintainer")
    sandbox.start({"repository": "app", "pull_number": 1, "revision": "abc"})
    assert [len(sandbox.report(each, node_id="checks").pending_gates) for each in ("pending", "passed")] == [2, 1]
    with pytest.raises(SubjectMismatch):
        sandbox.approve("max", reason="Read it", subject={"type": "commit", "repository": "app", "revision": "def"})
    assert sandbox.approve("max", reason="Read it").output["deployed"] == "abc"


@pytest.mark.parametrize(
    ("page", "heading", "names"),
    [
        ("workflows", "A human gate's config", HumanGateConfig.model_fields),
        ("api", "Decision records", DecisionRecord.model_fields),
        ("api", "The sandbox", [name for name, _ in inspect.getmembers(Sandbox) if name[0] != "_"]),
    ],
)
def test_a_reference_table_leaves_nothing_out(page, heading, names):
    section = (ROOT / f"docs/reference/{page}.md").read_text().split(f"## {heading}\n")[1].split("\n#")[0]
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))
    assert set(names) <= set(re.findall(r"`(\w+)", first_cells))


def test_the_sandbox_tests_of_the_guide_pass(tmp_path):
    (tmp_path / "payout.yaml").write_text(example("payout-workflow"))
    (tmp_path / "test_payout.py").write_text(
        "\n\n".join(examples("payout-test", "payout-clock-test", "payout-retry-test"))
    )
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "3 passed" in done.stdout, done.stdout
