import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.definition.checks.faults import MOST_FAULTS
from orchestrator.definition.document import check, json_schema
from orchestrator.definition.schemas import user_schemas
from orchestrator.errors import InvalidWorkflow
from orchestrator_client import limits
from support.flows import condition, edge, external, flow, gate, line, node, put, roles, sequence, tool, users

A, B = put("a"), put("b")
STAGE = {"approvers": roles("finance")}
SECRET = "{$secret.TOKEN}"
UTC = {"time_zone": "UTC"}


def faults(document):
    with pytest.raises(InvalidWorkflow) as caught:
        check(document)
    for fault in caught.value.details:
        assert fault["path"] in caught.value.message and fault["message"] in caught.value.message
    return [f"{fault['path']}: {fault['message']}" for fault in caught.value.details]


def bound_to(node_id):
    return {"type": "commit", "sha": {"from_node_output": {"node_id": node_id, "output_id": "sha"}}}


def task(**config):
    return node("a", "celery_task", **{"task": "shop.price", "queue": "shop", **config})


def leaving(source, outcome):
    return flow([source, B], [edge(source["id"], "b", outcome)])


EVERYTHING = sequence(
    node("start", "trigger"),
    tool("fetch", "http_request", {"url": "https://shop.invalid/{id}", "headers": {"Key": SECRET}}, retry={}),
    node("draft", "agent", model="openai:any", prompt="{id}", output_schema={"type": "object"}),
    task(args=["{$run_id}"], timeout_seconds="5m"),
    external(subject_binding=bound_to("fetch"), deadline_seconds=60),
    gate(
        stages=[STAGE | {"when": "amount > 1", "reminders": [{"after_seconds": "1h", "action": "remind"}]}],
        form={
            "properties": {"note": {"type": "string", "pattern": "a"}},
            "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {}},
        },
        rejection_outcomes=["rework"],
        exclude=["{author}"],
    ),
    node("wait", "delay", seconds=0.5),
    node("join", "merge", require="all"),
    condition("again", "more"),
    edges=[edge("again", "fetch", True, 2), edge("review", "draft", "rework", 1), edge("ci", "join", "timed_out")],
    defaults={"amount": 1},
    input_schema={"type": "object"},
    visible_to=["finance"],
    replace_waiting="{id}",
    calendar=UTC | {"hours": "08:00-12:00", "holidays": ["2027-01-01"]},
)


def test_the_stored_form_round_trips_to_the_same_text():
    stored = check(EVERYTHING).workflow.model_dump(mode="json")
    assert json.dumps(check(stored).workflow.model_dump(mode="json")) == json.dumps(stored)


def test_the_schema_for_editors_takes_what_saving_takes():
    stored = check(EVERYTHING).workflow.model_dump(mode="json")
    assert user_schemas.faults(json_schema()) == []
    assert user_schemas.violations(json_schema(), EVERYTHING) == user_schemas.violations(json_schema(), stored) == []
    assert user_schemas.violations(json_schema(), flow([gate(promt="?")])) != []


def test_ids_from_names():
    def id_of(name):
        return check(check(flow([A], name=name)).workflow.model_dump(mode="json")).workflow.id

    assert [id_of(name) for name in ("Support triage", " Café: Straße #2!")] == ["support-triage", "cafe-strasse-2"]
    apart = ["経費", "休暇", "経費 2", "休暇 2", "?", "ß" * 200]
    assert len(set(map(id_of, apart))) == len(apart)
    assert check(flow([A], id="Mine")).workflow.id == "Mine"


