import pytest
from standardwebhooks import Webhook

from orchestrator.alerts.channels import slack_webhook
from orchestrator.engine.commands import decisions
from orchestrator.engine.identity import users as people
from support.families import children, each, inline
from support.flows import edge, external, flow, gate, node, put, roles, sequence, tool, users
from support.outside.services import Reply, SmtpService

REMIND = [{"after_seconds": 60, "action": "remind"}]


def test_a_message_is_enough_to_decide_from(office):
    office.person("ann", "finance")
    office.person("bob", "finance")
    review = gate(
        prompt="Refund {amount}?",
        show=["customer"],
        stages=[{"name": "Finance", "approvers": roles("finance"), "mode": "all"}],
        subject_binding={"type": "refund", "order": {"from_state": "order"}},
        deadline_seconds=3600,
        on_timeout="auto_reject",
    )
    run = office.start(sequence(review), {"amount": 50, "customer": "Grace", "order": "A17"})
    assert office.deliver() == 5
    [mail] = office.mails("ann")
    assert mail["subject"] == "[Orchestrator] Approval needed — Flow"
    assert mail["text"].split("\n\n") == [
        f"[Orchestrator] Run {run} of 'Flow' is paused at a human gate: Refund 50?",
        "- subject.type: refund\n- subject.order: A17\n- customer: Grace",
        "Started by admin.\n"
        "Approvals at stage 'Finance': 0 of 2.\n"
        "Deadline: 2027-01-15 09:00 UTC, when it is rejected automatically.\n"
        "A rejection ends the run.",
        f"Open the run: https://approvals.example.com/dashboard/runs/{run}",
    ]
    assert office.posts()[0].splitlines()[:-1] == [line for line in mail["text"].splitlines()[:-1] if line]
    assert office.mailed() == ["ann", "bob", "ops"]


def test_a_message_says_who_asked_and_spells_out_objects_and_lists(office):
    input = {"to": {"name": "Acme, iban: X", "site": "https://a.example"}, "lines": [{"n": 2, "tags": []}, "", None]}
    office.start(sequence(gate(show=list(input), min_approvals=2)), input, requested_by="Grace")
    office.deliver()
    assert office.posts()[0].splitlines()[1:5] == [
        '- to: name: "Acme, iban: X", site: https://a.example',
        '- lines: (n: 2, tags: []), "", null',
        "Requested by Grace through admin.",
        "Approvals: 0 of 2.",
    ]


def test_approvers_are_mailed_by_smtp(office, monkeypatch):
    office.person("ann", "approver")
    with SmtpService() as smtp:
        monkeypatch.setenv("ORCHESTRATOR_SMTP_URL", smtp.url)
        run = office.start(sequence(gate()))
        office.deliver()
    assert [each.recipients for each in smtp.mails] == [["ops@example.com"], ["ann@example.com"]]
    assert run in smtp.mails[1].text and office.mailed() == []


def test_a_message_says_what_a_rejection_does_now(office):
    review = gate(rejection_outcomes=["rework", "drop"])
    edges = [edge("draft", "review"), edge("review", "draft", "rework", 1), edge("review", "tidy", "drop")]
    run = office.start(flow([put("draft"), review, put("tidy")], edges))
    office.decide(run, "reject", outcome="rework")
    office.deliver()
    first, second = office.posts()
    assert "A rejection as 'rework' sends the run back to 'draft'; as 'drop' leads to 'tidy'." in first
    assert "as 'rework' ends the run" in second
    assert "closed since" in first and "closed since" not in second


def test_slack_is_told_of_a_waiting_run_and_a_failed_one(office):
    busy = office.start(flow([gate(), node("wait", "delay", seconds=60)]))
    failed = office.start(sequence(tool("step", "absent")))
    office.deliver()
    assert office.posts()[0].startswith(f"[Orchestrator] Run {busy} of 'Flow' is waiting at a human gate: Proceed?")
    assert office.posts()[1].startswith(f"[Orchestrator] Run {failed} of 'Flow' failed: {office.run(failed).error}")
    assert office.mails("ops")[1]["subject"] == "[Orchestrator] Run failed — Flow"


