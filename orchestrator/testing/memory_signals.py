"""A sandbox's kept signals and verdicts. The rules are the core's; this only pairs them with waiting steps."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from orchestrator.core.families.commands import DiscardKept, LookForKept, RunCommand
from orchestrator.core.signals import kept, records, waits
from orchestrator.core.signals.records import Offer
from orchestrator.testing.memory_store import MemoryRun


class MemorySignals:
    def __init__(self, runs: dict[str, MemoryRun]) -> None:
        self._runs = runs
        self.kept: dict[str, list[Offer]] = defaultdict(list)

    def send(self, offer: Offer) -> MemoryRun | None:
        """Returns the run that took it, if any did."""
        address = records.address(offer.signal.name, offer.signal.key)
        waiting = [
            (step, run)
            for run in self._runs.values()
            for step in run.records.work.where()
            if step.phase == "signal" and waits.address_of(step) == address
        ]
        for step, run in sorted(waiting, key=lambda each: each[0].started_at or 0):
            if run.admits(offer.sender) and run.change(
                partial(waits.take_new, number=step.number, signal=offer.signal)
            ):
                return run
        self.kept[address].append(offer)
        return None

    def serve(self, address: str, received: Iterable[RunCommand]) -> list[MemoryRun]:
        """Returns the runs that took something."""
        moved = []
        for command in received:
            if isinstance(command, DiscardKept):
                self.kept[address].clear()
            elif isinstance(command, LookForKept):
                run, all_kept = self._runs[command.run_id], self.kept[address]
                offers = [o for o in all_kept if o.signal.expires_at > command.since and run.admits(o.sender)]
                if offers and (taken := run.apply(partial(kept.take_first, number=command.number, offers=offers))):
                    self.kept[address] = [each for each in all_kept if each.signal is not taken]
                    moved.append(run)
        return moved
