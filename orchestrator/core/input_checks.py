"""Checks on what a caller puts into a run's state. Each refuses with InvalidRequest."""

from collections import ChainMap
from collections.abc import Iterable

from orchestrator.core.turn import Turn
from orchestrator.definition import inputs
from orchestrator.definition.schemas import user_schemas
from orchestrator_client.errors import EvaluationError, InvalidRequest
from orchestrator_client.values import JsonObject


def check_room(turn: Turn, updates: JsonObject) -> None:
    try:
        turn.check_room(updates)
    except EvaluationError as error:
        raise InvalidRequest(str(error)) from None


def check_spelling(turn: Turn, keys: Iterable[str], also_known: Iterable[str]) -> None:
    """Refuses a new key that looks like a typo of one in the workflow, in the run's input or in `also_known`."""
    known = turn.graph.keys_read.union(turn.graph.input_keys, also_known)
    if new := set(keys) - known:
        known = known.union(turn.records.input)
        try:
            inputs.check_not_mistyped(new - known, known)
        except InvalidRequest:
            # It is no typo if a step has written that key. The state is read only in this rare case.
            turn.state.load(new)
            inputs.check_not_mistyped({key for key in new - known if key not in turn.state}, known)


def check_fits_input_schema(turn: Turn, updates: JsonObject, held: JsonObject) -> None:
    """Refuses to turn a value that fits `input_schema` into one that does not."""
    workflow = turn.graph.workflow
    if workflow.input_schema is None or not updates:
        return
    described = user_schemas.declared_keys(workflow.input_schema).union(turn.records.input)
    if changed := {key: value for key, value in updates.items() if key in described}:
        turn.state.load(described)
        state = ChainMap(held, turn.state)
        before = {key: state[key] for key in described if key in state}
        faults = user_schemas.new_violations(
            workflow.input_schema, before, before | changed, formats=workflow.check_formats
        )
        if faults:
            raise InvalidRequest(f"The change does not fit the workflow's input_schema: {'; '.join(faults)}")
