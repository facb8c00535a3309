"""`python -m orchestrator_client verify`, which takes the options of `orchestrator verify`."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from orchestrator_client import values
from orchestrator_client.errors import InvalidRequest, OrchestratorError
from orchestrator_client.values import JsonObject

_SINGLE_CHECKS = ("--keys", "--workflow", "--gate", "--values", "--subject", "--max-age", "--checkpoint")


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


def add_to(commands: Any) -> None:
    about = "Check a receipt. Exits with 0 only if people approved and all that is given matches."
    verify = commands.add_parser("verify", help=about, description=about, allow_abbrev=False)
    verify.add_argument("token", help="The receipt. - reads standard input.")
    verify.add_argument("--keys", required=True, metavar="FILE_OR_URL", help="The server's /.well-known/jwks.json.")
    verify.add_argument("--workflow", metavar="ID", help="The workflow that it must be of.")
    verify.add_argument("--gate", metavar="NODE", help="The gate that it must be of.")
    verify.add_argument("--approver", action="append", metavar="NAME", help="A user who must have voted.")
    verify.add_argument("--values", metavar="JSON", help="Values that must have been signed.")
    verify.add_argument("--subject", metavar="JSON", help="The subject that must have been signed.")
    verify.add_argument("--max-age", metavar="DURATION", help="Refuse an older one, such as 2h.")


def run(flags: dict[str, Any]) -> int:
    from orchestrator_client.receipts.verification import verify  # Slow to import, and `ask` does not need it.

    try:
        receipt = verify(
            sys.stdin.read() if flags["token"] == "-" else flags["token"],
            flags["keys"],
            workflow=flags["workflow"],
            gate=flags["gate"],
            approvers=flags["approver"] or (),
            values=_json_object(flags["values"], "--values"),
            subject=_json_object(flags["subject"], "--subject"),
            max_age=flags["max_age"],
        )
    except OrchestratorError as error:
        print(error.message, file=sys.stderr)
        return 1
    print(receipt.model_dump_json())
    return 0


def _json_object(text: str | None, option: str) -> JsonObject | None:
    if text is None:
        return None
    try:
        given = values.parse(text)
    except values.NotJson as fault:
        raise InvalidRequest(f"{option}: {fault}") from None
    if not isinstance(given, dict):
        raise InvalidRequest(f"{option} must be a JSON object")
    return given
