"""Names one stage of one gate. An email link or a Slack button carries one, and can decide nothing else."""

from dataclasses import dataclass

from orchestrator.core.run import activation_id


@dataclass(frozen=True)
class GateStage:
    """One stage of one activation."""

    run_id: str
    number: int
    stage: int

    @property
    def activation_id(self) -> str:
        return activation_id(self.run_id, self.number)
