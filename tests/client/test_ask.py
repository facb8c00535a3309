"""`ask`, decorated functions and the command, against a real server."""

import asyncio
import json
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import pytest

from orchestrator import AsyncClient, Client, Rejected, errors, requires_approval
from support.flows import gate, sequence
from support.waiting import wait_until


@pytest.fixture
def client(dev):
    with Client(dev.url) as client:
        yield client


@pytest.fixture
def word():
    return uuid.uuid4().hex


def asked(client, word, count=1):
    """The ids of the open requests whose prompt has the word, by prompt, once there are that many."""

    def look():
        found = sorted((each.gate.prompt, each.run_id) for each in client.approvals() if word in each.gate.prompt)
        return len(found) >= count and [run_id for _, run_id in found]

    return wait_until(look)


def test_ask_waits_through_a_restart_of_the_server(dev, client, word):
    values = {"amount": Decimal("1.10"), "fee": Decimal("0.50")}

    async def ask_async():
        return await AsyncClient(dev.url).ask(f"{word} b")

    with ThreadPoolExecutor() as pool:
        blocking = pool.submit(client.ask, f"{word} a", values=values, editable=["fee"])
        awaited = pool.submit(asyncio.run, ask_async())
        first, second = asked(client, word, 2)
        dev.kill()
        dev.start()
        client.approve(first, {"fee": "0.25"})
        client.reject(second, reason="No")
        assert repr(blocking.result().values) == repr(values | {"fee": Decimal("0.25")})
        assert (bool(awaited.result()), awaited.result().reason) == (False, "No")


def test_a_timeout_leaves_the_request_open_and_a_key_joins_it(dev, client, word):
    with pytest.raises(TimeoutError, match="stays open"):
        client.ask(word, idempotency_key=word, timeout=0.05)
    with pytest.raises(TimeoutError, match="stays open"):
        asyncio.run(AsyncClient(dev.url).ask(word, idempotency_key=word, timeout=0.05))
    pending = client.ask(word, idempotency_key=word, wait=False)
    assert (bool(pending), pending.outcome, asked(client, word)) == (False, None, [pending.run_id])
    client.approve(pending.run_id)
    assert client.answer(pending.run_id, timeout=0)
    assert client.ask(word, idempotency_key=word).run_id == pending.run_id


def test_a_saved_workflow_is_the_policy(client, word):
    client.save_workflow(sequence(gate(prompt=word + " {amount}"), id=word))
    pay = requires_approval(workflow=word, client=client)(lambda amount: amount)
    with ThreadPoolExecutor() as pool:
        paid = pool.submit(pay, Decimal("5.00"))
        client.approve(asked(client, f"{word} 5.00")[0], {"amount": "4.00"})
        assert repr(paid.result()) == "Decimal('4.00')"


def test_many_coroutines_wait_at_once_and_each_gets_its_own_answer(client, word):
    @requires_approval(word + " {number}", client=client)
    async def double(number):
        return 2 * int(number)

    async def main():
        calls = asyncio.gather(*(double(f"{number:03}") for number in range(120)), return_exceptions=True)
        for index, run_id in enumerate(await asyncio.to_thread(asked, client, word, 120)):
            await asyncio.to_thread(client.approve, run_id, approved=index != 7)
        return await calls

    results = asyncio.run(main())
    assert isinstance(results.pop(7), Rejected)
    assert results == [2 * number for number in range(120) if number != 7]


def test_an_unknown_run_fails_only_its_own_wait(dev, client, word):
    run_id, shared = client.ask(word, wait=False).run_id, AsyncClient(dev.url)

    async def main():
        waiting = asyncio.create_task(shared.answer(run_id))
        with pytest.raises(errors.NotFound):
            await shared.answer("\0")
        await shared.approve(run_id)
        return await waiting

    assert asyncio.run(main())
    assert asyncio.run(shared.answer(run_id)), "The client also works on a second event loop"


@pytest.mark.parametrize(("key", "status"), [(None, "cancelled"), ("{word}", "paused")])
def test_a_cancelled_call_withdraws_its_request_unless_it_has_a_key(client, word, key, status, caplog):
    caplog.set_level("INFO", "orchestrator")

    @requires_approval("{word}", idempotency_key=key, client=client)
    async def act(word):
        pytest.fail("It ran")

    async def main():
        call = asyncio.create_task(act(word))
        [run_id] = await asyncio.to_thread(asked, client, word)
        await asyncio.to_thread(
            wait_until, lambda: f"Waiting for approval at {client.url}/dashboard/runs/{run_id}" in caplog.text
        )
        call.cancel()
        await asyncio.gather(call, return_exceptions=True)
        return run_id

    assert client.get(asyncio.run(main())).status == status


