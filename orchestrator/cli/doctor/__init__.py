"""`orchestrator doctor`: what is wrong with a fleet, and what to do about it. It changes nothing."""

from orchestrator.cli.doctor import fleet_checks, liveness_check
from orchestrator.cli.doctor.findings import Finding, report
from orchestrator.engine import wiring
from orchestrator.settings import Settings
from orchestrator_client.errors import SetupError

__all__ = ["examine", "report"]


def examine(alive: str | None = None) -> list[Finding]:
    try:
        engine = wiring.build(Settings.load())
    except SetupError as error:
        return [Finding("settings", "fault", error.message, "Give `doctor` the settings that the fleet has.")]
    return list(liveness_check.findings(engine, alive) if alive else fleet_checks.findings(engine))
