"""Starts the product's programs from a process that has already imported them, since imports are most of a start.

`programs()` is a folder that stands in for the virtual environment's `bin`. Its `orchestrator` and `celery` are
launchers: each asks the server to fork, and lends the fork its arguments, environment, streams and process group.
With TEST_COLD_START=1, it is the real `bin`.
"""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

COLD = Path(sys.executable).parent
_HERE = Path(__file__).parent
# Passed on to xdist's workers and to scripts that tests run, so that one server serves the whole run.
_FOLDER = "TEST_WARM_START_FOLDER"


def programs():
    if os.environ.get("TEST_COLD_START"):
        return COLD
    if _FOLDER not in os.environ:
        os.environ[_FOLDER] = str(_start_server())
    return Path(os.environ[_FOLDER])


def forked_pid(launcher_pid):
    """The process that does a launcher's work, while it lives. None for any other process."""
    try:
        return int(os.readlink(programs() / f"{launcher_pid}.pid"))  # noqa: PTH115
    except FileNotFoundError:
        return None


def _start_server():
    folder = Path(tempfile.mkdtemp(prefix="orchestrator-programs-", dir="/tmp"))  # A socket's path must be short.
    launcher = f"#!{sys.executable} -IS\n{(_HERE / 'launcher.py').read_text()}"
    python = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'  # Through a link, it would not find its packages.
    for name, text in {"orchestrator": launcher, "celery": launcher, "python": python, "python3": python}.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    with socket.create_server(str(folder / "socket"), family=socket.AF_UNIX) as listener:
        argv = [sys.executable, "-P", _HERE / "server.py", folder, str(listener.fileno()), str(os.getpid())]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": (folder / "log").open("w")}
        with streams["stderr"]:
            subprocess.Popen(argv, pass_fds=[listener.fileno()], process_group=0, cwd=folder, **streams)
    return folder
