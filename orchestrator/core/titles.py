"""What a run is called: its workflow's `title`, filled in, or a request's prompt."""

from collections import ChainMap
from contextlib import suppress

from orchestrator.core.turn import Turn
from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject

_MOST_EDITS_NAMED = 5
_LONGEST_QUOTED_VALUE = 60


def fill(turn: Turn, changes: JsonObject) -> None:
    """Sets the title from the state plus `changes`. If a value is missing, the title stays and the run goes on."""
    template = turn.graph.workflow.title
    if template is None:
        turn.run.title = _one_line(request_prompt(turn, changes))
        return
    with suppress(EvaluationError):
        filled = templates.fill(template, templates.resolve(template, ChainMap(changes, turn.state)))
        turn.run.title = _one_line(filled)


def follow_edit(turn: Turn, edited: JsonObject, held: JsonObject) -> None:
    """Fills the title again if it may name a value that a reviewer has changed."""
    if edited and (turn.run.is_request or not templates.state_keys(turn.graph.workflow.title).isdisjoint(edited)):
        fill(turn, held)


def request_prompt(turn: Turn, changes: JsonObject) -> str | None:
    """A request's prompt is plain text and may name a value from before an edit, so it is prefixed with the edit.

    None for a run that is no request.
    """
    if not (turn.run.prompt and changes):
        return turn.run.prompt
    edited = sorted(key for key in turn.differing(changes) if key in turn.state)
    if not edited:
        return turn.run.prompt
    said = [_describe_edit(key, turn.state[key], changes[key]) for key in edited[:_MOST_EDITS_NAMED]]
    said += [f"and {len(edited) - len(said)} more"] if len(edited) > len(said) else []
    return f"Edited: {'; '.join(said)}. First asked as: {turn.run.prompt}"


def _describe_edit(key: str, before: Json, after: Json) -> str:
    old, new = values.dumps(before), values.dumps(after)
    if max(len(old), len(new)) > _LONGEST_QUOTED_VALUE:
        return f"{key} has changed"
    return f"{key} is now {new}, not {old}"


def _one_line(value: Json) -> str | None:
    longest = limits.NAME_CHARACTERS
    line = "" if value is None else " ".join(values.as_text(value)[: 10 * longest].split())
    return (line if len(line) <= longest else f"{line[: longest - 1]}…") or None
