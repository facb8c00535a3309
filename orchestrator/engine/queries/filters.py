"""What lists of runs and of approvals can be narrowed by."""

from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.core.users import Directory, find
from orchestrator.engine.identity import access
from orchestrator.store.lists import search, search_words
from orchestrator.store.lists.search import Search
from orchestrator_client import limits
from orchestrator_client.errors import InvalidRequest


@dataclass(frozen=True)
class Filter:
    q: str | None = None
    workflow_id: str | None = None
    # The requester or the starter, by name, email or alias.
    requested_by: str | None = None
    # When a run started, or a gate opened. `until` itself is left out.
    since: float | None = None
    until: float | None = None
    # For runs only.
    decided_by: str | None = None
    outcome: str | None = None
    # Leaves out child runs.
    roots_only: bool = False

    def prepare(self, connection: Connection, directory: Directory) -> Search:
        """Needs a snapshot."""
        access.check_storable(self.q, self.workflow_id, self.requested_by, self.decided_by)
        groups = _words(self.q) if self.q and self.q.strip() else []
        if self.requested_by is not None:
            user = find(directory, self.requested_by)
            groups.append([search_words.of_user(each) for each in (user.identities if user else [self.requested_by])])
        signer = self.decided_by and find(directory, self.decided_by)
        return search.prepare(
            connection,
            groups,
            workflow_id=self.workflow_id,
            since=self.since,
            until=self.until,
            decided_by=signer.name if signer else self.decided_by,
            outcome=self.outcome,
            roots_only=self.roots_only,
        )


EVERYTHING = Filter()


def _words(query: str) -> list[list[str]]:
    if len(query) > limits.QUERY_CHARACTERS:
        raise InvalidRequest(f"A search can have at most {limits.QUERY_CHARACTERS} characters; use fewer words")
    # A query of punctuation alone finds nothing, rather than everything.
    return [[word] for word in search_words.of_query(query)] or [[]]
