"""Says in plain words what a node's child runs are given, what `concurrency` allows, and what cleans up after them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

from orchestrator.definition.explain.forecast import ForecastState, Undecided
from orchestrator.definition.explain.gate_wording import describe_gate, listed
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import ForEachConfig
from orchestrator.definition.model.workflow import FINALLY
from orchestrator_client import values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject

# The lines that explain an inline workflow, from its known input and the source of each key that is not known yet.
Explain = Callable[[Graph, JsonObject, dict[str, str]], list[str]]

# The items of a longer list are explained together, with the item unknown.
_MOST_ITEMS_APART = 20


def describe_call(graph: Graph, node_id: str, state: ForecastState, explain: Explain, *, nested: bool) -> Iterator[str]:
    config = graph.calls[node_id]
    if error := state.missing(config.template):
        yield f"The run would fail here. {error}."
        return
    known: JsonObject = {}
    for key, template in config.input.items():
        with suppress(Undecided):
            known[key] = _filled(state, template)
    unknown, items = dict.fromkeys(config.input.keys() - known.keys(), "the parent run"), None
    what = "a child run"
    if isinstance(config.workflow, str):
        what += f" of the saved workflow '{config.workflow}'{f', version {config.version}' if config.version else ''}"
    if isinstance(config, ForEachConfig):
        with suppress(Undecided):
            items = _filled(state, config.items)
            if not isinstance(items, list):
                yield "The run would fail here, since `items` does not give a list."
                return
        each = f"item of {values.as_text(config.items)}" if items is None else f"item, {len(items):,} in all"
        yield f"It starts {what} for each {each}{f', {config.most_live} at a time' if config.most_live else ''}."
        if config.tolerated:
            yield f"It goes on even if an item ends as {listed([repr(each) for each in config.tolerated], 'or')}."
    else:
        yield f"It starts {what}, and waits for it."
    if isinstance(config.workflow, str):
        given = f", with the input {values.dumps(known)}" if known else ""
        yield f"That workflow says who signs. To see it, explain its file{given}."
    elif not isinstance(config, ForEachConfig):
        yield from _indented(explain(graph.inline(node_id), known, unknown))
    elif items is None or nested or len(items) > _MOST_ITEMS_APART:
        yield from _indented(explain(graph.inline(node_id), known, unknown | {config.as_: "the list"}))
    else:
        alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for number, item in enumerate(items, 1):
            alike[tuple(explain(graph.inline(node_id), known | {config.as_: item}, unknown))].append(str(number))
        for lines, numbers in alike.items():
            yield "For every item:" if len(alike) == 1 else f"For item{'s' * (len(numbers) > 1)} {listed(numbers)}:"
            yield from _indented(list(lines))


def describe_signers(graph: Graph) -> Iterator[tuple[str, list[str]]]:
    """A heading and sentences for each gate, those of inline workflows included, and for each saved workflow called."""
    for node_id, policy in graph.policies.items():
        yield graph.label(node_id), describe_gate(policy)
    children = [(node_id, graph.label(node_id), config.workflow) for node_id, config in graph.calls.items()]
    for name, label, workflow in [*children, (FINALLY, "Clean-up", graph.workflow.finally_)]:
        if isinstance(workflow, str):
            yield label, [f"The workflow '{workflow}' says who signs here."]
        elif workflow:
            for heading, sentences in describe_signers(graph.inline(name)):
                yield f"{label}: {heading}", sentences


def describe_concurrency(graph: Graph, state: ForecastState) -> Iterator[str]:
    """`state` is the state at the run's start."""
    if concurrency := graph.workflow.concurrency:
        try:
            key = values.as_text(_filled(state, concurrency.key))
        except Undecided:
            key = values.as_text(concurrency.key)
        except EvaluationError as error:
            yield f"The run could not start, since its concurrency key cannot be filled. {error}."
            return
        runs = "one run" if concurrency.limit == 1 else f"{concurrency.limit} runs"
        which = f" with the key '{key}'" if key else ""
        yield f"At most {runs}{which} may be under way. Others wait, in the order in which they were started."


def describe_clean_up(graph: Graph, explain: Explain) -> Iterator[str]:
    named = graph.workflow.finally_
    if isinstance(named, str):
        yield f"However the run ends, the saved workflow '{named}' then runs once."
    elif named:
        inner = graph.inline(FINALLY)
        yield f"However the run ends, a child run then begins, with {listed([repr(each) for each in inner.nodes])}."
        if inner.policies or inner.calls:
            yield from _indented(explain(inner, {}, dict.fromkeys(inner.keys_read, "the run's final state")))


def _filled(state: ForecastState, template: Json) -> Json:
    if any(path.startswith("$") for path in templates.paths(template)):
        raise Undecided("it has a built-in placeholder")
    return state.fill(template)


def _indented(lines: list[str]) -> list[str]:
    return [f"   {line}" for line in lines]
