"""What the engine needs of a broker. A message is only a hint: the database is the truth."""

from dataclasses import dataclass
from typing import Protocol

from orchestrator.core.run import Run, Work, activation_id
from orchestrator.definition.model.graph import Graph
from orchestrator.store.rows import queue_of
from orchestrator_client.values import JsonObject

BEAT_QUEUE = "orchestrator.beat"
TRIGGER_QUEUE = "orchestrator.triggers"
# Where the user's workers send the outcomes of `celery_task` nodes.
RESULT_QUEUE = "orchestrator.results"


@dataclass(frozen=True)
class Message:
    """Asks a worker to claim an activation. It holds none of the users' data, since Flower shows it."""

    activation_id: str
    queue: str
    # Flower makes a metric of each name, so it has no run id.
    name: str
    timeout_seconds: float | None

    @classmethod
    def of(cls, graph: Graph, run: Run, work: Work) -> "Message":
        return cls(
            activation_id(run.id, work.number),
            queue_of(graph, work.node_id),
            f"{run.workflow_id}/{work.node_id}",
            graph.work_config(work.node_id).timeout_seconds,
        )


class Broker(Protocol):
    def publish(self, messages: list[Message]) -> None:
        """Tries briefly and never raises: the sweep sends again what was lost."""

    def send_marker(self, queue: str, sent_at: float) -> None:
        """Likewise. When the marker comes out of the queue, so has every message that was sent before it."""

    def reply(self, queue: str, body: JsonObject) -> None:
        """Puts bare JSON on somebody else's queue, or raises."""
