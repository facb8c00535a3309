"""`python -m orchestrator_client ask` and `verify`, for machines that have only the client."""

import argparse
import sys
from typing import Any

from orchestrator_client.asking import command as asking
from orchestrator_client.receipts import command as verifying


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m orchestrator_client")
    commands = parser.add_subparsers(required=True, dest="command")
    _add_ask(commands)
    _add_verify(commands)
    if sys.argv[1:2] == ["verify"] and (misuse := verifying.misuse(sys.argv[2:])):
        print(misuse, file=sys.stderr)
        return 1
    flags = vars(parser.parse_args())
    if flags.pop("command") == "verify":
        return verifying.run(verifying.Flags(**flags))
    return asking.run(asking.Flags(**flags))


def _add_ask(commands: Any) -> None:
    about = "Ask for approval and wait. Exits with 0 only if it is approved."
    ask = commands.add_parser("ask", help=about, description=about, allow_abbrev=False)
    ask.add_argument("prompt", nargs="?", help="What to ask.")
    ask.add_argument("--values", metavar="JSON", help="What is being approved, as an object.")
    ask.add_argument(
        "--file",
        action="append",
        metavar="NAME=PATH",
        help="Uploads the file at PATH as the value NAME. May be repeated.",
    )
    ask.add_argument("--approver", action="append", help="role:NAME or user:NAME. May be repeated.")
    ask.add_argument("--editable", action="append", metavar="KEY", help="A value that the reviewer may change.")
    ask.add_argument("--deadline", help="How long until silence counts as no, such as 2h.")
    ask.add_argument("--workflow", metavar="ID", help="A saved workflow that gives the prompt and the policy.")
    ask.add_argument("--replaces", metavar="TEXT", help="Withdraws your waiting requests that have the same text.")
    ask.add_argument("--idempotency-key", metavar="KEY", help="Running again with this key joins the same request.")
    ask.add_argument("--receipt", metavar="FILE", help="Write the decision's signed receipt to this file.")
    ask.add_argument("--json", action="store_true", help="Print the answer as JSON.")


def _add_verify(commands: Any) -> None:
    about = "Check a receipt. Exits with 0 only if people approved and all that is given matches."
    verify = commands.add_parser("verify", help=about, description=about, allow_abbrev=False)
    verify.add_argument("token", help="The receipt. - reads standard input.")
    verify.add_argument("--keys", required=True, metavar="FILE_OR_URL", help="The server's /.well-known/jwks.json.")
    verify.add_argument("--workflow", metavar="ID", help="The workflow that it must be of.")
    verify.add_argument("--gate", metavar="NODE", help="The gate that it must be of.")
    verify.add_argument("--approver", action="append", metavar="NAME", help="A user who must have voted.")
    verify.add_argument("--values", metavar="JSON", help="Values that must have been signed.")
    verify.add_argument("--subject", metavar="JSON", help="The subject that must have been signed.")
    verify.add_argument("--prompt", metavar="TEXT", help="The prompt that a request must have had.")
    verify.add_argument("--max-age", metavar="DURATION", help="Refuse an older one, such as 2h.")
    verify.add_argument("--json", action="store_true", help="Print the claims as JSON.")


if __name__ == "__main__":
    sys.exit(main())