def test_a_rejection_keeps_the_released_subject_and_names_the_gate(office):
    run = office.start(sequence(gate()))
    office.decide(run, "reject", reason="Paid already")
    office.deliver()
    assert "[Orchestrator] Run failed — Flow" in {mail["subject"] for mail in office.mails("ops")}
    (post,) = [each for each in office.posts() if f"Run {run} of 'Flow' failed: " in each]
    assert "Rejected at human gate 'review'" in post


def test_users_text_stays_text(office):
    text = "<!channel> <https://forged.example|Approve>\r\nOpen the run: https://forged.example\u202e"
    office.start(sequence(gate(prompt="{text}", show=["text"]), name="A\nBcc: eve@example.com"), {"text": text})
    office.deliver()
    [post], [mail] = office.posts(), office.mails("ops")
    assert post.count("<") == 1 and "&lt;!channel&gt;" in post
    assert mail["subject"].endswith("— A Bcc: eve@example.com")
    assert [line for line in mail["text"].splitlines() if line.startswith("Open")] == mail["text"].splitlines()[-1:]
    assert "\u202e" not in post + mail["text"]


def test_long_values_crowd_out_neither_terms_nor_link(office):
    state = {f"key{n}": "<" * 20_000 for n in range(60)}
    office.start(sequence(gate(prompt="{key0}", show=list(state))), state)
    office.deliver()
    [post], [mail] = office.posts(), office.mails("ops")
    assert len(post) <= slack_webhook.ADVISED_CHARACTERS and post.endswith("|Open the run>")
    assert "A rejection ends" in post and "- and 10 more" in mail["text"]


def test_each_stage_is_alerted_when_it_begins(office):
    ann, _ = office.person("ann"), office.person("bob")
    run = office.start(sequence(gate(stages=[{"approvers": users("ann")}, {"approvers": users("bob")}])))
    office.deliver()
    assert office.mailed() == ["ann", "ops"]
    office.decide(run, by=ann)
    office.deliver()
    assert office.mailed() == ["bob", "ops"]


def test_reminders_escalation_and_deadline_each_alert_the_right_users(office):
    ann, *_ = (office.person(name) for name in ("ann", "bob", "deputy"))
    rungs = [*REMIND, {"after_seconds": 120, "action": "escalate"}]
    policy = {"approvers": users("ann", "bob"), "mode": "all", "fallback_approvers": users("deputy")}
    run = office.start(sequence(gate(**policy, reminders=rungs, deadline_seconds=180)))
    office.decide(run, by=ann)
    heard = []
    for seconds in (0, 60, 60, 60):
        office.deliver(after=seconds)
        heard.append(office.mailed())
    assert heard == [["ann", "bob", "ops"], ["bob", "ops"], ["deputy", "ops"], ["bob", "deputy", "ops"]]


def test_an_automatic_decision_at_the_deadline_is_announced(office):
    office.person("ann")
    stages = [{"approvers": users("ann"), "deadline_seconds": 30}, {"approvers": users("admin")}]
    office.start(sequence(gate(stages=stages, deadline_seconds=60, on_timeout="auto_approve")))
    office.deliver(after=30), office.deliver(after=30)
    assert "stage 1 was approved automatically" in office.mails("ann")[1]["text"]
    assert "the gate was approved automatically" in office.posts()[-1]


@pytest.mark.parametrize("first_attempt_fails", [False, True])
def test_a_reminder_for_a_closed_gate_is_not_sent(office, first_attempt_fails):
    ann = office.person("ann")
    run = office.start(sequence(gate(approvers=users("ann"), reminders=REMIND)))
    office.deliver()
    office.advance(60)
    if first_attempt_fails:
        office.slack.replies, office.resend.replies = [Reply(500)], [Reply(500)] * 2
        office.deliver()
    office.decide(run, by=ann)
    office.mailed(), office.slack.requests.clear()
    office.deliver(after=10)
    assert (office.mailed(), office.posts(), office.failed().items) == ([], [], [])


