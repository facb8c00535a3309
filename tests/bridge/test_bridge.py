"""The Python and TypeScript bridges, a tick at a time with a clock that the tests move, and then as processes."""

import hashlib
import json

import pytest

from orchestrator.bridge.answers import STILL_SECONDS
from support.flows import edge, gate, put, sequence, users
from support.outside.services import HttpService, Reply
from support.servers.processes import Process
from support.surfaces.bridges import PythonBridge, TypeScriptBridge
from support.surfaces.control import BINDING, commit
from support.waiting import PATIENCE, wait_until

YES = {"decision": "satisfy", "actor": "ann", "reason": "Très bien"}


@pytest.fixture(scope="module", autouse=True)
def people(dev):
    for name in ("ann", "bob", "cat"):
        dev.add_user(name, "approver")


@pytest.fixture(params=[PythonBridge, TypeScriptBridge])
def kind(request):
    return request.param


@pytest.fixture
def webhook():
    with HttpService() as service:
        yield service


class Transport:
    """The other side of a bridge for one run: it gets the questions and writes the answers."""

    def __init__(self, kind, dev, webhook, directory, run):
        self.kind, self.dev, self.webhook, self.directory, self.run = kind, dev, webhook, directory, run
        self.now, self.ending = 0, None
        self.start()

    def start(self):
        self.bridge = self.kind(self.dev.socket_path, self.webhook.url, self.directory, self.run["id"])

    def restart(self):
        self.bridge.close()
        self.start()

    def tick(self, seconds=1, await_posts=True):
        """By default, returns once the webhook has taken what was posted."""
        self.now += seconds
        self.ending = self.bridge.tick(self.now, await_posts)

    @property
    def questions(self):
        return [each.json() for each in self.webhook.requests]

    def path(self, question=-1, suffix=".json"):
        return (self.directory / self.questions[question]["decision_file"]).with_suffix(suffix)

    def answer(self, question=-1, **fields):
        self.path(question).write_text(json.dumps(YES | fields))
        self.tick()

    def filed(self, folder):
        return [json.loads(path.read_bytes()) for path in sorted(self.directory.glob(f"{folder}/*.json"))]


@pytest.fixture
def serve(kind, dev, webhook, tmp_path):
    started = []

    def serve(document, input=None, await_posts=True):
        transport = Transport(kind, dev, webhook, tmp_path / "answers", dev.run(document, input))
        started.append(transport)
        transport.tick(await_posts=await_posts)
        return transport

    yield serve
    for transport in started:
        transport.bridge.close()


@pytest.fixture
def rows(control):
    return lambda transport: control.call("workflow.inspect", transport.run)["gates"]


def test_it_asks_once_and_submits_the_pinned_subject(serve, rows):
    review = gate(prompt="Ship {revision}?", gate_id="../ship", subject_binding=BINDING)
    transport = serve(sequence(put("push", revision="abc"), review))
    transport.tick()
    transport.restart()
    transport.tick()
    (question,) = transport.questions
    assert (question["gate_name"], question["gate_id"]) == ("Ship abc?", "../ship")
    assert (question["subject"], question["outputs"]) == (commit("abc"), {"revision": "abc"})
    more = {"subject": commit("other"), "evidence": "https://chat.example/1"}
    transport.answer(**more)
    digest = hashlib.sha256(json.dumps(YES | more, sort_keys=True).encode()).hexdigest()[:32]
    (row,) = rows(transport)
    assert (row["subject"], row["response_hash"], row["evidence_ids"]) == (
        commit("abc"),
        digest,
        [f"ev_bridge_{digest}"],
    )
    assert row["reason"] == "Très bien\nevidence: https://chat.example/1"
    assert transport.filed("recorded") == [YES | more]
    transport.tick()
    assert (transport.ending, len(transport.questions)) == ("completed", 1)


