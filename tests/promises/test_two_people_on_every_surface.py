"""Each way to make each administrative change, against one real `dev` that needs a second person."""

import json
import re
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from typing import get_args

import httpx2
import pytest

from orchestrator import Client
from orchestrator.cli.main import main
from orchestrator.cli.processes import data_directory
from orchestrator.cli.stored_users import StoredUsers
from orchestrator.direct import Direct
from orchestrator.engine.commands import workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.errors import AwaitsApproval, NotEligible
from orchestrator.settings import Settings
from orchestrator.store.database import Database
from orchestrator.store.identity import held_changes
from support import docs
from support.engines import HeldBroker
from support.flows import condition, edge, flow, gate, sequence
from support.servers.processes import Dev
from support.surfaces.control import (
    OverSocket,
    bearer,
    gate_command,
    mcp_call,
    mcp_refusal,
    refusal,
    request,
    short_directory,
)
from support.surfaces.pages import Visitor
from support.waiting import wait_until

SETTING = dict([docs.example("require-two-people").removeprefix("export ").strip().split("=")])
TOMORROW = datetime.now(UTC) + timedelta(days=1)


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    directory = tmp_path_factory.mktemp("two-people")
    (watched := directory / "watched").mkdir()
    data = directory / "data"
    stored = StoredUsers(data, create=True)
    for name, roles in {"root": ["admin", "security"], "olga": ["security"], "heir": []}.items():
        stored.add_user(name, roles=roles)
    with short_directory() as short, closing(Database(data_directory.database_url(data))) as database:
        flags = ["--watch", watched, "--control-socket", short / "control"]
        with Dev(directory, *flags, env=SETTING) as dev:
            dev.stored, dev.watched, dev.socket_path, dev.data = stored, watched, short / "control", data
            dev.engine, dev.root_key = Engine(database, HeldBroker(), Settings()), stored.create_key("root").token
            with (
                Client(dev.url, dev.root_key) as dev.root,
                Client(dev.url, stored.create_key("olga").token) as dev.olga,
            ):
                yield dev
            assert "Traceback" not in dev.output()


