"""The server's memory while files pass through it: `files.py [--mib 25] [--at-once 1 4] [--fleet]`."""

import argparse
import hashlib
import os
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from waiters import GATE, Server

MIB = 2**20


def measured(server: Server, work: Callable[[Any], Any], inputs: list[Any]) -> tuple[list[Any], str]:
    """Does the work for all the inputs at once."""
    process, done = server.process, threading.Event()
    before = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.002):
            peak = max(peak, process.memory_info().rss)

    began, processor = time.monotonic(), sum(process.cpu_times()[:2])
    with ThreadPoolExecutor(len(inputs) + 1) as pool:
        pool.submit(watch)
        try:
            results = list(pool.map(work, inputs))
        finally:
            done.set()
    spent = sum(process.cpu_times()[:2]) - processor
    return (
        results,
        f"{(peak - before) / MIB:5.1f} MiB more, {time.monotonic() - began:.2f} s, {spent:.2f} s of processor",
    )


def pass_through(server: Server, path: Path, count: int) -> tuple[str, str]:
    client = server.client
    files, uploading = measured(server, client.upload, [path] * count)
    run = client.start("gate", {"files": files})

    def download(file: dict[str, Any]) -> None:
        digest = hashlib.sha256()
        for piece in client.download(run.id, file):
            digest.update(piece)
        assert digest.hexdigest() == file["sha256"]

    return uploading, measured(server, download, files)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=25)
    parser.add_argument("--at-once", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--fleet", action="store_true", help="`serve` on PostgreSQL, in place of `dev` on SQLite")
    options = parser.parse_args()
    with ExitStack() as stack:
        server, path = Server(stack, options.fleet), Path(stack.enter_context(tempfile.TemporaryDirectory())) / "scan"
        server.client.save_workflow(GATE)
        path.write_bytes(b"A small file loads the code that the large ones need.")
        pass_through(server, path, 1)
        path.write_bytes(os.urandom(options.mib * MIB))
        for count in options.at_once:
            uploading, downloading = pass_through(server, path, count)
            print(f"{count} x {options.mib} MiB  up: {uploading}  down: {downloading}")


if __name__ == "__main__":
    main()
