"""Runs a fleet under load while its parts are killed, frozen, wiped, filled and cut off, and then checks the promise.

Every server is one that this script started, on loopback. A seed fixes the faults and their order, not their timing.
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from chaos.families import FamilyLoad
from chaos.havoc import Havoc
from chaos.load import Load

from orchestrator.store.monitoring import gauges
from support import witness
from support.servers.fleets import Fleet
from support.servers.proxies import StallingProxy

COLUMNS = [
    "broker",
    "runs",
    "faults",
    "decisions acknowledged",
    "decisions lost",
    "steps recorded twice",
    "steps run ahead of a gate",
]
SECONDS_PER_FAULT = 2.5


def trial(broker, options, directory):
    """Returns a row of the table, and what went wrong."""
    began = time.monotonic()
    deadline = began + options.timeout
    with (
        Fleet(directory, broker, env=witness.environment(directory)) as fleet,
        StallingProxy(fleet.postgres.url) as proxy,
    ):
        faults = Havoc(fleet, proxy, random.Random(options.seed), handoff=options.handoff)
        with (FamilyLoad if options.families else Load)(fleet.api, options.seed) as load, faults:
            plan = faults.plan(options.faults)
            for number, fault in enumerate(plan, 1):
                # Runs are spread over the faults, so that the last fault meets as much load as the first.
                load.start_up_to(options.runs * number // len(plan), over=SECONDS_PER_FAULT)
                next_at = time.monotonic() + SECONDS_PER_FAULT
                time.sleep(SECONDS_PER_FAULT / 4)
                faults.inflict(*fault, by=deadline)
                time.sleep(max(0, next_at - time.monotonic()))
                while load.waiting_to_start > options.runs / len(plan) * 3 and time.monotonic() < deadline:
                    time.sleep(0.1)
                if time.monotonic() > deadline:
                    break
            load.start_up_to(options.runs, over=0)
            while time.monotonic() < deadline and not (faults.healed and load.idle and _all_ended(fleet)):
                time.sleep(0.5)
        executions = witness.executions(directory)
        verdict = load.judge(fleet.engine, executions)
        with fleet.engine.database.connect() as connection:
            recoveries = int(gauges.read(connection, gauges.RECOVERIES) or 0)
    print(
        f"{broker}: {time.monotonic() - began:.0f} s, {len(executions):,} executions, {recoveries} steps recovered, "
        f"{len(verdict.stale_results)} stale results recorded, {len(verdict.unfinished)} runs unfinished"
    )
    print("  " + ", ".join(f"{name} {count}" for name, count in sorted(faults.inflicted.items())), flush=True)
    wrong = verdict.breaches() + load.surprises + faults.surprises
    if (len(load.started), faults.inflicted.total()) != (options.runs, options.faults):
        wrong.append(f"It did not get through its runs and faults in {options.timeout} s")
    counts = [len(load.started), faults.inflicted.total(), len(load.answers)]
    counts += map(len, [verdict.decisions_lost, verdict.recorded_twice, verdict.ahead_of_a_gate])
    name = broker + (", hand-off" if options.handoff else "") + (", families" if options.families else "")
    return [name, *(f"{count:,}" for count in counts)], wrong


def _all_ended(fleet):
    with fleet.engine.database.connect() as connection:
        # A command may be about to start a clean-up, which in turn may wait for a cancelled step.
        left = "SELECT id FROM runs WHERE finished_at IS NULL UNION ALL SELECT run_id FROM commands"
        return not connection.exec_driver_sql(f"{left} UNION ALL SELECT run_id FROM queue LIMIT 1").first()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", choices=["redis", "rabbitmq"], help="default: each in turn")
    parser.add_argument("--runs", type=int, default=2000, help="for each broker (default: %(default)s)")
    parser.add_argument("--faults", type=int, default=50, help="for each broker (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--handoff", action="store_true", help="start the workers with --handoff")
    parser.add_argument("--families", action="store_true", help="use child runs, lists, clean-up, turns and signals")
    parser.add_argument("--timeout", type=int, default=600, help="seconds for each broker (default: %(default)s)")
    options = parser.parse_args()
    if options.runs < 1 or options.faults < 0:
        parser.error("--runs must be 1 or more, and --faults 0 or more")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the servers end with us.

    table, failed = [COLUMNS], False
    for broker in [options.broker] if options.broker else ["redis", "rabbitmq"]:
        directory = tempfile.mkdtemp(prefix="orchestrator-chaos-")
        try:
            row, wrong = trial(broker, options, directory)
        except (pytest.skip.Exception, pytest.fail.Exception) as missing:
            sys.exit(f"{missing}. Install it, or choose another --broker.")
        table.append(row)
        if wrong:
            failed = True
            print(*wrong[:20], f"{len(wrong)} in all. The logs are in {directory}", sep="\n")
        else:
            shutil.rmtree(directory)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print()
    for row in table:
        print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
