"""What a turn may learn of other runs and workflows. It reads them without a lock, and changes none."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from orchestrator.core.families.commands import RunCommand
from orchestrator.definition.model.graph import Graph

if TYPE_CHECKING:
    from orchestrator.core.turn import Turn


class Relatives(Protocol):
    def new_id(self) -> str:
        """An id that sorts after all that were made before it."""

    def newest_version(self, workflow_id: str) -> int | None:
        """None if no such workflow is saved."""

    def graph(self, workflow_id: str, version: int) -> Graph: ...

    def look_at(self, run_id: str) -> "Turn":
        """Another run of the family, for reading only."""

    def any_stopped(self, run_ids: Sequence[str], *, or_failed: bool) -> bool:
        """Whether one of these runs is cancelled, or has a `Cancel` waiting for it. `or_failed` adds `Fail`."""

    def commands_for(self, run_id: str) -> dict[str, RunCommand]:
        """The first of the commands that wait for this run, by id and in order."""

    def is_waiting(self, address: str, command: RunCommand) -> bool:
        """Whether this command waits for that address, however many are ahead of it."""

    def nodes_begun(self, run_id: str) -> list[str]:
        """The node of each stored step of this run that made an attempt, in order."""
