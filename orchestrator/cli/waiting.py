"""`--wait`, `--exit-status` and `--timeout`: following a run, and telling a script how it ended."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import output
from orchestrator_client.errors import OrchestratorError
from orchestrator_client.exit_statuses import EXIT_STATUSES, UNKNOWN

if TYPE_CHECKING:
    from orchestrator_client.client import Client
    from orchestrator_client.models import Run

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.05, 2

ExitStatus = Annotated[
    bool,
    typer.Option(
        "--exit-status",
        help="Wait for the run's end, and exit with 0 for success, 1 rejected or failed, 4 timed out, 5 cancelled, "
        "or 3 if the outcome is not known.",
    ),
]
Timeout = Annotated[str | None, typer.Option(metavar="SPAN", help="Wait at most this long, such as 90 or 30m.")]


@dataclass(frozen=True)
class Waiting:
    wanted: bool
    exit_status: bool
    seconds: float | None

    def follow(self, client: "Client", run: "Run") -> "Run":
        """The run once it has paused or ended, or as it is when the time is up."""
        began, pause = time.monotonic(), _FIRST_POLL_SECONDS
        while not self._is_over(run):
            left = pause if self.seconds is None else began + self.seconds - time.monotonic()
            if left <= 0:
                break
            time.sleep(min(pause, left))
            run, pause = client.get(run.id), min(pause * 1.5, _LONGEST_POLL_SECONDS)
        return run

    def exit(self, run: "Run") -> None:
        """Call it after the run has been shown."""
        if not self._is_over(run):
            output.say(f"Run {run.id} is still {run.status} after {self.seconds:g} s, and goes on.", err=True)
            raise typer.Exit(UNKNOWN)
        if self.exit_status:
            raise typer.Exit(EXIT_STATUSES.get(run.outcome or "", UNKNOWN))

    def _is_over(self, run: "Run") -> bool:
        return not self.wanted or run.finished_at is not None or (run.status == "paused" and not self.exit_status)


@contextmanager
def as_asked(wait: bool, exit_status: bool, timeout: str | None) -> Iterator[Waiting]:
    """With `--exit-status`, 1 means that the run was rejected or failed, so an error of the command exits with 3."""
    if timeout is not None and not (wait or exit_status):
        raise typer.BadParameter("it needs --wait or --exit-status", param_hint="--timeout")
    try:
        yield Waiting(wait or exit_status, exit_status, None if timeout is None else _seconds(timeout))
    except OrchestratorError as error:
        if not exit_status:
            raise
        output.say(f"{error.message} [{error.code}]", err=True)
        raise typer.Exit(UNKNOWN) from None


def _seconds(span: str) -> float:
    from orchestrator_client import durations

    try:
        return durations.parse(span)
    except ValueError:
        raise typer.BadParameter("give seconds, or a span such as 30m", param_hint="--timeout") from None
