"""What can be known of a run before it starts: its state, and the routes by which it may reach each node."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from orchestrator.definition import inputs
from orchestrator.definition.model.graph import Graph, record_key
from orchestrator.definition.model.node_order import Order
from orchestrator.definition.model.nodes import (
    AgentConfig,
    CallConfig,
    ConditionConfig,
    DelayConfig,
    ToolConfig,
    WorkConfig,
)
from orchestrator.definition.model.workflow import Edge
from orchestrator.definition.schemas import user_schemas
from orchestrator_client import values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import expressions, templates
from orchestrator_client.values import Json, JsonObject

# Past this many routes to a node, or choices on one route, they are described as one vague route.
_MOST_CHOICES = 6
_SIDES: set[str | None] = {"true", "false"}
_BUILT_IN_OUTPUTS = {"http_request": "response", "slack_message": "notification", "send_email": "notification"}


class Undecided(Exception):
    """The value is not known yet. The message says what it depends on."""


class Choice(NamedTuple):
    """An outcome of a node that the input alone does not decide. With no outcome, it stands for any way to the node."""

    node_id: str
    outcome: str | None


Route = tuple[Choice, ...]
CERTAIN: frozenset[Route] = frozenset({()})


class ForecastState(Mapping[str, Json]):
    """The state so far. Reading a key that only the run itself will settle raises Undecided."""

    def __init__(self, known: JsonObject) -> None:
        self.known = known
        self.awaited: dict[str, str] = {}
        """Keys that an earlier node will write, each with a description of its source."""
        self.open_writers: list[str] = []
        """The steps and reviewers so far that might write any key at all."""

    def __getitem__(self, key: str) -> Json:
        if key in self.awaited:
            raise Undecided(f"'{key}' comes from {self.awaited[key]}")
        if key not in self.known and self.open_writers:
            earlier = " or an earlier step" if len(self.open_writers) > 1 else ""
            raise Undecided(f"'{key}' is not in the input, and may come from {self.open_writers[-1]}{earlier}")
        return self.known[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.known)

    def __len__(self) -> int:
        return len(self.known)

    def over(self, defaults: JsonObject) -> "ForecastState":
        """This state, with defaults for the keys that it is sure to lack."""
        found = ForecastState(self.known if self.open_writers else defaults | self.known)
        found.awaited, found.open_writers = self.awaited, self.open_writers
        return found

    def fill(self, template: Json) -> Json:
        return templates.fill(template, templates.resolve(template, self))

    def missing(self, template: Json) -> EvaluationError | None:
        """The engine's error for the first placeholder that is sure to have no value."""
        for path in templates.paths(template):
            try:
                templates.resolve(f"{{{path}}}", self)
            except Undecided:
                continue
            except EvaluationError as error:
                return error
        return None


