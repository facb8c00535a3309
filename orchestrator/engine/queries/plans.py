"""Says what saving a workflow would change in who must sign. It saves and executes nothing."""

import logging
from collections import Counter
from functools import cache, partial

from orchestrator.core.plan import differences
from orchestrator.core.plan.difference import Difference
from orchestrator.core.plan.recording import Replayed, Unknown
from orchestrator.core.plan.replay import Replayer
from orchestrator.core.run import Run
from orchestrator.definition import document as documents
from orchestrator.definition.model.graph import Graph
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.store.definitions import workflows
from orchestrator.store.runs import recordings
from orchestrator_client.changes import Plan, PlannedRun
from orchestrator_client.errors import InvalidRequest, NotFound, Unavailable
from orchestrator_client.values import Json, JsonObject

log = logging.getLogger(__name__)

DEFAULT_RUNS, MOST_RUNS = 200, 1_000
_MOST_CHANGES, _MOST_LINES_PER_RUN, _LONGEST_LINE = 200, 20, 1_000
_MOST_RUNS_IN_A_REQUEST = 10


def of_document(engine: Engine, caller: Caller, document: Json, runs: int = DEFAULT_RUNS) -> Plan:
    caller.require("manage")
    if not 0 <= runs <= MOST_RUNS:
        raise InvalidRequest(f"A plan replays from 0 to {MOST_RUNS:,} runs")
    return of_graph(engine, documents.check(document).graph, runs=runs)


def between_versions(engine: Engine, caller: Caller, workflow_id: str, before: int, after: int) -> Plan:
    caller.require("manage")
    access.check_storable(workflow_id)
    old, new = _saved(engine, workflow_id, before), _saved(engine, workflow_id, after)
    if old is None or new is None:
        raise NotFound(f"Workflow '{workflow_id[:80]}' has no version {after if old else before}")
    return of_graph(engine, new, version=before)


def of_graph(engine: Engine, after: Graph, *, version: int | None = None, runs: int = DEFAULT_RUNS) -> Plan:
    """Compares with that saved version, by default the newest."""
    workflow_id = after.workflow.id or ""
    with engine.database.connect() as connection:
        newest = workflows.newest(connection, workflow_id)
        recent = recordings.recent(connection, workflow_id, runs)
    version = version or (newest.version if newest else None)
    library = cache(partial(_saved, engine))
    before = library(workflow_id, version) if version else None

    def once_saved(called_id: str, called_version: int | None) -> Graph | None:
        return after if (called_id, called_version) == (workflow_id, None) else library(called_id, called_version)

    found = differences.between(before, after, library)
    replayers = (Replayer(library), Replayer(once_saved))
    replays = [_replay(engine, run, before, after, *replayers) for run in recent] if before else []
    return Plan(
        workflow_id=workflow_id,
        version=version,
        weaker=any(each.weaker for each in found),
        changes=_sentences(found),
        runs=[each for each in replays if isinstance(each, PlannedRun)],
        unchanged=replays.count("unchanged"),
        unknown=replays.count("unknown"),
    )


def for_review(plan: Plan) -> JsonObject:
    """The plan as the request for a change shows it, with only the newest of the runs that would differ."""
    shown = plan.model_dump(exclude={"workflow_id", "version"})
    return shown | {"runs": shown["runs"][:_MOST_RUNS_IN_A_REQUEST], "differing": len(plan.runs)}


def _saved(engine: Engine, workflow_id: str, version: int | None) -> Graph | None:
    with engine.database.connect() as connection:
        newest = workflows.newest(connection, workflow_id)
        if newest is None or (version is not None and not 0 < version <= newest.version):
            return None
        return engine.graph(connection, workflow_id, version or newest.version)


def _replay(engine: Engine, run: Run, before: Graph, after: Graph, old: Replayer, new: Replayer) -> PlannedRun | str:
    try:
        with engine.database.snapshot() as connection:
            recording = recordings.FamilyLoader(connection, partial(engine.graph, connection)).load(run)
            was, now = old.replay(before, recording), new.replay(after, recording)
    except Unknown:
        return "unknown"
    except Unavailable:
        raise
    except Exception:
        log.exception("A run could not be replayed; the plan counts it as unknown", extra={"run_id": run.id})
        return "unknown"
    return "unchanged" if was.is_like(now) else PlannedRun(run_id=run.id, before=_lines(was), after=_lines(now))


def _sentences(found: list[Difference]) -> list[str]:
    """Those that may weaken the policy come first, so that a long list cannot hide one."""
    ordered = sorted(found, key=lambda each: not each.weaker)
    return _cut([f"{each.text}{' (may be weaker)' if each.weaker else ''}." for each in ordered], _MOST_CHANGES)


def _lines(replayed: Replayed) -> list[str]:
    counted = Counter(map(str, replayed.requirements))
    lines = _cut([text if n == 1 else f"{text} ({n} times)" for text, n in counted.items()], _MOST_LINES_PER_RUN)
    return lines + _cut([f"The run fails: {replayed.fault}"] if replayed.fault else [], 1)


def _cut(lines: list[str], most: int) -> list[str]:
    shown = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in lines[:most]]
    return shown + ([f"And {len(lines) - most:,} more."] if len(lines) > most else [])
