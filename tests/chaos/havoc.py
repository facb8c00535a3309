"""The faults. They overlap: each heals on a thread of its own."""

import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import chain, islice, repeat

import psycopg
import redis

from support import witness

# The broker keeps nothing on disk, so to kill it is to wipe it.
DECK = [
    *[("kill", "worker"), ("freeze", "worker")] * 2,
    *[(how, part) for how in ("kill", "freeze") for part in ("beat", "api")],
    ("kill", "broker"),
    ("kill", "database"),
    ("stall", "proxy"),
    ("lock", "runs"),
    ("fill", "broker"),
]
# A frozen worker wakes two leases later, when its steps have been given to another.
FROZEN_SECONDS = {"worker": 6, "beat": 4, "api": 2}
FULL_SECONDS, LOCKED_SECONDS = 3, 6


class Havoc:
    def __init__(self, fleet, proxy, chance, *, handoff):
        self.chance, self.inflicted, self.surprises = chance, Counter(), []
        self._directory = fleet.directory
        flags = ["--concurrency", "4", "--handoff" if handoff else "--no-handoff"]
        self._postgres_url = fleet.postgres.url
        # RabbitMQ has no such limit to set from a client.
        self._deck = [each for each in DECK if each[0] != "fill" or fleet.broker.url.startswith("redis")]
        self._others = {"proxy": [proxy], "runs": ["runs"]}
        through_proxy = {"ORCHESTRATOR_DATABASE_URL": proxy.url, "ORCHESTRATOR_DATABASE_TIMEOUT_SECONDS": "6"}
        self.parts = {
            "worker": [fleet.worker(*flags, env=through_proxy) for _ in range(2)],
            "beat": [fleet.beat(through_proxy) for _ in range(2)],
            "team's worker": [fleet.team_worker()],
            "api": [fleet.api],
            "broker": [fleet.broker],
            "database": [fleet.postgres],
        }
        self._hurt = {}
        self._healers, self._over = ThreadPoolExecutor(8), threading.Event()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._over.set()
        self._healers.shutdown()
        for process in chain(*self.parts.values()):
            self._check(process)
        if not self.parts["database"][0].alive:
            self.parts["database"][0].start()

    def plan(self, count):
        """Shuffled decks, so that every kind comes before any comes again."""
        dealt = islice(chain.from_iterable(self.chance.sample(deck, len(deck)) for deck in repeat(self._deck)), count)
        return [(how, part, self.chance.choice((self.parts | self._others)[part])) for how, part in dealt]

    @property
    def healed(self):
        return all(healing.done() for healing in self._hurt.values())

    def inflict(self, how, part, process, *, by):
        """Waits for the process to be over its last fault, but not past the time `by`."""
        if process in self._hurt and wait([self._hurt[process]], by - time.monotonic()).not_done:
            return
        if part in self.parts:
            self._check(process)
        if part == "worker":
            self._catch_at_work(process)
        self.inflicted[f"{how} {part}"] += 1
        if how == "freeze":
            process.signal(signal.SIGSTOP)
            self._hurt[process] = self._healers.submit(self._thaw, process, FROZEN_SECONDS[part])
        elif how == "stall":
            process.stall()
        elif how == "lock":
            self._hurt[process] = self._healers.submit(self._lock_runs)
        elif how == "fill":
            self._hurt[process] = self._healers.submit(self._fill, process)
        else:
            process.kill()
            self._hurt[process] = self._healers.submit(self._restart, process)

    def _catch_at_work(self, worker):
        """Waits a little for it to begin a step that takes a while, since a fault of an idle worker proves little."""
        since = time.monotonic()
        while time.monotonic() < since + 2:
            latest = witness.executions(self._directory, last=20)
            if any(e.at > since and e.worker == worker.popen.pid and e.node_id in ("slow", "pay") for e in latest):
                return
            time.sleep(0.03)

    def _check(self, process):
        if not process.alive:
            self.surprises.append(f"{process.log.name} ended by itself: {process.output()[-300:]}")

    def _thaw(self, process, seconds):
        self._over.wait(seconds)
        process.signal(signal.SIGCONT)

    def _lock_runs(self):
        """As somebody's open transaction would. The database may be down, or crash meanwhile."""
        with suppress(psycopg.OperationalError), psycopg.connect(self._postgres_url) as outsider:
            outsider.execute("SELECT 1 FROM runs WHERE finished_at IS NULL LIMIT 3 FOR UPDATE SKIP LOCKED")
            self._over.wait(LOCKED_SECONDS)

    def _fill(self, broker):
        """Redis reaches its memory limit, and then drops every client."""
        with redis.Redis.from_url(broker.url) as client:
            client.config_set("maxmemory", 1)
            client.client_kill_filter(_type="normal")
            self._over.wait(FULL_SECONDS)
            client.config_set("maxmemory", 0)

    def _restart(self, process):
        """As a supervisor would. A process refuses to start while the database is down."""
        while not self._over.wait(0.5):
            with suppress(AssertionError):
                process.start()
                return