class Forecast:
    """Supposes that work succeeds and gates approve. Any other outcome is a choice on the route."""

    def __init__(self, graph: Graph, run_input: JsonObject) -> None:
        self.graph = graph
        self.state = ForecastState(inputs.first_state(graph, run_input))
        self.routes: dict[str, frozenset[Route]] = {}
        self.remarks: dict[str, str] = {}
        """What each condition that is reached does."""
        self.failures: dict[str, str] = {}
        """Why each step that is sure to lack a value would fail."""
        self._chosen: dict[str, str | None] = {}
        self._outcomes: dict[str, set[str | None]] = {}
        """The outcomes of which a node must take one, if the run is to go on as supposed."""
        self._looping: dict[str, set[str | None]] = defaultdict(set)
        for source, outcome in graph.loops:
            self._looping[source].add(outcome)

    def walk(self) -> Iterator[str]:
        """Yields each node in order, while `state` is what that node would read."""
        for node_id in Order(self.graph.outputs).nodes:
            self.routes[node_id] = self._routes_to(node_id)
            yield node_id
            if self.routes[node_id]:
                self._pass(node_id)

    def routes_along(self, edge: Edge) -> frozenset[Route]:
        routes = self.routes[edge.source]
        if edge.source in self._chosen:
            return routes if edge.outcome == self._chosen[edge.source] else frozenset()
        if edge.outcome is None or self._outcomes.get(edge.source) == {edge.outcome}:
            return routes
        return frozenset((*route, Choice(edge.source, edge.outcome)) for route in routes)

    def _routes_to(self, node_id: str) -> frozenset[Route]:
        arriving = [self.routes_along(edge) for edge in self.graph.inputs[node_id]] or [CERTAIN]
        vague = frozenset({(Choice(node_id, None),)})
        if self.graph.needs_all(node_id):
            uncertain = set(arriving) - {CERTAIN}
            routes = (
                frozenset() if not all(arriving) else vague if len(uncertain) > 1 else next(iter(uncertain), CERTAIN)
            )
        else:
            routes = self._simplified(set().union(*arriving))
        return vague if len(routes) > _MOST_CHOICES or any(len(route) > _MOST_CHOICES for route in routes) else routes

    def _simplified(self, routes: set[Route]) -> frozenset[Route]:
        """Replaces routes that together cover every outcome of a node with the route to that node."""
        for length in range(max(map(len, routes), default=0), 0, -1):
            covered = defaultdict(set)
            for route in routes:
                if len(route) == length:
                    covered[route[:-1], route[-1].node_id].add(route[-1].outcome)
            routes |= {
                start
                for (start, fork), seen in covered.items()
                if fork in self._outcomes and self._outcomes[fork] <= seen
            }
        return frozenset(route for route in routes if not any(route[:end] in routes for end in range(len(route))))

    def _pass(self, node_id: str) -> None:
        config = self.graph.nodes[node_id].config
        if isinstance(config, ConditionConfig):
            self._judge(node_id, config)
        elif isinstance(config, WorkConfig):
            self._check_reads(node_id, config.template)
            self._work(node_id, config)
        elif isinstance(config, CallConfig):
            self._check_reads(node_id, config.template)
            self.state.awaited[config.output_key or node_id] = f"the child runs of '{node_id}'"
            if self.graph.has_edge(node_id, "failed"):
                self.state.awaited["error"] = f"the child runs of '{node_id}'"
        elif isinstance(config, DelayConfig):
            self._check_reads(node_id, config.template)
        elif signal := self.graph.signals.get(node_id):
            self.state.awaited[signal.output_key or node_id] = f"the signal '{signal.name}'"
        elif policy := self.graph.policies.get(node_id):
            self._outcomes[node_id] = set(policy.approving_outcomes)
            self.state.awaited[record_key(node_id)] = f"the decision at '{node_id}'"
            writer = f"a reviewer's input at '{node_id}'"
            if policy.config.form is not None:
                self.state.awaited |= dict.fromkeys(user_schemas.declared_keys(policy.config.form), writer)
            elif not policy.external:
                self.state.open_writers.append(writer)
            if policy.config.rejection_form is not None:
                new = user_schemas.declared_keys(policy.config.rejection_form).difference(self.state.known)
                self.state.awaited |= dict.fromkeys(new, writer)

    def _check_reads(self, node_id: str, template: Json) -> None:
        if error := self.state.missing(template):
            self.failures[node_id] = str(error)

    def _judge(self, node_id: str, config: ConditionConfig) -> None:
        branches, looping = self.graph.branches[node_id], self._looping[node_id]
        two_way = expressions.is_two_way(branches)
        self._outcomes[node_id] = {*(_SIDES if two_way else branches)} - looping
        expression, shown = expressions.parse(config.expression), f"`{expressions.excerpt(config.expression)}`"
        try:
            outcome = expression.branch(branches, self.state)
        except Undecided as cause:
            self.remarks[node_id] = f"{shown} is not known yet, since {cause}."
        except EvaluationError as error:
            self._chosen[node_id], self.remarks[node_id] = None, f"the run would fail here. {error}."
        else:
            value = values.as_text(expression.evaluate(self.state)) if outcome == "default" else outcome
            ending = " at first, so the run loops back" if outcome in looping else ""
            self.remarks[node_id] = f"{shown} is {expressions.excerpt(value)}{ending}."
            if outcome not in looping:
                self._chosen[node_id] = outcome

    def _work(self, node_id: str, config: WorkConfig) -> None:
        state, writer = self.state, f"the output of '{node_id}'"
        written: Json = None
        if isinstance(config, ToolConfig) and config.tool_name == "set":
            written = {config.output_key: config.params} if config.output_key else config.params
        elif config.output_key:
            state.awaited[config.output_key] = writer
        elif isinstance(config, ToolConfig) and config.tool_name in _BUILT_IN_OUTPUTS:
            state.awaited[_BUILT_IN_OUTPUTS[config.tool_name]] = writer
        elif isinstance(config, AgentConfig):
            keys = ["text"] if config.output_schema is None else user_schemas.declared_keys(config.output_schema)
            state.awaited |= dict.fromkeys(keys, writer)
        else:
            state.open_writers.append(writer)
        if any(edge.outcome == "failed" for edge in self.graph.outputs[node_id]):
            state.awaited["error"] = writer
        if written:
            self._set(node_id, written, writer)

    def _set(self, node_id: str, written: JsonObject, writer: str) -> None:
        known = {}
        for key, template in written.items() if self.routes[node_id] == CERTAIN else ():
            with suppress(Undecided, EvaluationError):
                if not any(path.startswith("$") for path in templates.paths(template)):
                    known[key] = self.state.fill(template)
        self.state.known |= known
        self.state.awaited |= dict.fromkeys(written, writer)
        for key in known:
            del self.state.awaited[key]
