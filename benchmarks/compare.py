# /// script
# requires-python = ">=3.11"
# dependencies = ["matplotlib"]
# ///
"""Runs each workload on Orchestrator and its peers in turn, three times over. Prints the medians and the ratios."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib import pyplot

HERE = Path(__file__).parent
CHART = HERE.parent / "docs" / "images" / "comparison.png"
ROUNDS = 3

OURS = {"Orchestrator": "", "with hand-off": "HANDOFF", "with defaults": "DEFAULTS", "over REST": "REST"}
PEERS = {
    "Celery, storing nothing": "celery_canvas",
    "DBOS": "dbos_queue",
    "LangGraph": "langgraph_postgres",
    "Temporal's dev server": "temporal_dev",
}
# Each workload's figure, its unit, its size, and the smaller size that Temporal gets.
WORKLOADS = {
    "chain": ("steps_per_s", "steps/s", 400, 60),
    "gate": ("runs_per_s", "runs/s", 600, 100),
    "resume": ("p50_ms", "ms, median", 40, 40),
    "fanout": ("seconds", "seconds", 1000, 1000),
}
QUICK_SIZES = {"chain": 150, "gate": 250, "resume": 20, "fanout": 1000}
# What each row is called, its workload, our entrant, the peer, and the ratio to reach.
TARGETS = [
    ("`gate`", "gate", "Orchestrator", "LangGraph", 1.25),
    ("`gate`, over REST", "gate", "over REST", "DBOS", 1.0),
    ("`resume`", "resume", "Orchestrator", "LangGraph", 1.0),
    ("`chain`, every step through the broker", "chain", "Orchestrator", "Celery, storing nothing", 0.35),
    ("`chain`, with default settings", "chain", "with defaults", "DBOS", 1.0),
    ("`chain`, with hand-off", "chain", "with hand-off", "DBOS", 2.0),
    ("`fanout 1000`", "fanout", "Orchestrator", "DBOS", 1.0),
]
# By workload and entrant.
Samples = dict[str, dict[str, list[float]]]


def measure(entrant: str, workload: str, *, quick: bool) -> float:
    figure, _, size, temporal_size = WORKLOADS[workload]
    size = QUICK_SIZES[workload] if quick else size
    script = PEERS.get(entrant, "orchestrator_fleet")
    switches = {f"PEERS_{OURS[entrant]}": "1"} if OURS.get(entrant) else {}
    command = ["uv", "run", "--quiet", f"{script}.py", workload, str(temporal_size if "temporal" in script else size)]
    done = subprocess.run(command, cwd=HERE, env=os.environ | switches, check=True, stdout=subprocess.PIPE, text=True)
    print(entrant, done.stdout.strip(), file=sys.stderr)
    return json.loads(done.stdout)[figure]


def draw(medians: dict[str, dict[str, float]]) -> None:
    figure, panels = pyplot.subplots(
        1, len(medians), figsize=(13, 3.4), sharey=True, squeeze=False, layout="constrained"
    )
    for panel, (workload, results) in zip(panels[0], medians.items(), strict=True):
        colours = ["#4f46e5" if entrant in OURS else "#9ca3af" for entrant in results]
        bars = panel.barh(list(results), list(results.values()), color=colours)
        panel.bar_label(bars, fmt=printed, padding=3)
        better = "higher" if "/s" in WORKLOADS[workload][1] else "lower"
        panel.set_title(f"{workload}: {WORKLOADS[workload][1]}\n({better} is better)", fontsize=10)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.set_xticks([])
        panel.margins(x=0.2)
    panels[0][0].invert_yaxis()
    figure.savefig(CHART, dpi=110)


def printed(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_figures(samples: Samples, entrants: list[str]) -> None:
    print("| |", " | ".join(f"`{name}`, {unit}" for name, (_, unit, _, _) in WORKLOADS.items()), "|")
    print("|---" * (len(WORKLOADS) + 1) + "|")
    for entrant in entrants:
        cells = (sorted(samples[workload].get(entrant, [])) for workload in WORKLOADS)
        texts = (f"{printed(statistics.median(c))} ({printed(c[0])} to {printed(c[-1])})" if c else "" for c in cells)
        print(f"| {entrant} |", " | ".join(texts), "|")


def print_ratios(samples: Samples) -> None:
    """Above 1, Orchestrator is ahead, whether the figure is a rate or a time."""
    print("| Workload | Against | Ratio | Target | Met |\n|---|---|--:|--:|---|")
    for name, workload, ours, peer, target in TARGETS:
        our_figure, their_figure = (statistics.median(samples[workload][each]) for each in (ours, peer))
        ratio = our_figure / their_figure if "/s" in WORKLOADS[workload][1] else their_figure / our_figure
        print(f"| {name} | {peer} | {ratio:.2f} | {target} | {'Yes' if ratio >= target else 'No'} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only what the targets need, smaller, and with no chart")
    quick, entrants = parser.parse_args().quick, [*OURS, *PEERS]
    if quick or not shutil.which("temporal"):
        print("Leaving out Temporal, which needs a full run and `temporal` on the PATH.", file=sys.stderr)
        entrants.pop()
    needed = {(workload, entrant) for _, workload, *pair, _ in TARGETS for entrant in pair}
    samples: Samples = {workload: defaultdict(list) for workload in WORKLOADS}
    for _ in range(ROUNDS):
        for workload, results in samples.items():
            for entrant in entrants:
                if not quick or (workload, entrant) in needed:
                    results[entrant].append(measure(entrant, workload, quick=quick))
    print_figures(samples, entrants)
    print()
    print_ratios(samples)
    if not quick:
        draw({name: {who: statistics.median(each) for who, each in found.items()} for name, found in samples.items()})


if __name__ == "__main__":
    main()
