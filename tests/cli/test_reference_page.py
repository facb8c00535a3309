"""`docs/reference/` lists all that there is, and nothing else."""

import importlib
import pkgutil
import re

import pytest
import typer.main
from pydantic import TypeAdapter

import orchestrator
from orchestrator import Client, errors
from orchestrator.cli.main import app as program
from orchestrator.settings import PREFIX, Environment
from orchestrator_client import limits
from support.docs import ROOT

PAGES = "".join((ROOT / f"docs/reference/{name}.md").read_text() for name in ("commands", "api"))
LIMITS = (ROOT / "docs/reference/limits.md").read_text()


def rows(heading):
    """The cells of that section's tables, without headers and subheadings."""
    section = PAGES.split(f"\n## {heading}\n")[1].split("\n#")[0]
    return [line.split("|")[1:-1] for line in section.splitlines() if re.match(r"\| [`\d]", line)]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        if getattr(command, "invoke_without_command", True):
            yield prefix + name


def settings(kind=Environment):
    for name, field in kind.model_fields.items():
        yield field.validation_alias if isinstance(field.validation_alias, str) else PREFIX + name.upper(), field
    for child in kind.__subclasses__():
        yield from settings(child)


def test_every_command():
    listed = [name for names, _ in rows("Commands") for name in quoted(names)]
    assert sorted(listed) == sorted(commands(typer.main.get_command(program)))


def test_every_flag_that_the_manual_mentions_exists():
    def flags(command):
        own = {flag for each in command.params for flag in [*each.opts, *each.secondary_opts]}
        return own.union(*map(flags, getattr(command, "commands", {}).values()))

    pages = [*ROOT.glob("docs/guides/*.md"), *ROOT.glob("docs/reference/*.md")]
    mentioned = {
        flag for page in pages for flag in re.findall(r"`(?:orchestrator [^`]*?)?(--[\w-]+)", page.read_text())
    }
    assert mentioned - flags(typer.main.get_command(program)) == {"--help", "--force-reinstall"}


def test_every_setting_with_its_default():
    for module in pkgutil.walk_packages(orchestrator.__path__, "orchestrator."):
        if ".migrations" not in module.name and module.name != "orchestrator.workers.app":
            importlib.import_module(module.name)  # Settings are declared beside their features.
    listed = {name: default.strip() for names, default, _ in rows("Settings") for name in quoted(names)}
    declared = dict(settings())
    read_by_hand = {PREFIX + name for name in ("URL", "API_KEY", "BRIDGE_WEBHOOK_URL", "SECRET_NAME", "TASK_SECRET")}
    assert listed.keys() == declared.keys() | read_by_hand | {"FLOWER_BASIC_AUTH"}
    for name, field in declared.items():
        if field.default or listed[name].startswith("`"):
            parse = TypeAdapter(field.rebuild_annotation()).validate_python
            assert parse(listed[name].strip("`")) == parse(field.default), name


def test_every_route_with_its_method_of_the_client(dev):
    paths = dev.call("GET", "/openapi.json")["paths"]
    described = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    others = {"GET /openapi.json", "POST /api/mcp", "POST /api/rpc", "POST /slack/interactions"}
    assert {route for row in rows("Routes") for route in quoted(row[0])} == described | others
    methods = {name for row in rows("Routes") for name in quoted(row[-1])}
    general = {"request", "items", "stream", "close"}
    assert methods == {name for name in dir(Client) if not name.startswith("_")} - general


def test_every_error():
    refusals = {errors.OrchestratorError, *errors.OrchestratorError.__subclasses__()} - {errors.SetupError}
    listed = {(int(status), *quoted(code)) for status, code, _ in rows("Errors")}
    assert listed == {(each.status, each.code) for each in refusals}


@pytest.mark.parametrize(
    ("row", "limit"),
    [
        ("A request's body", f"{limits.BODY_BYTES // limits.MIB} MiB"),
        ("A run's state", f"{limits.STATE_BYTES // limits.MIB} MiB"),
        ("Nesting", f"{limits.NESTING} levels"),
        ("Nodes; edges", f"{limits.NODES:,}; {limits.EDGES:,}"),
        ("Settings and list items", f"{limits.SETTINGS:,}"),
        ("Nodes that a loop passes", f"{limits.LOOPED_NODES:,}"),
        ("Fields of a request", f"{limits.FIELDS:,}"),
        ("An expression", f"{limits.EXPRESSION_CHARACTERS:,} characters"),
        ("An id or a name", f"{limits.NAME_CHARACTERS} characters"),
        ("A page", f"{limits.PAGE_SIZE:,} items, and {limits.DEFAULT_PAGE_SIZE} by default"),
    ],
)
def test_a_limit_is_the_one_in_force(row, limit):
    assert re.findall(rf"^\| {row}[^|]*\| (.*) \|$", LIMITS.split("\n## ")[1], re.MULTILINE) == [limit]
