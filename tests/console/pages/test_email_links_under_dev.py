import re

from support.filling import filled
from support.flows import gate, put, sequence, users
from support.outside.services import SmtpService
from support.outside.slack import SECRET, TOKEN, Slack, buttons, words
from support.servers.processes import Dev
from support.waiting import wait_until


def test_one_stage_by_email_and_one_in_slack_with_no_secret_in_the_log(tmp_path):
    with SmtpService() as smtp, Slack() as slack:
        email = {"ORCHESTRATOR_SMTP_URL": smtp.url, "ORCHESTRATOR_EMAIL_FROM": "bot@example.com"}
        with Dev(tmp_path, env=email | slack.env | {"ORCHESTRATOR_LOG_LEVEL": "debug"}) as dev:
            slack.http = dev.http
            dev.add_user("ann", email="ann@example.com"), dev.add_user("bob", aliases=["UBOB@slack"])
            stages = [{"approvers": users("ann")}, {"approvers": users("bob")}]
            run = dev.run(sequence(gate(stages=stages), put("pay")))
            link = re.search(r"Approve or reject: (\S+)", smtp.wait("ann@example.com").text)[1]
            assert dev.http.post(link, data=filled(dev.http.get(link).text) | {"verdict": "approve"}).is_success
            [message] = wait_until(lambda: slack.messages)
            slack.press("UBOB", buttons(message)["approve"])
            dev.wait(run["id"], "success")
            wait_until(lambda: "Approved by bob" in words(message) and slack.whispers)
    secrets = (link.split("/")[-2], TOKEN, SECRET, "/actions/")
    assert [each for each in (*secrets, "Traceback") if each in dev.output()] == []