REFUSED = [
    ([], ": a workflow is an object"),
    (flow([]), "nodes: cannot be empty"),
    ({"nodes": [A]}, "name: is required"),
    (flow([A], descripton=""), "descripton: unknown field; did you mean 'description'?"),
    (flow([A], defaults={"a": [float("nan")]}), "defaults.a[0]: nan is not a JSON number"),
    (flow([put("a b")]), "nodes[0].id: 'a b' is no id"),
    (flow([{"id": 1, "type": "trigger"}]), "nodes[0].id: must be text, not a number; put it in quotes"),
    (flow([{"id": "a"}]), "nodes[0].type: is required; the types are trigger"),
    (flow([node("a", "human-gate")]), "nodes[0].type: 'human-gate' is not a type of node; did you mean 'human_gate'?"),
    (flow([{"id": "a", "type": "delay"}]), "nodes[0].config.seconds: is required"),
    (flow([A | {"params": {}}]), "nodes[0].params: unknown field here; it belongs under `config`"),
    (flow([tool("a", "x", retry={"attempts": 2})]), "retry.attempts: unknown field; did you mean 'max_attempts'?"),
    (flow([gate(stages=[STAGE | {"wen": "a"}])]), "nodes[0].config.stages[0].wen: unknown field; did you mean 'when'?"),
    (flow([gate(human_only="yes")]), "human_only: must be true or false, not 'yes'"),
    (flow([external(approvers=roles("a"))]), "approvers: unknown field"),
    (flow([A, A]), "nodes[1].id: duplicate id 'a'"),
    (flow([gate("a"), gate("b", gate_id="a")]), "nodes[1].config.gate_id: duplicate gate_id 'a'"),
    (flow([A, B], [edge("a", "b") | {"id": "e"}, edge("a", "b", "failed") | {"id": "e"}]), "edges[1].id: duplicate"),
    (flow([put("draft")], [edge("draft", "daft")]), "edges[0].target: there is no node 'daft'; did you mean 'draft'?"),
    (sequence(A, B, put("c"), edges=[edge("c", "b")]), "edges[2]: this closes the cycle 'b' → 'c' → 'b'"),
    (flow([A], [edge("a", "a")]), "closes the cycle"),
    (flow([A, B], [edge("a", "b"), edge("b", "a")]), "edges[1]: this closes the cycle"),
    (leaving(A, "approved"), "edges[0].outcome: the tool 'a' cannot produce 'approved'"),
    (leaving(A, "exhausted"), "needs an edge with max_loops"),
    (leaving(node("a", "merge"), "failed"), "it has no outcomes"),
    (leaving(condition("a", "x"), None), "needs an outcome"),
    (leaving(gate(allowed_outcomes=["ship"]), "approved"), "its outcomes are 'ship', 'rejected'"),
    (leaving(gate(deadline_seconds=1), "timed_out"), "on_timeout: auto_reject"),
    (leaving(external(), "rejected"), "cannot produce"),
    (leaving(external(), "pending"), "cannot produce"),
    (flow([A, B], [edge("a", "b", "failed", 1)]), "edges[0].target: 'b' is no ancestor of 'a'"),
    (flow([A], [edge("a", "a", None, 1)]), "a loop needs an outcome"),
    (flow([A], [edge("a", "a", "exhausted", 1)]), "way out of a loop"),
    (flow([A], [edge("a", "a", "failed", 0)]), "edges[0].max_loops: must be at least 1"),
    (flow([A], [edge("a", "a", "failed") | {"max_loop": 1}]), "did you mean 'max_loops'?"),
    (flow([A, B], [edge("a", "a", "failed", 1), edge("a", "b", "failed")]), "taken alone, but edges[1]"),
    (sequence(A, B, edges=[edge("b", "a", "failed", 1), edge("b", "b", "failed", 1)]), "taken alone"),
    (flow([condition("a", "x >")]), "expression: the expression `x >` is refused"),
    (flow([gate(stages=[STAGE | {"when": ""}])]), "stages[0].when"),
    (flow([gate()], defaults={"approval_review": 1}), "defaults.approval_review"),
    (flow([gate(), tool("a", "x", output_key="approval_review")]), "nodes[1].config.output_key"),
    (flow([gate(), put("approval_review")]), "nodes[1].id: the state key"),
    (flow([gate(prompt=SECRET)]), "prompt: the secret"),
    (flow([external(prompt=SECRET)]), "prompt: the secret"),
    (flow([gate(exclude=["a", SECRET])]), "exclude[1]: the secret"),
    (flow([gate(stages=[STAGE | {"fallback_approvers": users(SECRET)}])]), "fallback_approvers[0].value: the secret"),
    (flow([task(kwargs={"a": [SECRET]})]), "kwargs.a[0]: the secret"),
    (flow([A], replace_waiting=SECRET), "replace_waiting: the secret"),
    (flow([A], replace_waiting="{$run_id}"), "replace_waiting: the placeholder"),
    (flow([put("a", x="{$secrets.A}")]), "params.x: the placeholder"),
    (flow([task(queue="orchestrator")]), "queue: 'orchestrator' is ours"),
    (flow([tool("a", "x", queue="orchestrator.beat")]), "queue: 'orchestrator.beat' is reserved"),
    (flow([tool("a", "x", queue="orchestrator.task_results")]), "queue: 'orchestrator.task_results' is reserved"),
    (flow([gate(approvers=[])]), "approvers: cannot be empty"),
    (flow([gate(stages=[])]), "stages: cannot be empty"),
    (flow([gate(stages=[{"approvers": []}])]), "stages[0].approvers: cannot be empty"),
    (flow([gate(stages=[STAGE], mode="all")]), "mode: cannot be used together with `stages`"),
    (flow([gate(allowed_outcomes=["rejected"])]), "may not overlap"),
    (flow([gate(rejection_outcomes=["no", "timed_out"])]), "rejection_outcomes[1]: 'timed_out' is reserved"),
    (flow([gate(human_only=True, stages=[STAGE | {"on_timeout": "auto_approve"}])]), "stages[0].on_timeout"),
    (flow([gate(subject_type="x", on_timeout="auto_approve")]), "human_only by default"),
    (flow([gate(human_only=True, stages=[STAGE | {"when": "x"}])]), "every stage has a `when`"),
    (flow([gate(subject_binding={"a": {"from_state": "a"}})]), "subject_binding.type: must be text"),
    (flow([gate(subject_binding={"type": "a"}, subject_type="b")]), "differs from subject_type"),
    (flow([gate(subject_binding={"type": "a", "sha": "abc"})]), "subject_binding.sha: only `type` is text"),
    (flow([gate(subject_binding={"type": "a", "sha": {"from": "a"}})]), "subject_binding.sha: must be {from_node"),
    (flow([A, gate(subject_binding=bound_to("a"))]), "'a' is no ancestor of 'review'"),
    (flow([gate(subject_binding=bound_to("review"))]), "no ancestor"),
    (flow([gate(subject_binding=bound_to("gone"))]), "node_id: there is no node 'gone'"),
    (flow([gate(form={"$ref": "#"})]), "form: not a usable JSON Schema"),
    (flow([A], input_schema={"required": "a"}), "input_schema: not a usable JSON Schema"),
    (flow([A], calendar=UTC | {"holiday": []}), "calendar.holiday: unknown field; did you mean 'holidays'?"),
    (flow([gate(deadline_seconds="20801h")], calendar=UTC), "limit of 10 years"),
]


