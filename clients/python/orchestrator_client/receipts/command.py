"""`orchestrator verify`, which is also `python -m orchestrator_client verify`. Light to import."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from orchestrator_client import terminal
from orchestrator_client.errors import OrchestratorError

_SINGLE_CHECKS = ("--keys", "--workflow", "--gate", "--values", "--subject", "--prompt", "--max-age", "--checkpoint")


def misuse(arguments: Sequence[str]) -> str | None:
    """Says why these arguments could make a `verify` command exit with 0 without checking all that they ask.

    A parser keeps only the last value of a repeated option. It also exits with 0 after printing help, so a script
    that runs `verify "$RECEIPT" --keys ...` would accept the text `--help` as a receipt.
    """
    given = Counter(each.partition("=")[0] for each in arguments)
    if repeated := next((name for name in _SINGLE_CHECKS if given[name] > 1), None):
        return f"{repeated} may be given only once"
    if len(arguments) > 1 and any(each == "--help" or each.startswith("-h") for each in arguments):
        return "--help must be given alone; nothing was checked"
    return None


@dataclass(frozen=True)
class Flags:
    token: str
    keys: str
    workflow: str | None
    gate: str | None
    approver: Sequence[str] | None
    values: str | None
    subject: str | None
    prompt: str | None
    max_age: str | None
    json: bool


def run(flags: Flags) -> int:
    """Returns the exit status, which is 0 only if the receipt passes."""
    from orchestrator_client.json_options import json_object
    from orchestrator_client.receipts.verification import verify

    try:
        receipt = verify(
            sys.stdin.read() if flags.token == "-" else flags.token,
            flags.keys,
            workflow=flags.workflow,
            gate=flags.gate,
            approvers=flags.approver or (),
            values=json_object(flags.values, "--values"),
            subject=json_object(flags.subject, "--subject"),
            prompt=flags.prompt,
            max_age=flags.max_age,
        )
    except OrchestratorError as error:
        terminal.print_refusal(error)
        return 1
    if flags.json:
        terminal.print_json(receipt.model_dump(mode="json"))
        return 0
    who = ", ".join(dict.fromkeys(vote.actor for vote in receipt.votes))
    what = f"'{receipt.node_id}' of run" if receipt.workflow_id else "request"
    when = f"{datetime.fromtimestamp(receipt.iat, UTC):%Y-%m-%d %H:%M:%S} UTC"
    late = " It was signed late, from what a process without the key had stored." if receipt.signed_late_at else ""
    terminal.print_line(f"{who} approved {what} {receipt.run_id} at {when}.{late}")
    return 0
