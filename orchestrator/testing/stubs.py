"""Stand-ins for a workflow's work nodes, for `orchestrator.testing`."""

import asyncio
import inspect
from copy import deepcopy
from dataclasses import dataclass, field

from orchestrator.definition.checks import call_faults
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import CeleryTaskConfig, ToolConfig, WorkConfig
from orchestrator.tools import execution, parameters, registry
from orchestrator.tools.registry import Context
from orchestrator.tools.step import Step, StepError
from orchestrator_client.errors import PermanentError
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject


@dataclass
class Stub:
    # One for each call. The last one repeats.
    results: tuple[object, ...]
    calls: list[JsonObject] = field(default_factory=list)

    def attempt(self, config: WorkConfig, inserts: JsonObject, context: Context) -> Json:
        """Returns the step's output or raises StepError, as a worker does. A failed assertion is the test's own."""
        secrets = (path for path in templates.paths(config.template) if path.startswith(templates.SECRET_PREFIX))
        step = Step(config, deepcopy(inserts) | {path: f"<{path[1:]}>" for path in secrets}, context)
        try:
            return deepcopy(execution.as_json(self._call(step, templates.fill(config.template, step.inserts))))
        except (StepError, AssertionError):
            raise
        except PermanentError as error:
            raise StepError(str(error) or type(error).__name__, permanent=True) from None
        except Exception as error:
            raise StepError(execution.describe(error)) from None

    def _call(self, step: Step, params: JsonObject) -> object:
        name = _work_name(step.config) or step.context.node_id
        if isinstance(step.config, ToolConfig) and (real := registry.find(name)):
            parameters.of(name, real).bind(params, step)  # Params that the tool would refuse must not pass a stub.
        result = self.results[min(len(self.calls), len(self.results) - 1)]
        self.calls.append(deepcopy(params))
        if isinstance(result, Exception) or (isinstance(result, type) and issubclass(result, Exception)):
            raise result
        if not callable(result):
            return result
        if isinstance(step.config, CeleryTaskConfig):
            args, kwargs = params["args"], params["kwargs"]
        else:
            args, kwargs = parameters.Parameters(name, result).bind(params, step)
        output = result(*args, **kwargs)
        return asyncio.run(output) if inspect.iscoroutine(output) else output


class Stubs:
    def __init__(self) -> None:
        self._node_ids: set[str] = set()
        self._work_names: set[str] = set()
        self._of_nodes: dict[str, Stub] = {}
        # The one tool that is known to touch nothing outside the run.
        self._of_work = {"set": Stub((registry.find("set"),))}

    def learn(self, graph: Graph) -> None:
        """Notes what can be stubbed in this workflow, and in those written inside it."""
        works = {node.id: node.config for node in graph.nodes.values() if isinstance(node.config, WorkConfig)}
        self._node_ids.update(works)
        self._work_names.update(filter(None, map(_work_name, works.values())))
        for _, inner in call_faults.inline_graphs(graph):
            self.learn(inner)

    def add(self, name: str, stub: Stub) -> None:
        known = self._node_ids | self._work_names
        if name not in known:
            raise ValueError(f"The workflow has no tool, task or work node '{name}'{parameters.nearest(name, known)}")
        self._of_work[name] = stub
        if name in self._node_ids:
            self._of_nodes[name] = stub

    def of(self, node_id: str, config: WorkConfig) -> Stub:
        name = _work_name(config) or node_id
        if stub := self._of_nodes.get(node_id) or self._of_work.get(_work_name(config) or ""):
            return stub
        raise AssertionError(
            f"The run reached step '{node_id}', and nothing runs in a sandbox unless the test says so. "
            f'Call stub("{name}", output) first, or give the real function as the output.'
        )


def _work_name(config: WorkConfig) -> str | None:
    if isinstance(config, ToolConfig):
        return config.tool_name
    return config.task if isinstance(config, CeleryTaskConfig) else None