@pytest.mark.parametrize(("document", "expected"), REFUSED, ids=[expected for _, expected in REFUSED])
def test_one_fault_is_named_once(document, expected):
    (fault,) = faults(document)
    assert expected in fault


@pytest.mark.parametrize(
    "document",
    [
        leaving(gate(), "approved"),
        leaving(external(), "changes_requested"),
        leaving(external(deadline_seconds=1), "rejected"),
        leaving(gate(rejection_outcomes=["no"], deadline_seconds=1, on_timeout="auto_reject"), "rejected"),
        leaving(gate(stages=[STAGE | {"deadline_seconds": 1}], on_timeout="auto_reject"), "timed_out"),
        flow([A, B], [edge("a", "a", "failed", 1), edge("a", "b", "exhausted")]),
        flow([gate(prompt="{$run_id} {$idempotency_key} {{$secret.A}}")]),
        flow([gate(), tool("approval_review", "x", output_key="result")]),
        flow([gate(subject_type="a", subject_binding={"sha": {"from_state": "sha"}})]),
        flow([gate(subject_type="a", human_only=False, deadline_seconds=1, on_timeout="auto_approve")]),
        flow([gate(deadline_seconds="20800h")], calendar=UTC),
    ],
)
def test_unusual_but_valid_documents_are_accepted(document):
    assert check(document).warnings == []


def test_a_malformed_field_neither_hides_other_faults_nor_causes_false_ones():
    misspelt = gate(prompt=SECRET, alowed_outcomes=["ship"])
    edges = [edge("review", "odd", "ship"), edge("odd", "a"), edge("a", "nowhere"), edge("a", "odd", "perhaps")]
    paths = [fault.partition(":")[0] for fault in faults(flow([misspelt, node("odd", "teleport"), A, 5], edges))]
    assert sorted(paths) == [
        *["edges[2].target", "edges[3]", "edges[3].outcome"],
        *["nodes[0].config.alowed_outcomes", "nodes[0].config.prompt", "nodes[1].type", "nodes[3]"],
    ]


