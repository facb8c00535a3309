"""What the engine needs of a broker. A message is only a hint: the database is the truth."""

from dataclasses import dataclass
from typing import Protocol

from orchestrator.core.graph import batches
from orchestrator.core.run import Run, Work, activation_id
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import CeleryTaskConfig
from orchestrator.store.rows import queue_of
from orchestrator_client.values import JsonObject

BEAT_QUEUE = "orchestrator.beat"
TRIGGER_QUEUE = "orchestrator.triggers"
# Where the user's workers send the outcomes of `celery_task` nodes.
RESULT_QUEUE = "orchestrator.task_results"
# A fan-out is sent in batches from this width on. It is more than one batch, so what a batch gives back goes singly.
NARROWEST_BATCHED = 64


@dataclass(frozen=True)
class Message:
    """Asks a worker to claim an activation. It holds none of the users' data, since Flower shows it."""

    activation_id: str
    queue: str
    # Flower makes a metric of each name, so it has no run id.
    name: str
    timeout_seconds: float | None
    # It may be worth trying `store.runs.first_claim`.
    is_first_claim: bool = False
    may_join_batch: bool = False

    @classmethod
    def of(cls, graph: Graph, run: Run, work: Work) -> "Message":
        config = graph.work_config(work.node_id)
        return cls(
            activation_id(run.id, work.number),
            queue_of(graph, work.node_id),
            f"{run.workflow_id}/{work.node_id}",
            config.timeout_seconds,
            is_first_claim=not (work.attempts or run.family or run.trace or isinstance(config, CeleryTaskConfig)),
            may_join_batch=run.live_work >= NARROWEST_BATCHED and batches.may_join(graph, run, work),
        )


class Broker(Protocol):
    def publish(self, messages: list[Message]) -> None:
        """Tries briefly and never raises: the sweep sends again what was lost."""

    def send_marker(self, queue: str, sent_at: float) -> None:
        """Likewise. When the marker comes out of the queue, so has every message that was sent before it."""

    def reply(self, queue: str, body: JsonObject) -> None:
        """Puts bare JSON on somebody else's queue, or raises."""