def test_each_answer_supplies_a_subject_that_is_not_pinned(serve, rows):
    transport = serve(sequence(gate(subject_type="commit", min_approvals=2)))
    transport.answer(subject=commit("abc"))
    transport.answer(0, actor="bob", subject=commit("other"))
    assert "subject mismatch" in transport.questions[-1]["previous_decision_error"]
    transport.answer(actor="bob", subject=commit("abc"))
    assert [row["status"] for row in rows(transport)] == ["pending", "passed"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (YES | {"decision": "waive", "actor": "local"}, '"satisfy" or "reject"'),
        ([YES], "An answer is an object"),
        (YES | {"actor": "bob"}, "not an approver"),
        (YES | {"reason": "", "evidence": "a link"}, "needs reason"),
        (YES | {"outcome": "maybe"}, "not an outcome"),
    ],
)
def test_a_refused_answer_is_kept_and_asked_again(serve, rows, answer, cause):
    transport = serve(sequence(gate(approvers=users("ann"), allow_waive=True)))
    for _ in range(2):
        transport.path().write_text(json.dumps(answer))
        transport.tick()
    assert [cause in each.get("previous_decision_error", "") for each in transport.questions] == [False, True, True]
    assert (transport.filed("refused"), rows(transport)) == ([answer] * 2, [])
    assert cause in next(transport.directory.glob("refused/*.txt")).read_text()
    transport.answer(input={"note": "Fine"})
    assert transport.dev.wait(transport.run["id"], "success")["output"]["note"] == "Fine"


