"""Which files may be put in a run. Values without files cost no statement.

Whoever sees a run can read its files, so nobody may put a file in a run that they could not already read. A file that
does not exist gets the same refusal, so that the refusal does not reveal which files exist.
"""

from collections.abc import Collection

from sqlalchemy import Connection

from orchestrator.core.users import find
from orchestrator.definition.model.nodes import CeleryTaskConfig, ToolConfig
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.store.files import contents, holders
from orchestrator.store.files.contents import File
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.runs.stored_run import StoredRun
from orchestrator.tools.registry import BUILT_IN
from orchestrator_client import files
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import Json, JsonObject


def check(engine: Engine, caller: Caller, given: Json, run_id: str | None = None) -> set[str]:
    """Refuses what a caller gives unless they may use each file in it. Returns the files' ids.

    `run_id` is a run that the caller has been allowed to act on. Its own files need no other right.
    """
    if not (wanted := files.mentioned(given)):
        return set()
    now = engine.now()
    with engine.database.connect() as connection:
        stored = _stored(connection, wanted)
        allowed = holders.held(connection, run_id, stored) if run_id else set()
        allowed |= readable(connection, now, caller, [file for file in stored.values() if file.id not in allowed])
    if refused := _first_refused(wanted, stored, allowed):
        raise InvalidRequest(refusal(refused))
    return allowed


def refusal_of_output(engine: Engine, run_id: str, number: int, output: Json) -> str | None:
    """A step may return the files of its run, and those that the run's starter could have put in it."""
    if not (wanted := files.claimed(output)):
        return None
    now = engine.now()
    with engine.database.connect() as connection:
        loaded = StoredRun.load(connection, run_id, number)
        if loaded is None or (work := loaded.records.work.get(number)) is None:
            return None  # Nobody wants this output any more.
        run, stored = loaded.records.run, _stored(connection, wanted)
        allowed = holders.held(connection, run_id, stored)
        others = [file for file in stored.values() if file.id not in allowed]
        config = engine.graph(connection, run.workflow_id, run.version).work_config(work.node_id)
        if isinstance(config, CeleryTaskConfig) or (
            isinstance(config, ToolConfig) and config.tool_name not in BUILT_IN
        ):
            # The team's own code may have uploaded one with a key of its own, which we cannot tie to this step.
            allowed |= {file.id for file in others if file.expires_at is not None and file.uploaded_by}
            if not run.started_by or run.started_by.startswith("system:"):  # The broker or a schedule may use any.
                allowed |= stored.keys()
        if others and run.started_by and (starter := find(StoredDirectory(connection, now), run.started_by)):
            allowed |= set() if starter.disabled else readable(connection, now, Caller(starter), others)
    # The step may always return what it was given, which in an old run may be ordinary data with a `$file` key.
    refused = _first_refused(files.not_among(wanted, work.inserts), stored, allowed)
    return f"The step's output is refused. {refusal(refused)}" if refused else None


def refusal(file: JsonObject) -> str:
    name = file.get("name")
    what = f"The file '{name[:80]}'" if isinstance(name, str) else f"An object with the key '{files.KEY}'"
    return (
        f"{what} is not one that can be used here. Give the object exactly as it was issued, for a file that you "
        "uploaded or can see. An upload that no run holds is removed after a day."
    )


def _stored(connection: Connection, wanted: list[JsonObject]) -> dict[str, File]:
    return contents.by_id(connection, {each[files.KEY] for each in wanted if files.is_id(each[files.KEY])})


def readable(connection: Connection, now: float, caller: Caller, candidates: list[File]) -> set[str]:
    """The ids of those that the caller uploaded, or that a run which they can see holds."""
    own = {file.id for file in candidates if caller.trusted or file.uploaded_by == caller.user.name}
    others = {file.id for file in candidates} - own
    if others and caller.key_allows("view"):
        return own | holders.visible(connection, access.scope(connection, now, caller), others)
    return own


def _first_refused(wanted: list[JsonObject], stored: dict[str, File], allowed: Collection[str]) -> JsonObject | None:
    def is_allowed(each: JsonObject) -> bool:
        return files.is_file(each) and each[files.KEY] in allowed and stored[each[files.KEY]].value == each

    return next((each for each in wanted if not is_allowed(each)), None)