def test_faults_are_bounded():
    assert len(faults(flow([A], [edge("a", f"n{index}") for index in range(5000)]))) == MOST_FAULTS
    junk = [gate(f"g{index}", approvers=[{}] * 1000) for index in range(2000)]
    assert faults(flow(junk)) == [": more than 50,000 values are wrong; is this a workflow?"]


def test_the_longest_duration_on_a_calendar():
    assert check(flow([gate(deadline_seconds="20800h")], calendar=UTC)).warnings == []


def test_the_limit_on_a_nodes_settings():
    room = limits.SETTINGS - len(["id", "type", "config", "prompt", "show"])
    check(flow([gate(show=["a"] * room)]))
    assert "nodes[0]: it has more than the limit of 100,000" in faults(flow([gate(show=["a"] * (room + 1))]))[0]
    assert "limit of 100,000" in faults(flow([gate(subject_binding={"params": [1] * limits.SETTINGS})]))[0]
    assert "limit of 100,000" in faults(flow([A], visible_to=[1] * limits.SETTINGS))[0]


def test_checking_all_nodes_has_one_time_limit(monkeypatch):
    monkeypatch.setattr("orchestrator.definition.checks.node_faults.PROCESSOR_SECONDS", 0.01)
    gates = [gate(f"g{index}", form={"title": str(index), "allOf": [{}] * 100}) for index in range(100)]
    assert faults(flow(gates)) == [
        "nodes: checking them takes longer than the limit of 0.01 seconds; use fewer or smaller schemas"
    ]


def test_params_and_schemas_do_not_count_towards_the_limit_on_settings():
    data = {"const": [1] * limits.SETTINGS}
    nodes = [
        put("a", **data),
        gate(form=data, rejection_form=data),
        node("task", "celery_task", task="t", queue="q", args=[data], kwargs=data),
        node("ask", "agent", model="m", prompt="p", output_schema=data),
    ]
    assert len(check(flow(nodes, defaults=data, input_schema=data)).workflow.nodes) == 4


def test_the_limits_on_nodes_and_edges():
    ids = [f"n{index}" for index in range(limits.NODES)]
    edges = [edge(*pair) for step in range(1, 7) for pair in zip(ids, ids[step:], strict=False)][: limits.EDGES - 1]
    nodes = [node(each, "trigger") for each in ids[:-1]] + [gate(ids[-1], subject_binding=bound_to("n0"))]
    edges.append(edge(ids[-1], "n0", "rejected", 1))
    assert len(check(flow(nodes, edges)).workflow.edges) == limits.EDGES
    assert "limit is 20,000" in faults(flow([*nodes, A]))[0]
    assert "limit is 100,000" in faults(flow(nodes, [*edges, *line("n0", "n9")]))[0]


def test_the_limits_on_nesting_and_names():
    def nested(levels):
        return flow([A], defaults={"deep": json.loads("[" * (levels - 2) + "]" * (levels - 2))})

    check(nested(limits.NESTING))
    assert "64 levels" in faults(nested(limits.NESTING + 1))[0]
    check(flow([put("x" * limits.NAME_CHARACTERS)]))
    assert "200 characters" in faults(flow([put("x" * (limits.NAME_CHARACTERS + 1))]))[0]


def places(part):
    for key in part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ():
        yield part, key
        yield from places(part[key])


JUNK = [None, True, -1, 1.5, 10**400, "", "a", "fetch", "tool", "#", SECRET, [], [None], [[]], {}, {"type": {}}]
CHANGES = st.tuples(st.integers(0, 999), st.sampled_from(["replace", "remove", "rename"]), st.sampled_from(JUNK))


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(CHANGES, min_size=1, max_size=4))
def test_a_mangled_document_is_refused_or_can_be_stored(changes):
    document = copy.deepcopy(EVERYTHING)
    for place, change, junk in changes:
        found = list(places(document))
        part, key = found[place % len(found)]
        if change == "replace":
            part[key] = copy.deepcopy(junk)
        elif change == "rename" and isinstance(part, dict):
            part[str(junk)] = part.pop(key)
        else:
            del part[key]
    try:
        workflow = check(document).workflow
    except InvalidWorkflow as error:
        assert error.details
    else:
        assert check(workflow.model_dump(mode="json")).workflow == workflow
