import json
import logging

import pytest

from orchestrator.cli.processes import logs
from orchestrator.errors import SetupError

log = logging.getLogger("orchestrator.workers")


@pytest.fixture
def configure(monkeypatch):
    """Leaves this process's logging as it was."""
    for name in ("", *logs._LIBRARIES):
        monkeypatch.setattr(logging.getLogger(name), "level", logging.getLogger(name).level)

    def configure(quiet=False, **settings):
        monkeypatch.setattr(logging.root, "handlers", [])
        for name, value in settings.items():
            monkeypatch.setenv(f"ORCHESTRATOR_LOG_{name.upper()}", value)
        logs.configure(quiet)

    yield configure
    monkeypatch.undo()
    logging.root.setLevel(logging.root.level)  # Clears the loggers' caches.
    logging.captureWarnings(False)
    logs.signals.setup_logging.disconnect(logs._leave_logging_alone)


def test_a_json_record_is_one_line_with_its_ids_and_no_password(configure, capsys):
    configure(format="JSON")
    url = "amqp://ada:swordfish@mq//"
    log.error("No %s\nat all", url, exc_info=OSError(url), extra={"run_id": "r1", "node_id": "pay"})
    [line] = capsys.readouterr().err.splitlines()
    record = json.loads(line)
    assert record.pop("time").endswith("Z")
    assert record == {
        "level": "error",
        "logger": "orchestrator.workers",
        "message": "No amqp://ada:***@mq//\nat all",
        "run_id": "r1",
        "node_id": "pay",
        "exception": "OSError: amqp://ada:***@mq//",
    }


def test_users_text_cannot_forge_a_record_or_steer_the_terminal(configure, capsys):
    configure()
    log.info("Failed: %s", "\x1b[2J\n2030 ERROR forged", extra={"run_id": "r1"})
    first, second = capsys.readouterr().err.splitlines()
    assert first.endswith("INFO    orchestrator.workers: Failed: \ufffd[2J")
    assert second == "    2030 ERROR forged run_id=r1"


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({}, ["ours", "trouble"]),
        ({"quiet": True}, ["trouble"]),
        ({"quiet": True, "level": "DEBUG"}, ["ours", "trouble"]),
    ],
)
def test_libraries_log_only_warnings_and_errors(configure, capsys, options, shown):
    configure(**options)
    log.info("ours")
    logging.getLogger("celery.app.trace").info("chatter")
    logging.getLogger("celery.worker").warning("trouble")
    assert [line.split()[-1] for line in capsys.readouterr().err.splitlines()] == shown


def test_a_wrong_setting_is_named_with_its_choices(configure):
    with pytest.raises(SetupError, match=r"ORCHESTRATOR_LOG_LEVEL: .*'debug'"):
        configure(level="loud")


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("redis://:swordfish@cache:6379/0", "redis://:***@cache:6379/0"),
        ("'postgresql://a@b:sword@fi/sh@db/x' failed", "'postgresql://a@b:***@db/x' failed"),
        ("postgresql://db/x?password=swordfish&sslmode=require", "postgresql://db/x?password=***&sslmode=require"),
        ("http://host:8000/runs for ada@example.com", "http://host:8000/runs for ada@example.com"),
    ],
)
def test_only_passwords_are_hidden(text, safe):
    assert logs.without_passwords(text) == safe
