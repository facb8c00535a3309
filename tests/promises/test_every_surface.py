"""Each refusal by the policy has the same code on every surface, and changes nothing.

A surface joins with a subclass of `Surface`, which says how one person submits one decision there.
`test_who_may_do_what.py` fails if it sees a vote cast through a row of its table that no surface names.
"""

import json
import re
import uuid
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import ClassVar
from unittest import mock

import pytest
from typer.testing import CliRunner

from orchestrator.alerts.delivery.slack_messages import Button
from orchestrator.cli.main import app
from orchestrator.cli.processes import data_directory
from orchestrator.console.forms import fields as card_fields
from orchestrator.console.slack import slack_answers
from orchestrator.core.gates.gate_stage import GateStage
from orchestrator.core.run import split_activation_id
from orchestrator.direct import Direct
from orchestrator.engine import wiring
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access, email_links
from orchestrator.engine.queries.gates import reviews
from orchestrator.errors import OrchestratorError
from orchestrator.settings import Settings
from orchestrator.store.database import Database
from support.engines import HeldBroker
from support.families import call, inline
from support.filling import filled
from support.flows import external, gate, put, roles, sequence, users
from support.outside.slack import Slack
from support.servers.processes import Dev
from support.surfaces.control import (
    BINDING,
    OverHttp,
    OverSocket,
    bearer,
    commit,
    mcp_call,
    mcp_refusal,
    refusal,
    short_directory,
)
from support.waiting import wait_until

PEOPLE = {
    "ann": {"roles": ["approver", "finance"]},
    "bob": {"roles": ["approver", "finance"]},
    "cat": {"roles": ["approver"]},
    "root": {"roles": ["admin"]},
    "robot": {"roles": ["approver", "finance"], "kind": "agent"},
    "away": {"roles": ["approver"]},  # cat is their delegate.
    "chat": {"roles": ["bridge"], "kind": "service"},
}
FORM = {"type": "object", "properties": {"amount": {"type": "integer", "maximum": 100}}, "required": ["amount"]}
BOUND = {"subject_binding": BINDING}
NEVER_ISSUED = {"$file": f"file_{'0' * 32}", "name": "a.pdf", "size": 1, "sha256": "0" * 64}
BOTH = {"approvers": users("ann", "bob"), "mode": "all"}


@dataclass(frozen=True)
class Attempt:
    """What one person says: `approved`, `reason`, and any of `input`, `outcome`, `subject` and `stage`."""

    who: str
    fields: dict

    @property
    def operation(self):
        return "satisfy" if self.fields["approved"] else "reject"

    @property
    def details(self):
        return {name: value for name, value in self.fields.items() if name != "approved"}


def says(who="ann", **said):
    return Attempt(who, {"approved": True, "reason": "I read it."} | said)


@dataclass(frozen=True)
class Case:
    code: str | None
    gate: dict
    attempt: Attempt = field(default_factory=says)
    # Decided over REST beforehand.
    earlier: tuple[Attempt, ...] = ()
    # If given, the gate is in a child run, and bob has approved this gate of the parent.
    parents_gate: dict | None = None


