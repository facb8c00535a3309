"""What a receipt says."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, StrictBool


class CountedVote(BaseModel):
    actor: str
    on_behalf_of: str | None
    stage: int
    at: datetime


class Receipt(BaseModel):
    iss: str
    iat: float
    """When the gate was decided, in seconds since 1970."""
    jti: str
    """The activation's id. Remember it if an approval must be used only once."""
    run_id: str
    workflow_id: str | None
    """Null for a request."""
    workflow_version: int | None
    definition_sha256: str
    node_id: str
    approved: StrictBool
    outcome: str
    by: Literal["people", "waiver", "machine", "timeout", "policy"]
    votes: list[CountedVote]
    subject_sha256: str | None
    values_sha256: dict[str, str]
    prompt_sha256: str | None = None
    """Only for a request: the digest of its prompt, as it was first asked."""
    signed_late_at: float | None = None
    """Set if a process without the key decided, and another signed what that one had stored."""
