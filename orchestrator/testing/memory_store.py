"""Users and runs kept in memory, for `orchestrator.testing`. The rules are the core's; this only holds the records."""

from collections.abc import Callable, Collection, Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial

from orchestrator.core import visibility
from orchestrator.core.families.commands import Sent
from orchestrator.core.families.relatives import Relatives
from orchestrator.core.gates import ladder
from orchestrator.core.graph import work
from orchestrator.core.graph.advance import advance
from orchestrator.core.run import Event, Run, Step, Work
from orchestrator.core.turn import Records, Turn
from orchestrator.core.users import Capability, User, find
from orchestrator.definition.model.graph import Graph
from orchestrator.engine import views
from orchestrator.engine.engine import Command, Result
from orchestrator.engine.identity import access
from orchestrator.store.lists.listings import Contents
from orchestrator.testing.memory_files import MemoryFiles
from orchestrator.testing.stubs import Stubs
from orchestrator.tools.registry import Context, with_files
from orchestrator.tools.step import StepError
from orchestrator_client import models
from orchestrator_client.errors import Conflict, NotFound
from orchestrator_client.language import templates
from orchestrator_client.values import JsonObject


@dataclass
class World:
    """What a sandbox's runs share. It is the core's `Directory`."""

    stubs: Stubs
    now: float
    users: dict[str, User] = field(default_factory=dict)
    files: MemoryFiles = field(default_factory=MemoryFiles)
    # The delegator's name, the delegate's, and when it ends.
    delegations: list[tuple[str, str, float]] = field(default_factory=list)

    def put(self, user: User) -> None:
        for identity in user.identities:
            if (other := find(self, identity)) and other.name != user.name:
                raise Conflict(f"'{identity}' is already another user's name, email or alias, in some letter case")
        self.users[user.name] = user

    def user(self, identity: str) -> User:
        if user := find(self, identity):
            return user
        # If this were one of the product's errors, a misspelt name would pass a test that expects a refusal.
        raise ValueError(f"The sandbox has no user '{identity}'; call add_user() first")

    def members(self, tags: Collection[str]) -> list[User]:
        return [user for _, user in sorted(self.users.items()) if not user.tags.isdisjoint(tags)]

    def some_members(self, tags: Collection[str], enough: int) -> list[User]:
        return self.members(tags)

    def delegators(self, delegate: User) -> list[User]:
        names = {absent for absent, by, end in self.delegations if by == delegate.name and end > self.now}
        return [self.users[name] for name in sorted(names)]

    def delegates(self, delegators: Iterable[User]) -> list[User]:
        wanted = {user.name for user in delegators}
        names = {by for absent, by, end in self.delegations if absent in wanted and end > self.now}
        return [self.users[name] for name in sorted(names)]


class MemoryRun:
    def __init__(
        self,
        world: World,
        graph: Graph,
        run: Run,
        input: JsonObject,
        restrictions: list[list[str]],
        relatives: Relatives,
        send: Callable[[Sent], None],
    ) -> None:
        """`restrictions` are the `visible_to` lists of its own workflow and its ancestors'."""
        self.world, self.graph, self.records, self.input = world, graph, Records(run), input
        self._restrictions, self._relatives, self._send = restrictions, relatives, send
        self.steps: dict[int, Step] = {}
        self.events: list[Event] = []
        self._asked = visibility.audience_of_run(run)

    def change(self, command: Command[Result]) -> Result:
        """A command that is refused leaves nothing behind."""
        before = deepcopy(self.records)
        try:
            return self.apply(command)
        except Exception:
            self.records = before
            raise

    def move(self) -> bool:
        """Does the next thing that a worker or beat would do. Returns False if the run has to wait."""
        live = self.records.work.where()
        if ready := next((each for each in live if each.phase == "ready"), None):
            self._attempt(ready)
            return True
        return bool(self.apply(partial(ladder.fire_due, work_numbers=[each.number for each in live])))

    def timers(self) -> list[float]:
        live = [each.due_at for each in self.records.work.values()] + [g.due_at for g in self.records.gates.values()]
        return [due_at for due_at in live if due_at is not None]

    def require(self, user: User, *any_of: Capability) -> None:
        """As `access.require_on_run`, which asks the database."""
        if self._granted(user).isdisjoint(any_of):
            raise access.Caller(user).lacks(any_of[0])

    def require_comment(self, user: User) -> None:
        """As `access.require_comment`."""
        if not visibility.may_comment(user, self.records.run, self._granted(user), key_allows=lambda _: True):
            raise access.Caller(user).lacks("approve_gates")

    def _granted(self, user: User) -> frozenset[Capability]:
        visible_to = visibility.strictest(user, self._restrictions)
        granted = visibility.Viewer.of(user, self.world).capabilities(visible_to, self._asked)
        if "view" not in granted:
            raise NotFound(f"'{user.name}' may not see this run: no role lets them, and no gate has asked them")
        return granted

    def admits(self, sender: User) -> bool:
        """Whether the sender's signals and verdicts may reach this run."""
        return not sender.known or visibility.admitted(sender, visibility.strictest(sender, self._restrictions))

    def view(self) -> models.Run:
        held = self.records
        contents = Contents(held.run, self.input, dict(held.state), exits=dict(held.exits), steps=self.steps)
        for child in held.children.where():
            contents.child_ids.setdefault(child.call, []).extend([child.run_id] if child.run_id else [])
        contents.joins = {} if held.run.ended else dict(held.joins)
        contents.work, contents.gates = dict(sorted(held.work.items())), dict(sorted(held.gates.items()))
        return views.run(self.graph, contents, self.world).model_copy(deep=True)

    def apply(self, command: Command[Result]) -> Result:
        world = self.world
        turn = Turn(self.graph, self.records, world, world.now, self._relatives)
        result = command(turn)
        advance(turn)
        turn.run.revision += 1
        self.steps |= {step.number: step for step in turn.steps}
        for sent in turn.sent:
            self._send(sent)
        self.events += turn.events
        for gate in self.records.gates.take_changes()[0].values():
            self._asked |= visibility.audience_of_gate(gate, self.graph.policies[gate.node_id])
        return result

    def _attempt(self, step: Work) -> None:
        config = self.graph.work_config(step.node_id)
        stub = self.world.stubs.of(step.node_id, config)
        self.apply(partial(work.claim, number=step.number, holder="sandbox"))
        context = Context(self.records.run.id, step.node_id, step.attempts, step.inserts[templates.IDEMPOTENCY_KEY])
        try:
            output = stub.attempt(config, step.inserts, with_files(context, self.world.files))
            self.world.files.check_output(output)
        except StepError as error:
            self.apply(partial(work.fail, work=step, error=error.message, permanent=error.permanent))
        else:
            self.apply(partial(work.succeed, work=step, output=output))
