"""What waiting for approval costs, and how soon an answer arrives: `asking.py [--coroutines N] [--tasks N] [--fleet]`.

A delay is counted from just before the call that approves, so it includes the decision itself.
"""

import argparse
import asyncio
import os
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
from celery import Celery
from celery.result import AsyncResult
from waiters import Server

from orchestrator import AsyncClient, requires_approval

app = Celery("asking", broker=os.environ.get("ASKING_REDIS_URL"), backend=os.environ.get("ASKING_REDIS_URL"))
IDLE_SECONDS = 8
SAMPLES = 30


@app.task(name="refund")
@requires_approval("Refund order {order}?")
def refund(order: int) -> float:
    return time.time()


def processor_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def say_delays(what: str, delays: list[float]) -> None:
    print(f"{what}: median {1000 * statistics.median(delays):.0f} ms, longest {1000 * max(delays):.0f} ms")


def open_requests(server: Server, count: int) -> dict[int, str]:
    """Each request's run by its order, once there are that many."""
    while not any(each.input["order"] >= count - 20 for each in server.client.runs(status="paused", limit=1)):
        time.sleep(1)
    while len(found := {each.gate.context["order"]: each.run_id for each in server.client.approvals()}) < count:
        time.sleep(0.5)
    return found


async def coroutines(server: Server, count: int) -> None:
    client = AsyncClient(server.client.url, server.token)

    @requires_approval("Refund order {order}?", idempotency_key="{order}", client=client)
    async def act(order: int) -> float:
        return time.time()

    used = processor_seconds([server.process])
    calls = [asyncio.create_task(act(order)) for order in range(count)]
    runs = await asyncio.to_thread(open_requests, server, count)
    spent = processor_seconds([server.process]) - used
    print(f"The server's processor time for a request: {1000 * spent / count:.0f} ms")
    await asyncio.sleep(2)
    here = psutil.Process()
    before = [processor_seconds([each]) for each in (here, server.process)]
    await asyncio.sleep(IDLE_SECONDS)
    waiting, serving = (
        processor_seconds([each]) - used for each, used in zip((here, server.process), before, strict=True)
    )
    print(f"{count:,} coroutines wait on {len(here.net_connections())} connections and {here.num_threads()} threads")
    print(f"Idle, of one core: client {waiting / IDLE_SECONDS:.1%}, server {serving / IDLE_SECONDS:.1%}")
    delays, deciding = [], []
    for order in range(min(SAMPLES, count)):
        began = time.time()
        await asyncio.to_thread(server.client.approve, runs[order])
        deciding.append(time.time() - began)
        delays.append(await calls[order] - began)
        await asyncio.sleep(0.1)
    say_delays("The call that approves", deciding)
    say_delays("From an approval to the coroutine's next line", delays)
    for call in calls:
        call.cancel()
    await asyncio.gather(*calls, return_exceptions=True)


def started(stack: ExitStack, *argv: str, **options: object) -> psutil.Popen:
    process = psutil.Popen(argv, stdout=subprocess.DEVNULL, **options)
    stack.callback(process.wait)
    stack.callback(process.terminate)
    return process


def tasks(stack: ExitStack, server: Server, count: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    started(stack, "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "")
    app.conf.broker_url = app.conf.result_backend = url = f"redis://127.0.0.1:{port}/0"
    env = os.environ | {"ASKING_REDIS_URL": url, "ORCHESTRATOR_URL": server.client.url}
    argv = [sys.executable, "-m", "celery", "-A", "asking", "worker", "--concurrency", "2", "--without-mingle"]
    worker = started(stack, *argv, env=env | {"ORCHESTRATOR_API_KEY": server.token}, cwd=Path(__file__).parent)

    def say_idle(parked: int) -> None:
        family = [worker, *worker.children()]
        before = processor_seconds(family)
        time.sleep(IDLE_SECONDS)
        share = (processor_seconds(family) - before) / IDLE_SECONDS
        memory = sum(each.memory_info().rss for each in family) / 2**20
        print(f"A worker with {parked:,} tasks parked: {memory:.0f} MiB, {share:.1%} of one core")

    def approved_one_by_one(results: list[AsyncResult], runs: dict[int, str]) -> list[float]:
        delays = []
        for order, result in enumerate(results):
            began = time.time()
            server.client.approve(runs[order])
            delays.append(result.get(interval=0.01) - began)
        return delays

    # So that both measurements are of processes that have loaded everything.
    approved_one_by_one([refund.delay(order) for order in range(8)], open_requests(server, 8))
    say_idle(0)
    results = [refund.apply_async([order], ignore_result=order >= SAMPLES) for order in range(count)]
    runs = open_requests(server, count)
    say_idle(count)
    say_delays("From an approval to the task's first line", approved_one_by_one(results[:SAMPLES], runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coroutines", type=int, default=1_000)
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--fleet", action="store_true", help="`serve` on PostgreSQL, in place of `dev`")
    options = parser.parse_args()
    if options.coroutines:
        with ExitStack() as stack:
            asyncio.run(coroutines(Server(stack, options.fleet), options.coroutines))
    if options.tasks:
        with ExitStack() as stack:
            tasks(stack, Server(stack, options.fleet), options.tasks)


if __name__ == "__main__":
    main()