def test_a_half_written_file_is_submitted_once_it_is_complete(serve, rows):
    transport = serve(sequence(gate()))
    text = json.dumps(YES, ensure_ascii=False).encode()
    cut = text.index("è".encode()) + 1
    with transport.path().open("wb", buffering=0) as file:
        for part in (b"", text[:9], text[9:cut]):
            file.write(part)
            transport.tick(STILL_SECONDS)
            transport.tick()
        assert len(transport.questions) == 1
        for _ in range(2):
            transport.tick(STILL_SECONDS)
        assert ["cannot be read" in each["previous_decision_error"] for each in transport.questions[1:]] == [True]
        file.write(text[cut:])
    transport.tick()
    assert rows(transport)[0]["reason"] == YES["reason"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_is_read_as_windows_saves_it(serve, encoding):
    transport = serve(sequence(gate()))
    transport.path().write_text(json.dumps(YES, indent=2, ensure_ascii=False), encoding, newline="\r\n")
    transport.tick()
    assert transport.filed("recorded") == [YES]


def test_it_asks_until_a_stage_has_its_votes_and_takes_several_at_once(serve, rows):
    transport = serve(sequence(gate(approvers=users("ann", "bob", "cat"), mode="all")))
    transport.answer()
    asked = [(each["approvals"], each["eligible"]) for each in transport.questions]
    assert asked == [(0, ["ann", "bob", "cat"]), (1, ["bob", "cat"])]
    for name in ("bob", "cat"):
        transport.path(suffix=f".{name}.json").write_text(json.dumps(YES | {"actor": name}))
    transport.tick()
    assert ([row["status"] for row in rows(transport)], len(transport.questions)) == (["pending"] * 2 + ["passed"], 2)


def test_an_answer_counts_only_for_the_stage_that_was_shown(serve, rows):
    transport = serve(sequence(gate(stages=[{"approvers": users("ann", "bob")}] * 2)))
    transport.answer()
    transport.answer(0, actor="bob")
    assert (len(rows(transport)), [each["stage"] for each in transport.questions]) == (1, [0, 1])
    transport.answer(1)
    assert rows(transport)[-1]["status"] == "passed"


def test_a_late_answer_never_decides_the_next_round(dev, serve, rows):
    transport = serve(sequence(gate(), edges=[edge("review", "review", "rejected", 1)]))
    dev.call("POST", f"/api/runs/{transport.run['id']}/approve", {"approved": False})
    transport.restart()
    transport.answer(0)
    assert ([row["status"] for row in rows(transport)], transport.filed("refused")) == (["rejected"], [YES])
    assert transport.questions[1]["activation_id"] != transport.questions[0]["activation_id"]


def test_an_answer_that_was_recorded_just_before_a_crash_counts_once(serve, rows):
    transport = serve(sequence(gate(stages=[{"approvers": users("ann")}] * 2)))
    transport.answer()
    (recorded,) = transport.directory.glob("recorded/*")
    recorded.rename(transport.directory / "submitting" / recorded.name)
    transport.restart()
    transport.tick()
    assert (len(rows(transport)), transport.filed("recorded")) == (1, [YES])


def test_a_gate_that_nobody_can_decide_is_not_asked(serve):
    assert serve(sequence(gate(subject_binding=BINDING))).questions == []


def test_a_failing_webhook_is_tried_again_after_its_retry_after(serve, webhook):
    webhook.replies = [Reply(429, headers={"Retry-After": "60"})]
    transport = serve(sequence(gate()))
    transport.tick()
    transport.tick(59)
    assert len(transport.questions) == 1
    for _ in range(3):
        transport.tick(60)
    assert len(transport.questions) == 2


def test_a_webhook_that_hangs_holds_up_no_answer(serve, webhook):
    with webhook.hanging():
        transport = serve(sequence(gate()), await_posts=False)
        webhook.wait(transport.run["id"])
        transport.path().write_text(json.dumps(YES))
        transport.tick(await_posts=False)
        assert transport.filed("recorded") == [YES]


def test_either_bridge_takes_over_the_directory_of_the_other(kind, serve, rows):
    transport = serve(sequence(put("push", revision="abc"), gate(subject_binding=BINDING)))
    transport.tick()
    transport.kind = TypeScriptBridge if kind is PythonBridge else PythonBridge
    transport.restart()
    transport.tick()
    transport.answer()
    assert (len(transport.questions), [row["subject"] for row in rows(transport)]) == (1, [commit("abc")])


def test_numbers_keep_their_digits_in_both_directions(serve):
    numbers = {"id": 2**63 + 1, "rate": 0.1, "huge": 1.2345678901234567e20}
    transport = serve(sequence(put("fetch", **numbers), gate()))
    assert transport.questions[0]["outputs"] == numbers
    transport.answer(input={"copy": numbers | {"whole": 2.0}})
    copy = transport.dev.wait(transport.run["id"], "success")["output"]["copy"]
    assert (copy, type(copy["whole"])) == (numbers | {"whole": 2.0}, float)


def test_a_bad_setup_is_reported_at_once(kind, dev, webhook, tmp_path):
    def failure(*options, url=dev.url, webhook_url=webhook.url, key=""):
        argv = [*kind.command(), "--url", url, "--webhook-url", webhook_url, "--decision-dir", directory, *options]
        (tmp_path / "log").unlink(missing_ok=True)
        with Process(argv, tmp_path / "log", {"ORCHESTRATOR_API_KEY": key}) as process:
            assert process.popen.wait(PATIENCE) == 1
            return process.output()

    directory = tmp_path / "answers"
    assert "--webhook-url must be" in failure(webhook_url="chat.example/ask")
    assert "one of --socket" in failure("--socket", dev.socket_path)
    assert "workflow not found" in failure("--workflow-id", "no-such-run")
    assert "not answer as Orchestrator" in failure(url=webhook.url)
    assert "key" in failure(key="wrong")
    directory.chmod(0o777)
    assert "chmod o-w" in failure()


def test_no_answer_is_lost_when_either_side_is_killed(kind, dev, webhook, tmp_path):
    def bridge(name, *options):
        argv = [*kind.command(), *options, "--webhook-url", webhook.url, "--decision-dir", tmp_path / name]
        return Process(argv, tmp_path / f"{name}.log", {"ORCHESTRATOR_API_KEY": token})

    def answer(name, node_id):
        (tmp_path / name / webhook.wait(runs[name], f'"{node_id}"').json()["decision_file"]).write_text(json.dumps(YES))

    token = dev.add_user(f"chat-{kind.__name__.lower()}", "bridge", "chat", kind="service")
    document = sequence(gate("first"), gate("second"))
    hidden = document | {"id": "for-chat", "visible_to": ["chat", "approver"]}
    runs = {"socket": dev.run(document)["id"], "http": dev.run(hidden)["id"]}
    with (
        bridge("socket", "--socket", dev.socket_path) as of_all,
        bridge("http", "--url", dev.url, "--workflow-id", runs["http"]) as of_one,
    ):
        for run_id in runs.values():
            webhook.wait(run_id)
        dev.kill()
        for name in runs:
            answer(name, "first")
        wait_until(lambda: all("keeps trying" in each.output() for each in (of_all, of_one)))
        dev.start()
        webhook.wait(runs["socket"], '"second"')
        of_all.kill()
        for name in runs:
            answer(name, "second")
        of_all.start()
        for run_id in runs.values():
            dev.wait(run_id, "success")
        wait_until(lambda: not of_one.alive, "the bridge of one run to end with it")
        assert (of_one.popen.returncode, of_all.alive) == (0, True)
        assert "Traceback" not in of_one.output() + of_all.output()
