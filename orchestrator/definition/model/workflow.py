"""The workflow document."""

from typing import Annotated

from pydantic import Field

from orchestrator.definition.model.base import Count, Id, Model, Name, Outcome
from orchestrator.definition.model.calendar import Calendar
from orchestrator.definition.model.nodes import Node
from orchestrator_client.values import JsonObject


class Edge(Model):
    id: Name | None = None
    source: Id
    target: Id
    outcome: Outcome | None = None
    max_loops: Count | None = None
    """Makes the edge a loop, which may be taken this many times in a run."""


class Workflow(Model):
    name: Name
    id: Id | None = None
    """Default: a slug of the name."""
    description: str | None = None
    title: str | None = None
    """What a run is called in lists and alerts: a template over its input."""
    nodes: Annotated[list[Node], Field(min_length=1)]
    edges: list[Edge] = []
    defaults: JsonObject = {}
    """The state before the run's input is laid over it."""
    input_schema: JsonObject | None = None
    visible_to: list[Name] | None = None
    """Roles. If given, the workflow and its runs exist only for them, admins and people whom a gate has asked."""
    replace_waiting: str | None = None
    """A template. Starting a run cancels earlier runs with the same value, once they wait at a gate."""
    calendar: Calendar | None = None
    """The business hours in which gates' reminders and deadlines count."""
