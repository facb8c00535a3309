"""One command's pass over a run: what it may read, and what it has changed."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from orchestrator.core.families.commands import RunCommand, Sent
from orchestrator.core.families.records import Call, Child, Family
from orchestrator.core.families.relatives import Relatives
from orchestrator.core.gates import latest_decision
from orchestrator.core.gates.records import DecisionRecord, Gate, Receipt
from orchestrator.core.run import Activation, Actor, Event, Exit, Join, Run, Step, Trail, Work, activation_id
from orchestrator.core.tracked import Tracked
from orchestrator.core.users import Directory
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import WorkConfig
from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import templates, times
from orchestrator_client.language.reads import Path, State
from orchestrator_client.values import Json, JsonObject


@dataclass
class Records:
    """All of a run's stored records. Only `run` is loaded up front."""

    run: Run
    state: Tracked[str, Json] = field(default_factory=Tracked)
    # What the run was started with. It never changes.
    input: Tracked[str, Json] = field(default_factory=Tracked)
    joins: Tracked[str, Join] = field(default_factory=Tracked)
    exits: Tracked[str, Exit] = field(default_factory=Tracked)
    work: Tracked[int, Work] = field(default_factory=Tracked)
    gates: Tracked[int, Gate] = field(default_factory=Tracked)
    decisions: Tracked[int, DecisionRecord] = field(default_factory=Tracked)
    receipts: Tracked[int, Receipt] = field(default_factory=Tracked)
    calls: Tracked[str, Call] = field(default_factory=Tracked)
    children: Tracked[str, Child] = field(default_factory=Tracked)
    # Outputs of steps that finished after they were stopped, by node. Kept until the clean-up starts.
    late_outputs: Tracked[str, Json] = field(default_factory=Tracked)


@dataclass
class Notice:
    """A cause for an alert. `kind` is its event's, or else `stage_opened` or `gate_stalled`, which have no event."""

    kind: str
    event: Event | None
    gate: Gate | None = None


