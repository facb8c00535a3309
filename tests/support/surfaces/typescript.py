"""Builds and runs the TypeScript client. As a program, it regenerates that client's types."""

import fcntl
import functools
import os
import shutil
import subprocess
import tempfile

from support.docs import ROOT
from support.engines import missing
from support.servers.processes import Dev
from support.waiting import PATIENCE

PACKAGE = ROOT / "clients/typescript"
SCHEMAS = PACKAGE / "src/schemas.ts"


def run(*argv, cwd=PACKAGE, env=None):
    """Asserts success, and returns the standard output."""
    options = {"cwd": cwd, "env": os.environ | (env or {}), "timeout": 5 * PATIENCE}
    done = subprocess.run([str(each) for each in argv], capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def built():
    """Returns the package's folder, once it is built."""
    if not shutil.which("npm"):
        missing("Node 20 or newer")
    with (PACKAGE / "package.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another xdist worker may be building it too.
        run("make", "typescript", cwd=ROOT)
    return PACKAGE


def generated_types(server):
    return run("node", "scripts/generate-types.js", f"{server.url}/openapi.json")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Dev(directory) as dev:
        SCHEMAS.write_text(generated_types(dev), encoding="utf-8")
