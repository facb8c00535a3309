"""`orchestrator.testing` itself."""

from datetime import UTC, datetime, timedelta

import pytest

from orchestrator import Context, PermanentError
from orchestrator.engine.commands import decisions
from orchestrator.engine.identity import delegations
from orchestrator.errors import Conflict, Forbidden, InvalidRequest, InvalidWorkflow, NotFound, OrchestratorError
from orchestrator.models import Run
from orchestrator.testing import Sandbox
from support.flows import edge, external, flow, gate, line, node, put, roles, sequence, tool, users

PEOPLE = {"ann": ["finance"], "bob": ["approver"], "vic": ["viewer"], "opal": ["operator"], "dee": [], "eve": []}


def outcome(command, *args, **options):
    try:
        command(*args, **options)
    except OrchestratorError as error:
        return error.code
    return "accepted"


@pytest.mark.parametrize("visible_to", [None, ["board"]])
@pytest.mark.parametrize("policy", [{}, {"approvers": roles("finance") + users("vic")}])
def test_it_refuses_whom_a_server_refuses_and_gives_the_same_run(bench, policy, visible_to):
    review = gate(deadline_seconds="1h", **policy)
    nodes = [put("look", n="{amount}"), review, put("side", x=1), node("join", "merge"), put("pay", paid="{n}")]
    document = flow(nodes, [*line("look", "review", "join", "pay"), edge("side", "join")], visible_to=visible_to)
    callers = {name: bench.user(name, *granted) for name, granted in PEOPLE.items()} | {"admin": bench.admin}
    delegations.add(bench.engine, callers["ann"], "dee", ends_at=bench.now + 10**6)
    outcomes = set()
    for name, caller in callers.items():
        sandbox = Sandbox(document, now=datetime.fromtimestamp(bench.now, UTC))
        for each in callers.values():
            sandbox.add_user(each.user.name, *each.user.roles)
        sandbox.delegate("ann", "dee", until="1d")
        assert outcome(sandbox.start, {"amount": 5}, by=name) == outcome(bench.start, document, by=caller)
        run = bench.start(document, {"amount": 5})
        sandbox.start({"amount": 5}, by="admin")
        bench.advance(3_600), sandbox.advance("1h")
        outcomes.add(served := outcome(bench.decide, run, by=caller))
        assert outcome(sandbox.approve, name) == served
        assert Run.model_validate_json(sandbox.run.model_dump_json().replace(sandbox.run.id, run)) == bench.run(run)
        assert [event.kind for event in sandbox.events()] == [event.kind for event in bench.events(run)]
    assert {"accepted", "not_found"} <= outcomes


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (tool("call", "http_request", {"url": "http://127.0.0.1:9/"}), "http_request"),
        (tool("call", "slack_message", {"text": "Hi"}), "slack_message"),
        (tool("call", "mine"), "mine"),
        (node("call", "agent", model="test", prompt="Hi"), "call"),
        (node("call", "celery_task", task="shop.ship", queue="shop"), "shop.ship"),
    ],
)
def test_nothing_with_outside_effects_runs_unless_stubbed(step, name):
    sandbox = Sandbox(sequence(step, put("handled"), edges=[edge("call", "handled", "failed")]))
    with pytest.raises(AssertionError, match=f'stub\\("{name}"'):
        sandbox.start()
    calls = sandbox.stub(name, {"done": True})
    assert (sandbox.advance(0).output, len(calls)) == ({"done": True}, 1)


def test_a_function_is_called_as_a_tool_is():
    async def charge(amount: int, token: str, context: Context):
        return {"charged": (amount, token, context.attempt)}

    steps = [
        tool("first", "charge", {"amount": "5", "token": "{$secret.TOKEN}"}),
        tool("second", "charge"),
        node("ship", "celery_task", task="shop.ship", queue="shop", args=[1], kwargs={"fast": True}),
    ]
    sandbox = Sandbox(sequence(*steps))
    sandbox.stub("second", "its own")
    sandbox.stub("charge", charge)
    sandbox.stub("shop.ship", lambda count, fast: [count, fast])
    assert sandbox.start().output == {"charged": [5, "<secret.TOKEN>", 1], "second": "its own", "ship": [1, True]}


@pytest.mark.parametrize(
    ("result", "attempts", "error"),
    [
        (TimeoutError, 3, "TimeoutError"),
        (PermanentError("No such card"), 1, "No such card"),
        ({"tags": {"a"}}, 1, "not JSON"),
        (lambda missing: None, 1, "Bad params"),
    ],
)
def test_a_stub_fails_as_a_tool_does(result, attempts, error):
    sandbox = Sandbox(sequence(tool("pay", "pay", retry={"max_attempts": 3})))
    sandbox.stub("pay", result)
    sandbox.start()
    run = sandbox.advance(timedelta(minutes=1))
    assert (run.status, run.steps[0].attempts) == ("failed", attempts) and error in run.error
    sandbox.stub("pay", "fine")
    assert sandbox.resume().output == {"pay": "fine"}


