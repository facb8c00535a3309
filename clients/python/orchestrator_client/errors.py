"""Errors, split by whose fault they are."""

from typing import Any, ClassVar


class OrchestratorError(Exception):
    """A refusal that every surface reports alike: a stable code, and a message that names cause and remedy."""

    code: ClassVar[str] = "internal"
    status: ClassVar[int] = 500

    def __init__(self, message: str, details: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.details = details


class NotPaused(OrchestratorError):
    code, status = "not_paused", 400


class Unauthenticated(OrchestratorError):
    code, status = "unauthenticated", 401


class Forbidden(OrchestratorError):
    code, status = "forbidden", 403


class NotEligible(OrchestratorError):
    code, status = "not_eligible", 403


class NotFound(OrchestratorError):
    code, status = "not_found", 404


class AmbiguousGate(OrchestratorError):
    code, status = "ambiguous_gate", 409


class GateClosed(OrchestratorError):
    code, status = "gate_closed", 409


class SubjectMismatch(OrchestratorError):
    code, status = "subject_mismatch", 409


class SubjectUnresolved(OrchestratorError):
    code, status = "subject_unresolved", 409


class WrongGateType(OrchestratorError):
    code, status = "wrong_gate_type", 409


class Conflict(OrchestratorError):
    code, status = "conflict", 409


class AwaitsApproval(OrchestratorError):
    """The change has not been made. A request asks a second person for it, and it is made if they approve."""

    code, status = "awaits_approval", 409

    @classmethod
    def of(cls, run_id: str) -> "AwaitsApproval":
        message = f"Not done yet: a second person must approve this change. It is made when they approve run {run_id}"
        return cls(message, {"run_id": run_id})

    @property
    def run_id(self) -> str:
        """The id of the request that asks for the change."""
        return str(self.details["run_id"])


class TooLarge(OrchestratorError):
    code, status = "too_large", 413


class InvalidWorkflow(OrchestratorError):
    code, status = "invalid_workflow", 422


class InvalidRequest(OrchestratorError):
    code, status = "invalid_request", 422


class InvalidReceipt(OrchestratorError):
    code, status = "invalid_receipt", 422


class Unavailable(OrchestratorError):
    code, status = "unavailable", 503


class SetupError(OrchestratorError):
    """The operator's fault: a setting, a port, a schema. A process that meets one says so and stops."""

    code = "setup"


class EvaluationError(Exception):
    """The workflow's fault: a template, expression or output cannot be used on this run. It fails the step."""


class PermanentError(Exception):
    """Raise this from a tool when trying again cannot help. The step fails without using its retries."""
