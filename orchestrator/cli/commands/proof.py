"""Commands that check a receipt, and the sealed audit trail."""

import os
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from orchestrator.cli import output
from orchestrator.cli.options import AsJson, RunId
from orchestrator_client.errors import InvalidRequest, SetupError
from orchestrator_client.receipts import command

if TYPE_CHECKING:
    from orchestrator.engine.engine import Engine
    from orchestrator.proof.verification import Coverage, Item
    from orchestrator_client.receipts.tokens import PublicKeys

_KEYS_HELP = "The server's /.well-known/jwks.json: a copy, or its address."
DataDir = Annotated[Path | None, typer.Option(help="The data directory of `dev`, in place of a fleet's database.")]
_PROGRESS_EVERY_SECONDS = 2


class CheckingCommand(TyperCommand):
    """A command whose exit status 0 must mean that all its checks passed."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if reason := command.misuse(args):
            raise InvalidRequest(reason)
        return super().parse_args(ctx, args)


def receipts(run_id: RunId, as_json: AsJson = False) -> None:
    """Print a run's receipts, one a line, in the order in which its gates were decided."""
    found = list(output.client().receipts(run_id))
    if as_json:
        output.print_json(found)
    elif found:
        output.say("\n".join(each.token for each in found))
    else:
        output.say("The run has no receipt.", err=True)


def verify(
    token: Annotated[str, typer.Argument(help="The receipt. - reads standard input.", show_default=False)],
    keys: Annotated[str, typer.Option(metavar="FILE_OR_URL", help=_KEYS_HELP, show_default=False)],
    workflow: Annotated[str | None, typer.Option(metavar="ID", help="The workflow that it must be of.")] = None,
    gate: Annotated[str | None, typer.Option(metavar="NODE", help="The gate that it must be of.")] = None,
    approver: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A user who must have voted. May be repeated.")
    ] = None,
    values: Annotated[str | None, typer.Option(metavar="JSON", help="Values that must have been signed.")] = None,
    subject: Annotated[str | None, typer.Option(metavar="JSON", help="The subject that must have been signed.")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="The prompt that a request must have had.")] = None,
    max_age: Annotated[str | None, typer.Option(metavar="DURATION", help="Refuse an older one, such as 2h.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check a receipt, with no server. Exits with 0 only if people approved and all that is given matches."""
    flags = command.Flags(token, keys, workflow, gate, approver, values, subject, prompt, max_age, as_json)
    raise typer.Exit(command.run(flags))


def verify_trail(
    file: Annotated[Path | None, typer.Argument(help="An export. Default: the database.", show_default=False)] = None,
    keys: Annotated[str | None, typer.Option(metavar="FILE_OR_URL", help=_KEYS_HELP)] = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="LINE", help="From `audit checkpoint`. The trail must still reach it.")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Check that what was sealed is unchanged. Exits with 1, naming the first bad place, if it is not."""
    from orchestrator.proof import export_file
    from orchestrator_client.receipts import key_sets

    if file is None:
        from orchestrator.cli import stored_trail

        engine = stored_trail.open_engine(data_dir)
        trusted = key_sets.load(keys) if keys else _own_keys(engine)
        with stored_trail.reading(engine) as (trail, seals, waiting):
            _check(trail, trusted, checkpoint, seals)
        if waiting:
            output.say(f"Not sealed yet, and so not checked: {waiting:,}.")
    elif keys is None or data_dir:
        raise InvalidRequest("An export is checked by itself: give --keys, and no --data-dir")
    else:
        _check(export_file.read(file), key_sets.load(keys), checkpoint, None)


def checkpoint(data_dir: DataDir = None) -> None:
    """Print a signed line to keep elsewhere. With it, `audit verify` catches a trail that was cut short."""
    from orchestrator.cli import stored_trail

    engine = stored_trail.open_engine(data_dir)
    stored_trail.bring_up_to_date(engine)
    if (token := stored_trail.last_seal(engine)) is None:
        raise SetupError("Nothing is sealed yet, so there is no checkpoint.")
    output.say(token)


def export(
    file: Annotated[Path, typer.Argument(help="Where to write it.", show_default=False)], data_dir: DataDir = None
) -> None:
    """Write the sealed trail to a file, which `audit verify FILE --keys KEYS` checks with no server."""
    from orchestrator.cli import stored_trail
    from orchestrator.proof import export_file
    from orchestrator.proof.verification import Tampered

    engine = stored_trail.open_engine(data_dir)
    stored_trail.bring_up_to_date(engine)
    try:
        # It holds users' values, so only its owner may read it.
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with os.fdopen(descriptor, "w", encoding="utf-8") as opened, stored_trail.reading(engine) as (trail, seals, _):
            export_file.write(trail, opened)
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}") from None
    except Tampered as fault:
        raise SetupError(f"The export is not complete. {fault}") from None
    output.say(f"The trail is in {file}. Seals: {seals:,}.", err=True)


def public_keys(data_dir: DataDir = None) -> None:
    """Print the public keys that these settings trust, as /.well-known/jwks.json gives them."""
    from orchestrator.cli import stored_trail
    from orchestrator.proof.keyring import Keyring
    from orchestrator.settings import Settings

    keyring = Keyring(Settings.load())
    if data_dir or not keyring.trusted:
        keyring = stored_trail.open_engine(data_dir).keyring
    if not keyring.trusted:
        raise SetupError("There is no key. Set ORCHESTRATOR_SIGNING_KEY, as for `serve`.")
    output.print_json(keyring.key_set())


def _own_keys(engine: "Engine") -> "PublicKeys":
    if not engine.keyring.trusted:
        raise SetupError("There is no key to check the seals with. Give --keys, or set ORCHESTRATOR_SIGNING_KEY.")
    return engine.keyring.trusted


def _check(trail: Iterable["Item"], keys: "PublicKeys", checkpoint: str | None, seals: int | None) -> None:
    from orchestrator.proof import verification

    try:
        covered = verification.verify(trail, keys, checkpoint, _progress(seals))
    except verification.Tampered as fault:
        output.say(f"The trail does not verify. {fault}", err=True)
        raise typer.Exit(1) from None
    if covered.last_sealed_at is None:
        output.say("Nothing is sealed, so nothing was checked.")
        return
    kinds = {"event": "events", "decision": "decisions", "change": "changes", "version": "workflow versions"}
    counts = ", ".join(f"{name} {covered.entries[kind]:,}" for kind, name in kinds.items())
    output.say(f"The trail verifies{' and reaches the checkpoint' if checkpoint else ''}.")
    output.say(f"Entries: {covered.entries.total():,} ({counts}).")
    last = datetime.fromtimestamp(covered.last_sealed_at, UTC)
    output.say(f"Seals: {covered.seals:,}, the last at {last:%Y-%m-%d %H:%M:%S} UTC.")
    notes = {"sealed late": covered.late, "erased": covered.erased, "removed by retention": covered.removed}
    for what, count in notes.items():
        if count:
            output.say(f"Entries {what}: {count:,}.")


def _progress(seals: int | None) -> Callable[["Coverage"], None]:
    shown_at = time.monotonic()

    def show(covered: "Coverage") -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= _PROGRESS_EVERY_SECONDS:
            shown_at = time.monotonic()
            of_all = f" of {seals:,}" if seals else ""
            output.say(f"Checked {covered.entries.total():,} entries, seal {covered.seals:,}{of_all}", err=True)

    return show
