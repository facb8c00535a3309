"""The node types and their config."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Discriminator, Field, StrictInt, Tag

from orchestrator.definition.model.base import Count, Id, Model, Name
from orchestrator.definition.model.gates import ExternalGateConfig, GateConfig, HumanGateConfig
from orchestrator.definition.model.placeholders import SecondsOrPlaceholder
from orchestrator_client.durations import PositiveSeconds, Seconds
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject

if TYPE_CHECKING:
    from orchestrator.definition.model.workflow import Inline

DEFAULT_QUEUE = "orchestrator"


class Retry(Model):
    max_attempts: Count = 1
    backoff_seconds: Seconds = 1
    """The wait before the second attempt. It doubles for each further one, with jitter."""
    max_backoff_seconds: Seconds = 300


class WorkConfig(Model):
    """What every work node takes."""

    output_key: Name | None = None
    queue: Name = DEFAULT_QUEUE
    timeout_seconds: PositiveSeconds | None = 300
    retry: Retry = Retry()
    max_recoveries: Annotated[StrictInt, Field(ge=0)] = 3
    """How often the step is run again after its worker was lost."""

    @property
    def template(self) -> JsonObject:
        """The part of the config that is filled from the state, and shown as the step's input."""
        raise NotImplementedError


class ToolConfig(WorkConfig):
    tool_name: Name
    params: JsonObject = {}

    @property
    def template(self) -> JsonObject:
        return self.params


class AgentConfig(WorkConfig):
    model: Name
    prompt: str
    system: str | None = None
    output_schema: JsonObject | None = None
    max_tokens: int | None = Field(None, ge=1)

    @property
    def template(self) -> JsonObject:
        return {"prompt": self.prompt} | ({} if self.system is None else {"system": self.system})


class CeleryTaskConfig(WorkConfig):
    task: Name
    queue: Name = Field()
    timeout_seconds: PositiveSeconds | None = None
    args: list[Json] = []
    kwargs: JsonObject = {}

    @property
    def template(self) -> JsonObject:
        return {"args": self.args, "kwargs": self.kwargs}


class TriggerConfig(Model):
    pass


class ConditionConfig(Model):
    expression: str


class MergeConfig(Model):
    require: Literal["any", "all"] = "any"


class DelayConfig(Model):
    seconds: SecondsOrPlaceholder | None = None
    until: str | None = None
    """In place of `seconds`: a time with a zone, or a date. A template."""

    @property
    def template(self) -> JsonObject:
        return {"seconds": self.seconds} if self.until is None else {"until": self.until}


class SignalConfig(Model):
    name: Name
    key: Annotated[str, Field(min_length=1)]
    """A template. A signal reaches this step if its name and key are the same, compared as text."""
    deadline_seconds: SecondsOrPlaceholder | None = None
    """After this long the step takes its `timed_out` edges, or the run fails."""
    schema_: JsonObject | None = Field(None, alias="schema")
    """A JSON Schema that the signal's data must fit."""
    output_key: Name | None = None
    """Where the data goes. Default: the node's id."""

    @property
    def template(self) -> JsonObject:
        return {"key": self.key, "deadline_seconds": self.deadline_seconds}


def _named_or_inline(value: object) -> str:
    return "inline" if isinstance(value, dict | Model) else "named"


# A saved workflow's id, or a workflow written in place.
Called = Annotated[Annotated[Id, Tag("named")] | Annotated["Inline", Tag("inline")], Discriminator(_named_or_inline)]


class CallConfig(Model):
    """A `workflow` node's config, which `for_each` adds to."""

    workflow: Called
    version: Count | None = None
    """Default: the newest when the node begins."""
    input: JsonObject = {}
    """Templates for all that the child gets."""
    keep: list[Name] | None = None
    """The keys of the child's final state to keep. Default: all."""
    output_key: Name | None = None
    """Where they go. Default: the node's id."""

    @property
    def template(self) -> JsonObject:
        return {"input": self.input}

    @cached_property
    def sources(self) -> dict[str, frozenset[str]]:
        """For each key of a child's input, the state keys that it is made from."""
        return {key: templates.state_keys(template) for key, template in self.input.items()}

    @property
    def tolerated(self) -> tuple[str, ...]:
        return ()

    @property
    def most_live(self) -> int | None:
        return None

    def keeps(self, key: str) -> bool:
        return self.keep is None or key in self.keep


class ForEachConfig(CallConfig):
    items: Json
    """A template that gives a list."""
    as_: Name = Field("item", alias="as")
    """The item's key in the child's input."""
    max_parallel: Count | None = None
    """The most children that are live at once. Default: all."""
    tolerate: list[Literal["rejected", "timed_out", "failed", "cancelled"]] = []
    """Outcomes that an item may have without failing the node."""

    @property
    def template(self) -> JsonObject:
        return {"input": self.input, "items": self.items}

    @cached_property
    def sources(self) -> dict[str, frozenset[str]]:
        return {key: templates.state_keys(each) for key, each in (self.input | {self.as_: self.items}).items()}

    @property
    def tolerated(self) -> tuple[str, ...]:
        return tuple(self.tolerate)

    @property
    def most_live(self) -> int | None:
        return self.max_parallel


class _Node(Model):
    id: Id
    label: str | None = None


class TriggerNode(_Node):
    type: Literal["trigger"]
    config: TriggerConfig = TriggerConfig()


class ToolNode(_Node):
    type: Literal["tool"]
    config: ToolConfig


class AgentNode(_Node):
    type: Literal["agent"]
    config: AgentConfig


class CeleryTaskNode(_Node):
    type: Literal["celery_task"]
    config: CeleryTaskConfig


class ConditionNode(_Node):
    type: Literal["condition"]
    config: ConditionConfig


class MergeNode(_Node):
    type: Literal["merge"]
    config: MergeConfig = MergeConfig()


class DelayNode(_Node):
    type: Literal["delay"]
    config: DelayConfig


class SignalNode(_Node):
    type: Literal["signal"]
    config: SignalConfig


class HumanGateNode(_Node):
    type: Literal["human_gate"]
    config: HumanGateConfig


class ExternalGateNode(_Node):
    type: Literal["external_gate"]
    config: ExternalGateConfig


class WorkflowNode(_Node):
    type: Literal["workflow"]
    config: CallConfig


class ForEachNode(_Node):
    type: Literal["for_each"]
    config: ForEachConfig


Node = Annotated[
    TriggerNode
    | ToolNode
    | AgentNode
    | CeleryTaskNode
    | ConditionNode
    | MergeNode
    | DelayNode
    | SignalNode
    | HumanGateNode
    | ExternalGateNode
    | WorkflowNode
    | ForEachNode,
    Field(discriminator="type"),
]


def built_in_paths(config: Model) -> frozenset[str]:
    """The placeholders in a node's config that begin with `$`."""
    template: Json
    if isinstance(config, GateConfig):
        template = config.model_dump(mode="json", exclude={"form", "rejection_form"})
    else:
        template = getattr(config, "template", None)
    return frozenset(path for path in templates.paths(template) if path.startswith("$"))