class Turn:
    def __init__(
        self, graph: Graph, records: Records, directory: Directory, now: float, relatives: Relatives | None = None
    ) -> None:
        self._relatives = relatives
        self.graph = graph
        self.directory = directory
        # Turns a receipt's claims into a token, or gives None if this process has no key. The engine sets its own.
        self.sign_receipt: Callable[[JsonObject], str | None] = lambda claims: f"not-signed-{claims['jti']}"
        self.records = records
        self.run = records.run
        self.state = records.state
        # Machines' clocks differ a little, but a run's events never go back in time.
        self.now = max(now, self.run.updated_at)
        self.steps: list[Step] = []
        self.events: list[Event] = []
        self.notices: list[Notice] = []
        # Left for `advance`: nodes whose inputs are all in, and keys that changed under open gates.
        self.ready: deque[tuple[str, Join]] = deque()
        self.changed_keys: set[str] = set()
        self.first_new_step = self.run.last_step + 1
        self.under_way = False
        # The command is a claim that changes nothing in `run`, so only its work's row must still be as it was read.
        self.is_claim = False
        self.looped_nodes = 0
        # How much of the state this turn has copied into new steps and gates.
        self.copied_bytes = 0
        # Commands for other runs, and the ids of those from other runs that this turn has applied.
        self.sent: list[Sent] = []
        self.received: list[str] = []
        # Left for `advance` too: the nodes whose children have changed.
        self.moved_calls: dict[str, None] = {}

    @property
    def relatives(self) -> Relatives:
        assert self._relatives, "A workflow that uses other runs needs a turn that can see them"
        return self._relatives

    @property
    def family(self) -> Family:
        assert self.run.family
        return self.run.family

    @property
    def awaits_steps(self) -> bool:
        """Whether this run or an ancestor must wait for its executing steps before it cleans up or leaves its line."""
        family = self.run.family
        if family is None:
            return False
        return bool(self.graph.workflow.finally_ or family.line or (family.parent and family.parent.awaits_steps))

    def is_stopped_from_above(self, *, or_failed: bool = True) -> bool:
        """Whether an ancestor has cancelled or failed this run, though its command may not have arrived yet."""
        parent = self.run.parent
        if parent is None or not parent.stopped_with:
            return False
        return self.relatives.any_stopped([*parent.stopped_with, self.run.id], or_failed=or_failed)

    def send(self, to: str, command: RunCommand, *, in_bulk: bool = False) -> None:
        self.sent.append(Sent(to, command, in_bulk))

    def activate(self, node_id: str, trail: Trail) -> Activation:
        self.run.last_step += 1
        return Activation(self.run.last_step, node_id, trail)

    def activation_id(self, activation: Activation) -> str:
        return activation_id(self.run.id, activation.number)

    def emit(self, kind: str, about: Activation | None = None, by: Actor | None = None, /, **data: Json) -> Event:
        self.run.last_event += 1
        actor, credential = (by.name, by.credential) if by else (None, None)
        node_id, number = (about.node_id, about.number) if about else (None, None)
        self.events.append(Event(self.run.last_event, kind, self.now, actor, credential, node_id, number, data))
        return self.events[-1]

    def announce(self, kind: str, gate: Gate | None = None, by: Actor | None = None, /, **data: Json) -> Event:
        """An event that alerts are sent for."""
        event = self.emit(kind, gate, by, **data)
        self.notices.append(Notice(kind, event, gate))
        return event

    def idempotency_key(self, node_id: str) -> str:
        """Counts the loops that have cleared the node, so the key changes with each round and need not be stored."""
        rounds = sum(
            count
            for source, counts in self.run.loops.items()
            for outcome, count in counts.items()
            if node_id in self.graph.onward(self.graph.loops[source, outcome].target)
        )
        return f"{self.run.id}-{node_id}-{rounds + 1}"

    def builtins(self, node_id: str) -> JsonObject:
        """The values of the node's placeholders that begin with `$`, apart from secrets."""
        found: JsonObject = {templates.RUN_ID: self.run.id, templates.IDEMPOTENCY_KEY: self.idempotency_key(node_id)}
        for path in sorted(self.graph.built_ins(node_id)):
            if path == templates.NOW:
                found[path] = times.as_text(self.now)
            elif path == templates.REQUESTED_BY:
                found[path] = self.run.requested_by or self.run.started_by
            elif (named := templates.gate_field(path)) and named[1] == "receipt":
                found[path] = self._token(node_id, named[0])
            elif named:
                found[path] = self._latest_decision(named[0])[named[1]]
        return found

    def _latest_decision(self, gate_id: str) -> JsonObject:
        return latest_decision.fields(
            [] if self._was_skipped(gate_id) else [r for r in self.records.decisions.where() if r.node_id == gate_id]
        )

    def _was_skipped(self, gate_id: str) -> bool:
        """A gate that was skipped in this round has no decision, whatever an earlier round decided."""
        exit = self.records.exits.get(gate_id)
        return exit is not None and exit.took is None

    def _latest_receipt(self, gate_id: str) -> Receipt | None:
        found = [] if self._was_skipped(gate_id) else self.records.receipts.where(node_id=gate_id)
        return found[-1] if found else None

    def _token(self, node_id: str, gate_id: str) -> str | None:
        receipt = self._latest_receipt(gate_id)
        if receipt and receipt.claims and not isinstance(self.graph.nodes[node_id].config, WorkConfig):
            raise EvaluationError(
                f"The receipt of '{gate_id}' was not signed yet, because a process without the key decided the gate. "
                "Resume the run, and give every process the key"
            )
        return receipt.token if receipt else None

    def unsigned_receipts(self, node_id: str) -> dict[str, int]:
        """The `seq` of each receipt that the node reads and that is not signed yet, by placeholder."""
        named = {path: templates.gate_field(path) for path in self.graph.built_ins(node_id)}
        read = {path: self._latest_receipt(each[0]) for path, each in named.items() if each and each[1] == "receipt"}
        return {path: receipt.seq for path, receipt in read.items() if receipt and receipt.claims}

    def inserts(self, node_id: str, template: Json, state: State | None = None) -> JsonObject:
        """What the template's placeholders stand for. Raises EvaluationError if the state lacks one."""
        read = templates.resolve(template, self.state if state is None else state, self.is_blank)
        return read | self.builtins(node_id)

    def filled(self, node_id: str, template: Json, state: State | None = None) -> Json:
        return templates.fill(template, self.inserts(node_id, template, state))

    def is_blank(self, path: Path) -> bool:
        """Whether a missing value is an optional field of a gate that has been decided."""
        match path:
            case (key,):
                return any(record in self.state for record in self.graph.optional_fields.get(key, ()))
            case (record, "input", key):
                return record in self.graph.optional_fields.get(key, ())
        return False

    def check_room(self, updates: JsonObject) -> None:
        """Raises EvaluationError if the updates would take the state past its limit."""
        most = limits.STATE_BYTES + (self.run.family.inherited_bytes if self.run.family else 0)
        if self.run.state_bytes + values.size(updates) <= most:
            return
        current = dict(self.state)
        self.run.state_bytes = values.size(current)
        if values.size(current | updates) > most:
            raise EvaluationError(
                f"The run's state would be larger than the limit of {limits.STATE_BYTES >> 20} MiB; "
                "keep large values elsewhere and pass a reference"
            )

    def write_state(self, updates: JsonObject) -> None:
        if self.run.open_gates:
            self.changed_keys |= self.differing({k: v for k, v in updates.items() if k in self.graph.keys_read})
        self.run.state_bytes += values.size(updates)
        self.state.update(updates)

    def differing(self, updates: JsonObject) -> set[str]:
        """The keys to which these updates would give a value that the state does not hold."""
        self.state.load(updates)
        return {k for k, value in updates.items() if k not in self.state or not values.same(self.state[k], value)}
