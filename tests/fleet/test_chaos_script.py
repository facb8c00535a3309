import subprocess
import sys

import pytest

from support.docs import ROOT


@pytest.mark.slow
def test_the_chaos_script_ends_with_its_table():
    options = ["--broker", "redis", "--runs", "10", "--faults", "1", "--timeout", "300"]
    ended = subprocess.run([sys.executable, ROOT / "tests/chaos/run.py", *options], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    broker, runs, faults, _, *breaches = ended.stdout.splitlines()[-1].split()
    assert (broker, runs, faults, breaches) == ("redis", "10", "1", ["0", "0", "0"])
