"""Speaks the control protocol and MCP as another program would, with none of the product's code."""

import json
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.servers.processes import Dev
from support.waiting import PATIENCE

BINDING = {"type": "commit", "revision": {"from_state": "revision"}}


def commit(revision):
    """The subject that BINDING pins."""
    return {"type": "commit", "revision": revision}


@contextmanager
def short_directory():
    """A socket's path is at most about 100 bytes, and pytest's directories can be longer."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Path(name)


@contextmanager
def dev_with_socket(directory):
    """`orchestrator dev`, with its control socket at `socket_path`."""
    with short_directory() as short, Dev(directory, "--control-socket", short / "control") as dev:
        dev.socket_path = short / "control"
        yield dev


def request(method, request_id=1, /, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def gate_command(gate, operation, /, **fields):
    """A whole command for a gate as REST shows it."""
    command = {name: gate[name] for name in ("node_id", "gate_id", "activation_id", "subject")}
    command |= {"op": "gate", "operation": operation, "evidence_ids": ["ev_1"]}
    if operation == "external_result":
        observed = {"result": "passed", "observed_at": "2026-01-02T03:04:05Z"}
        return command | {"poll_id": "poll-1", "source": "ci", "response_hash": "hash-1"} | observed | fields
    return command | {"actor": "local", "reason": "I read it."} | fields


def refusal(reply):
    """Our code in a JSON-RPC reply, or else the standard one."""
    error = reply["error"]
    return error["data"]["code"] if error["code"] == -32000 else error["code"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def mcp_call(server, tool, token=None, /, **arguments):
    response = server.http.post(
        "/api/mcp", json=request("tools/call", name=tool, arguments=arguments), headers=bearer(token)
    )
    assert response.status_code == 200, response.text
    return response.json()["result"]


def mcp_refusal(result):
    return result["content"][0]["text"].partition(":")[0] if result.get("isError") else None


class Rpc:
    def ask(self, method, /, **params):
        """The whole reply."""
        return self.exchange(request(method, **params))

    def call(self, method, run=None, /, **params):
        """Asserts success, and returns the result."""
        reply = self.ask(method, **({"workflow_id": run["id"]} if run else {}), **params)
        assert "error" not in reply, reply
        return reply["result"]

    def exchange(self, message):
        """Takes bytes, or anything else to send as JSON."""
        return self._exchange(message if isinstance(message, bytes) else json.dumps(message).encode())


class OverHttp(Rpc):
    def __init__(self, server, token=None):
        self.server, self.token = server, token

    def _exchange(self, text):
        response = self.server.http.post("/api/rpc", content=text, headers=bearer(self.token))
        assert response.status_code == 200, response.text
        return response.json()


class OverSocket(Rpc):
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(path))
        self._lines = self.socket.makefile("rb")

    def send(self, *messages):
        self.socket.sendall(b"".join(json.dumps(each).encode() + b"\n" for each in messages))

    def receive(self):
        """None once the server has closed the connection."""
        return json.loads(self._lines.readline() or "null")

    def _exchange(self, text):
        self.socket.sendall(text + b"\n")
        return self.receive()

    def close(self):
        self._lines.close()
        self.socket.close()
