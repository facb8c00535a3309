"""What a long upgrade tells its user."""

import sys
from collections.abc import Callable, Sequence
from time import monotonic

Report = Callable[[str], None]

_COUNT_EVERY_SECONDS = 5


def to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Progress:
    """`steps` says in order what each pending migration does. With no `report`, it is silent."""

    def __init__(self, report: Report | None = None, steps: Sequence[str] = ()) -> None:
        self._report, self._steps, self._begun = report, steps, 0
        self._said_at = monotonic()

    def begin_next_step(self) -> None:
        self._begun += 1
        if self._begun <= len(self._steps):
            self.say(f"Step {self._begun} of {len(self._steps)}: {self._steps[self._begun - 1]}")

    def count(self, what: str, done: int, total: int) -> None:
        """Call it as often as you like. It speaks only after some seconds of silence."""
        if monotonic() - self._said_at >= _COUNT_EVERY_SECONDS:
            self.say(f"  {what}: {done:,} of {total:,}")

    def say(self, line: str) -> None:
        self._said_at = monotonic()
        if self._report:
            self._report(line)
