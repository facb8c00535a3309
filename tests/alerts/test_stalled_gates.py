"""Beat finds the gates that a change of users left short, and admins hear of those that stall."""

from orchestrator.beat import recounts
from orchestrator.engine.commands import decisions
from orchestrator.engine.identity import users
from orchestrator.store.gates import recounts as stored_recounts
from support.flows import gate, roles, sequence
from support.flows import users as named


def change(bench, name, **fields):
    users.change(bench.engine, bench.admin, name, fields)
    bench.advance(1)


def stalled(client, wanted="true"):
    return [each["run_id"] for each in client.get("/api/approvals", params={"stalled": wanted}).json()["items"]]


def test_a_leavers_gates_go_to_the_fallback_or_stall(bench, rest):
    bench.user("leaver", "legal")
    boss, client = bench.user("boss"), rest()
    covered = bench.start(sequence(gate(approvers=roles("legal"), fallback_approvers=named("boss")), id="covered"))
    alone = bench.start(sequence(gate(approvers=named("leaver")), id="alone"))
    assert stalled(client) == []
    change(bench, "leaver", disabled=True)
    assert (stalled(client), stalled(client, "false")) == ([alone], [covered])
    assert "orchestrator_stalled_gates 1.0" in client.get("/metrics").text
    assert bench.decide(covered, by=boss).record.closed_gate
    decisions.reassign(bench.engine, bench.admin, alone, leaver="leaver", heir="boss", reason="Left")
    assert stalled(client) == []
    change(bench, "boss", roles=["viewer"])
    assert stalled(client) == [alone]


def test_a_mistyped_approver_is_mended_by_an_alias(bench):
    bench.user("ann")
    run = bench.start(sequence(gate(approvers=named("anne"))))
    assert bench.run(run).pending_gate.stalled
    change(bench, "ann", aliases=["anne"])
    assert not bench.run(run).pending_gate.stalled


def test_more_gates_than_one_batch_are_all_counted_and_the_work_then_ends(bench, monkeypatch):
    monkeypatch.setattr(recounts, "_BATCH", 2)
    bench.user("ann", "legal")
    flow = bench.save(sequence(gate(approvers=roles("legal"))))
    runs = [bench.start(flow) for _ in range(5)]
    change(bench, "ann", roles=[])
    assert all(bench.run(run).pending_gate.stalled for run in runs)
    bench.advance(recounts.SECOND_PASS_SECONDS)
    with bench.engine.database.connect() as connection:
        assert stored_recounts.next_due(connection, bench.now + 10**6) is None


def test_admins_get_one_alert(office):
    office.person("root", "admin"), office.person("ann"), office.person("bob")
    run = office.start(sequence(gate(approvers=named("ann", "bob"), mode="all")))
    office.deliver(), office.mailed()
    change(office, "bob", disabled=True)
    office.deliver()
    [mail] = office.mails("root")
    assert f"Run {run} of" in mail["text"] and "It needs 2 more approvals, but only ann can sign." in mail["text"]
    assert office.mailed() == ["ops", "root"]
    office.person("cat")
    office.deliver(after=recounts.SECOND_PASS_SECONDS)
    assert office.mailed() == []
