"""A program written against a release keeps working, so nothing in `surface.txt` may disappear or change.

To add to it: `PYTHONPATH=tests python tests/promises/test_public_surface.py`. That never removes a line.
"""

import dataclasses
import importlib
import inspect
import pkgutil
from pathlib import Path

import typer.main
from pydantic import BaseModel

import orchestrator
from orchestrator import errors
from orchestrator.api.app import create_app
from orchestrator.cli.main import app as program
from orchestrator.definition.document import json_schema
from orchestrator.engine.engine import Engine
from orchestrator.settings import Environment, Settings
from orchestrator.store.database import Database
from support.engines import HeldBroker

SNAPSHOT = Path(__file__).with_name("surface.txt")
MODULES = ["orchestrator", *(f"orchestrator.{name}" for name in ("client", "direct", "errors", "models", "testing"))]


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
