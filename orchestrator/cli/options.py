"""Options that several commands take, and reading their values. Light to import."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator_client.errors import InvalidRequest

if TYPE_CHECKING:
    from orchestrator_client.methods.runs import ListFilter

RunId = Annotated[str, typer.Argument(metavar="RUN", help="The run's id.", show_default=False)]
WorkflowId = Annotated[str, typer.Argument(metavar="WORKFLOW", help="The workflow's id.", show_default=False)]
File = Annotated[Path, typer.Argument(help="A workflow in YAML or JSON.", show_default=False)]
Files = Annotated[list[Path], typer.Argument(help="Workflows in YAML or JSON.", show_default=False)]

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait until the run pauses or ends, and show it.")]
Limit = Annotated[int, typer.Option(min=0, help="At most this many. 0 lists all.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="A local date or time, or a span such as 2h for ago.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Only what came before this.")]
Search = Annotated[
    str | None, typer.Option("--search", "-q", metavar="WORDS", help="Only those that have all of these words.")
]
RequestedBy = Annotated[
    str | None, typer.Option(metavar="USER", help="Only those that this user asked for or started.")
]
Reason = Annotated[str, typer.Option(help="Why, for the audit trail.", show_default=False)]
Input = Annotated[
    str | None, typer.Option("--input", metavar="JSON", help="A JSON object. @FILE reads a file, and - standard input.")
]

Node = Annotated[str | None, typer.Option(help="The gate's node id, where several are open.")]
Activation = Annotated[str | None, typer.Option(help="The gate as it was shown, and no later round.")]
Stage = Annotated[int | None, typer.Option(min=0, help="The stage that was shown, from 0.")]
Outcome = Annotated[str | None, typer.Option(help="One of the gate's outcomes. Default: its first.")]
Subject = Annotated[str | None, typer.Option(metavar="JSON", help="The exact thing that is decided.")]


def json_value(text: str, option: str) -> Any:
    from orchestrator_client import json_options

    return json_options.json_value(text, option)


def json_object(text: str | None, option: str) -> dict[str, Any] | None:
    from orchestrator_client import json_options

    return json_options.json_object(text, option)


def list_filter(search: str | None, requested_by: str | None, since: str | None, until: str | None) -> "ListFilter":
    return {"q": search, "requested_by": requested_by, "since": past(since, "--since"), "until": past(until, "--until")}


def past(text: str | None, option: str) -> datetime | None:
    """A date or time, or a span such as `2h` before now."""
    return None if text is None else _moment(text, option, datetime.now(UTC), -1, "2h for ago")


def future(text: str, option: str, start: datetime) -> datetime:
    """A date or time, or a span such as `5d` after `start`."""
    return _moment(text, option, start, 1, "5d for ahead")


def _moment(text: str, option: str, origin: datetime, sign: int, example: str) -> datetime:
    """A time is local unless it has a zone."""
    from orchestrator_client import durations

    try:
        if text.endswith(("s", "m", "h", "d")):
            return origin + sign * timedelta(seconds=durations.parse(text))
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidRequest(f"{option} takes a time such as 2027-03-01 or 2027-03-01T09:00Z, or {example}") from None