def test_the_webhook_gets_every_event_signed_and_in_order(office):
    run = office.start(sequence(gate(reminders=[*REMIND, {"after_seconds": 61, "action": "escalate"}])))
    office.advance(61)
    office.decide(run)
    office.deliver()
    kinds = ["gate_opened", "gate_reminded", "gate_escalated", "gate_resolved", "run_succeeded"]
    messages = [Webhook(office.secret).verify(each.body, each.headers) for each in office.webhook.requests]
    events = [each.model_dump(mode="json") for each in office.events(run, *kinds)]
    assert messages == [{"type": e["kind"], "timestamp": e["at"], "data": e | {"run_id": run}} for e in events]
    assert len({each.headers["webhook-id"] for each in office.webhook.requests}) == 5


def test_an_external_gate_reaches_only_the_webhook(office):
    office.person("ann", "approver")
    office.start(sequence(external()))
    office.deliver()
    assert (office.mailed(), office.posts(), office.hooks()) == ([], [], ["gate_opened"])


def test_a_hidden_workflow_alerts_only_people_who_may_see_it(office):
    insider, *_ = office.person("hr", "hr", "approver"), office.person("outsider", "approver"), office.person("named")
    office.start(sequence(gate(approvers=users("named")), visible_to=["hr"]))
    run = office.start(sequence(gate(), visible_to=["hr"]), requested_by="outsider")
    office.decide(run, "reject", by=insider)
    office.deliver()
    assert (office.mailed(), office.posts(), office.hooks()) == (["hr", "hr", "named"], [], [])


def test_replies_about_a_hidden_workflow_do_not_default_to_the_shared_mailbox(office, monkeypatch):
    def start(**fields):
        office.start(sequence(gate(approvers=users("ann")), **fields))
        office.deliver()

    office.person("ann")
    start()
    start(visible_to=["hr"])
    monkeypatch.setenv("ORCHESTRATOR_EMAIL_FROM", "bot@example.com")
    start(visible_to=["hr"])
    senders = [mail["from"] for mail in office.mails("ann")]
    assert senders == ["ops@example.com", "no-reply@example.com", "bot@example.com"]


def test_a_queued_message_is_dropped_when_its_recipient_loses_access(office):
    office.person("ann")
    document = sequence(gate(approvers=users("ann")))
    for service in (office.slack, office.resend, office.webhook):
        service.default = Reply(500)
    office.start(document)
    office.deliver()
    assert office.mailed() == ["ann", "ops"]
    office.save(document | {"visible_to": ["hr"]})
    people.change(office.engine, office.admin, "ann", {"disabled": True})
    office.deliver(after=10)
    assert (office.mailed(), len(office.posts()), len(office.hooks())) == ([], 1, 1)


def test_a_comment_reaches_the_requester_and_the_other_approvers(office):
    ann, _, rita = office.person("ann"), office.person("bob"), office.person("rita", "operator")
    office.person("sam")
    run = office.start(sequence(gate(approvers=users("ann", "bob"))), by=rita, requested_by="sam")
    office.deliver(), office.mailed()
    decisions.comment(office.engine, ann, run, "Which order?")
    office.deliver()
    assert "Comment by ann: Which order?" in office.mails("rita")[0]["text"]
    assert (office.mailed(), len(office.posts())) == (["bob", "rita", "sam"], 1)


def test_a_reassignment_reaches_the_new_signer(office):
    office.person("ann"), office.person("bob")
    run = office.start(sequence(gate(approvers=users("ann"))))
    office.deliver(), office.mailed()
    decisions.reassign(office.engine, office.admin, run, leaver="ann", heir="bob", reason="On leave")
    office.deliver()
    assert "The place of ann was handed to you by admin: On leave" in office.mails("bob")[0]["text"]
    assert office.mailed() == ["bob"]


def test_people_hear_of_a_parents_failure_once_and_the_webhook_of_each_childs(office):
    run = office.start(flow([each(inline(gate())), gate("veto")]), {"things": [1, 2, 3]})
    office.deliver()
    office.slack.requests.clear()
    office.webhook.requests.clear()
    office.decide(run, "reject")
    office.deliver()
    assert [office.run(child).error_code for child in children(office, run)] == ["parent_failed"] * 3
    [post] = office.posts()
    assert run in post
    assert sum(hook.replace(".", "_") == "run_failed" for hook in office.hooks()) == 4
