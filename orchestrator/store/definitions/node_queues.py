"""The queues that workflows' nodes name."""

from collections.abc import Iterator

from sqlalchemy import Connection, func, select

from orchestrator.definition.model.workflow import FINALLY, inline_id
from orchestrator.store.definitions.workflows import LISTED
from orchestrator.store.tables import workflow_versions, workflows
from orchestrator_client import values
from orchestrator_client.values import Json

_VERSIONS = workflow_versions.c
_NEWEST = select(workflows.c.id, workflows.c.version).where(LISTED)


class NodeQueues:
    """Those of every version, since runs stay on theirs. A version never changes, so each is read once."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._read_up_to: dict[str, int] = {}

    def read(self, connection: Connection) -> set[str]:
        if connection.scalar(select(func.sum(workflows.c.version)).where(LISTED)) != sum(self._read_up_to.values()):
            for workflow_id, newest in connection.execute(_NEWEST).all():
                for version in range(self._read_up_to.get(workflow_id, 0) + 1, newest + 1):
                    self._names.update(_named(connection, workflow_id, version))
                self._read_up_to[workflow_id] = newest
        return self._names


def in_use(connection: Connection) -> dict[str, str]:
    """Those of the newest versions, each with one node that names it, as `workflow/node`."""
    newest = connection.execute(_NEWEST.order_by(workflows.c.id)).all()
    return {name: node for each in newest for name, node in _named(connection, each.id, each.version).items()}


def _named(connection: Connection, workflow_id: str, version: int) -> dict[str, str]:
    wanted = select(_VERSIONS.definition).where(_VERSIONS.workflow_id == workflow_id, _VERSIONS.version == version)
    return {name: node for text in connection.scalars(wanted) for name, node in _in(workflow_id, values.loads(text))}


def _in(workflow_id: str, definition: Json) -> Iterator[tuple[str, str]]:
    """Inline workflows included. `definition` may also be a saved workflow's id or null, which name no queue."""
    if isinstance(definition, dict):
        for node in definition["nodes"]:
            config = node.get("config", {})
            yield from [(config["queue"], f"{workflow_id}/{node['id']}")] if config.get("queue") else ()
            yield from _in(inline_id(workflow_id, node["id"]), config.get("workflow"))
        yield from _in(inline_id(workflow_id, FINALLY), definition.get(FINALLY))
