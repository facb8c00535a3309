"""`python -m orchestrator_client ask` and `verify`, for machines that have only the client."""

import argparse
import sys

from orchestrator_client.asking import command
from orchestrator_client.receipts import command as verify_command


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m orchestrator_client")
    about = "Ask for approval and wait. Exits with 0 only if it is approved."
    commands = parser.add_subparsers(required=True, dest="command")
    verify_command.add_to(commands)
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
    ask.add_argument("--json", action="store_true", help="Print the answer as JSON.")
    if sys.argv[1:2] == ["verify"] and (misuse := verify_command.misuse(sys.argv[2:])):
        print(misuse, file=sys.stderr)
        return 1
    flags = vars(parser.parse_args())
    return verify_command.run(flags) if flags.pop("command") == "verify" else command.run(command.Flags(**flags))


if __name__ == "__main__":
    sys.exit(main())
