"""A workflow compiled for running: its edges by node, and what each node reads."""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache

from orchestrator.definition.model.gates import FromNodeOutput, GateConfig
from orchestrator.definition.model.nodes import (
    CallConfig,
    ConditionConfig,
    DelayConfig,
    MergeConfig,
    SignalConfig,
    WorkConfig,
    built_in_paths,
)
from orchestrator.definition.model.policy import Policy
from orchestrator.definition.model.workflow import FINALLY, Edge, Inline, Workflow
from orchestrator.definition.schemas import user_schemas
from orchestrator_client.language import expressions, templates
from orchestrator_client.receipts import digests
from orchestrator_client.values import JsonObject

# Each cached set can be as large as the graph, so the caches are bounded.
_CACHED_SETS = 128


def record_key(gate_id: str) -> str:
    """The state key that this gate alone writes."""
    return f"approval_{gate_id}"


class Graph:
    """`inputs` and `outputs` hold forward edges; `loops` holds the others, by source and outcome."""

    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.nodes = {node.id: node for node in workflow.nodes}
        self.inputs: dict[str, list[Edge]] = {node_id: [] for node_id in self.nodes}
        self.outputs: dict[str, list[Edge]] = {node_id: [] for node_id in self.nodes}
        self.loops: dict[tuple[str, str | None], Edge] = {}
        for edge in workflow.edges:
            if edge.max_loops is None:
                self.outputs[edge.source].append(edge)
                self.inputs[edge.target].append(edge)
            else:
                self.loops[edge.source, edge.outcome] = edge
        self.roots = [node_id for node_id, edges in self.inputs.items() if not edges]
        self.policies = {n.id: Policy.of(n.config) for n in workflow.nodes if isinstance(n.config, GateConfig)}
        # The `workflow` and `for_each` nodes.
        self.calls = {n.id: n.config for n in workflow.nodes if isinstance(n.config, CallConfig)}
        self.signals = {n.id: n.config for n in workflow.nodes if isinstance(n.config, SignalConfig)}
        self.schedules = {schedule.name: schedule for schedule in workflow.schedules}
        self.inline: Callable[[str], Graph] = lru_cache(None)(self._inline)
        self.record_keys = frozenset(map(record_key, self.policies))
        self.reads: Callable[[str], frozenset[str]] = lru_cache(None)(self._reads)
        self.built_ins: Callable[[str], frozenset[str]] = lru_cache(None)(self._built_ins)
        # A node and all that lie behind it, which is what a loop to it clears.
        self.onward: Callable[[str], frozenset[str]] = lru_cache(_CACHED_SETS)(self._onward)
        self.material_keys: Callable[[str], frozenset[str]] = lru_cache(_CACHED_SETS)(self._material_keys)

    def label(self, node_id: str) -> str:
        return self.nodes[node_id].label or node_id

    def work_config(self, node_id: str) -> WorkConfig:
        config = self.nodes[node_id].config
        assert isinstance(config, WorkConfig)
        return config

    def needs_all(self, node_id: str) -> bool:
        config = self.nodes[node_id].config
        return isinstance(config, MergeConfig) and config.require == "all"

    def has_edge(self, node_id: str, outcome: str) -> bool:
        return (node_id, outcome) in self.loops or any(edge.outcome == outcome for edge in self.outputs[node_id])

    def outcome_taken(self, node_id: str, child_outcome: str) -> str | None:
        """The outcome whose edges a node takes when its child does not succeed. None if it has no such edge."""
        choices = [child_outcome, *(["rejected"] if child_outcome == "timed_out" else []), "failed"]
        return next((each for each in choices if self.has_edge(node_id, each)), None)

    def is_approving(self, edge: Edge) -> bool:
        """Whether the edge is taken on a gate's approval, or on a work node's success."""
        if policy := self.policies.get(edge.source):
            return edge.outcome is None or edge.outcome in policy.approving_outcomes
        return edge.outcome is None

    def reachable(self, starts: Iterable[str]) -> frozenset[str]:
        """Those nodes and all that lie behind them."""
        found = set(starts)
        unvisited = list(found)
        while unvisited:
            for edge in self.outputs[unvisited.pop()]:
                if edge.target not in found:
                    found.add(edge.target)
                    unvisited.append(edge.target)
        return frozenset(found)

    def released_by(self, node_id: str) -> frozenset[str]:
        """The nodes behind its approving edges."""
        return self.reachable(edge.target for edge in self.outputs[node_id] if self.is_approving(edge))

    @cached_property
    def definition_sha256(self) -> str:
        """Of the definition as it is stored, so without the fields that later releases add."""
        return digests.sha256(self.workflow.model_dump(mode="json", exclude_unset=True))

    @cached_property
    def position(self) -> dict[str, int]:
        """Each node's index in the document, by which nodes are sorted when nothing else orders them."""
        return {node_id: index for index, node_id in enumerate(self.nodes)}

    @cached_property
    def branches(self) -> dict[str, set[str]]:
        """The outcomes among which each condition's value chooses."""
        found: dict[str, set[str]] = {n.id: set() for n in self.workflow.nodes if isinstance(n.config, ConditionConfig)}
        looping = {source for source, _ in self.loops}
        for edge in self.workflow.edges:
            if edge.source in found and edge.outcome and not (edge.outcome == "exhausted" and edge.source in looping):
                found[edge.source].add(edge.outcome)
        return found

    @cached_property
    def keys_read(self) -> frozenset[str]:
        """Every state key that some node reads."""
        return frozenset(key for node_id in self.nodes for key in self.reads(node_id))

    @cached_property
    def defaults(self) -> JsonObject:
        """The state under a run's input: the workflow's `defaults`, and beneath them those of `input_schema`."""
        schema = self.workflow.input_schema
        from_schema = {} if schema is None else user_schemas.defaults(schema)
        return {k: value for k, value in from_schema.items() if k not in self.record_keys} | self.workflow.defaults

    @cached_property
    def input_keys(self) -> frozenset[str]:
        """The keys that have a default, or that `input_schema` declares."""
        schema = self.workflow.input_schema
        return frozenset(self.defaults).union(() if schema is None else user_schemas.declared_keys(schema))

    @cached_property
    def optional_fields(self) -> dict[str, list[str]]:
        """For each optional field of a form, the state keys under which its gates keep their records."""
        found: dict[str, list[str]] = {}
        for gate_id, policy in self.policies.items():
            for key in policy.optional_keys:
                found.setdefault(key, []).append(record_key(gate_id))
        return found

    @cached_property
    def bound_outputs(self) -> dict[str, set[str]]:
        """The keys of each node's output that a subject is bound to."""
        bound: dict[str, set[str]] = {}
        for policy in self.policies.values():
            for source in (policy.config.subject_binding or {}).values():
                if isinstance(source, FromNodeOutput):
                    bound.setdefault(source.from_node_output.node_id, set()).add(source.from_node_output.output_id)
        return bound

    def _inline(self, name: str) -> "Graph":
        """The workflow that is written in the node with this id, or under `finally`."""
        if name in self.calls and isinstance(body := self.calls[name].workflow, Inline):
            return Graph(self.workflow.around(body, name, self.label(name)))
        if name == FINALLY and isinstance(self.workflow.finally_, Inline):
            return Graph(self.workflow.around(self.workflow.finally_, name, "clean-up"))
        raise KeyError(name)

    def _reads(self, node_id: str) -> frozenset[str]:
        config = self.nodes[node_id].config
        if isinstance(config, WorkConfig | CallConfig | DelayConfig | SignalConfig):
            return templates.state_keys(config.template)
        if isinstance(config, ConditionConfig):
            return expressions.parse(config.expression).names
        return self.policies[node_id].state_keys if node_id in self.policies else frozenset()

    def _built_ins(self, node_id: str) -> frozenset[str]:
        return built_in_paths(self.nodes[node_id].config)

    def _onward(self, node_id: str) -> frozenset[str]:
        return self.reachable([node_id])

    def _material_keys(self, gate_id: str) -> frozenset[str]:
        """The keys that a gate reads, or a node behind its approving edges does."""
        return self.reads(gate_id).union(*map(self.reads, self.released_by(gate_id))) - {record_key(gate_id)}
