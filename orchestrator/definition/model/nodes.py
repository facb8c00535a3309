"""The node types and their config."""

from typing import Annotated, Literal

from pydantic import Field, StrictInt

from orchestrator.definition.model.base import Count, Id, Model, Name
from orchestrator.definition.model.gates import ExternalGateConfig, HumanGateConfig
from orchestrator_client.durations import PositiveSeconds, Seconds
from orchestrator_client.values import Json, JsonObject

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
    seconds: Seconds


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


class HumanGateNode(_Node):
    type: Literal["human_gate"]
    config: HumanGateConfig


class ExternalGateNode(_Node):
    type: Literal["external_gate"]
    config: ExternalGateConfig


Node = Annotated[
    TriggerNode
    | ToolNode
    | AgentNode
    | CeleryTaskNode
    | ConditionNode
    | MergeNode
    | DelayNode
    | HumanGateNode
    | ExternalGateNode,
    Field(discriminator="type"),
]
