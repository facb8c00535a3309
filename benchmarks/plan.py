"""How long `workflow plan` takes over recent runs, in one process on SQLite or the given PostgreSQL.

    python benchmarks/plan.py [--runs 200] [--items 0] [--database URL]

Each run looks a value up, meets a condition and parks at a gate of two stages. With --items, a parent starts that
many such children. The database must be empty.
"""

import argparse
import tempfile
import time
from typing import Any

from orchestrator.broker.interface import Message
from orchestrator.engine.commands import runs, steps, workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import plans
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.database import Database
from orchestrator.tools.registry import tool
from orchestrator.workers.attempts import run_attempt

CALLER = Caller.system("benchmark")


@tool
def look_up(order: int) -> dict[str, int]:
    return {"amount": order * 50}


class ListBroker:
    def __init__(self) -> None:
        self.messages: list[Message] = []

    def publish(self, messages: list[Message]) -> None:
        self.messages += messages


def document(threshold: int, items: int) -> dict[str, Any]:
    stages = [{"approvers": ["role:lead"]}, {"approvers": ["role:finance"], "when": f"amount > {threshold}"}]
    refund = {
        "nodes": [
            {"id": "look", "type": "tool", "config": {"tool_name": "look_up", "params": {"order": "{item}"}}},
            {"id": "large", "type": "condition", "config": {"expression": "amount > 100"}},
            {"id": "review", "type": "human_gate", "config": {"prompt": "Refund {amount}?", "stages": stages}},
            {"id": "pay", "type": "tool", "config": {"tool_name": "set", "params": {"paid": "{amount}"}}},
        ],
        "edges": [
            {"source": "look", "target": "large"},
            {"source": "large", "target": "review", "outcome": True},
            {"source": "review", "target": "pay"},
        ],
    }
    each = {"id": "each", "type": "for_each", "config": {"workflow": refund, "items": "{orders}"}}
    return {"name": "Refund", **({"nodes": [each]} if items else refund)}


def measure(url: str, count: int, items: int) -> None:
    database = Database(url)
    schema.upgrade(database)
    broker: Any = ListBroker()
    engine = Engine(database, broker, Settings())
    workflows.save(engine, CALLER, document(1000, items))
    for order in range(count):
        runs.start(engine, CALLER, "refund", {"item": order, "orders": [order] * items})
        while broker.messages:
            if claim := steps.claim(engine, broker.messages.pop().activation_id, "benchmark"):
                steps.finish(engine, claim, run_attempt(claim))
    began, processor = time.perf_counter(), time.process_time()
    plan = plans.of_document(engine, CALLER, document(5000, items), count)
    print(
        f"{count} runs with {items} children each: {time.perf_counter() - began:.2f} s, of which "
        f"{time.process_time() - processor:.2f} s of this process's processor time; "
        f"{len(plan.runs)} differ, {plan.unchanged} unchanged, {plan.unknown} unknown"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--items", type=int, default=0)
    parser.add_argument("--database")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        measure(options.database or f"sqlite:///{directory}/plan.db", options.runs, options.items)
