"""Workflows and their versions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Text, literal_column, select, update

from orchestrator.definition.model.workflow import Workflow
from orchestrator.store import driver_sql
from orchestrator.store.database import insert
from orchestrator.store.tables import workflow_versions, workflows
from orchestrator_client import limits, values
from orchestrator_client.errors import SetupError
from orchestrator_client.request_ids import REQUEST_PREFIX as REQUEST_PREFIX
from orchestrator_client.values import JsonObject

# Of `workflow_versions.definition`. Raise it when a stored definition would come to mean something else.
FORMAT = 1
LISTED = ~workflows.c.id.startswith(REQUEST_PREFIX)

# Lists and every check of access read these, so a long description is cut. The document has it whole.
_DESCRIPTION = literal_column(f"substr(description, 1, {limits.COMMENT_BYTES})", Text)
_NEWEST = select(*workflows.c["id", "version", "name"], _DESCRIPTION, workflows.c.visible_to)
_BY_ID = f"{_NEWEST} WHERE id = :id"
_OF_RUN = """
SELECT visible_to FROM workflows WHERE id IN (
    SELECT workflow_id FROM runs WHERE runs.id = :id UNION ALL SELECT workflow_id FROM lineage WHERE run_id = :id
) AND EXISTS (SELECT 1 FROM runs WHERE runs.id = :id)
"""


@dataclass(frozen=True)
class Newest:
    """A workflow's newest version, whose `visible_to` governs all of its runs."""

    id: str
    version: int
    name: str
    description: str | None
    visible_to: list[str] | None


@dataclass(frozen=True)
class Restrictions:
    """Each `visible_to` that applies to a run: its own workflow's, and those of its ancestors'."""

    each: list[list[str]]

    @property
    def visible_to(self) -> list[str] | None:
        """None if nothing hides the run. Otherwise all the roles named, though one alone may not be enough."""
        return sorted({role for roles in self.each for role in roles}) if self.each else None


@dataclass(frozen=True)
class Version:
    version: int
    created_at: float
    created_by: str


def save(connection: Connection, workflow: Workflow, document: JsonObject, by: str, now: float) -> tuple[int, bool]:
    """Returns the version, and whether it is new. Needs a transaction."""
    definition = workflow.model_dump(mode="json")
    # Without the defaults, so that a release which adds a field makes no new version of the same document.
    digest = values.digest(workflow.model_dump(mode="json", exclude_defaults=True))
    placeholder = insert(connection, workflows).values(id=workflow.id, version=0, name="", digest="")
    connection.execute(placeholder.on_conflict_do_nothing())
    newest = connection.execute(select(workflows).where(workflows.c.id == workflow.id).with_for_update()).one()
    if newest.digest == digest:
        return newest.version, False
    version = newest.version + 1
    visible_to = None if workflow.visible_to is None else values.dumps(workflow.visible_to)
    connection.execute(
        update(workflows)
        .where(workflows.c.id == workflow.id)
        .values(version=version, name=workflow.name, description=workflow.description)
        .values(visible_to=visible_to, digest=digest)
    )
    connection.execute(
        workflow_versions.insert()
        .values(workflow_id=workflow.id, version=version, format=FORMAT, created_at=now, created_by=by)
        .values(document=values.dumps(document), definition=values.dumps(definition))
    )
    return version, True


def newest(connection: Connection, workflow_id: str) -> Newest | None:
    return next(map(_newest, driver_sql.run(connection, _BY_ID, {"id": workflow_id})), None)


def of_run(connection: Connection, run_id: str) -> Restrictions | None:
    """None if there is no such run."""
    found = driver_sql.run(connection, _OF_RUN, {"id": run_id})
    return Restrictions([values.loads(roles) for (roles,) in found if roles is not None]) if found else None


def page(connection: Connection, hidden: Collection[str], after: str, limit: int) -> list[Newest]:
    wanted = _NEWEST.where(LISTED, workflows.c.id > after, workflows.c.id.not_in(hidden))
    return [_newest(row) for row in connection.execute(wanted.order_by(workflows.c.id).limit(limit))]


def restricted(connection: Connection) -> list[Newest]:
    return [_newest(row) for row in connection.execute(_NEWEST.where(workflows.c.visible_to.is_not(None)))]


def definition(connection: Connection, workflow_id: str, version: int) -> Workflow:
    wanted = select(workflow_versions.c.format, workflow_versions.c.definition).where(_is(workflow_id, version))
    row = connection.execute(wanted).one()
    if row.format > FORMAT:
        raise SetupError(f"Version {version} of '{workflow_id}' was saved by a newer release. Install that release.")
    return Workflow.model_validate(values.loads(row.definition))


def document(connection: Connection, workflow_id: str, version: int) -> JsonObject | None:
    text = connection.scalar(select(workflow_versions.c.document).where(_is(workflow_id, version)))
    return values.loads(text) if text else None


def versions(connection: Connection, workflow_id: str) -> list[Version]:
    columns = workflow_versions.c
    wanted = select(columns.version, columns.created_at, columns.created_by).where(columns.workflow_id == workflow_id)
    return [Version(*row) for row in connection.execute(wanted.order_by(columns.version.desc()))]


def _is(workflow_id: str, version: int) -> Any:
    return (workflow_versions.c.workflow_id == workflow_id) & (workflow_versions.c.version == version)


def _newest(row: Sequence[Any]) -> Newest:
    workflow_id, version, name, description, visible_to = row
    return Newest(workflow_id, version, name, description, None if visible_to is None else values.loads(visible_to))