CASES = {
    # A surface that refused everything must not pass.
    "an approval": Case(None, gate(form=FORM, **BOUND), says(input={"amount": 5}, subject=commit("abc"))),
    "a rejection": Case(None, gate(rejection_outcomes=["no", "later"]), says(approved=False, outcome="later")),
    "a delegate": Case(None, gate(approvers=users("away")), says("cat")),
    "in a child": Case(None, gate(), parents_gate=gate()),
    # Who may sign.
    "not named": Case("not_eligible", gate(approvers=users("bob"))),
    "not named, rejecting": Case("not_eligible", gate(approvers=users("bob")), says(approved=False)),
    "without the role": Case("not_eligible", gate(approvers=roles("finance")), says("cat")),
    "an admin who is not named": Case("not_eligible", gate(approvers=roles("finance")), says("root")),
    "the requester": Case("not_eligible", gate(allow_self_approval=False)),
    "the requester, in a child": Case("not_eligible", gate(allow_self_approval=False), parents_gate=gate()),
    "a delegate where none may": Case(
        "not_eligible", gate(approvers=users("away"), allow_delegation=False), says("cat")
    ),
    "the delegate of one excluded": Case("not_eligible", gate(approvers=users("away"), exclude=["away"]), says("cat")),
    "excluded": Case("not_eligible", gate(exclude=["{author}"]), says("bob")),
    "an agent for a human": Case("not_eligible", gate(human_only=True), says("robot")),
    "of a later stage": Case("not_eligible", gate(stages=[{"approvers": users("bob")}, {"approvers": users("ann")}])),
    "a fallback, too early": Case("not_eligible", gate(approvers=users("bob"), fallback_approvers=users("ann"))),
    "a second signature": Case(
        "not_eligible",
        gate(stages=[{"approvers": roles("finance")}] * 2, distinct_approvers=True),
        says(stage=1),
        (says(),),
    ),
    "a stage that is over": Case(
        "gate_closed", gate(stages=[{"approvers": roles("finance")}] * 2), says(stage=0), (says("bob"),)
    ),
    "a person for a machine": Case("wrong_gate_type", external("review")),
    # Forms.
    "a required field missing": Case("invalid_request", gate(form=FORM)),
    "a value out of range": Case("invalid_request", gate(form=FORM), says(input={"amount": 101})),
    "an undeclared field": Case("invalid_request", gate(form=FORM), says(input={"amount": 5, "to": "me"})),
    "the rejection's form": Case("invalid_request", gate(rejection_form=FORM), says(approved=False)),
    "a forged record": Case("invalid_request", gate(), says(input={"approval_review": {"approved": True}})),
    "a file that was never issued": Case("invalid_request", gate(), says(input={"scan": NEVER_ISSUED})),
    "what the parent signed": Case(
        "invalid_request", gate(), says(input={"revision": "def"}), parents_gate=gate(approvers=users("bob"))
    ),
    # Subjects.
    "no subject": Case("subject_mismatch", gate(**BOUND)),
    "another revision": Case("subject_mismatch", gate(**BOUND), says(subject=commit("def"))),
    "another revision, rejecting": Case("subject_mismatch", gate(**BOUND), says(approved=False, subject=commit("def"))),
    "a field too many": Case("subject_mismatch", gate(**BOUND), says(subject=commit("abc") | {"branch": "main"})),
    "another type": Case("subject_mismatch", gate(subject_type="release"), says(subject=commit("abc"))),
    "not the first vote's subject": Case(
        "subject_mismatch",
        gate(subject_type="commit", **BOTH),
        says(subject=commit("def")),
        (says("bob", subject=commit("abc")),),
    ),
    "no reason": Case("invalid_request", gate(**BOUND), says(subject=commit("abc"), reason=" ")),
    "unresolved": Case(
        "subject_unresolved",
        gate(subject_binding=BINDING | {"tag": {"from_state": "tag"}}),
        says(subject=commit("abc")),
    ),
    # Outcomes.
    "an unknown outcome": Case("invalid_request", gate(), says(outcome="maybe")),
    "a rejection's outcome, approving": Case("invalid_request", gate(), says(outcome="rejected")),
    "not the first vote's outcome": Case(
        "conflict", gate(allowed_outcomes=["now", "later"], **BOTH), says(outcome="later"), (says("bob"),)
    ),
    "against a closed gate": Case("gate_closed", gate(), says(approved=False), (says("bob"),)),
}


class Surface:
    all: ClassVar[list[type["Surface"]]] = []
    # The cases that nobody could put to it.
    cannot_say = ()
    # Its rows in the table of `test_who_may_do_what.py`.
    rows = ()

    def __init_subclass__(cls):
        Surface.all.append(cls)

    def __init__(self, dev, tokens):
        self.dev, self.tokens = dev, tokens

    def submit(self, run_id, gate, attempt):
        """`gate` is as REST showed it. Returns the refusal's code, or None if the decision was accepted."""
        raise NotImplementedError


