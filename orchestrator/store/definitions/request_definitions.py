"""The definitions of requests. Each is stored once, under its hash, for as long as a run uses it."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, exists, select

from orchestrator.definition.model.workflow import Workflow
from orchestrator.store.database import insert
from orchestrator.store.definitions.workflows import FORMAT, REQUEST_PREFIX
from orchestrator.store.tables import runs, workflow_versions, workflows
from orchestrator_client import values
from orchestrator_client.values import JsonObject

VERSION = 1


def id_of(workflow: Workflow) -> str:
    """The hash covers the defaults, so that a release which changes one stores a new definition."""
    return f"{REQUEST_PREFIX}{values.digest(workflow.model_dump(mode='json'))}"


def hold(connection: Connection, workflow_id: str, workflow: Workflow, document: JsonObject, now: float) -> None:
    """Stores the definition if it is new, and keeps it from being removed until the transaction ends."""
    held = select(workflows.c.id).where(workflows.c.id == workflow_id).with_for_update(read=True, key_share=True)
    visible_to = None if workflow.visible_to is None else values.dumps(workflow.visible_to)
    while connection.scalar(held) is None:
        digest = workflow_id.removeprefix(REQUEST_PREFIX)
        connection.execute(
            insert(connection, workflows)
            .values(id=workflow_id, version=VERSION, name=workflow.name, visible_to=visible_to, digest=digest)
            .on_conflict_do_nothing()
        )
        connection.execute(
            insert(connection, workflow_versions)
            .values(workflow_id=workflow_id, version=VERSION, format=FORMAT, created_at=now)
            .values(created_by="system:request", document=values.dumps(document))
            .values(definition=values.dumps(workflow.model_dump(mode="json")))
            .on_conflict_do_nothing()
        )


def remove_unused(connection: Connection, workflow_ids: Collection[str]) -> None:
    """Those among these workflows that belong to requests and have no run left. Needs a transaction."""
    of_requests = [each for each in workflow_ids if each.startswith(REQUEST_PREFIX)]
    if not of_requests:
        return
    unused = select(workflows.c.id).where(~exists().where(runs.c.workflow_id == workflows.c.id))
    # One that is held is about to have a run. The second read sees a run that was committed during the first.
    locked = connection.scalars(unused.where(workflows.c.id.in_(of_requests)).with_for_update(skip_locked=True)).all()
    if locked and (gone := connection.scalars(unused.where(workflows.c.id.in_(locked))).all()):
        connection.execute(delete(workflow_versions).where(workflow_versions.c.workflow_id.in_(gone)))
        connection.execute(delete(workflows).where(workflows.c.id.in_(gone)))