def test_a_request_that_cannot_open_says_why(client):
    stages = [{"approvers": ["user:local"]}, {"approvers": ["user:local"], "when": "missing > 1"}]
    with pytest.raises(Rejected, match=r"request failed: .*'missing'"):
        requires_approval("Go?", stages=stages, client=client)(lambda: None)()


def test_a_hidden_value_reaches_neither_the_database_nor_the_log(dev, client, word):
    secret = uuid.uuid4().hex
    act = requires_approval(word, hide=["token"], idempotency_key="{token}", client=client)(lambda token: token)
    with ThreadPoolExecutor() as pool:
        acted = pool.submit(act, secret)
        client.approve(asked(client, word)[0])
        assert acted.result() == secret
    stored = b"".join(path.read_bytes() for path in Path(dev.data_dir).iterdir() if path.is_file())
    assert word.encode() in stored
    assert secret.encode() not in stored + dev.output().encode()


@pytest.mark.parametrize(
    "program",
    [[Path(sys.executable).with_name("orchestrator")], [sys.executable, "-m", "orchestrator_client"]],
    ids=["full", "client"],
)
class TestTheCommand:
    @contextmanager
    def asking(self, dev, program, *words):
        options = {"env": {"ORCHESTRATOR_URL": dev.url}, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*program, "ask", *words], text=True, **options) as process:
            try:
                yield process, process.stderr.readline().strip().rpartition("/dashboard/runs/")[2]
            finally:
                process.kill()

    def test_it_prints_an_approved_edit(self, dev, client, program):
        flags = ["--values", '{"n": 1}', "--editable", "n", "--approver", "user:local", "--deadline", "1h", "--json"]
        with self.asking(dev, program, "Deploy?", *flags) as (process, run_id):
            client.approve(run_id, {"n": 2})
            assert (json.load(process.stdout)["values"], process.wait()) == ({"n": 2}, 0)

    def test_a_rejection_is_one_line_and_a_failure(self, dev, client, program):
        with self.asking(dev, program, "Deploy?") as (process, run_id):
            client.reject(run_id, reason="No\n::error::\x1b[2J")
            assert process.stdout.read() == "The request was rejected by local: No ::error::\\u001b[2J\n"
            assert process.wait() == 1

    def test_a_signal_withdraws_the_request(self, dev, client, program):
        with self.asking(dev, program, "Deploy?") as (process, run_id):
            process.send_signal(signal.SIGTERM if len(program) == 1 else signal.SIGINT)
            assert (process.wait(), client.get(run_id).status) == (5, "cancelled")

    def test_its_receipt_goes_to_a_file_that_verify_takes(self, dev, client, program, tmp_path):
        (receipt := tmp_path / "receipt").write_text("an older receipt")
        (tmp_path / "values.json").write_text('{"n": 1}')
        values = ["--values", f"@{tmp_path}/values.json"]
        with self.asking(dev, program, "Deploy?", *values, "--receipt", receipt) as (process, run_id):
            assert receipt.read_text() == ""
            client.approve(run_id)
            assert process.wait() == 0
        checks = ["--keys", f"{dev.url}/.well-known/jwks.json", "--approver", "local", "--prompt", "Deploy?", *values]
        said = subprocess.check_output([*program, "verify", receipt.read_text(), *checks], text=True)
        assert said.startswith(f"local approved request {run_id} at ")

    def test_a_receipt_that_could_not_be_written_asks_nobody(self, dev, client, program, word, tmp_path):
        with self.asking(dev, program, word, "--receipt", tmp_path / "absent/receipt") as (process, said):
            assert (process.wait(), "--receipt: cannot write" in said) == (3, True)
        assert list(client.runs(q=word)) == []

    def test_bad_values_are_named(self, dev, program):
        with self.asking(dev, program, "Deploy?", "--values", "[1]") as (process, said):
            assert (process.wait(), "--values must be a JSON object" in said) == (3, True)
