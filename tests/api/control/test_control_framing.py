"""JSON-RPC on the socket and over HTTP: bad input, batches, waits, and the socket's own life."""

import json
import os
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest

from orchestrator.api.control.control_socket import ControlSocket
from orchestrator.errors import SetupError
from orchestrator_client import limits
from support.flows import gate, sequence
from support.surfaces.control import OverHttp, OverSocket, bearer, gate_command, refusal, request, short_directory
from support.waiting import wait_until

LONG = 600_000


@pytest.fixture(params=["socket", "http"])
def rpc(request, dev, control):
    return control if request.param == "socket" else OverHttp(dev)


@pytest.fixture
def run(dev):
    return dev.run(sequence(gate()))


def satisfy(run, request_id=1, **fields):
    command = gate_command(run["pending_gate"], "satisfy", **fields)
    return request("workflow.command", request_id, workflow_id=run["id"], command=command)


def wait(run, request_id="wait", timeout_ms=LONG):
    return request("workflow.wait", request_id, workflow_id=run["id"], timeout_ms=timeout_ms)


def notification(message):
    return {name: value for name, value in message.items() if name != "id"}


def open_sockets(dev):
    return len(psutil.Process(dev.pid).net_connections("unix"))


def test_bad_input_is_answered_with_the_standard_codes(rpc):
    cases = [
        (b"not json", None, -32700),
        (b"\xff\xfe\xfd", None, -32700),
        (b"[" * 100_000, None, -32700),
        (b"null", None, -32600),
        ([], None, -32600),
        ([request("gates.list")] * 101, None, -32600),
        ({"jsonrpc": "2.0", "id": 1}, 1, -32600),
        (request("gates.list") | {"jsonrpc": "1.0"}, 1, -32600),
        *((request("gates.list", bad), None, -32600) for bad in (True, [1], float("nan"), "\ud800")),
        (request("workflow.dance\ud800", "a"), "a", -32601),
        (request("workflow.status", 0), 0, -32602),
        (request("workflow.status", None, workflow_id=7), None, -32602),
        (request("workflow.status") | {"params": ["x"]}, 1, -32602),
        (request("workflow.wait", workflow_id="x", timeout_ms=float("inf")), 1, -32602),
        (request("workflow.command", workflow_id="x"), 1, -32602),
        (request("workflow.command", workflow_id="x", **{"\ud800": 1}), 1, -32602),
        (request("workflow.cancel", workflow_id="x", actor="ann"), 1, -32602),
        (request("workflow.status", workflow_id="a\0b"), 1, "invalid_request"),
        (request("gates.list", cursor="é"), 1, "invalid_request"),
    ]
    for message, request_id, code in cases:
        reply = rpc.exchange(message)
        assert (reply["id"], refusal(reply)) == (request_id, code), reply


def test_a_batch_runs_in_order_and_a_wait_does_not_block_it(rpc, run):
    status = request("workflow.status", "status", workflow_id=run["id"])
    replies = rpc.exchange([wait(run), notification(satisfy(run)), 7, status])
    assert [reply["id"] for reply in replies] == ["wait", None, "status"]
    assert (replies[0]["result"]["terminal"], replies[2]["result"]["status"]) == (True, "completed")


def test_a_batch_may_hold_a_hundred(rpc, run):
    assert len(rpc.exchange([request("workflow.status", workflow_id=run["id"])] * 100)) == 100


def test_a_notification_is_carried_out_and_not_answered(dev, control, run):
    control.send(notification(satisfy(run)), [notification(request("workflow.dance"))])
    assert control.call("workflow.status", run)["status"] == "completed"
    response = dev.http.post("/api/rpc", json=notification(request("gates.list")))
    assert (response.status_code, response.content) == (204, b"")


def test_lines_may_be_written_as_editors_save_them(control):
    line = json.dumps(request("gates.list")).encode()
    control.socket.sendall(b"\xef\xbb\xbf" + line + b"\r\n\r\n" + line)
    control.socket.shutdown(socket.SHUT_WR)
    assert ("result" in control.receive(), "result" in control.receive(), control.receive()) == (True, True, None)


def test_an_oversized_line_is_refused_by_its_id_and_not_kept(dev, control, run):
    server = psutil.Process(dev.pid)
    before = server.memory_info().rss
    control.socket.sendall(b'{"jsonrpc": "2.0", "id": 9, "method": "gates.list", "params": {"cursor": "')
    for _ in range(256):
        control.socket.sendall(b"x" * limits.MIB)
    reply = control.receive()
    assert (reply["id"], refusal(reply)) == (9, "too_large")
    assert server.memory_info().rss - before < 100 * limits.MIB
    control.socket.sendall(b'"}}\n')
    line = json.dumps(satisfy(run)).encode()
    assert refusal(control.exchange(line.ljust(limits.BODY_BYTES + 1))) == "too_large"
    assert control.exchange(line.ljust(limits.BODY_BYTES))["result"]["gate_status"] == "passed"


