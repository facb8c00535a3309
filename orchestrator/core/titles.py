"""What a run is called: its workflow's `title`, filled in."""

from collections import ChainMap
from contextlib import suppress

from orchestrator.core.turn import Turn
from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import templates
from orchestrator_client.values import JsonObject


def fill(turn: Turn, changes: JsonObject) -> None:
    """From the state with `changes` laid over it. A title is only a label, so one that lacks a value fails nothing."""
    template = turn.graph.workflow.title
    if template is None:
        return
    with suppress(EvaluationError):
        filled = templates.fill(template, templates.resolve(template, ChainMap(changes, turn.state)))
        longest = limits.NAME_CHARACTERS
        line = "" if filled is None else " ".join(values.as_text(filled)[: 10 * longest].split())
        turn.run.title = (line if len(line) <= longest else f"{line[: longest - 1]}…") or None


def follow_edit(turn: Turn, edited: JsonObject, held: JsonObject) -> None:
    """Keeps a title from naming an amount that a reviewer has changed."""
    if edited and not templates.state_keys(turn.graph.workflow.title).isdisjoint(edited):
        fill(turn, held)