class Case:
    """What one change acts on, and whether it has been made. Users, workflows and runs all go by `name`."""

    def __init__(self, dev, kind, tmp_path, monkeypatch, capsys):
        self.dev, self.kind, self.name = dev, kind, f"n{uuid.uuid4().hex[:12]}"
        self.tmp_path, self.monkeypatch, self.capsys = tmp_path, monkeypatch, capsys
        self.document = sequence(gate(approvers=[f"user:{self.name}"], allow_waive=True), id=self.name)
        self.run = self.gate = self.run_id = None
        if kind != "add_user":
            dev.stored.add_user(self.name, disabled=kind == "enable")
        if kind == "repair":
            self.document = flow([condition("if", "amount > 1"), gate()], [edge("if", "review", True)], id=self.name)
        if kind in ("reassign", "waive", "repair"):
            workflows.save(dev.engine, Caller.system("cli"), self.document)
            self.run = dev.root.start(self.name)
            self.run_id, self.gate = (
                self.run.id,
                self.run.pending_gate and self.run.pending_gate.model_dump(mode="json"),
            )

    def is_made(self):
        root, name = self.dev.root, self.name
        user = next((each for each in root.users() if each.name == name), None)
        return bool(
            {
                "save_workflow": lambda: name in [each.id for each in root.workflows()],
                "add_user": lambda: user,
                "change_user": lambda: user.roles == ["finance"],
                "enable": lambda: not user.disabled,
                "create_key": lambda: list(root.keys(name)),
                "add_delegation": lambda: list(root.delegations(name)),
                "reassign": lambda: "heir" in root.get(self.run_id).pending_gate.eligible,
                "waive": lambda: root.get(self.run_id).status == "success",
                "repair": lambda: root.get(self.run_id).status == "paused",
            }[self.kind]()
        )

    def file(self, directory):
        (file := directory / f"{self.name}.json").write_text(json.dumps(self.document))
        return file

    def cli(self, *arguments):
        self.monkeypatch.setenv("ORCHESTRATOR_URL", self.dev.url)
        self.monkeypatch.setenv("ORCHESTRATOR_API_KEY", self.dev.root_key)
        self.monkeypatch.setattr("sys.argv", ["orchestrator", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *self.capsys.readouterr()


def named_run(text):
    return re.search(r"approve run (\w+)", " ".join(text.split()))[1]


def rest(case):
    name, run = case.name, f"/api/runs/{case.run_id}"
    method, route, body = {
        "save_workflow": ("POST", "/api/workflows", case.document),
        "add_user": ("POST", "/api/users", {"name": name}),
        "change_user": ("PATCH", f"/api/users/{name}", {"roles": ["finance"]}),
        "enable": ("PATCH", f"/api/users/{name}", {"disabled": False}),
        "create_key": ("POST", f"/api/users/{name}/keys", {}),
        "add_delegation": ("POST", "/api/delegations", {"user": name, "delegate": "heir", "ends_at": str(TOMORROW)}),
        "reassign": ("POST", f"{run}/reassign", {"from": name, "to": "heir", "reason": "Away"}),
        "repair": ("POST", f"{run}/repair", {"reason": "Missing", "state": {"amount": 2}}),
    }[case.kind]
    answer = case.dev.http.request(method, route, json=body, headers=bearer(case.dev.root_key) | {"User-Agent": "curl"})
    assert (answer.status_code, answer.json()["status"]) == (202, "paused")
    return answer.json()["id"]


def client(case):
    root, name = case.dev.root, case.name
    with pytest.raises(AwaitsApproval) as held:
        {
            "save_workflow": lambda: root.save_workflow(case.document),
            "add_user": lambda: root.add_user(name),
            "change_user": lambda: root.change_user(name, roles=["finance"]),
            "enable": lambda: root.change_user(name, disabled=False),
            "create_key": lambda: root.create_key(name),
            "add_delegation": lambda: root.add_delegation("heir", TOMORROW, user=name),
            "reassign": lambda: root.reassign(case.run_id, name, "heir", "Away"),
            "repair": lambda: root.repair(case.run_id, "Missing", state={"amount": 2}),
        }[case.kind]()
    return held.value.run_id


def cli(case):
    name = case.name
    status, _, said = case.cli(
        *{
            "save_workflow": ["workflow", "apply", case.file(case.tmp_path)],
            "add_user": ["user", "add", name],
            "change_user": ["user", "change", name, "--role", "finance"],
            "enable": ["user", "enable", name],
            "create_key": ["key", "create", name],
            "add_delegation": ["delegation", "add", "heir", "--until", "2d", "--user", name],
            "reassign": ["reassign", case.run_id, "--from", name, "--to", "heir", "--reason", "Away"],
            "waive": ["gate", case.run_id, "waive", "--actor", "root", "--reason", "Urgent", "--evidence", "ev_1"],
            "repair": ["run", "repair", case.run_id, "--reason", "Missing", "--state", '{"amount": 2}'],
        }[case.kind]
    )
    assert (status, "[awaits_approval]" in said) == (1, True), said
    return named_run(said)


@contextmanager
def signed_in(dev):
    with httpx2.Client(base_url=dev.url, follow_redirects=True, trust_env=False, timeout=60) as http:
        visitor = Visitor(http)
        visitor.sign_in(dev.root_key)
        yield visitor


def console(case):
    name, user, run = case.name, f"admin/users/{case.name}", f"runs/{case.run_id}"
    away = {"user": name, "delegate": "heir", "ends_at": f"{TOMORROW:%Y-%m-%dT%H:%M}", "zone": "UTC"}
    path, button, typed = {
        "add_user": ("admin/users", "Add", {"name": name}),
        "change_user": (user, "Save", {"roles": "finance"}),
        "enable": (user, "Enable", {}),
        "create_key": (user, "Create a key", {}),
        "add_delegation": ("delegations", "Delegate", away),
        "reassign": (run, "Hand over", {"leaver": name, "heir": "heir", "why": "Away"}),
        "waive": (run, "Waive", {"reason": "Urgent"}),
        "repair": (run, "Repair", {"reason": "Missing", "state": '{"amount": 2}'}),
    }[case.kind]
    with signed_in(case.dev) as visitor:
        page = visitor.open(f"/dashboard/{path}")
        [button, *_] = [each for each in page.buttons if each.startswith(button)] or pytest.fail(str(page.buttons))
        page = visitor.press(page, button, typed)
    assert "second person" in page.text
    return named_run(page.text) if case.gate else page.link("Open the request").rpartition("/")[2]


def direct(case):
    database = {"ORCHESTRATOR_DATABASE_URL": data_directory.database_url(case.dev.data)}
    for name, value in (SETTING | database | {"ORCHESTRATOR_BROKER_URL": "memory://"}).items():
        case.monkeypatch.setenv(name, value)
    with Direct(case.dev.root_key) as root, pytest.raises(AwaitsApproval) as held:
        root.save_workflow(case.document)
    return held.value.run_id


def _waiver(case):
    command = gate_command(case.gate, "waive", actor="root")
    return request("workflow.command", workflow_id=case.run_id, command=command)


def _held(reply):
    assert refusal(reply) == "awaits_approval", reply
    return reply["error"]["data"]["details"]["run_id"]


def rpc(case):
    return _held(case.dev.http.post("/api/rpc", json=_waiver(case), headers=bearer(case.dev.root_key)).json())


def socket(case):
    with closing(OverSocket(case.dev.socket_path)) as connection:
        return _held(connection.exchange(_waiver(case)))


def watch(case):
    case.file(case.dev.watched)
    wait_until(lambda: "approve run" in case.dev.output())
    return named_run(case.dev.output())


KINDS = [
    "save_workflow",
    "add_user",
    "change_user",
    "enable",
    "create_key",
    "add_delegation",
    "reassign",
    "waive",
    "repair",
]
# MCP has no tool that administers. It is among the surfaces on which each author tries to approve.
WAYS = {
    rest: [kind for kind in KINDS if kind != "waive"],
    client: [kind for kind in KINDS if kind != "waive"],
    cli: KINDS,
    console: KINDS[1:],
    direct: ["save_workflow"],
    rpc: ["waive"],
    socket: ["waive"],
    watch: ["save_workflow"],
}


def test_every_kind_of_change_is_tried():
    assert set(KINDS) >= set(get_args(held_changes.Kind))


@pytest.fixture
def case(dev, tmp_path, monkeypatch, capsys):
    return lambda kind: Case(dev, kind, tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize(("surface", "kind"), [(surface, kind) for surface, kinds in WAYS.items() for kind in kinds])
def test_a_change_is_made_only_once_a_second_person_approves(dev, case, surface, kind):
    change = case(kind)
    asked = surface(change)
    if surface is not watch:  # Its author is `local`.
        with pytest.raises(NotEligible):
            dev.root.approve(asked)
        assert mcp_refusal(mcp_call(dev, "approve_gate", dev.root_key, run_id=asked, approved=True)) == "not_eligible"
    assert not change.is_made()
    dev.olga.approve(asked)
    assert change.is_made()
    assert dev.root.change(asked).status == "applied"


def test_the_author_collects_a_key_in_the_console_or_the_terminal(dev, case):
    first, second = case("create_key"), case("create_key")
    requests = [dev.olga.approve(client(each)).id for each in (first, second)]
    with signed_in(dev) as visitor:
        page = visitor.press(visitor.open(f"/dashboard/changes/{requests[0]}"), "Show the key, once")
    assert "change key" in second.cli("change", "show", requests[1])[1]
    for text in (page.text, second.cli("change", "key", requests[1])[1]):
        assert dev.http.get("/api/approvals", headers=bearer(re.search(r"orc_[\w-]+", text)[0])).status_code == 200


def test_the_example_of_two_people_runs(dev):
    asking, collecting = docs.examples("held-change", "collect-a-key")
    names = {"client": dev.root}
    exec(asking, names)
    dev.olga.approve(names["request_id"])
    exec(collecting, names)
    assert names["key"].user == "olga"


def test_the_example_of_a_plan_prints_what_the_page_shows(dev, case, tmp_path):
    saved, printed, program = docs.examples("planned-workflow", "plan-output", "plan-from-python")
    terminal, file = case("add_user"), tmp_path / "refund.yaml"
    file.write_text(saved)
    dev.olga.approve(named_run(terminal.cli("workflow", "apply", file)[2]))
    runs = [dev.root.start("refund", {"amount": amount}).id for amount in (50, 2000, 9000)]
    file.write_text(saved.replace("1000", "5000"))
    status, out, _ = terminal.cli("workflow", "plan", file, "--fail-if-weaker")
    assert (status, out) == (1, re.sub(r"\b[0-9a-f]{24}\b", runs[1], printed))
    names = {"client": dev.root, "document": dev.root.workflow("refund").definition}
    exec(program, names)
    assert names["plan"].unchanged == 3
