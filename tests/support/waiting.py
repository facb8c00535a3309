"""Waiting on conditions."""

import time

PATIENCE = 60


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Returns the condition's first true value."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < timeout, f"Gave up waiting for {what() if callable(what) else what}"
        # A long wait asks less often, and leaves the processor to what it waits for.
        time.sleep(min(0.02 + waited / 20, 0.2))
    return value
