"""Calls the control protocol, for `orchestrator gate` and `orchestrator bridge`. Refusals are raised as our errors."""

import json
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path

from orchestrator_client.client import Client
from orchestrator_client.errors import InvalidRequest, OrchestratorError, SetupError, Unavailable
from orchestrator_client.transport import ERRORS_BY_CODE
from orchestrator_client.values import Json, JsonObject

_TIMEOUT_SECONDS = 60
_INVALID_PARAMS = -32602


class ControlClient:
    def __init__(self, socket_path: Path | None = None, url: str | None = None) -> None:
        """Uses HTTP if there is no socket, with the Python client's defaults for the address and the key."""
        self._exchange: Callable[[JsonObject], Json]
        if socket_path:
            self._exchange = partial(_over_socket, socket_path)
        else:
            self._exchange = partial(Client(url, timeout=_TIMEOUT_SECONDS).request, "POST", "/api/rpc")

    def call(self, method: str, /, **params: Json) -> JsonObject:
        match self._exchange({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}):
            case {"result": dict(result)}:
                return result
            case {"error": {"message": message, "data": {"code": code} as data}}:
                raise ERRORS_BY_CODE.get(code, OrchestratorError)(message, data.get("details"))
            case {"error": {"message": message, "code": code}}:
                raise (InvalidRequest if code == _INVALID_PARAMS else OrchestratorError)(message)
        raise SetupError("The answer is not in the control protocol. Check the socket's path or the server's address.")


def _over_socket(path: Path, request: JsonObject) -> Json:
    """Connects anew for each call, so that a server restart leaves no stale connection."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as lines:
        connection.settimeout(_TIMEOUT_SECONDS)
        try:
            connection.connect(str(path))
        except (FileNotFoundError, ConnectionError, BlockingIOError, TimeoutError):
            raise Unavailable(f"No server answers on {path}. Start it with --control-socket and that path.") from None
        except OSError as error:
            raise SetupError(f"Cannot open the control socket {path}: {error.args[-1]}") from None
        try:
            connection.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(lines.readline())
        except (OSError, ValueError):
            raise Unavailable(f"{path} gave no answer. Check whether the request took effect.") from None
