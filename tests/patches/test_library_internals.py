"""Each patch leans on a private part of a library. These fail when that part changes, or the patch is not needed."""

import signal
import struct
from contextlib import ExitStack, suppress

import amqp
import billiard.common
import jsonschema
import kombu
import psycopg
import pytest
import redis
import uvicorn
from amqp import serialization
from kombu.transport.redis import Channel

from orchestrator.broker.celery_broker import create_app
from orchestrator.patches import (
    amqp_properties,
    billiard_shutdown,
    jsonschema_limits,
    kombu_full_redis,
    kombu_mailbox,
    uvicorn_shutdown,
)
from orchestrator.patches.psycopg_prepared import QuickConnection
from orchestrator.patches.psycopg_timeout import TimedConnection
from support.engines import empty_database
from support.servers.fleets import Redis
from support.waiting import wait_until


@pytest.fixture(scope="module")
def server():
    with ExitStack() as stack:
        yield stack.enter_context(Redis(stack))


def test_py_amqp_raises_on_a_time_in_milliseconds_and_decodes_through_its_table(monkeypatch):
    header = b"\x04sentT" + struct.pack(">Q", 1_800_000_000_000)
    properties = struct.pack(">HI", 0x2000, len(header)) + header  # Only the flag for headers is set.
    frame = struct.pack(">HHQ", amqp.spec.Basic.CLASS_ID, 0, 0) + properties
    monkeypatch.setitem(serialization.PROPERTY_CLASSES, amqp.spec.Basic.CLASS_ID, serialization.decode_properties_basic)
    with pytest.raises(ValueError, match="out of range"):
        amqp.Message().inbound_header(frame)
    amqp_properties.install()
    message = amqp.Message()
    message.inbound_header(frame)
    assert (message.ready, message.properties) == (True, {})


def test_kombus_mailbox_sends_a_command_whose_reply_comes_to_its_reply_queue(server):
    app = create_app(server.url)
    with app.connection_for_write() as ours, app.connection_for_read() as theirs, redis.from_url(server.url) as client:
        handlers = {"hello": lambda _state: "hi"}
        node = app.control.mailbox(theirs).Node("worker", {}, theirs.default_channel, handlers)
        node.listen()
        with suppress(TimeoutError):  # It subscribes when it first waits.
            theirs.drain_events(timeout=0.05)
        wait_until(client.pubsub_numpat)
        mailbox = app.control.mailbox(ours)
        kombu_mailbox.broadcast(mailbox, ours.default_channel, "hello", 60)

        def reply():
            theirs.drain_events(timeout=60)
            return mailbox.reply_queue(ours.default_channel).get(no_ack=True, accept=["application/json"])

        assert wait_until(reply).payload == {"worker": "hi"}


def test_kombu_declares_a_queue_on_a_full_redis_only_when_patched(server, monkeypatch):
    queue = kombu.Queue("work", kombu.Exchange("work"), "work")
    for name in ("_queue_bind", "_size"):
        method = getattr(Channel, name)
        monkeypatch.setattr(Channel, name, getattr(method, "__wrapped__", method))
    with kombu.Connection(server.url) as connection, redis.from_url(server.url) as client:
        client.config_set("maxmemory", 1)
        try:
            with pytest.raises(redis.exceptions.OutOfMemoryError):
                queue(connection.default_channel).declare()
            kombu_full_redis.install.__wrapped__()
            assert queue(connection.default_channel).declare() == "work"
        finally:
            client.config_set("maxmemory", 0)


def test_jsonschema_enters_each_subschema_through_evolve_which_would_drop_our_keywords():
    # 19.99 is a multiple of 0.01 only for our `multipleOf`.
    schema = {"items": {"$schema": "https://json-schema.org/draft/2020-12/schema", "multipleOf": 0.01}}
    unpatched = jsonschema.validators.extend(jsonschema.Draft202012Validator, {"multipleOf": lambda *_: ()})
    assert not unpatched(schema).is_valid([19.99])
    jsonschema_limits.start_meter()
    assert jsonschema_limits.errors(schema, [19.99], None) == []
    assert [error.json_path for error in jsonschema_limits.errors(schema, [19.999], None)] == ["$[0]"]


@pytest.mark.parametrize("draft", ["Draft4", "Draft6", "Draft7", "Draft201909", "Draft202012"])
def test_jsonschema_still_has_the_keywords_that_are_replaced_or_limited(draft):
    keywords = getattr(jsonschema, f"{draft}Validator").VALIDATORS.keys()
    assert jsonschema_limits._REPLACED.keys() <= keywords
    assert ({"unevaluatedItems", "unevaluatedProperties"} <= keywords) == draft.startswith("Draft20")


def test_uvicorns_signal_handler_leads_to_its_server():
    server = uvicorn.Server(uvicorn.Config(None, log_config=None))
    before = signal.signal(signal.SIGTERM, signal.SIG_IGN)  # uvicorn raises the signal again at its end.
    try:
        with server.capture_signals():
            assert not uvicorn_shutdown.server_is_stopping()
            signal.raise_signal(signal.SIGTERM)
            assert uvicorn_shutdown.server_is_stopping()
    finally:
        signal.signal(signal.SIGTERM, before)


def test_billiards_signal_handler_is_told_from_a_plain_exit(monkeypatch):
    monkeypatch.setattr(billiard.common, "_should_have_exited", [False])
    handlers = {}
    monkeypatch.setattr(billiard.common, "maybe_setsignal", handlers.__setitem__)
    monkeypatch.setattr(signal, "getsignal", lambda _: signal.SIG_DFL)
    billiard.common.reset_signals()
    with pytest.raises(SystemExit) as signalled:
        handlers[signal.SIGTERM](signal.SIGTERM, None)
    with pytest.raises(SystemExit) as plain:
        raise SystemExit
    assert [billiard_shutdown.came_from_signal(each.value) for each in (signalled, plain)] == [True, False]


def test_psycopg_waits_through_the_overridden_method_and_the_statement_is_cancelled(tmp_path):
    with empty_database("postgresql", tmp_path) as url, psycopg.connect(url, autocommit=True) as watcher:
        connection = TimedConnection.connect(url)
        connection.answer_seconds = 0.2
        with pytest.raises(psycopg.OperationalError, match=r"no answer in 0\.2 s"):
            psycopg.RawCursor(connection).execute("SELECT pg_sleep(600)")
        assert connection.closed
        sleeping = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
        wait_until(lambda: not watcher.execute(sleeping).fetchall())


def test_a_statement_that_psycopg_has_prepared_runs_without_a_cursor_and_fails_as_with_one(tmp_path, monkeypatch):
    statement = b"SELECT $1::text, 6 / $2, $3::float8 FROM generate_series(1, 2)"
    with empty_database("postgresql", tmp_path) as url, QuickConnection.connect(url, autocommit=True) as connection:

        def prepare():
            for _ in range(connection.prepare_threshold + 1):
                assert connection.rows(statement, ["a", 1, None]) == [("a", 6, None)] * 2

        prepare()
        connection.execute("BEGIN")
        connection.rollback()  # psycopg now makes the server forget every prepared statement.
        prepare()
        monkeypatch.delattr(psycopg, "RawCursor")
        with pytest.raises(psycopg.errors.DivisionByZero):
            connection.rows(statement, ["a", 0, None])
        with pytest.raises(psycopg.DataError, match="NUL"):
            connection.rows(statement, ["cut\0here", 1, None])
        assert connection.rows(statement, ["é'💶", 2, None]) == [("é'💶", 3, None)] * 2
