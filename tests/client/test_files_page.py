"""The manual's examples of files, and what else the clients and the sandbox do with files."""

import asyncio
import shlex

import httpx2
import pytest

from orchestrator import AsyncClient, Client
from orchestrator.errors import InvalidRequest, TooLarge
from orchestrator.testing import Sandbox
from orchestrator.tools import registry
from orchestrator_client import limits
from support import flows
from support.docs import example
from support.servers.processes import PROGRAM, Process
from support.waiting import PATIENCE, wait_until

PDF = b"%PDF-1.4 " + bytes(range(256)) * 3_000


@pytest.fixture
def invoice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "invoice.pdf").write_bytes(PDF)
    return tmp_path / "invoice.pdf"


def test_the_command_asks_with_a_file_and_joins_its_request_when_run_again(dev, invoice):
    argv = [PROGRAM, *shlex.split(example("ask-with-a-file"))[1:], "--idempotency-key", "invoice-4711"]
    with Process(argv, invoice.with_name("1.log"), dev.env) as first, Client(dev.url) as client:
        run_id = wait_until(lambda: "/runs/" in first.output() and first.output(), first.output).strip().split("/")[-1]
        assert b"".join(client.download(run_id, client.get(run_id).input["invoice"])) == PDF
        client.approve(run_id)
        with Process(argv, invoice.with_name("2.log"), dev.env) as second:
            assert (first.popen.wait(PATIENCE), second.popen.wait(PATIENCE)) == (0, 0), second.output()


def test_the_client_uploads_and_downloads(dev, invoice, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_URL", dev.url)
    names = {}
    exec(example("upload-a-file"), names)
    assert names["copy"] == PDF
    assert asyncio.run(AsyncClient().upload(invoice, name="b.pdf"))["sha256"] == names["invoice"]["sha256"]


def test_an_upload_whose_answer_is_lost_is_sent_again_whole_and_stored_once(dev, invoice, monkeypatch):
    send, answers = httpx2.Client.send, []

    def lose_the_first_answer(self, request, **options):
        answers.append(send(self, request, **options))
        if len(answers) == 1:
            raise httpx2.ReadError("Connection reset")
        return answers[-1]

    monkeypatch.setattr(httpx2.Client, "send", lose_the_first_answer)
    with Client(dev.url) as client:
        assert client.upload(invoice) == answers[0].json()


def test_what_cannot_be_uploaded_is_refused_before_anything_is_sent(dev, invoice):
    with invoice.open("wb") as large:
        large.truncate(limits.FILE_BYTES + 1)
    with Client(dev.url) as client:
        with pytest.raises(TooLarge, match="25 MiB"):
            client.upload(invoice)
        for path, cause in [("typo.pdf", "No such file"), (invoice.parent, "not an ordinary file")]:
            with pytest.raises(InvalidRequest, match=cause):
                client.upload(path)


def test_the_tool_and_its_test_run_in_a_sandbox(invoice, monkeypatch):
    # A built-in tool registers when it is first imported, so one that reached only the copy would be lost.
    monkeypatch.setattr(registry, "_tools", {name: registry.find(name) for name in registry.BUILT_IN})
    invoice.with_name("expense.yaml").write_text(example("file-workflow"))
    names = {"__name__": "expense_tools"}
    exec(example("file-tool"), names)
    names["test_the_receipt_is_archived"]()
    with pytest.raises(InvalidRequest, match="must be a file"):
        Sandbox("expense.yaml").start({"receipt": "lunch.pdf"})


def test_a_sandbox_refuses_an_altered_file_as_a_server_does(invoice):
    box = Sandbox(flows.sequence(flows.tool("fetch", "fetch")))
    altered = box.upload(invoice) | {"name": "other.pdf"}
    with pytest.raises(InvalidRequest, match="exactly as it was issued"):
        box.start({"invoice": altered})
    box.stub("fetch", {"invoice": altered})
    assert "exactly as it was issued" in box.start().error