class Rest(Surface):
    rows = ("POST /api/runs/{run_id}/approve",)

    def submit(self, run_id, gate, attempt):
        body, headers = attempt.fields | {"activation_id": gate["activation_id"]}, bearer(self.tokens[attempt.who])
        response = self.dev.http.post(f"/api/runs/{run_id}/approve", json=body, headers=headers)
        return None if response.is_success else response.json()["error"]["code"]


class RestBatch(Surface):
    rows = ("POST /api/approvals/decide",)

    def submit(self, run_id, gate, attempt):
        named = {"run_id": run_id, "activation_id": gate["activation_id"], "stage": gate["stage"]}
        body = {"decisions": [named | attempt.fields]}
        [result] = self.dev.call("POST", "/api/approvals/decide", body, self.tokens[attempt.who])["results"]
        return None if result["ok"] else result["error"]["code"]


class WithoutHttp(Surface):
    rows = ("Direct approve", "Direct reject")

    def submit(self, run_id, gate, attempt):
        with mock.patch.object(wiring, "build", lambda _: self.dev.engine):
            direct = Direct(self.tokens[attempt.who])
        decide = direct.approve if attempt.fields["approved"] else direct.reject
        try:
            decide(run_id, activation_id=gate["activation_id"], **attempt.details)
        except OrchestratorError as error:
            return error.code
        return None


class Mcp(Surface):
    rows = ("POST /api/mcp approve_gate",)

    def submit(self, run_id, gate, attempt):
        arguments = attempt.fields | {"run_id": run_id, "activation_id": gate["activation_id"]}
        return mcp_refusal(mcp_call(self.dev, "approve_gate", self.tokens[attempt.who], **arguments))


class Socket(Surface):
    def submit(self, run_id, gate, attempt):
        with closing(OverSocket(self.dev.socket_path)) as connection:
            return command(connection, run_id, gate, attempt)


class RpcInOnesOwnName(Surface):
    rows = ("POST /api/rpc workflow.command satisfy", "POST /api/rpc workflow.command reject")

    def submit(self, run_id, gate, attempt):
        return command(OverHttp(self.dev, self.tokens[attempt.who]), run_id, gate, attempt)


class RpcRelayed(Surface):
    rows = ("POST /api/rpc workflow.command satisfy relayed",)

    def submit(self, run_id, gate, attempt):
        return command(OverHttp(self.dev, self.tokens["chat"]), run_id, gate, attempt)


class CliApprove(Surface):
    def submit(self, run_id, gate, attempt):
        words = ["approve" if attempt.fields["approved"] else "reject", run_id]
        return typed(self.dev, self.tokens[attempt.who], words, gate, attempt)


class CliGate(Surface):
    def submit(self, run_id, gate, attempt):
        words = ["gate", run_id, attempt.operation, "--actor", attempt.who]
        return typed(self.dev, self.tokens["chat"], words, gate, attempt)


# A card sends the pinned subject itself, and has no field that its form does not declare.
NOT_ON_A_CARD = (
    *("no subject", "another revision", "another revision, rejecting", "a field too many"),
    *("not the first vote's subject", "an undeclared field"),
)


# One press says only yes or no, and a refusal of it comes in words, without a code.
NOT_IN_ONE_PRESS = (
    *NOT_ON_A_CARD,
    *(name for name, case in CASES.items() if case.attempt.details.keys() - {"reason", "stage"}),
)
IN_WORDS = "in words"


