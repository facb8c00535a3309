"""A program written against a release keeps working, so nothing in `surface.txt` may disappear or change.

To add to it: `PYTHONPATH=tests python tests/promises/test_public_surface.py`. That never removes a line.
"""

import dataclasses
import functools
import importlib
import inspect
import os
import pkgutil
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import typer.main
from fastapi.testclient import TestClient
from pydantic import BaseModel

import orchestrator
from orchestrator import errors
from orchestrator.api.app import create_app
from orchestrator.api.mcp.mcp_tools import TOOLS
from orchestrator.cli.main import app as program
from orchestrator.definition.document import json_schema
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import api_keys
from orchestrator.settings import Environment, Settings
from orchestrator.store.database import Database
from support.docs import ROOT
from support.engines import Bench, HeldBroker, migrated_database

SNAPSHOT = Path(__file__).with_name("surface.txt")
MODULES = ["orchestrator", *(f"orchestrator.{name}" for name in ("client", "direct", "errors", "models", "testing"))]
MODULES += ["orchestrator_client", "orchestrator_client.errors"]


def parameters(name, function):
    yield f"python {name}"
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name not in ("self", "cls"):
            place = position if each.kind is each.POSITIONAL_OR_KEYWORD else each.kind.description
            yield f"python {name}({each.name}: {place}{', required' if each.default is each.empty else ''})"


def python():
    for module in map(importlib.import_module, MODULES):
        own = [name for name, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__]
        for name in getattr(module, "__all__", [name for name in own if not name.startswith("_")]):
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield from parameters(path, thing) if inspect.isfunction(thing) else [f"python {path}"]
            if not inspect.isclass(thing):
                continue
            if issubclass(thing, BaseModel) or dataclasses.is_dataclass(thing):
                fields = thing.model_fields if issubclass(thing, BaseModel) else thing.__dataclass_fields__
                yield from (f"python {path}.{field}" for field in fields)
                continue
            for member, value in inspect.getmembers(thing):
                if inspect.isfunction(value) and (member == "__init__" or not member.startswith("_")):
                    yield from parameters(f"{path}.{member}", value)
                elif isinstance(value, property) and not member.startswith("_"):
                    yield f"python {path}.{member}"
    yield from (f"error {each.code} {each.status}" for each in errors.OrchestratorError.__subclasses__())


def fields(kind, schemas):
    for name, schema in schemas.items():
        for field in schema.get("properties", ()):
            yield f"{kind} {name}.{field}{' required' if field in schema.get('required', ()) else ''}"


def routes():
    document = create_app(Engine(Database("sqlite:///unused"), HeldBroker(), Settings()), dev=False).openapi()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield f"route {method.upper()} {path}"
            yield from (f"route {method.upper()} {path} {p['in']} {p['name']}" for p in operation.get("parameters", ()))
    yield from fields("body", document["components"]["schemas"])


def commands(command=None, name="orchestrator"):
    command = command or typer.main.get_command(program)
    yield f"command {name}"
    for each in command.params:
        yield from (f"command {name} {flag}{' required' if each.required else ''}" for flag in each.opts)
    for child_name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{name} {child_name}")


def settings(kind=Environment):
    for name, field in kind.model_fields.items():
        alias = field.validation_alias
        yield f"setting {alias if isinstance(alias, str) else kind.model_config['env_prefix'] + name.upper()}"
    for child in kind.__subclasses__():
        yield from settings(child)


def in_source(pattern):
    for folder in ("orchestrator", "workers", "beat"):
        for path in (ROOT / folder).rglob("*.py"):
            yield from re.findall(pattern, path.read_text(), re.MULTILINE)


def celery_names():
    """The app is found as `celery -A` finds it, in a process of its own, because importing it builds an engine."""
    program = "from celery.app.utils import find_app; print(*find_app('orchestrator.workers.app').tasks)"
    env = os.environ | {"ORCHESTRATOR_DATABASE_URL": "sqlite:///unused", "ORCHESTRATOR_BROKER_URL": "memory://"}
    tasks = subprocess.check_output([sys.executable, "-c", program], env=env, text=True).split()
    yield "celery app orchestrator.workers.app"
    yield from (f"task {name}" for name in tasks if not name.startswith("celery."))
    # Some messages are read from their queue directly, and have a task's name but no registered task.
    yield from (f"task {name}" for name in in_source(r'^[A-Z_]+_TASK = "(.+)"'))
    yield from (f"queue {name}" for name in in_source(r'^[A-Z_]+_QUEUE = "(.+)"'))


def event_kinds():
    return (f"event {kind}" for kind in in_source(r'\.(?:emit|announce)\(\s*"(\w+)"'))


def mcp_tools():
    yield from (f"mcp {name}" for name in TOOLS)
    yield from fields("mcp", {name: tool.model_json_schema() for name, tool in TOOLS.items()})


def metrics():
    with tempfile.TemporaryDirectory() as directory, migrated_database("sqlite", directory) as database:
        bench = Bench(database)
        headers = {"Authorization": f"Bearer {api_keys.create(bench.engine, bench.admin, 'admin').token}"}
        text = TestClient(create_app(bench.engine, dev=False)).get("/metrics", headers=headers).text
    return (f"metric {name_and_type}" for name_and_type in re.findall(r"^# TYPE (.+)", text, re.MULTILINE))


@functools.cache
def surface():
    for module in pkgutil.walk_packages(orchestrator.__path__, "orchestrator."):
        if ".migrations" not in module.name:
            importlib.import_module(module.name)  # Settings are declared beside their features.
    importlib.import_module("orchestrator.beat.schedule")
    schema = json_schema()
    return {
        *python(),
        *routes(),
        *commands(),
        *settings(),
        *celery_names(),
        *event_kinds(),
        *mcp_tools(),
        *metrics(),
        *fields("document", {"Workflow": schema, **schema["$defs"]}),
    }


def released():
    return set(SNAPSHOT.read_text().splitlines()) if SNAPSHOT.exists() else set()


def test_nothing_public_has_gone_or_changed():
    now = surface()
    # A document that gives a field still works once that field is optional.
    relaxed = {f"{line} required" for line in now if line.startswith("document ")}
    assert sorted(released() - now - relaxed) == []


def test_nothing_is_public_by_accident():
    assert sorted(surface() - released()) == []


if __name__ == "__main__":
    lines = sorted(released() | surface())
    SNAPSHOT.write_text("".join(f"{line}\n" for line in lines))
