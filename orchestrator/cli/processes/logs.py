"""Logging for the long-running commands: one line for each record, as text or JSON, on standard error."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Annotated, Literal

from celery import signals
from pydantic import BeforeValidator

from orchestrator.settings import Environment

_IDS = ("run_id", "workflow_id", "node_id", "activation_id", "attempt")
# Below WARNING these loggers report every message, request or migration check, and some quote users' data.
_LIBRARIES = ("celery", "kombu", "amqp", "alembic", "sqlalchemy", "psycopg", "uvicorn", "httpx2", "httpcore2", "mcp")
# Matches up to the last @, since a password may contain an unescaped one.
_PASSWORD = re.compile(r"(://[^\s:/]{0,256}:)\S{1,1024}(?=@)|(\b(?:ssl)?password=)[^\s&]+")
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")

_Lowered = BeforeValidator(str.lower)


class LogSettings(Environment):
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _Lowered] | None = None
    log_format: Annotated[Literal["text", "json"], _Lowered] = "text"


def configure(quiet: bool = False) -> None:
    """`quiet` shows only warnings, unless a level is set."""
    settings = LogSettings.load()
    level = logging.getLevelNamesMapping()[(settings.log_level or ("warning" if quiet else "info")).upper()]
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if settings.log_format == "json" else _Text())
    logging.basicConfig(level=level, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(max(level, logging.WARNING))
    signals.setup_logging.connect(_leave_logging_alone)


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", text)


def printable(text: str) -> str:
    """Text that cannot send the terminal a command."""
    return _CONTROL.sub("\ufffd", text)


def _leave_logging_alone(**_: object) -> None:
    """Celery sets up no logging of its own if this signal has a receiver."""


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record), default=str)

    def fields(self, record: logging.LogRecord) -> dict[str, object]:
        fields: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": without_passwords(record.getMessage().strip()),
        }
        fields |= {name: value for name in _IDS if (value := getattr(record, name, None)) is not None}
        # A filter that takes secrets out of a traceback leaves it here.
        if trace := record.exc_text or (record.exc_info and self.formatException(record.exc_info)):
            fields["exception"] = without_passwords(trace)
        return fields


class _Text(_Json):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        ids = "".join(f" {name}={fields[name]}" for name in _IDS if name in fields)
        text = f"{fields['time']} {record.levelname:<7} {record.name}: {fields['message']}{ids}"
        if "exception" in fields:
            text += f"\n{fields['exception']}"
        return printable(text).replace("\n", "\n    ")  # So that users' text cannot pass for a record of its own.
