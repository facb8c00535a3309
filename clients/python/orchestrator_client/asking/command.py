"""`orchestrator ask`, which is also `python -m orchestrator_client ask`."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator_client import terminal, values
from orchestrator_client.answers import Answer
from orchestrator_client.client import Client
from orchestrator_client.errors import Conflict, InvalidRequest, OrchestratorError
from orchestrator_client.exit_statuses import EXIT_STATUSES, UNKNOWN
from orchestrator_client.json_options import json_object


@dataclass(frozen=True)
class Flags:
    prompt: str | None
    values: str | None
    approver: Sequence[str] | None
    editable: Sequence[str] | None
    deadline: str | None
    workflow: str | None
    replaces: str | None
    idempotency_key: str | None
    json: bool
    file: Sequence[str] | None
    receipt: str | None


class _Signals:
    """SIGINT and SIGTERM. They are held back until the request is made, since withdrawing it needs its id."""

    def __init__(self) -> None:
        self._received = self._interrupting = False
        self._before = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}

    def interrupt_from_now(self) -> None:
        self._interrupting = True
        if self._received:
            raise KeyboardInterrupt

    def restore(self) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _handle(self, *_: object) -> None:
        self._received = True
        if self._interrupting:
            self._interrupting = False  # CI systems send a second signal, which must not stop the withdrawal.
            raise KeyboardInterrupt


def run(flags: Flags) -> int:
    """Returns the exit status, which is 0 only if the request was approved."""
    signals = _Signals()
    try:
        _write_receipt(flags, "")  # So that a bad path asks nobody, and an older receipt cannot pass for this one.
        with Client() as client:
            answer = _make_request(client, flags)
            print(answer.url, file=sys.stderr, flush=True)
            try:
                signals.interrupt_from_now()
                answer = client.answer(answer.run_id)
            except KeyboardInterrupt:
                return _withdraw(client, answer, flags)
        _write_receipt(flags, answer.receipt or "")
    except OrchestratorError as error:
        terminal.print_refusal(error)
        return UNKNOWN
    finally:
        signals.restore()
    _report(answer, flags)
    return EXIT_STATUSES[answer.outcome or ""]


def _make_request(client: Client, flags: Flags) -> Answer:
    given = json_object(flags.values or None, "--values") or {}
    if not (flags.prompt or flags.workflow):
        raise InvalidRequest("Give a prompt, or name a saved policy with --workflow")
    given |= _upload_files(client, flags, given)
    named = {
        "approvers": flags.approver or None,
        "editable": flags.editable or None,
        "deadline_seconds": flags.deadline,
        "replaces": flags.replaces,
        "workflow": flags.workflow,
        "idempotency_key": flags.idempotency_key,
    }
    fields: values.JsonObject = {name: value for name, value in named.items() if value is not None}
    return client.ask(flags.prompt, values=given, wait=False, **fields)


def _upload_files(client: Client, flags: Flags, given: values.JsonObject) -> values.JsonObject:
    paths: dict[str, str] = {}
    for pair in flags.file or ():
        name, _, path = pair.partition("=")
        if not (name and path):
            raise InvalidRequest("--file must be NAME=PATH, such as invoice=./invoice.pdf")
        if name in given or name in paths:
            raise InvalidRequest(f"--file names the value '{name}', which is given already")
        paths[name] = os.path.expanduser(path)  # noqa: PTH111  # Not every shell expands a ~ after the =.
    # Run again with the same key, the command gets the same objects, and so joins the same request.
    key = flags.idempotency_key
    return {name: client.upload(path, idempotency_key=key) for name, path in paths.items()}


def _withdraw(client: Client, asked: Answer, flags: Flags) -> int:
    try:
        client.cancel(asked.run_id, "The command that asked was stopped")
    except Conflict:
        print("Stopped. The request had just been answered.", file=sys.stderr)
    else:
        _report(client.answer(asked.run_id, wait=False), flags)
    return EXIT_STATUSES["cancelled"]


def _report(answer: Answer, flags: Flags) -> None:
    if flags.json:
        terminal.print_json(answer.model_dump(mode="json"))
        return
    terminal.print_line(f"The request {answer.in_words()}")
    if answer and (flags.editable or flags.workflow):
        print(f"Values: {json.dumps(answer.values)}")


def _write_receipt(flags: Flags, token: str) -> None:
    try:
        if flags.receipt is not None:
            Path(flags.receipt).write_text(token)
    except OSError as error:
        raise InvalidRequest(f"--receipt: cannot write {flags.receipt}: {error.strerror}") from None
