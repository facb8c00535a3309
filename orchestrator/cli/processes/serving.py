"""Puts the API on a port, for `dev` and `serve` alike."""

import errno
import os
import signal
import socket
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from orchestrator.api.app import create_app
from orchestrator.console import app as console
from orchestrator.engine.engine import Engine
from orchestrator.patches.uvicorn_header_limit import LimitedHttp
from orchestrator_client.errors import SetupError

_BACKLOG = 2048
# Streams and long waits never end by themselves.
_WIND_UP_SECONDS = 3


def listen(host: str, port: int) -> socket.socket:
    """Takes the port before anything else starts, so that a clash is one message."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Stop what holds it, or choose another with --port.") from None
        raise SetupError(f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}") from None
    # Connections inherit this. Without it, each small answer waits 40 ms for the client's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def application(engine: Engine, *, dev: bool, control_socket: Path | None = None) -> FastAPI:
    app = create_app(engine, dev=dev, control_socket=control_socket)
    console.install(app)
    return app


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Returns once the process has been asked to stop."""
    config = uvicorn.Config(
        app,
        http=LimitedHttp,
        log_config=None,
        access_log=False,  # Addresses may hold signed links.
        proxy_headers=not app.state.dev,
        server_header=False,
        timeout_graceful_shutdown=_WIND_UP_SECONDS,
    )
    # uvicorn raises the signal again when it has stopped, and our caller has yet to wind up.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    server = uvicorn.Server(config)
    server.run([listener])
    if not server.started:
        raise SetupError("The server could not start. The log above says why.")
