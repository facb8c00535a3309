"""`orchestrator flower`. By itself Flower listens everywhere, and lets anybody stop workers."""

import errno
import ipaddress
import os

from orchestrator.broker.celery_broker import create_app
from orchestrator.cli.processes import logs
from orchestrator.settings import Settings
from orchestrator_client.errors import SetupError

_DEFAULTS = {
    # Flower would switch events on in every worker of the broker: those with --no-events, and other apps' too.
    "FLOWER_ENABLE_EVENTS": "false",
    # A worker's name has its process id, so one that is gone never comes back.
    "FLOWER_PURGE_OFFLINE_WORKERS": "300",
    "FLOWER_TASKS_COLUMNS": "name,uuid,state,args,result,received,runtime,worker",
}


def run(host: str, port: int) -> None:
    logs.configure()
    # Flower takes an empty setting for a value.
    for name in [name for name, value in os.environ.items() if name.startswith("FLOWER_") and not value]:
        del os.environ[name]
    _check_sign_in(host)
    settings = Settings.load()
    app = create_app(settings.required("broker_url"), settings.broker_transport_options)
    os.environ.update(_DEFAULTS | dict(os.environ))
    try:
        app.start(["flower", f"--address={host}", f"--port={port}", "--logging=none"])
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Stop what holds it, or choose another with --port.") from None
        raise SetupError(f"Flower cannot start on {host}:{port}: {error}") from None


def _check_sign_in(host: str) -> None:
    accounts = os.environ.get("FLOWER_BASIC_AUTH")
    if accounts and not all(account.partition(":")[2] for account in accounts.split(",")):
        raise SetupError("FLOWER_BASIC_AUTH must be NAME:PASSWORD, or several of those separated by commas")
    if not (accounts or "FLOWER_AUTH" in os.environ or _is_loopback(host)):
        raise SetupError(
            f"Anybody who reaches Flower can stop workers, so it listens on '{host}' only with authentication. "
            "Set FLOWER_BASIC_AUTH to NAME:PASSWORD, or leave out --host."
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