class Console(Surface):
    cannot_say = NOT_ON_A_CARD
    rows = ("POST /dashboard/runs/{run_id}/gate approve", "POST /dashboard/runs/{run_id}/gate reject")

    def submit(self, run_id, gate, attempt):
        _, form = card_form(self.dev, run_id, gate, attempt)
        return shown_code(self.post(attempt.who, f"/dashboard/runs/{run_id}/gate", form))

    def post(self, who, path, form):
        http = self.dev.http
        try:
            token = {"csrf": filled(http.get("/dashboard/sign-in").text)["csrf"]}
            assert http.post("/dashboard/sign-in", data=token | {"key": self.tokens[who]}).is_redirect
            token = {"csrf": filled(http.get("/dashboard/sign-in").text)["csrf"]}
            return http.post(path, data=form | token)
        finally:
            http.cookies.clear()


class ConsoleBatch(Console):
    cannot_say = NOT_IN_ONE_PRESS
    rows = ("POST /dashboard/batch approve",)

    def submit(self, run_id, gate, attempt):
        _, card = card_form(self.dev, run_id, gate, attempt)
        request = ":".join([*(card[name] for name in ("activation_id", "stage", "shown", "node_id")), ""])
        form = {"request-1": request, "verdict": card["verdict"].rstrip(":"), "reason": card["reason"]}
        return None if self.post(attempt.who, "/dashboard/batch", form).is_redirect else IN_WORDS


class EmailLink(Surface):
    """With a link as if it had been sent before the person lost their place."""

    cannot_say = NOT_ON_A_CARD

    def submit(self, run_id, gate, attempt):
        engine, (ask, form) = self.dev.engine, card_form(self.dev, run_id, gate, attempt)
        link = email_links.to_decide(engine, ask, access.acting_as(engine, attempt.who).user, engine.now(), 3600)
        return shown_code(self.dev.http.post(link, data=form))


class SlackDialog(Surface):
    cannot_say = NOT_ON_A_CARD

    def submit(self, run_id, gate, attempt):
        slack, (ask, form) = self.dev.slack, card_form(self.dev, run_id, gate, attempt)
        button = Button(ask, attempt.fields["approved"], True, form["shown"])
        slack.show_dialog(button.dump(), form | {"outcome": attempt.fields.get("outcome", "")})
        slack.submit(f"U{attempt.who.upper()}")

        def notices():
            return [each["block_id"] for each in slack.view["blocks"] if each.get("block_id", "").startswith("notice:")]

        wait_until(lambda: notices() != ["notice:slow"])
        return next((each.removeprefix("notice:") for each in notices()), None)


class SlackButton(Surface):
    cannot_say = NOT_IN_ONE_PRESS

    def submit(self, run_id, gate, attempt):
        ask, form = card_form(self.dev, run_id, gate, attempt)
        button = Button(ask, attempt.fields["approved"], False, form["shown"])
        said = slack_answers.press(self.dev.engine, f"U{attempt.who.upper()}", button)
        return None if said.startswith("You approved") else IN_WORDS


def card_form(dev, run_id, gate, attempt):
    """What the gate's card would send, also for somebody to whom it offers no button."""
    said, stage = attempt.fields, attempt.fields.get("stage", gate["stage"])
    review = reviews.at_node(dev.engine, access.acting_as(dev.engine, attempt.who), run_id, gate["node_id"])
    given = said.get("input", {})
    form = {
        each.name: str(given[each.key]) for each in card_fields.of(gate["form"], {}, "approval") if each.key in given
    }
    form |= {name: json.dumps(said[name]) for name in ("input", "subject") if name in said}
    form |= {"node_id": gate["node_id"], "activation_id": gate["activation_id"], "stage": str(stage)}
    form |= {"verdict": f"{'approve' if said['approved'] else 'reject'}:{said.get('outcome', '')}"}
    form |= {"reason": said["reason"], "shown": review.fingerprint if review else ""}
    return GateStage(*split_activation_id(gate["activation_id"]), stage), form


def shown_code(page):
    return re.search(r'data-code="(\w+)"', page.text)[1] if page.is_error else None


