"""Imports the product at the first request, and forks for each launcher. It ends when the test run does."""

import atexit
import functools
import gc
import importlib
import io
import marshal
import os
import shutil
import signal
import socket
import socketserver
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path

# None of these may read the environment as it is imported, as `orchestrator.workers.app` does.
IMPORTED = """
    orchestrator.cli.main orchestrator.cli.doctor orchestrator.cli.run_display orchestrator.cli.stored_trail
    orchestrator.cli.processes.dev orchestrator.cli.processes.fleet orchestrator.api.mcp.mcp_server
    orchestrator.workers.task_results orchestrator.patches.psycopg_timeout orchestrator_client.client
    celery.bin.celery celery.apps.worker celery.concurrency.prefork celery.worker.consumer celery.worker.components
    kombu.transport.redis kombu.transport.pyamqp kombu.transport.memory flower.command
    sqlalchemy.dialects.postgresql.psycopg uvloop anyio._backends._asyncio httpcore2 rich.console rich.table
"""


class Server(socketserver.ForkingMixIn, socketserver.BaseServer):
    max_children = 1000

    def __init__(self, folder, listener, owner):
        super().__init__(None, None)
        self.folder, self.listener, self.owner = folder, listener, owner
        self.fileno, self.get_request = listener.fileno, listener.accept

    def service_actions(self):
        super().service_actions()
        if os.getppid() != self.owner:
            for note in self.folder.glob("*.pid"):  # A run that was killed has left its programs behind.
                with suppress(OSError):
                    os.kill(int(note.readlink().name), signal.SIGKILL)
            shutil.rmtree(self.folder, ignore_errors=True)
            os._exit(0)

    def process_request(self, request, address):
        import_the_product()
        super().process_request(request, address)

    def close_request(self, request):
        request.close()

    def finish_request(self, connection, _):
        """Runs in a fork, which forks again so that it can tell the launcher how the program ended."""
        self.listener.close()
        _, streams, _, _ = socket.recv_fds(connection, 1, 3)
        with connection.makefile("rb") as request:
            launcher, argv, environment, directory = marshal.load(request)
        note = self.folder / f"{launcher}.pid"
        if not (pid := os.fork()):
            os.setpgid(0, os.getpgid(launcher))
            note.symlink_to(str(os.getpid()))
            take_over(streams, environment, directory)
            connection.sendall(b"%d\n" % os.getpid())
            connection.close()
            os._exit(run(argv))
        for stream in streams:
            os.close(stream)
        threading.Thread(target=kill_with_the_launcher, args=[connection, pid], daemon=True).start()
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        note.unlink(missing_ok=True)
        with suppress(ConnectionError):
            connection.sendall(b"%d\n" % status)


@functools.cache
def import_the_product():
    gc.disable()
    for name in IMPORTED.split():
        importlib.import_module(name)
    gc.freeze()  # Or each fork would copy every page that its collector visits.
    gc.enable()


def kill_with_the_launcher(connection, pid):
    with suppress(ConnectionError):
        connection.recv(1)
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def take_over(streams, environment, directory):
    """Does what Python would have done as it started in the launcher's place."""
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    importlib.invalidate_caches()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    encoding = environment.get("PYTHONIOENCODING")
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        binary = open(number, "wb" if number else "rb", closefd=False)  # noqa: SIM115
        by_line = name == "stderr" or binary.isatty() or bool(environment.get("PYTHONUNBUFFERED"))
        stream = io.TextIOWrapper(binary, encoding, getattr(sys, name).errors, line_buffering=by_line)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def run(argv):
    """Runs the installed script, winds up as Python does, and returns the exit status."""
    script = Path(sys.executable).with_name(Path(argv[0]).name)
    sys.argv, status = argv, 0
    try:
        exec(compile(script.read_text(), script, "exec"), {"__name__": "__main__"})
    except SystemExit as ending:
        status = ending.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        traceback.print_exc()
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    return status


if __name__ == "__main__":
    Server(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])), int(sys.argv[3])).serve_forever()
