"""Commands that send signals, and look after those that are kept."""

from typing import Annotated

import typer

from orchestrator.cli import options, output
from orchestrator.cli.options import AsJson, Limit

signal = typer.Typer(help="Tell a run that something has happened in another system.", no_args_is_help=True)


@signal.command("send")
def send_signal(
    name: Annotated[str, typer.Argument(help="The `name` of a signal node.", show_default=False)],
    key: Annotated[str, typer.Argument(help="Says which run is meant.", show_default=False)],
    data: Annotated[
        str | None, typer.Option(metavar="JSON", help="The step's output. @FILE reads a file, and - standard input.")
    ] = None,
    ttl: Annotated[str | None, typer.Option(help="How long to keep it if no step waits. Default: 7d.")] = None,
    idempotency_key: Annotated[str | None, typer.Option(help="A repeat with this key sends nothing new.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a signal to the step that has waited longest for it. It needs the role `adapter`."""
    value = None if data is None else options.json_value(data, "--data")
    sent = output.client().signal(name, key, value, ttl_seconds=ttl, idempotency_key=idempotency_key)
    fate = f"reached run {sent.run_id}" if sent.run_id else "is kept, since no step waits for that name and key"
    output.answer(sent, as_json, f"Signal {sent.id} {fate}")


@signal.command("list")
def list_signals(limit: Limit = 50, as_json: AsJson = False) -> None:
    """List the signals and verdicts that are kept, oldest first."""
    output.listing(
        output.first(limit, output.client().kept_signals()),
        as_json,
        ["signal", "name", "verdict", "sent by", "expires", "key"],
        lambda each: [each.id, each.name, each.result, each.sent_by, each.expires_at, each.key],
        empty="No signal is kept.",
    )


@signal.command("discard")
def discard_signal(
    signal_id: Annotated[str, typer.Argument(metavar="SIGNAL", help="Its id, from `signal list`.")],
) -> None:
    """Erase a kept signal or verdict, so that no step takes it."""
    output.client().discard_signal(signal_id)
    output.say(f"Discarded {signal_id}")
