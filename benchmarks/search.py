"""Search and the inbox among many runs, and what indexing adds to a start. Prints a Markdown table.

python benchmarks/search.py [--runs 1000000] [--open 5000] [--postgres]

With --postgres it needs PEERS_POSTGRES_URL. Everything runs in this process, with no broker and no network.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from unittest import mock

from starlette.testclient import TestClient

import harness
from copies import copy_run
from orchestrator.broker.celery_broker import MEMORY_URL, CeleryBroker, create_app
from orchestrator.cli.processes import serving
from orchestrator.core.users import User
from orchestrator.engine.commands import runs, workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import api_keys, users
from orchestrator.engine.identity.access import Caller
from orchestrator.settings import Settings
from orchestrator.store import schema, tables
from orchestrator.store.database import Database
from orchestrator.store.lists import search_words

SYSTEM = Caller.system("benchmark")
GATE = {"prompt": "Pay {vendor}?", "show": [{"key": "amount", "as": "money", "currency": "EUR"}]}
INVOICE = {
    "name": "invoice",
    "title": "{number} from {vendor}",
    "nodes": [{"id": "review", "type": "human_gate", "config": GATE}],
}
VENDORS = 1_000
Rows = Iterator[tuple[str, str]]


def invoice(number: int) -> dict[str, object]:
    """Half are `red` and the others `blue`, so that those two words are common and never occur together."""
    note = f"Monthly freight, {'red' if number % 2 else 'blue'} account"
    return {"number": f"INV-{number}", "vendor": f"vendor{number % VENDORS}", "amount": 1250.5, "note": note}


def fill(engine: Engine, total: int, parked: int) -> None:
    """Copies an ended run's row and a parked run's rows in bulk, and gives each copy words of its own."""
    database, chance = engine.database, random.Random(1)
    ended, waiting = (runs.start(engine, SYSTEM, "invoice", invoice(0)).run_id for _ in range(2))
    runs.cancel(engine, SYSTEM, ended)
    with database.transaction() as connection:
        # The history is read by no list, and the words are written below.
        for table in (tables.search_words, tables.events, tables.steps):
            connection.execute(table.delete())
    copy_run(database, ended, range(total - parked))
    copy_run(database, waiting, range(total - parked, total))
    for start in range(0, total, 20_000):
        batch = []
        for number in range(start, min(start + 20_000, total)):
            texts = " ".join(map(str, invoice(number).values()))
            words = [f"{number:024}", f"{chance.getrandbits(24):06x}", "pay", "from", *search_words.of_query(texts)]
            batch.append({"run_id": words[0], "words": f" {' '.join(words)} "})
        with database.transaction() as connection:
            connection.execute(tables.search_words.insert(), batch)
    with database.connect() as connection:
        connection.exec_driver_sql("ANALYZE" if database.is_sqlite else "VACUUM ANALYZE")


def timed(action: Callable[[], object]) -> tuple[float, float]:
    """Milliseconds on the clock, and of this process's processor time, which leaves out PostgreSQL's own."""
    began, used = time.perf_counter(), time.process_time()
    action()
    return (time.perf_counter() - began) * 1000, (time.process_time() - used) * 1000


def medians(timings: list[tuple[float, float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*timings, strict=True)]


def pages(engine: Engine, total: int) -> Rows:
    users.add(engine, SYSTEM, User("ann", ("approver",)))
    token = api_keys.create(engine, SYSTEM, "ann", None).token
    client = TestClient(serving.application(engine, dev=False), headers={"Authorization": f"Bearer {token}"})
    csrf = client.get("/dashboard/sign-in").text.split('name="csrf" value="')[1].split('"')[0]
    client.post("/dashboard/sign-in", data={"csrf": csrf, "key": token})
    for name, address in [
        ("Runs: one invoice's number", f"/api/runs?q={total // 3}"),
        ("Runs: a vendor, in one run of 1,000", "/api/runs?q=vendor7"),
        ("Runs: a word that all have", "/api/runs?q=freight"),
        ("Runs: two common words that none has both of", "/api/runs?q=red+blue"),
        ("Own approvals: a vendor", "/api/approvals?mine=true&q=vendor7"),
        ("The inbox: 100 rows, both counts and a card", "/dashboard"),
        ("The inbox, searched for a vendor", "/dashboard?q=vendor7"),
        ("The inbox, searched for a word that all have", "/dashboard?q=freight"),
    ]:
        took = [timed(lambda address=address: client.get(address).raise_for_status()) for _ in range(9)]
        yield name, " | ".join(f"{each:.0f} ms" for each in medians(took))


def start_cost(engine: Engine, rounds: int = 600) -> Rows:
    """Starts with and without indexing take turns, so that the machine's load falls on both alike."""
    took: dict[bool, list[tuple[float, float]]] = {True: [], False: []}
    for number in range(2 * rounds):
        indexed = number % 2 == 0
        with mock.patch.object(search_words, "rows", search_words.rows if indexed else lambda *_, **__: []):
            took[indexed].append(timed(lambda n=number: runs.start(engine, SYSTEM, "invoice", invoice(n))))
    pairs = zip(medians(took[True]), medians(took[False]), strict=True)
    yield (
        "What indexing adds to a start",
        " | ".join(f"{new - old:.2f} to {old:.2f} ms, {new / old - 1:.0%}" for new, old in pairs),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--open", type=int, default=5_000, help="How many of them wait at a gate.")
    parser.add_argument("--postgres", action="store_true")
    asked = parser.parse_args()
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        url = stack.enter_context(harness.scratch_database()) if asked.postgres else f"sqlite:///{directory}/runs.db"
        database = stack.enter_context(closing(Database(url)))
        schema.upgrade(database)
        engine = Engine(database, CeleryBroker(create_app(MEMORY_URL)), Settings(signing_key="k" * 32))
        workflows.save(engine, SYSTEM, INVOICE)
        fill(engine, asked.runs, asked.open)
        print(f"| {asked.runs:,} runs, {asked.open:,} open | Clock | Processor |\n|---|---|---|")
        for part in (pages(engine, asked.runs), start_cost(engine)):
            for name, figure in part:
                print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
