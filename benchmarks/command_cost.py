"""What each command costs on PostgreSQL: statements, and processor time here and in the database.

It all runs in this process, with no broker, so other work on the machine barely changes the figures. PostgreSQL must
be on this machine. REST is called through the application, without a socket.
"""

import argparse
import asyncio
import json
import secrets
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

import harness
import orchestrator_fleet as flows
from orchestrator.api.app import create_app
from orchestrator.beat import schedule, timers
from orchestrator.core.gates.records import Decision
from orchestrator.core.users import User
from orchestrator.engine.commands import decisions, runs, step_batches, steps, workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access, api_keys, users
from orchestrator.patches.psycopg_prepared import QuickConnection
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.database import Database

OUTCOME = steps.Outcome({"n": 1, "at": 1.5})
TIMED = {"id": "review", "type": "human_gate", "config": {"prompt": "Go on?", "deadline_seconds": 60}}


class HeldMessages:
    def __init__(self) -> None:
        self.ids: list[str] = []

    def publish(self, messages: list[Any]) -> None:
        self.ids += [each.activation_id for each in messages]

    def send_marker(self, queue: str, sent_at: float) -> None:
        pass

    def take(self) -> list[str]:
        taken, self.ids = self.ids, []
        return taken


class Meter:
    def __init__(self, url: str) -> None:
        self.statements, self._database = 0, psycopg.connect(url, autocommit=True)
        wait = QuickConnection.wait

        def counted(connection: QuickConnection, steps: Any, *args: Any, **options: Any) -> Any:
            self.statements += "rollback" not in steps.__name__  # The pool's, which sends nothing.
            return wait(connection, steps, *args, **options)

        QuickConnection.wait = counted
        print("| Command | Statements | Our ms | PostgreSQL's ms |\n|---|--:|--:|--:|")

    def each(self, name: str, action: Callable[[Any], Any], items: Sequence[Any], per_item: int = 1) -> list[Any]:
        """The first tenth of the items is not measured, since it fills caches and prepares statements."""
        warm = len(items) // 10
        results = [action(item) for item in items[:warm]]
        theirs, statements, ours = self._database_seconds(), self.statements, time.process_time()
        results += [action(item) for item in items[warm:]]
        ours, statements = time.process_time() - ours, self.statements - statements
        count, theirs = (len(items) - warm) * per_item, self._database_seconds() - theirs
        print(
            f"| {name} | {statements / count:.1f} | {ours / count * 1e3:.2f} | {theirs / count * 1e3:.2f} |", flush=True
        )
        return results

    def _database_seconds(self) -> float:
        others = "SELECT pid FROM pg_stat_activity WHERE usename IS NOT NULL AND datname = current_database()"
        pids = [pid for (pid,) in self._database.execute(others)]
        return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids) / 1e9


def poster(engine: Engine, token: str) -> Callable[..., Any]:
    app, loop = create_app(engine, dev=False), asyncio.new_event_loop()
    # anyio ends its threads with the task that the loop was run for, so one task serves every request.
    threading.Thread(
        target=loop.run_until_complete, args=[loop.create_task(asyncio.Event().wait())], daemon=True
    ).start()

    def post(path: str, body: dict[str, Any], **more: str) -> Any:
        encoded = json.dumps(body).encode()
        more["content-length"] = str(len(encoded))
        headers = {"authorization": f"Bearer {token}", "idempotency-key": uuid.uuid4().hex, **more}
        scope = {"type": "http", "method": "POST", "path": path, "query_string": b""}
        scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
        sent = []

        async def receive() -> dict[str, Any]:
            return {"type": "http.request", "body": encoded}

        async def send(message: dict[str, Any]) -> None:
            sent.append(message)

        asyncio.run_coroutine_threadsafe(app(scope, receive, send), loop).result()
        assert sent[0]["status"] < 300, sent
        return json.loads(sent[1]["body"] or "null")

    return post


def measure(url: str, count: int) -> None:
    broker, database, ahead = HeldMessages(), Database(url), [0]
    schema.upgrade(database)
    settings = Settings(signing_key=secrets.token_hex(32))
    engine = Engine(database, broker, settings, clock=lambda: time.time() + ahead[0])
    system, meter = access.Caller.system("benchmark"), Meter(url)
    users.add(engine, system, User("bench", ("admin",)))
    token = api_keys.create(engine, system, "bench").token
    for document in [flows.GATE, flows.CHAIN, flows.fanout(count), flows.in_a_row("timed", [TIMED])]:
        workflows.save(engine, system, document)

    def start(name: str) -> str:
        return runs.start(engine, access.authenticate(engine, token), name, {"n": 0}).run_id

    def approve(run_id: str) -> None:
        decisions.decide(engine, access.authenticate(engine, token), run_id, Decision("approve", input={"answer": 1}))

    def step(activation: str, handoff: steps.Handoff | None = None) -> None:
        claim = steps.claim(engine, activation, "holder", uuid.uuid4().hex, steps.FirstClaim(300))
        while claim:
            claim = steps.finish(engine, claim, OUTCOME, handoff).successor

    started = meter.each("A start", start, ["gate"] * count)
    meter.each("A first step, which opens a gate", step, broker.take())
    meter.each("An approval", approve, started)
    meter.each("A last step", step, broker.take())

    post = poster(engine, token)
    for name, headers in [("over REST", {}), ("over REST, `return=minimal`", {"prefer": "return=minimal"})]:
        routes = ["/api/workflows/gate/runs"] * count
        meter.each(f"A start {name}", partial(post, body={"input": {"n": 0}}, **headers), routes)
        for activation in (first_steps := broker.take()):
            step(activation)
        routes = [f"/api/runs/{activation.rpartition('-')[0]}/approve" for activation in first_steps]
        body = {"approved": True, "input": {"answer": 1}}
        meter.each(f"An approval {name}", partial(post, body=body, **headers), routes)
        broker.take()

    def chain(handoff: steps.Handoff | None) -> None:
        start("chain")
        while broker.ids:
            step(broker.ids.pop(), handoff)

    meter.each("A step of a chain", chain, [None] * (count // 5), harness.CHAIN_STEPS)
    offer = steps.Handoff("holder", [flows.QUEUE], 300)
    meter.each("The same, by hand-off", chain, [offer] * (count // 5), harness.CHAIN_STEPS)
    start(f"fanout-{count}")
    meter.each("A branch of a fan-out", step, broker.take())

    def batch(activations: list[str]) -> None:
        claims = step_batches.claim(engine, activations, "holder", nonce := uuid.uuid4().hex)
        step_batches.finish(engine, [(claim, OUTCOME) for claim in claims], [], nonce)

    broker.take()
    start(f"fanout-{count}")
    branches = broker.take()
    meter.each("The same, in batches of 32", batch, [branches[at : at + 32] for at in range(0, count - 31, 32)], 32)

    for _ in range(count):
        start("timed")
    ahead[0] = 61
    meter.each("A deadline", timers.fire, [engine], count)
    duties = [duty for duty in schedule.DUTIES if duty.is_on()]
    for duty in duties * 3:
        duty.run(engine)
    meter.each("An idle tick", lambda _: [duty.run(engine) for duty in duties], range(30))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="how many times each command runs")
    with harness.scratch_database() as scratch:
        measure(scratch, parser.parse_args().count)