def command(rpc, run_id, gate, attempt):
    named = {name: gate[name] for name in ("node_id", "gate_id", "activation_id")}
    said = {"op": "gate", "operation": attempt.operation, "actor": attempt.who, "evidence_ids": ["ev_1"]}
    reply = rpc.ask("workflow.command", workflow_id=run_id, command=named | said | attempt.details)
    return refusal(reply) if "error" in reply else None


def typed(dev, token, words, gate, attempt):
    """In this process, since starting the program for each case would take a minute."""
    for name, value in (attempt.details | {"activation": gate["activation_id"]}).items():
        words = [*words, f"--{name}", value if isinstance(value, str) else json.dumps(value)]
    result = CliRunner().invoke(app, words, env={"ORCHESTRATOR_URL": dev.url, "ORCHESTRATOR_API_KEY": token})
    return result.exception and result.exception.code


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    """With Slack, and an engine of ours on the same database."""
    key = "k" * 32
    with short_directory() as short, Slack() as slack:
        env = slack.env | {"ORCHESTRATOR_SIGNING_KEY": key}
        with (
            Dev(tmp_path_factory.mktemp("dev"), "--control-socket", short / "control", env=env) as server,
            closing(Database(data_directory.database_url(server.data_dir))) as database,
        ):
            server.socket_path, server.slack, slack.http = short / "control", slack, server.http
            server.engine = Engine(database, HeldBroker(), Settings(signing_key=key, public_url=server.url))
            yield server
            assert "Traceback" not in server.output()


@pytest.fixture(scope="module")
def tokens(dev):
    made = {
        name: dev.add_user(
            name,
            *user["roles"],
            kind=user.get("kind", "human"),
            email=f"{name}@example.com",
            aliases=[f"U{name.upper()}@slack"],
        )
        for name, user in PEOPLE.items()
    }
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    dev.call("POST", "/api/delegations", {"delegate": "cat", "ends_at": tomorrow.isoformat()}, made["away"])
    return made


@pytest.fixture(scope="module")
def prepared(dev, tokens):
    """Gives a case's run and its gate. A run that has only refused serves the next surface too."""
    kept = {}

    def prepared(name):
        case = CASES[name]
        if name not in kept or case.code is None or current(dev, kept[name][0]["id"]) != kept[name][0]:
            saved = dev.call("POST", "/api/workflows", document(case) | {"id": uuid.uuid4().hex})
            start = {"input": {"revision": "abc", "author": "bob@example.com"}, "requested_by": "ann"}
            run = dev.call("POST", f"/api/workflows/{saved['id']}/runs", start)
            if case.parents_gate:
                assert Rest(dev, tokens).submit(run["id"], run["pending_gate"], says("bob")) is None
                [child] = dev.call("GET", f"/api/runs?parent_id={run['id']}")["items"]
                run = current(dev, child["id"])
            for attempt in case.earlier:
                assert Rest(dev, tokens).submit(run["id"], run["pending_gate"], attempt) is None
            kept[name] = current(dev, run["id"]), run["pending_gate"]
        return kept[name]

    return prepared


def document(case):
    in_bulk = {"allow_bulk": True} if case.gate["type"] == "human_gate" else {}
    nodes = [case.gate | {"config": case.gate["config"] | in_bulk}, gate("next"), put("act")]
    if case.parents_gate:
        return sequence(case.parents_gate, call(inline(*nodes), input={"revision": "{revision}"}))
    return sequence(*nodes)


def current(dev, run_id):
    return dev.call("GET", f"/api/runs/{run_id}")


@pytest.mark.parametrize(
    ("name", "surface"),
    [(name, surface) for name in CASES for surface in Surface.all if name not in surface.cannot_say],
    ids=lambda each: getattr(each, "__name__", each),
)
def test_the_policy_answers_alike(dev, tokens, prepared, surface, name):
    case, (run, shown) = CASES[name], prepared(name)
    refused = surface(dev, tokens).submit(run["id"], shown, case.attempt)
    assert refused in ((case.code, IN_WORDS) if case.code else (None,))
    assert (current(dev, run["id"]) == run) == (case.code is not None)
