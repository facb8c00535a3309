"""The workflows of `docs/policies.md` do what the page says, and the tests of `docs/testing.md` pass."""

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
from support.docs import ROOT, blocks

DOCUMENTS = [read(text.encode()).document for text in blocks("docs/policies.md", "yaml")]
BY_TEST = {"test_" + document["name"].lower().replace(" ", "_"): document for document in DOCUMENTS}
STAFF = {"ann": ["finance", "security"], "bob": ["finance", "security"], "cy": ["security"], "cfo": []}
STAFF |= {"lea": ["lead"], "lex": ["legal"], "root": ["admin"], "dee": []}


@pytest.fixture
def sandbox(request):
    """Holds the example after which the test is named."""
    sandbox = Sandbox(BY_TEST[request.function.__name__])
    for name, roles in STAFF.items():
        sandbox.add_user(name, *roles)
    return sandbox


def test_every_example_has_a_test():
    assert len(BY_TEST) == len(DOCUMENTS) and BY_TEST.keys() <= globals().keys()


def test_two_of_three(sandbox):
    sandbox.start({"purpose": "an audit"})
    with pytest.raises(NotEligible):
        sandbox.approve("root")
    assert sandbox.approve("ann").status == sandbox.comment("cy", "Which vault?").status == "paused"
    assert sandbox.reassign("bob", "dee").pending_gate.eligible == ["cy", "dee"]
    assert sandbox.approve("dee").status == "success"
    sandbox.start({"purpose": "fun"}), sandbox.approve("ann")
    assert sandbox.reject("cy").error_code == "rejected"


@pytest.mark.parametrize(("country", "waiting_for"), [("US", []), ("FR", [["lex"]])])
def test_legal_abroad(sandbox, country, waiting_for):
    sandbox.start({"amount": 5, "country": country, "manager": "ann"})
    assert sandbox.approve("ann").pending_gate.eligible == ["bob"]
    assert [gate.eligible for gate in sandbox.approve("bob").pending_gates] == waiting_for


def test_four_eyes(sandbox):
    sandbox.add_user("bot", "security", kind="agent")
    assert sandbox.start({"beneficiary": "bob"}, requested_by="ann").pending_gate.eligible == ["cy"]
    assert sandbox.reject("ann").error_code == "rejected"


def test_ladder(sandbox):
    sandbox.start()
    assert "cfo" not in sandbox.advance("30m").pending_gate.eligible and sandbox.events("gate_reminded")
    assert "cfo" in sandbox.advance("30m").pending_gate.eligible
    assert sandbox.advance("3h").error_code == "timed_out"


def test_office_hours(request):
    sandbox = Sandbox(BY_TEST[request.node.name], now=datetime.fromisoformat("2027-03-26T15:00+01:00"))
    sandbox.start()
    assert sandbox.advance("7d").finished_at == datetime.fromisoformat("2027-03-30T11:00+02:00").astimezone(UTC)


def test_cost_centre(sandbox):
    sandbox.start({"invoice": 17})
    for input in ({}, {"cost_centre": "fun"}, {"cost_centre": "sales", "invoice": 18}):
        with pytest.raises(InvalidRequest):
            sandbox.approve("root", input)
    assert sandbox.approve("root", {"cost_centre": "sales"}).output["booked_to"] == "sales"


def test_editable(sandbox):
    sandbox.start({"amount": 500}), sandbox.approve("lea")
    gate = sandbox.approve("ann", {"amount": 20_000}).pending_gate
    assert (gate.prompt, gate.votes) == ("Pay 20000?", [])
    sandbox.approve("lea", {"amount": 600})
    assert sandbox.approve("ann").pending_gate.eligible == ["cfo"]
    assert sandbox.approve("cfo").output["paid"] == 600


def test_rework(sandbox):
    sandbox.stub("write_post", lambda notes: {"text": f"Draft {notes}"})
    sandbox.start()
    run = sandbox.reject("root", {"notes": "shorter"}, outcome="changes_requested")
    assert run.pending_gate.context == {"text": "Draft shorter"}


@pytest.mark.parametrize(("amount", "asked_again"), [(300, ["Pay 300?"]), (80, [])])
def test_resubmit(sandbox, amount, asked_again):
    sandbox.start({"amount": 500, "submitter": "dee"})
    run = sandbox.reject("ann", {"notes": "Too high."}, outcome="changes_requested")
    assert run.pending_gate.prompt == "Please correct the invoice. Too high."
    run = sandbox.approve("dee", {"amount": amount})
    assert [gate.prompt for gate in run.pending_gates] == asked_again
    assert (sandbox.approve("bob") if asked_again else run).output["paid"] == amount


def test_merge(sandbox):
    sandbox.start({"sha": "abc"})
    assert [sandbox.report(each).pending_gate.node_id for each in ("pending", "passed")] == ["ci", "review"]
    with pytest.raises(SubjectMismatch):
        sandbox.approve("root", reason="Read it", subject={"type": "commit", "sha": "def"})
    assert sandbox.approve("root", reason="Read it").output["merged"] == "abc"


@pytest.mark.parametrize(
    ("page", "heading", "names"),
    [
        ("policies", "A human gate's config", HumanGateConfig.model_fields),
        ("records", "Export who decided what", DecisionRecord.model_fields),
        ("testing", "Reference", [name for name, _ in inspect.getmembers(Sandbox) if name[0] != "_"]),
    ],
)
def test_a_reference_table_leaves_nothing_out(page, heading, names):
    section = (ROOT / f"docs/{page}.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))
    assert set(names) <= set(re.findall(r"`(\w+)", first_cells))


def test_the_tests_on_the_testing_page_pass(tmp_path):
    (tmp_path / "payout.yaml").write_text(blocks("docs/testing.md", "yaml")[0])
    (tmp_path / "test_payout.py").write_text("\n\n".join(blocks("docs/testing.md", "python")))
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "3 passed" in done.stdout, done.stdout
