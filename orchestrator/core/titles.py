"""What a run is called: its workflow's `title`, filled in, or a request's prompt."""

from collections import ChainMap
from contextlib import suppress

from orchestrator.core.turn import Turn
from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject


def fill(turn: Turn, changes: JsonObject) -> None:
    """From the state with `changes` laid over it. A title is only a label, so one that lacks a value fails nothing."""
    template = turn.graph.workflow.title
    if template is None:
        turn.run.title = _one_line(turn.run.prompt)
        return
    with suppress(EvaluationError):
        filled = templates.fill(template, templates.resolve(template, ChainMap(changes, turn.state)))
        turn.run.title = _one_line(filled)


def follow_edit(turn: Turn, edited: JsonObject, held: JsonObject) -> None:
    """Keeps a title from naming an amount that a reviewer has changed."""
    if edited and not templates.state_keys(turn.graph.workflow.title).isdisjoint(edited):
        fill(turn, held)


def _one_line(value: Json) -> str | None:
    longest = limits.NAME_CHARACTERS
    line = "" if value is None else " ".join(values.as_text(value)[: 10 * longest].split())
    return (line if len(line) <= longest else f"{line[: longest - 1]}…") or None
