"""All of a sandbox's workflows and runs, and the commands on their way between them. It is the core's `Relatives`."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import count, islice

from orchestrator.core import lifecycle
from orchestrator.core.families import concurrency, receiving
from orchestrator.core.families.commands import Cancel, Fail, Replace, RunCommand, Sent, Start
from orchestrator.core.families.concurrency import Ticket
from orchestrator.core.run import Run
from orchestrator.core.signals.records import SIGNAL
from orchestrator.core.turn import Turn
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.workflow import saved_id
from orchestrator.testing.memory_signals import MemorySignals
from orchestrator.testing.memory_store import MemoryRun, World
from orchestrator_client.values import JsonObject


@dataclass
class MemoryLine:
    """The core's `Line`. Tickets arrive in order, so none needs sorting."""

    holding: dict[str, Ticket] = field(default_factory=dict)
    in_line: dict[str, Ticket] = field(default_factory=dict)

    def add(self, ticket: Ticket) -> None:
        self.in_line[ticket.ticket] = ticket

    def remove(self, run_id: str, ticket: str) -> None:
        self.holding.pop(ticket, None)
        self.in_line.pop(ticket, None)

    def grant(self, ticket: Ticket) -> None:
        self.holding[ticket.ticket] = self.in_line.pop(ticket.ticket)

    def count_granted(self) -> int:
        return len(self.holding)

    def waiting(self, limit: int) -> list[Ticket]:
        return list(islice(self.in_line.values(), limit))


class MemoryRuns:
    def __init__(self, world: World) -> None:
        self.world = world
        self.by_id: dict[str, MemoryRun] = {}
        self.signals = MemorySignals(self.by_id)
        # Each workflow's versions, oldest first.
        self._versions: dict[str, list[Graph]] = defaultdict(list)
        self._commands: dict[str, dict[str, RunCommand]] = defaultdict(dict)
        self._lines: dict[str, MemoryLine] = defaultdict(MemoryLine)
        self._newest_by_key: dict[tuple[str, str], str] = {}
        self._run_numbers, self._command_numbers = count(1), count(1)

    def save(self, graph: Graph) -> None:
        self._versions[graph.workflow.id or ""].append(graph)
        self.world.stubs.learn(graph)

    def new(self, run: Run, input: JsonObject) -> MemoryRun:
        """A run that `add` has yet to list, since its start may be refused."""
        governing = {saved_id(run.workflow_id), *(run.parent.workflow_ids if run.parent else ())}
        lists = (self._versions[each][-1].workflow.visible_to for each in sorted(governing))
        restrictions = [roles for roles in lists if roles is not None]
        graph = self.graph(run.workflow_id, run.version)
        return MemoryRun(self.world, graph, run, input, restrictions, self, self.send)

    def add(self, started: MemoryRun, replacement_key: str | None) -> None:
        run = started.records.run
        self.by_id[run.id] = started
        if replacement_key:
            if earlier := self._newest_by_key.get((run.workflow_id, replacement_key)):
                self.send(Sent(earlier, Replace(run.id)))
            self._newest_by_key[run.workflow_id, replacement_key] = run.id

    def send(self, sent: Sent) -> None:
        self._commands[sent.to][str(next(self._command_numbers))] = deepcopy(sent.command)

    def settle(self, *moved: MemoryRun) -> None:
        """Does what workers and beat would do, for these runs and all that they affect, until each has to wait."""
        unsettled = dict.fromkeys(moved)
        while self._commands or unsettled:
            if self._commands:
                unsettled |= dict.fromkeys(self._carry_out(next(iter(self._commands))))
            elif not (run := next(iter(unsettled))).move():
                del unsettled[run]

    def _carry_out(self, address: str) -> list[MemoryRun]:
        received = self._commands.pop(address)
        if address.startswith(f"{concurrency.LINE}:"):
            for answer in concurrency.serve(self._lines[address], received.values()):
                self.send(answer)
            return []
        if address.startswith(f"{SIGNAL}:"):
            return self.signals.serve(address, received.values())
        if address not in self.by_id:
            start = received.pop(next(iter(received)))
            assert isinstance(start, Start)
            child = self.new(receiving.new_child(address, start, self.world.now), start.input)
            child.apply(partial(receiving.begin_child, start=start))
            refused = child.records.run.family and child.records.run.family.refused
            self.add(child, None if refused else lifecycle.replacement_key(child.graph, start.input))
        if received:
            self.by_id[address].apply(partial(receiving.receive, received=received))
        return [self.by_id[address]]

    # The core's `Relatives`

    def new_id(self) -> str:
        return f"run{next(self._run_numbers)}"

    def newest_version(self, workflow_id: str) -> int | None:
        if workflow_id not in self._versions:
            # If the step failed, as on a server, a forgotten workflow would pass a test that expects a failure.
            raise AssertionError(f"The run needs the workflow '{workflow_id}'. Call add_workflow() with it first.")
        return len(self._versions[workflow_id])

    def newest(self, workflow_id: str) -> tuple[Graph, int]:
        versions = self._versions[workflow_id]
        return versions[-1], len(versions)

    def graph(self, workflow_id: str, version: int) -> Graph:
        saved, *inline = workflow_id.split(".")
        return reduce(lambda outer, name: outer.inline(name), inline, self._versions[saved][version - 1])

    def look_at(self, run_id: str) -> Turn:
        other = self.by_id[run_id]
        return Turn(other.graph, other.records, self.world, self.world.now, self)

    def any_stopped(self, run_ids: Sequence[str], *, or_failed: bool) -> bool:
        waiting = (command for each in run_ids for command in self.commands_for(each).values())
        cancelled = (self.by_id[each].records.run.status == "cancelled" for each in run_ids)
        return any(isinstance(command, Cancel | Fail if or_failed else Cancel) for command in waiting) or any(cancelled)

    def commands_for(self, run_id: str) -> dict[str, RunCommand]:
        return self._commands.get(run_id, {})

    def is_waiting(self, address: str, command: RunCommand) -> bool:
        return command in self.commands_for(address).values()

    def nodes_begun(self, run_id: str) -> list[str]:
        steps = self.by_id[run_id].steps if run_id in self.by_id else {}
        return [step.node_id for _, step in sorted(steps.items()) if step.attempts]
