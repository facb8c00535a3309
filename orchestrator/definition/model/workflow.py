"""The workflow document."""

from typing import Annotated

from pydantic import Field, StrictBool

from orchestrator.definition.model.base import Count, Id, Model, Name, Outcome
from orchestrator.definition.model.calendar import Calendar
from orchestrator.definition.model.nodes import CallConfig, Called, ForEachConfig, ForEachNode, Node, WorkflowNode
from orchestrator.definition.model.schedule import Schedule
from orchestrator_client.values import JsonObject

# The name of an inline clean-up workflow. Other inline workflows are named after their nodes.
FINALLY = "finally"
# What an inline workflow takes from the document around it.
_INHERITED = ("calendar", "check_formats")


def inline_id(outer_id: str, name: str) -> str:
    """Such as `invoices.each`. No saved workflow's id has a dot."""
    return f"{outer_id}.{name}"


def saved_id(workflow_id: str) -> str:
    """The id of the saved workflow that this one is, or is written inside."""
    return workflow_id.partition(".")[0]


class Edge(Model):
    id: Name | None = None
    source: Id
    target: Id
    outcome: Outcome | None = None
    max_loops: Count | None = None
    """Makes the edge a loop, which may be taken this many times in a run."""


class Concurrency(Model):
    key: str = ""
    """A template over the input. Runs take turns with those that give the same text."""
    limit: Count = 1
    """How many of them may be under way at once."""


class Inline(Model):
    """A workflow that is written inside another, and saved with it."""

    nodes: Annotated[list[Node], Field(min_length=1)]
    edges: list[Edge] = []
    finally_: Called | None = Field(None, alias="finally")
    """A workflow that runs once after each run has ended, however it ended."""
    resume_after_finally: bool = False
    """Lets a failed run be resumed although it has been cleaned up."""
    concurrency: Concurrency | None = None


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
    check_formats: StrictBool = False
    """Enforces the formats date, date-time, email, uuid and uri in `input_schema` and in gates' forms."""
    visible_to: list[Name] | None = None
    """Roles. If given, the workflow and its runs exist only for them, admins and people whom a gate has asked."""
    replace_waiting: str | None = None
    """A template. Starting a run cancels earlier runs with the same value, once they wait at a gate."""
    calendar: Calendar | None = None
    """The business hours in which gates' reminders and deadlines count."""
    finally_: Called | None = Field(None, alias="finally")
    """A workflow that runs once after each run has ended, however it ended."""
    resume_after_finally: bool = False
    """Lets a failed run be resumed although it has been cleaned up."""
    concurrency: Concurrency | None = None
    schedules: list[Schedule] = []
    """Times at which a run starts by itself. Only the newest version's list counts."""

    def around(self, inline: Inline, name: str, label: str) -> "Workflow":
        """An inline workflow of this one, as a workflow in its own right."""
        inherited = {field: value for field, value in self if field in _INHERITED}
        fields = inherited | dict(inline)
        return Workflow.model_construct(id=inline_id(self.id or "", name), name=f"{self.name} / {label}", **fields)


# These refer to `Inline`, which refers back to them.
for _model in (CallConfig, ForEachConfig, WorkflowNode, ForEachNode, Inline, Workflow):
    _model.model_rebuild()
