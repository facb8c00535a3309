"""Tools for real workers. Each notes that it ran, in a file that no fault of the fleet can reach."""

import ctypes
import json
import os
import signal
import time
from pathlib import Path
from typing import NamedTuple

from orchestrator import Context, tool


class Execution(NamedTuple):
    run_id: str
    node_id: str
    attempt: int
    key: str
    # On the monotonic clock, which a machine's processes share.
    at: float
    pid: int = 0
    # The process group, and so the worker.
    worker: int = 0


def environment(directory):
    """What a worker needs to find these tools."""
    tests = str(Path(__file__).parents[1])
    return {"PYTHONPATH": tests, "ORCHESTRATOR_IMPORTS": __name__, "WITNESS_LOG": str(Path(directory) / "witness")}


def executions(directory, last=0):
    log = Path(directory) / "witness"
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [Execution(*json.loads(line)) for line in lines[-last:]]


def output(node_id, attempt, key):
    """Says which execution a recorded result came from."""
    return {node_id: [attempt, key]}


@tool
def witness(ctx: Context, seconds: float = 0, failures: int = 0, until: str | None = None) -> dict:
    """`until` is a file to wait for, in which ATTEMPT stands for the attempt's number."""
    result = _note(ctx)
    time.sleep(seconds)
    while until and not Path(until.replace("ATTEMPT", str(ctx.attempt))).exists():
        time.sleep(0.02)
    if ctx.attempt <= failures:
        raise RuntimeError("Not yet")
    return result


@tool
def crash(ctx: Context, times: int) -> dict:
    result = _note(ctx)
    if ctx.attempt <= times:
        os.kill(os.getpid(), signal.SIGKILL)
    return result


@tool
def hold_the_lock(ctx: Context, seconds: int) -> dict:
    result = _note(ctx)
    ctypes.PyDLL(None).sleep(seconds)  # A PyDLL's calls keep the interpreter lock.
    return result


@tool
def never_stop(ctx: Context) -> None:
    _note(ctx)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # The soft time limit.
    time.sleep(600)


@tool
def stop_the_worker(ctx: Context) -> dict:
    os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(0.8)  # Time for the worker to hear of it, but less than a task may spend on successors.
    return _note(ctx)


def _note(ctx):
    noted = [ctx.run_id, ctx.node_id, ctx.attempt, ctx.idempotency_key, time.monotonic(), os.getpid(), os.getpgrp()]
    with Path(os.environ["WITNESS_LOG"]).open("a") as log:
        log.write(json.dumps(noted) + "\n")
    return output(ctx.node_id, ctx.attempt, ctx.idempotency_key)