def test_a_stub_hides_neither_bad_params_nor_a_failed_assertion():
    sandbox = Sandbox(sequence(tool("tell", "slack_message", {"txet": "Hi"})))
    assert sandbox.stub("slack_message") == [] and "did you mean 'text'" in sandbox.start().error
    assert sandbox.repair(node_id="tell", output={"told": True}).output == {"told": True}

    def fussy():
        raise AssertionError("Not like that")

    sandbox = Sandbox(sequence(tool("pay", "pay")))
    sandbox.stub("pay", fussy)
    with pytest.raises(AssertionError, match="Not like that"):
        sandbox.start()


def test_neither_the_test_nor_a_stub_can_change_the_state_from_outside():
    sandbox, items = Sandbox(sequence(tool("eat", "eat", {"items": "{items}"}), gate())), [1]
    calls = sandbox.stub("eat", lambda items: items.clear())
    sandbox.start({"items": items}).state["items"].append(2)
    items.append(3)
    assert (sandbox.run.state, calls) == ({"items": [1]}, [{"items": [1]}])


def test_timers_that_timers_start_fire_at_their_own_times_in_every_run():
    passing = {"approvers": users("ann"), "deadline_seconds": "1h", "on_timeout": "auto_approve"}
    sandbox = Sandbox(sequence(node("wait", "delay", seconds="30m"), gate(stages=[passing, passing])))
    first = sandbox.start()
    sandbox.advance(60), sandbox.start()
    assert sandbox.advance(datetime(2027, 1, 5)).finished_at == datetime(2027, 1, 4, 11, 31, tzinfo=UTC)
    assert sandbox.select(first).finished_at == datetime(2027, 1, 4, 11, 30, tzinfo=UTC)
    assert sandbox.now == datetime(2027, 1, 5, tzinfo=UTC)


def test_a_refusal_changes_nothing():
    sandbox = Sandbox(
        flow([external(), gate(form={"type": "object", "required": ["note"], "properties": {"note": {}}})])
    )
    sandbox.add_user("root", "admin"), sandbox.add_user("bob", "approver")
    before = sandbox.start()
    for error, refused in [
        (InvalidRequest, lambda: sandbox.approve("bob")),
        (InvalidRequest, lambda: sandbox.approve("bob", {"note": {1, 2}})),
        (InvalidRequest, lambda: sandbox.report("green")),
        (Forbidden, lambda: sandbox.waive("bob", node_id="ci")),
        (Forbidden, lambda: sandbox.cancel(by="bob")),
        (Conflict, sandbox.resume),
    ]:
        with pytest.raises(error):
            refused()
        assert sandbox.run == before
    assert sandbox.waive("root", node_id="ci").checkpoint.queue == ["review"]
    assert sandbox.cancel().status == "cancelled"


def test_slips_in_a_test_are_not_taken_for_refusals(tmp_path):
    sandbox = Sandbox(sequence(gate(approvers=users("ann")), tool("pay", "transfer")))
    sandbox.add_user("ann", email="ann@example.com"), sandbox.add_user("dee")
    with pytest.raises(ValueError, match="call start"):
        sandbox.approve("ann")
    sandbox.start()
    for message, slip in [
        ("no user 'anne'", lambda: sandbox.approve("anne")),
        ("did you mean 'transfer'", lambda: sandbox.stub("tranfser")),
        ("not a duration", lambda: sandbox.advance("4 hours")),
        ("cannot go back", lambda: sandbox.advance(timedelta(seconds=-1))),
    ]:
        with pytest.raises(ValueError, match=message):
            slip()
    with pytest.raises(Conflict):
        sandbox.add_user("other", aliases=["Ann@example.com"])
    sandbox.delegate("ann", "dee", until="1h")
    sandbox.advance("1h")
    with pytest.raises(NotFound):
        sandbox.approve("dee")
    with pytest.raises(InvalidWorkflow, match="cannot be read"):
        Sandbox(tmp_path / "missing.yaml")


@pytest.mark.parametrize(("requested_by", "expected"), [("vic", "accepted"), ("bob", "forbidden")])
def test_a_viewer_may_comment_only_on_their_own_request_as_on_a_server(bench, requested_by, expected):
    document, sandbox = sequence(gate()), Sandbox(sequence(gate()))
    sandbox.add_user("vic", "viewer")
    sandbox.start(requested_by=requested_by)
    run, vic = bench.start(document, requested_by=requested_by), bench.user("vic", "viewer")
    assert outcome(decisions.comment, bench.engine, vic, run, "Any news?") == expected
    assert outcome(sandbox.comment, "vic", "Any news?") == expected
