"""The tags of those whom a gate asks or bars in one run."""

from collections.abc import Callable

from orchestrator.core.gates.records import Gate, Panel
from orchestrator.core.gates.signers import eligibility
from orchestrator.core.run import Run
from orchestrator.core.users import ANY_APPROVER, Directory, role_tag, user_tag
from orchestrator.definition.model import signer_names
from orchestrator.definition.model.gates import Stage
from orchestrator.definition.model.policy import Policy
from orchestrator.definition.model.signer_names import Named, Reader
from orchestrator_client.errors import EvaluationError
from orchestrator_client.values import Json

# Fills a template from the run's state.
Fill = Callable[[str], Json]


def panel(policy: Policy, stage: Stage, fill: Fill, directory: Directory) -> Panel:
    reader = _reader(fill, directory)
    approvers = _tags(reader.approvers(stage)) if policy.names_approvers else list(ANY_APPROVER)
    return Panel(approvers, _tags(reader.fallbacks(stage.fallback_approvers or policy.config.fallback_approvers)))


def barred(policy: Policy, run: Run, fill: Fill, directory: Directory) -> set[str]:
    """The tags of those who cannot approve."""
    reader = _reader(fill, directory)
    names = reader.excluded(policy.config.exclude)
    if not policy.config.allow_self_approval:
        requesters = [name for name in (run.started_by, run.requested_by) if name]
        if not requesters:
            raise EvaluationError(
                "The gate does not allow self-approval, but nobody is known to have asked for this run; "
                "start it with `requested_by`"
            )
        names += requesters + reader.split("user", run.requested_by or "")
    tags = set(map(user_tag, names))
    # Their user names are barred too. Names never change, so removing an email or alias cannot lift the bar.
    return tags | {user_tag(user.name) for user in directory.members(tags)}


def check_count(policy: Policy, gate: Gate, fill: Fill, directory: Directory) -> None:
    excluded = _reader(fill, directory).excluded(policy.config.exclude)
    signer_names.refuse_too_many(set(map(user_tag, excluded)) | eligibility.named_tags(policy, gate.panels.values()))


def _reader(fill: Fill, directory: Directory) -> Reader:
    return Reader(fill, lambda type, name: bool(directory.some_members(_tags([(type, name)]), 1)))


def _tags(named: list[Named]) -> list[str]:
    return list(dict.fromkeys(role_tag(name) if type == "role" else user_tag(name) for type, name in named))