def test_over_http_the_usual_request_checks_apply(dev):
    assert dev.http.post("/api/rpc", content=b" " * (limits.BODY_BYTES + 1)).status_code == 413
    assert dev.http.post("/api/rpc", json=request("gates.list"), headers=bearer("wrong")).status_code == 401
    foreign = {"Origin": "https://elsewhere.example"}
    assert dev.http.post("/api/rpc", json=request("gates.list"), headers=foreign).status_code == 403


@pytest.mark.parametrize("timeout_ms", [0, 50])
def test_a_wait_on_a_parked_run_times_out(rpc, run, timeout_ms):
    result = rpc.call("workflow.wait", run, timeout_ms=timeout_ms)
    assert result == rpc.call("workflow.inspect", run) | {"terminal": False, "timed_out": True}


def test_a_wait_continues_when_the_run_parks_at_another_gate(dev, control):
    run = dev.run(sequence(gate("first"), gate("second")))
    control.send(wait(run), satisfy(run))
    assert control.receive()["id"] == 1
    control.call("workflow.wait", run, timeout_ms=300)
    control.send(satisfy(dev.wait(run["id"], "paused"), 2))
    replies = {reply["id"]: reply["result"] for reply in (control.receive(), control.receive())}
    assert (replies["wait"]["terminal"], replies["wait"]["timed_out"]) == (True, False)


def test_waiting_takes_no_thread_or_database_connection(dev, control, run):
    server = psutil.Process(dev.pid)
    threads, files = server.num_threads(), len(server.open_files())
    with ExitStack() as stack:
        waiters = [stack.enter_context(closing(OverSocket(dev.socket_path))) for _ in range(200)]
        for waiter in waiters:
            waiter.send(wait(run))
        waiters[-1].call("workflow.wait", run, timeout_ms=1)  # Behind all the others, so they have begun.
        assert server.num_threads() - threads < 10
        assert len(server.open_files()) - files < 20
        control.exchange(satisfy(run))
        assert all(waiter.receive()["result"]["terminal"] for waiter in waiters)


def test_a_half_closed_client_gets_its_answer_and_a_disconnected_one_is_dropped(dev, control, run):
    control.call("gates.list")
    before = open_sockets(dev)
    with closing(OverSocket(dev.socket_path)) as listening, closing(OverSocket(dev.socket_path)) as leaving:
        for each in (listening, leaving):
            each.send(wait(run))
            each.call("workflow.status", run)
            each.socket.shutdown(socket.SHUT_WR)
        leaving.close()
        wait_until(lambda: open_sockets(dev) <= before + 1, "the server to drop the connection")
        control.exchange(satisfy(run))
        assert listening.receive()["result"]["terminal"]


def test_a_key_that_is_revoked_during_a_wait_gets_nothing(dev, control, run):
    token, other = dev.add_user("leaver", "approver"), dev.run(sequence(gate()))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(OverHttp(dev, token).exchange, [wait(run), satisfy(other, actor="leaver")])
        dev.wait(other["id"], "success")
        dev.call("PATCH", "/api/users/leaver", {"disabled": True})
        control.exchange(satisfy(run))
        assert refusal(waiting.result()[0]) == "unauthenticated"


def test_stopping_ends_the_waits_and_removes_the_socket(dev, control, run):
    other = dev.run(sequence(gate()))
    control.send(wait(run))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(dev.http.post, "/api/rpc", json=[wait(run), satisfy(other)])
        dev.wait(other["id"], "success")
        assert dev.stop() == 0
    try:
        assert '"unavailable"' in waiting.result().text
        last_word = control.receive()  # On a slow machine, the connection may close before the wait is told.
        assert last_word is None or refusal(last_word) == "unavailable"
        assert not dev.socket_path.exists()
    finally:
        dev.start()


class TestTheSocketsPath:
    @pytest.fixture
    def path(self):
        with short_directory() as directory:
            yield directory / "control"

    def test_a_dead_servers_socket_is_replaced_by_a_private_one(self, path):
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(str(path))
        umask = os.umask(0)
        try:
            taken = ControlSocket(path)
        finally:
            os.umask(umask)
        with closing(taken), closing(OverSocket(path)):
            assert stat.S_IMODE(path.stat().st_mode) == 0o600

    def test_a_live_servers_socket_is_left_alone(self, dev):
        with pytest.raises(SetupError, match="another server is listening"):
            ControlSocket(dev.socket_path)
        with closing(OverSocket(dev.socket_path)) as control:
            assert "items" in control.call("gates.list")

    def test_a_regular_file_at_the_socket_path_is_left_alone(self, path):
        path.write_text("notes")
        with pytest.raises(SetupError, match="not a socket"):
            ControlSocket(path)
        assert path.read_text() == "notes"

    @pytest.mark.parametrize(("name", "cause"), [("a/b", "directory does not exist"), ("x" * 200, "too long")])
    def test_an_unusable_path_says_why(self, path, name, cause):
        with pytest.raises(SetupError, match=f"{cause}.*--control-socket"):
            ControlSocket(path.parent / name)
