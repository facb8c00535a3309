"""The chaos run's second load: child runs, lists, clean-up, turns and signals."""

import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from chaos.load import Load

from support.families import each, inline
from support.flows import node, sequence
from support.simulations import family_promise

ITEMS = [1, 2, 3]
_RUNS_PER_LINE = 20
SHAPES = family_promise.SHAPES | {
    "turns": family_promise.SHAPES["turns"] | {"concurrency": {"key": "{line}"}},
    "signals": sequence(each(inline(node("wait", "signal", name="paid", key="{order}")), input={"order": "{order}"})),
}


class FamilyLoad(Load):
    DOCUMENTS = tuple(document | {"name": name} for name, document in SHAPES.items())

    def __init__(self, api, seed):
        super().__init__(api, seed)
        self._seen, self._delayed = family_promise.Seen(), ThreadPoolExecutor(8)
        self._tokens["bank"] = api.add_user("bank", "adapter")

    def __exit__(self, *_):
        super().__exit__()
        self._delayed.shutdown(cancel_futures=True)

    def _start(self, number, at):
        self._stopped.wait(at - time.monotonic())
        chance, shape = random.Random(f"{self._seed}/{number}"), list(SHAPES)[number % len(SHAPES)]
        if shape == "signals":
            # They race with the waits, so some are delivered at once and some are kept first.
            for item in ITEMS:
                self._submit(self._delayed, self._signal, number, item, chance.random())
        input = {"things": ITEMS, "order": number, "line": number // _RUNS_PER_LINE}
        run_id = self._send("POST", f"/api/workflows/{shape}/runs", {"input": input}, key=f"run-{number}").json()["id"]
        if shape != "signals" and chance.random() < 0.2:
            self._submit(self._delayed, self._cancel, run_id, 3 * chance.random())
        self.started.append(run_id)

    def _signal(self, order, item, after):
        self._stopped.wait(after)
        body = {"name": "paid", "key": order, "data": item}
        self._send("POST", "/api/signals", body, person="bank", key=f"signal-{order}-{item}")

    def _cancel(self, run_id, after):
        self._stopped.wait(after)
        if self._send("POST", f"/api/runs/{run_id}/cancel", {}).is_success:
            self._seen.cancelled_at[run_id] = time.monotonic()

    def judge(self, engine, executions):
        verdict = family_promise.judge(engine, self.started, self.answers, executions, self._seen)
        families = family_promise.Families(engine)
        _check_signals(verdict, families)
        _check_clean_up_came_last(verdict, families)
        _check_turns(verdict, families)
        return verdict


def _check_signals(verdict, families):
    for run in families.runs.values():
        if run.workflow_id == "signals":
            received = sorted(item["output"]["wait"] for item in run.state.get("each", []))
            if received != ITEMS:
                verdict.wrong.append(f"{run.id} was sent the signals {ITEMS}, and received {received}")


def _check_clean_up_came_last(verdict, families):
    """By the recorded times, since only the simulation can see which steps execute at the same moment."""
    for run in families.runs.values():
        for above in families.line(run.id):
            for clean_up in set(families.children(above, None)) - set(families.line(run.id)):
                began = families.runs[clean_up].created_at
                late = [step.id for step in run.steps if step.attempts and step.started_at and step.started_at > began]
                verdict.overtaken_by_clean_up += [f"{step} began after {clean_up}" for step in late]


def _check_turns(verdict, families):
    held = defaultdict(list)
    for run in families.runs.values():
        taken = [event.at for event in families.events[run.id] if event.kind == "turn_taken"]
        ends = [families.runs[each].finished_at for each in families.children(run.id, None)]
        if taken and ends and all(ends):
            held[run.input["line"]].append((taken[0], max(ends), run.id))
    for turns in held.values():
        for (_, freed_at, earlier), (taken_at, _, later) in pairwise(sorted(turns)):
            if taken_at < freed_at:
                verdict.out_of_turn.append(f"{later} took its turn before {earlier} was cleaned up")
