"""The API's models for planning a change, and for a change that waits for a second person."""

from typing import Literal

from orchestrator_client.models import Model

# On a 202 that holds a change back. Its value is the id of the request's run.
CHANGE_HEADER = "Orchestrator-Change"


class PlannedRun(Model):
    run_id: str
    before: list[str]
    """The signatures that it needs under the saved version, a line for each stage."""
    after: list[str]


class Plan(Model):
    workflow_id: str
    version: int | None
    """The saved version that the document was compared with. Null for a new workflow."""
    weaker: bool
    """False only if it is certain that nothing can pass with fewer or other signatures."""
    changes: list[str]
    runs: list[PlannedRun]
    """The recent runs whose required signatures would differ, newest first."""
    unchanged: int
    unknown: int
    """How many recent runs could not be replayed."""


class Change(Model):
    run_id: str
    kind: str
    author: str
    status: Literal["waiting", "applied", "declined", "failed"]
    """`declined` if its request ended unapproved. `failed` if it was approved, but could no longer be made."""
    error: str | None = None
    key_waiting: bool = False
    """Whether it made a key whose token its author has yet to collect."""
