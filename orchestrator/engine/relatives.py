"""The core's `Relatives`, answered from the database on the connection of the command at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from orchestrator.core.families.commands import RunCommand
from orchestrator.core.turn import Turn
from orchestrator.definition.model.graph import Graph
from orchestrator.store.composition import families, run_commands
from orchestrator.store.definitions import workflows
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.runs.stored_run import StoredRun
from orchestrator_client.errors import NotFound

if TYPE_CHECKING:
    from orchestrator.engine.engine import Engine


@dataclass
class StoredRelatives:
    engine: "Engine"
    connection: Connection
    now: float

    def new_id(self) -> str:
        return self.engine.new_id(self.now)

    def newest_version(self, workflow_id: str) -> int | None:
        newest = workflows.newest(self.connection, workflow_id)
        return newest.version if newest else None

    def graph(self, workflow_id: str, version: int) -> Graph:
        return self.engine.graph(self.connection, workflow_id, version)

    def look_at(self, run_id: str) -> Turn:
        stored = StoredRun.load(self.connection, run_id)
        if stored is None:
            raise NotFound("The run has just been removed, with its family")
        run, directory = stored.records.run, StoredDirectory(self.connection, self.now)
        return Turn(self.graph(run.workflow_id, run.version), stored.records, directory, self.now, self)

    def any_stopped(self, run_ids: Sequence[str], *, or_failed: bool) -> bool:
        return run_commands.any_stopped(self.connection, run_ids, or_failed=or_failed)

    def commands_for(self, run_id: str) -> dict[str, RunCommand]:
        return run_commands.waiting(self.connection, run_id)

    def is_waiting(self, address: str, command: RunCommand) -> bool:
        return run_commands.is_waiting(self.connection, address, command)

    def nodes_begun(self, run_id: str) -> list[str]:
        return families.nodes_begun(self.connection, run_id)
