"""The queues that workflows' nodes name."""

from sqlalchemy import Connection, func, select

from orchestrator.store.tables import workflow_versions, workflows
from orchestrator.store.workflows import LISTED
from orchestrator_client import values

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
    nodes = [node for definition in connection.scalars(wanted) for node in values.loads(definition)["nodes"]]
    return {name: f"{workflow_id}/{node['id']}" for node in nodes if (name := node.get("config", {}).get("queue"))}
