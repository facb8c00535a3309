"""The real engine and store, with a clock that tests move and a broker that they drain by hand."""

import os
import random
import socket
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg
import pytest

from orchestrator.beat import due_schedules, expired_signals, lost_work, recounts, run_commands, timers
from orchestrator.core.gates.records import Decision
from orchestrator.core.users import User
from orchestrator.engine.commands import decisions, runs, steps, workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import users
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.runs import run_queries
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.database import Database
from orchestrator.workers.attempts import run_attempt

POSTGRES_URL = os.environ.get("TEST_POSTGRES_URL", "postgresql://postgres@127.0.0.1:5432/postgres")
REDIS_URL = os.environ.get("TEST_REDIS_URL", "redis://127.0.0.1:6379/0")
RABBITMQ_URL = os.environ.get("TEST_RABBITMQ_URL", "amqp://guest:guest@127.0.0.1:5672//")
_DEFAULT_PORTS = {"postgresql": 5432, "redis": 6379, "amqp": 5672}


def missing(what):
    """Skips the test, except in CI, where nothing may be missing."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This test needs {what}")


def require_server(url):
    parts = urlsplit(url)
    try:
        socket.create_connection((parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]), 5).close()
    except OSError:
        missing(f"a {parts.scheme} server at {parts.hostname}:{parts.port}")


@contextmanager
def empty_database(kind, directory):
    """The URL of a new database: `sqlite` or `postgresql`."""
    name = f"test_{uuid.uuid4().hex}"
    if kind == "sqlite":
        yield f"sqlite:///{directory}/{name}.db"
        return
    require_server(POSTGRES_URL)
    try:
        admin = psycopg.connect(POSTGRES_URL, autocommit=True)
    except psycopg.OperationalError as error:
        missing(f"TEST_POSTGRES_URL to name a role that may create databases ({error})")
    with admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(POSTGRES_URL)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def migrated_database(kind, directory):
    with empty_database(kind, directory) as url:
        database = Database(url)
        try:
            schema.upgrade(database)
            yield database
        finally:
            database.close()


def first_claim(message):
    """What a worker would read from the message's headers."""
    return steps.FirstClaim(message.timeout_seconds) if message.is_first_claim else None


class HeldBroker:
    def __init__(self):
        self.messages, self.markers, self.replies = [], [], []

    def publish(self, messages):
        self.messages += messages

    def send_marker(self, queue, sent_at):
        self.markers.append((queue, sent_at))

    def reply(self, queue, body):
        self.replies.append((queue, body))


class Bench:
    """An engine with no workers: `work` runs what was published, and `advance` moves the clock and ticks."""

    def __init__(self, database, *, alerting=False, **settings):
        self.now = 1_800_000_000.0
        self.broker = HeldBroker()
        self.engine = Engine(
            database,
            self.broker,
            Settings(**settings),
            alerting=alerting,
            clock=lambda: self.now,
            chance=random.Random(),
        )
        self.admin = self.user("admin", "admin")

    def user(self, name, *roles, **fields):
        """Adds a user, and returns them as a caller."""
        person = User(name, roles, **fields)
        users.add(self.engine, Caller.system("test"), person)
        return Caller(person)

    def save(self, document):
        return workflows.save(self.engine, self.admin, document).id

    def start(self, document, input=None, *, by=None, work=True, **options):
        """Starts a document or a workflow id, runs its work, and returns the run's id."""
        workflow_id = document if isinstance(document, str) else self.save(document)
        run_id = runs.start(self.engine, by or self.admin, workflow_id, input or {}, **options).run_id
        if work:
            self.work()
        return run_id

    def work(self):
        while self.broker.messages:
            if claim := self.claim():
                steps.finish(self.engine, claim, run_attempt(claim))

    def claim(self, node_id=None):
        """Takes the first message, or that node's, as a worker would."""
        message = next(each for each in self.broker.messages if node_id is None or each.name.endswith(f"/{node_id}"))
        self.broker.messages.remove(message)
        return steps.claim(self.engine, message.activation_id, uuid.uuid4().hex, expected=first_claim(message))

    def advance(self, seconds):
        self.now += seconds
        timers.fire(self.engine)
        recounts.count_again(self.engine)
        lost_work.sweep(self.engine)
        run_commands.sweep(self.engine)
        due_schedules.start_runs(self.engine)
        expired_signals.erase(self.engine)
        self.work()

    def decide(self, run_id, operation="approve", *, by=None, actor=None, **fields):
        decided, _ = decisions.decide(self.engine, by or self.admin, run_id, Decision(operation, **fields), actor)
        self.work()
        return decided

    def run(self, run_id):
        return run_queries.run(self.engine, self.admin, run_id)

    def events(self, run_id, *kinds):
        found = run_queries.events(self.engine, self.admin, run_id, limit=1000).items
        return [event for event in found if not kinds or event.kind in kinds]

    def statuses(self, run_id):
        """Each node's latest step's status."""
        return {step.node_id: step.status for step in self.run(run_id).steps}
