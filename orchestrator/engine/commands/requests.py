"""Making a request: a run of a one-gate definition that no list of workflows shows."""

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from orchestrator.core.run import Run
from orchestrator.definition import requests
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine.commands import runs
from orchestrator.engine.commands.runs import Prepare, Started
from orchestrator.engine.engine import Engine
from orchestrator.engine.files import admission
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.store.definitions import request_definitions, workflows
from orchestrator.store.definitions.workflows import REQUEST_PREFIX
from orchestrator.store.lists import listings
from orchestrator.store.runs import starts
from orchestrator_client import files, values
from orchestrator_client.errors import Conflict
from orchestrator_client.values import JsonObject


def make(
    engine: Engine,
    caller: Caller,
    request: ApprovalRequest,
    *,
    idempotency_key: str | None = None,
    prepare: Prepare | None = None,
) -> Started:
    caller.require("run")
    access.check_storable(request.prompt, request.replaces)
    runs.check_start(request.values, request.requested_by, idempotency_key)
    document = requests.document(request)
    workflow = requests.check(document).workflow
    workflow_id = request_definitions.id_of(workflow)
    run = runs.new_run(engine, caller, workflow_id, request_definitions.VERSION, request.requested_by, idempotency_key)
    run.prompt = request.prompt
    # Idempotency keys and `replaces` are scoped to one user's requests.
    scope = f"{REQUEST_PREFIX}{caller.user.name}"

    def hold_definition(connection: Connection, run: Run) -> None:
        request_definitions.hold(connection, workflow_id, workflow, document, run.created_at)
        if prepare:
            prepare(connection, run)

    if earlier := _made_before(engine, scope, run, request.values, document):
        return earlier
    admission.check(engine, caller, [request.values, files.claimed(document)])  # A form may have defaults.
    replacement_key = values.digest(request.replaces) if request.replaces else None
    try:
        runs.store(engine, run, request.values, caller.actor, replacement_key, scope=scope, prepare=hold_definition)
    except IntegrityError:
        if winner := _made_before(engine, scope, run, request.values, document):
            return winner
        raise
    return Started(run.id, created=True)


def _made_before(engine: Engine, scope: str, run: Run, input: JsonObject, document: JsonObject) -> Started | None:
    """A key returns its earlier request only if the two are identical, so an approval never covers another request."""
    if not run.idempotency_key:
        return None
    with engine.database.snapshot() as connection:
        if (found := starts.find(connection, scope, run.idempotency_key)) is None:
            return None
        earlier = listings.runs_by_id(connection, [found[0]])[found[0]]
        # Documents are compared instead of their ids, because an upgrade may change the ids.
        earlier_document = workflows.document(connection, earlier.workflow_id, earlier.version)
    alike = {
        "other values": values.same(found[1], input),
        "another prompt": earlier.prompt == run.prompt,
        "another requester": earlier.requested_by == run.requested_by,
        "another policy": requests.same_policy(earlier_document or {}, document),
    }
    if difference := next((what for what, same in alike.items() if not same), None):
        raise Conflict(f"This idempotency key made request {earlier.id} with {difference}; use a new key for a new one")
    return Started(earlier.id, created=False)
