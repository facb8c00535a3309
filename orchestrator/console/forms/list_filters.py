"""The filters that the console's lists share."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.console.forms import local_times
from orchestrator.console.routing import Visit
from orchestrator.definition.model.workflow import saved_id
from orchestrator.engine.commands import workflows
from orchestrator.engine.queries.filters import Filter
from orchestrator_client import limits
from orchestrator_client.request_ids import is_request


@dataclass(frozen=True)
class ListQuery:
    """The query parameters of both the inbox and the list of runs."""

    view: str = ""
    q: str = ""
    workflow_id: str = ""
    requested_by: str = ""
    since: str = ""
    until: str = ""
    zone: str = ""
    cursor: str = ""

    def as_filter(self) -> Filter:
        since, until = local_times.days(self.since, self.until, self.zone)
        return Filter(self.q.strip() or None, self.workflow_id or None, self.requested_by.strip() or None, since, until)


def workflow_choices(visit: Visit, chosen: str, listed: Mapping[str, str] | None = None) -> dict[str, str]:
    """Names by id, in order. `listed` has those of the page's rows, for a caller who may not list workflows."""
    names = {id: name for id, name in (listed or {}).items() if id == saved_id(id) and not is_request(id)}
    if visit.caller.has("view"):
        names |= {each.id: each.name for each in workflows.listed(visit.engine, visit.caller, limits.PAGE_SIZE).items}
    if chosen:
        names.setdefault(chosen, f"Requests under policy {chosen[-6:]}" if is_request(chosen) else chosen)
    return dict(sorted(names.items(), key=lambda pair: pair[1].casefold()))
