"""`concurrency`: runs with the same key stand in one line, each with a ticket.

The line grants tickets in order, `limit` at a time, and a run starts no step until its ticket is granted.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from orchestrator.core import live_steps
from orchestrator.core.families import commands
from orchestrator.core.families.records import PlaceInLine
from orchestrator.core.turn import Turn
from orchestrator_client import values
from orchestrator_client.errors import EvaluationError, InvalidRequest
from orchestrator_client.language import templates

# How the address of a line begins.
LINE = "line"
_TICKETS_AT_ONCE = 200


@dataclass(frozen=True)
class Ticket:
    run_id: str
    ticket: str
    # The `limit` of its run's version.
    most_at_once: int


class Line(Protocol):
    """One line's tickets. The caller holds the line's lock."""

    def add(self, ticket: Ticket) -> None: ...

    def remove(self, run_id: str, ticket: str) -> None: ...

    def grant(self, ticket: Ticket) -> None: ...

    def count_granted(self) -> int: ...

    def waiting(self, limit: int) -> list[Ticket]:
        """The oldest tickets that are not granted yet."""


def line_of(turn: Turn, state: values.JsonObject) -> str | None:
    concurrency = turn.graph.workflow.concurrency
    if concurrency is None:
        return None
    try:
        key = templates.fill(concurrency.key, templates.resolve(concurrency.key, state))
    except EvaluationError as error:
        raise InvalidRequest(f"The workflow's concurrency key cannot be filled from this input: {error}") from None
    return f"{LINE}:{values.digest([turn.run.workflow_id, values.as_text(key)])}"


def check_key_unchanged(turn: Turn, updates: values.JsonObject) -> None:
    """Refuses an edit or a repair after which the run would work on one key while its ticket is for another."""
    concurrency = turn.graph.workflow.concurrency
    if concurrency is None or turn.family.line is None:
        return
    keys = templates.state_keys(concurrency.key)
    changing = turn.differing({key: value for key, value in updates.items() if key in keys})
    if changing and line_of(turn, {key: turn.state[key] for key in keys} | updates) != turn.family.line:
        raise InvalidRequest(
            f"'{min(changing)}' is in the workflow's concurrency key, which is fixed when a run starts; "
            "keep its value, or start a new run"
        )


def join(turn: Turn) -> None:
    run, family, concurrency = turn.run, turn.family, turn.graph.workflow.concurrency
    assert family.line and concurrency
    # Ids sort by age, so a new run stands where it was started, and a resumed one at the back.
    family.place = PlaceInLine(turn.relatives.new_id() if run.revision else run.id)
    may_wait = family.parent is None or family.line not in family.parent.lines
    turn.send(family.line, commands.JoinLine(run.id, family.place.ticket, concurrency.limit, may_wait))


def leave(turn: Turn) -> None:
    family = turn.family
    assert family.line and family.place
    turn.send(family.line, commands.LeaveLine(turn.run.id, family.place.ticket))
    family.place = None


def take_answer(turn: Turn, answer: commands.AnswerTicket) -> None:
    place = turn.family.place
    if place is None or place.ticket != answer.ticket or place.used:
        return  # The run has ended since it asked, and leaves the line by a command of its own.
    if answer.granted:
        place.has_turn = True
        turn.emit("turn_taken")
    else:
        error = "It would wait for a turn that its own ancestor holds; give them different concurrency keys"
        live_steps.fail_run(turn, None, "step_failed", error)


def serve(line: Line, received: Iterable[commands.RunCommand]) -> list[commands.Sent]:
    """Applies a line's commands, and grants as many tickets as there is room for."""
    may_not_wait: dict[str, commands.JoinLine] = {}
    for command in received:
        if isinstance(command, commands.JoinLine):
            line.add(Ticket(command.run_id, command.ticket, command.limit))
            may_not_wait |= {} if command.may_wait else {command.ticket: command}
        elif isinstance(command, commands.LeaveLine):
            line.remove(command.run_id, command.ticket)
    answers = []
    for ticket in _grant_while_there_is_room(line):
        may_not_wait.pop(ticket.ticket, None)
        answers.append(commands.Sent(ticket.run_id, commands.AnswerTicket(ticket.ticket, granted=True)))
    for refused in may_not_wait.values():
        line.remove(refused.run_id, refused.ticket)
        answers.append(commands.Sent(refused.run_id, commands.AnswerTicket(refused.ticket, granted=False)))
    return answers


def _grant_while_there_is_room(line: Line) -> Iterable[Ticket]:
    held, wanted = line.count_granted(), 1
    while waiting := line.waiting(wanted):
        for ticket in waiting:
            if held >= ticket.most_at_once:
                return
            line.grant(ticket)
            held += 1
            yield ticket
        wanted = min(_TICKETS_AT_ONCE, max(1, waiting[-1].most_at_once - held))
