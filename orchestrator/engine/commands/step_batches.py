"""A worker's commands on a batch of one run's steps. Both are safe to repeat, and both hold the run's lock."""

from collections.abc import Sequence

from orchestrator.core.gates import ladder
from orchestrator.core.graph import batches
from orchestrator.core.graph.advance import drain
from orchestrator.core.run import split_activation_id
from orchestrator.core.turn import Turn
from orchestrator.engine.commands import steps
from orchestrator.engine.commands.steps import Claim, Finished, Outcome
from orchestrator.engine.engine import Engine
from orchestrator_client.errors import NotFound


def claim(engine: Engine, activations: Sequence[str], holder: str, nonce: str) -> list[Claim]:
    run_id = split_activation_id(activations[0])[0]
    numbers = [number for of_run, number in map(split_activation_id, activations) if of_run == run_id]

    def command(turn: Turn) -> list[Claim]:
        return [
            steps.claim_of(engine, turn.graph, turn.run, each) for each in batches.claim(turn, numbers, holder, nonce)
        ]

    try:
        with engine.unit(engine.now(), locked=True) as unit:
            return unit.apply(unit.load(run_id), command)
    except NotFound:
        return []


def finish(
    engine: Engine, done: Sequence[tuple[Claim, Outcome]], not_begun: Sequence[Claim], nonce: str
) -> list[Finished]:
    """Records each outcome in `done`, in order, and queues the steps in `not_begun` again."""
    claims = [*(claim for claim, _ in done), *not_begun]
    admitted = [(claim, steps.admitted(engine, claim, outcome)) for claim, outcome in done]

    def command(turn: Turn) -> list[Finished]:
        ladder.fire_due(turn)
        turn.records.work.load(claim.number for claim in claims)
        for claim in not_begun:
            batches.release(turn, claim.number, nonce)
        results = []
        for claim, outcome in admitted:
            results.append(steps.record(turn, claim, outcome) or Finished(recorded=False))
            drain(turn)
        return results

    try:
        with engine.unit(engine.now(), locked=True) as unit:
            return unit.apply(unit.load(claims[0].run_id), command)
    except NotFound:
        return [Finished(recorded=False)] * len(done)
