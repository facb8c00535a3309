import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from orchestrator import Client, errors
from orchestrator_client import transport
from support.flows import condition, external, flow, gate, node, put, sequence, users
from support.outside.services import HttpService, Reply
from support.servers.processes import free_port


@pytest.fixture
def client(dev):
    with Client(dev.url) as client:
        yield client


@pytest.fixture
def relay(dev):
    """A proxy in front of the server. With `lose` in its replies, a request arrives and its answer is lost."""

    def forward(request):
        headers = {name: value for name, value in request.headers.items() if name == "idempotency-key"}
        response = dev.http.request(request.method, request.path, content=request.body, headers=headers)
        return Reply(response.status_code, response.content, {"Content-Type": response.headers["Content-Type"]})

    with HttpService(forward) as service:
        service.lose = lambda request: forward(request) and Reply(502, "Bad gateway")
        yield service


def paused(client, workflow_id, input=None):
    return client.wait(client.start(workflow_id, input).id)


def test_importing_the_package_loads_no_http_client():
    script = (
        "import sys, orchestrator.cli.main; print({'httpx2', 'pydantic', 'sqlalchemy', 'celery'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_run_from_start_to_end(client, name):
    document = sequence(gate(prompt="Pay {amount}?"), put("pay", paid="{amount}"), id=name)
    assert client.save_workflow(document).created
    assert client.workflow(name).definition == document
    assert name in [each.id for each in client.workflows()]
    run = paused(client, name, {"amount": 5})
    assert run.pending_gate.prompt == "Pay 5?"
    assert run.pending_gate in [each.gate for each in client.approvals(mine=True)]
    client.comment(run.id, "Is five enough?")
    assert not client.approve(run.id, {"amount": 6}, activation_id=run.pending_gate.activation_id).idempotent
    assert client.wait(run.id).output["paid"] == 6
    assert list(client.watch(run.id)) == list(client.events(run.id))
    assert [each.actor for each in client.audit(since=run.created_at) if each.kind == "gate_commented"] == ["local"]


def test_a_rejected_run_is_resumed_cancelled_and_erased(client, save, name):
    run = paused(client, save(sequence(gate())))
    assert client.reject(run.id, reason="Too dear").error_code == "rejected"
    assert [each.reason for each in client.decisions(workflow_id=name)] == ["Too dear"]
    assert b"Too dear" in b"".join(client.decisions_csv(workflow_id=name))
    assert client.resume(run.id).status == "paused"
    assert client.cancel(run.id, "No longer wanted").status == "cancelled"
    assert client.erase(run.id).decisions_kept == 1
    with pytest.raises(errors.NotFound):
        client.get(run.id)


def test_a_failed_run_is_repaired(client, save):
    run = client.wait(client.start(save(sequence(condition("check", "missing")))).id)
    assert client.wait(client.repair(run.id, "It was left out", state={"missing": 1}).id).status == "success"


def test_a_machine_reports(client, dev, save, name):
    binding = {"type": "commit", "sha": {"from_state": "sha"}}
    run = paused(client, save(sequence(external(subject_binding=binding))), {"sha": name})
    ci = Client(dev.url, dev.add_user(name, "adapter"))
    assert ci.report("ci", run.pending_gate.subject, "passed", source="ci") == [run.id]


def test_people_keys_and_their_stand_ins(client, dev, save, name):
    away, heir, delegate = (client.add_user(f"{name} {each}#?%").name for each in "abc")
    assert client.change_user(away, roles=["finance"]) in client.users()
    run = paused(client, save(sequence(gate(approvers=users(away)))))
    assert client.reassign(run.id, away, heir, "Left").pending_gate.eligible == [heir]
    run = paused(client, save(sequence(gate(approvers=users(heir)))))
    delegation = client.add_delegation(delegate, datetime.now(UTC) + timedelta(days=1), user=heir)
    assert list(client.delegations(heir)) == [delegation]
    key = client.create_key(delegate)
    assert Client(dev.url, key.token).approve(run.id, on_behalf_of=heir).status == "success"
    client.end_delegation(delegation.id)
    client.revoke_key(key.id)
    assert list(client.delegations(heir)) == list(client.keys(delegate)) == []


def test_operations(client):
    assert client.ready()
    assert "# TYPE orchestrator_" in client.metrics()
    assert list(client.failed_alerts()) == list(client.dead_letters()) == []
    with pytest.raises(errors.NotFound, match="alert"):
        client.retry_alert("nothing")


def test_removing_dead_letters_sends_the_time():
    with HttpService(lambda _: Reply(204, "")) as service, Client(service.url) as client:
        client.remove_dead_letters(datetime(2027, 3, 1, tzinfo=UTC))
        (request,) = service.requests
    assert (request.method, request.path) == ("DELETE", "/api/dead-letters?until=2027-03-01T00%3A00%3A00%2B00%3A00")


def test_lists_page_by_themselves(client, save, monkeypatch):
    monkeypatch.setattr(transport, "_PAGE_SIZE", 2)
    workflow_id = save(sequence(gate()))
    newest_first = [client.start(workflow_id).id for _ in range(5)][::-1]
    assert [run.id for run in client.runs(workflow_id=workflow_id)] == newest_first
    assert [run.id for run in client.runs(workflow_id=workflow_id, limit=3)] == newest_first[:3]


def test_waiting_can_time_out(client, save):
    run = client.start(save(sequence(node("rest", "delay", seconds="1d"))))
    with pytest.raises(TimeoutError, match="still running"):
        client.wait(run.id, timeout=0.05)


def test_refusals_are_our_errors_with_their_details(client):
    with pytest.raises(errors.InvalidWorkflow) as caught:
        client.save_workflow(flow([put("a")], nmae="x"))
    assert caught.value.details[0]["path"] == "nmae"


@pytest.mark.parametrize("value", [float("nan"), "\ud800", {1, 2}, datetime(2027, 1, 1)], ids=ascii)
def test_input_that_is_not_json_is_refused_by_name(client, value):
    with pytest.raises(errors.InvalidRequest, match=r"input\.odd"):
        client.start("any", {"odd": value})


@pytest.mark.parametrize("run_id", ["", "..", "../users", "?status=paused", "#", "\ud800"], ids=ascii)
def test_an_id_cannot_lead_to_another_route(client, run_id):
    with pytest.raises(errors.NotFound):
        client.get(run_id)


def test_the_environment_gives_the_defaults(dev, name, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_URL", f"{dev.url}/")
    monkeypatch.setenv("ORCHESTRATOR_API_KEY", f"{dev.add_user(name, 'viewer')}\r\n")
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(errors.Forbidden, match=name):
        list(Client().users())


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://127.0.0.1", "http://", "http://127.0.0.1:99999", "http://a:secret@127.0.0.1"]
)
def test_a_bad_address_is_named(url):
    with pytest.raises(errors.SetupError, match="ORCHESTRATOR_URL") as caught:
        Client(url)
    assert "secret" not in caught.value.message


def test_a_server_that_is_down():
    client = Client(f"http://127.0.0.1:{free_port()}", retries=0)
    assert not client.ready()
    with pytest.raises(errors.Unavailable, match="No server answers"):
        next(client.watch("any"))


@pytest.mark.parametrize(
    "reply", [Reply(200, "<html>"), Reply(404, "Not here"), Reply(302, {"error": "moved"})], ids=str
)
def test_another_kind_of_server(reply):
    with HttpService(reply) as other, pytest.raises(errors.SetupError, match="does not answer as Orchestrator"):
        Client(other.url).get("any")


class TestLostAnswers:
    def test_a_start_is_repeated_and_makes_one_run(self, client, relay, save, name):
        relay.replies = [relay.lose]
        run = Client(relay.url).start(save(sequence(gate())))
        assert [each.id for each in client.runs(workflow_id=name)] == [run.id]
        assert len(relay.requests) == 2

    def test_a_decision_is_repeated_and_passes_one_gate(self, client, relay, save):
        run = paused(client, save(sequence(gate("first"), gate("second"))))
        relay.replies = [relay.lose]
        decided = Client(relay.url).approve(run.id)
        assert (decided.idempotent, decided.pending_gate.node_id) == (True, "second")

    def test_what_is_unsafe_to_repeat_is_sent_once(self, client, relay, name):
        client.add_user(name)
        relay.replies = [relay.lose]
        with pytest.raises(errors.Unavailable):
            Client(relay.url).create_key(name)
        assert len(list(client.keys(name))) == 1
