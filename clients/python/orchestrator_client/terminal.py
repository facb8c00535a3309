"""Printing for `ask` and `verify`. Users' text must not command the terminal, or begin a line that CI would obey."""

import json
import sys

from orchestrator_client.errors import OrchestratorError, SetupError


def print_line(text: str, *, err: bool = False) -> None:
    line = "".join(each if each.isprintable() else f"\\u{ord(each):04x}" for each in " ".join(text.split()))
    print(line, file=sys.stderr if err else sys.stdout)


def print_refusal(error: OrchestratorError) -> None:
    """Scripts tell refusals apart by the code. A fault in the settings is for people alone."""
    print_line(error.message if isinstance(error, SetupError) else f"{error.message} [{error.code}]", err=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
