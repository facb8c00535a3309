"""What `doctor` finds, how it is printed, and how long a server may take to answer."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from typing import Literal, TypeVar

import typer

from orchestrator.cli.processes.logs import printable, without_passwords

Result = TypeVar("Result")
Status = Literal["ok", "warning", "fault"]

# For a server that takes connections and then says nothing.
_PATIENCE_SECONDS = 15
_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    message: str
    remedy: str | None = None


def report(findings: list[Finding], *, as_json: bool) -> bool:
    """Returns whether the fleet is free of faults."""
    healthy = all(each.status != "fault" for each in findings)
    if as_json:
        typer.echo(json.dumps({"ok": healthy, "findings": list(map(asdict, findings))}, indent=2))
        return healthy
    for each in findings:
        status = typer.style(f"{each.status:<8}", fg=_COLOURS[each.status])
        text = printable(each.message + (f"\n{each.remedy}" if each.remedy else ""))
        typer.echo(f"{status}{each.check:<10}" + text.replace("\n", "\n" + " " * 18))
    return healthy


def no_broker(error: Exception) -> Finding:
    remedy = "Start Redis or RabbitMQ, or correct ORCHESTRATOR_BROKER_URL."
    return Finding("broker", "fault", f"The broker is not available ({cause_of(error)}).", remedy)


def with_time_limit(ask: Callable[[], Result]) -> Result:
    """Calls it with a time limit, on a thread that does not keep the program from exiting."""
    answer: Future[Result] = Future()

    def run() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer.result(_PATIENCE_SECONDS)


def cause_of(error: Exception) -> str:
    silent = f"No answer in {_PATIENCE_SECONDS} s" if isinstance(error, TimeoutError) else type(error).__name__
    return without_passwords(str(error).partition("\n")[0]) or silent
