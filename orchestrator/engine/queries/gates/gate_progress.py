"""How far an open gate has come, and what lies ahead of it, in words."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from orchestrator.core.gates.records import Gate
from orchestrator.core.users import tag_in_words, user_tag
from orchestrator.definition.explain.gate_wording import listed, stage_name
from orchestrator.definition.model.policy import Policy
from orchestrator.engine import views
from orchestrator_client import models

_MOST_NAMED = 6


@dataclass(frozen=True)
class StageProgress:
    name: str
    status: Literal["done", "current", "ahead"]
    votes: list[models.Vote]
    # Who has yet to sign. Empty once the stage is done.
    awaiting: str


def stages(policy: Policy, gate: Gate, shown: models.Gate, reader: str) -> list[StageProgress]:
    """Those that apply."""
    found = []
    for index in gate.stages:
        name = stage_name(policy.stages[index], index) if policy.config.stages else "Approval"
        votes = [vote for vote in shown.votes if vote.stage == index]
        if index < gate.stage:
            found.append(StageProgress(name, "done", votes, ""))
        elif index == gate.stage:
            found.append(StageProgress(name, "current", votes, _awaited_now(shown, reader)))
        else:
            found.append(StageProgress(name, "ahead", votes, _awaited_later(policy, gate, index)))
    return found


def outlook(policy: Policy, gate: Gate, shown: models.Gate) -> list[tuple[datetime, str]]:
    """What happens, and when, if nobody answers: as far as the next deadline."""
    fallbacks = "" if gate.escalated else _tagged(_after_handovers(gate, gate.panel.fallbacks), "or")
    escalation = f"Escalates: {fallbacks} may sign too" if fallbacks else "Escalates and goes on waiting"
    found: list[tuple[datetime, str]] = []
    for rung in gate.rungs:
        if rung.action == "escalate" and fallbacks and not found:
            found.append((views.moment(rung.at), escalation))
        elif rung.action == "deadline":
            whole = rung.stage is None or gate.stage == gate.stages[-1]
            effects = {
                "auto_approve": "Approved automatically" if whole else "This stage is approved automatically",
                "auto_reject": "Rejected automatically",
                "escalate": "Escalates and goes on waiting" if found else escalation,
            }
            return [*found, (views.moment(rung.at), effects[shown.on_timeout or "escalate"])]
    return found


def _awaited_now(shown: models.Gate, reader: str) -> str:
    missing, names = shown.approvals_needed - shown.approvals, shown.eligible
    if names is None:
        return "any approver" if missing == 1 else f"{missing} approvers"
    if reader in names:
        names = ["you", *(name for name in names if name != reader)]
    if len(names) < missing:
        return f"{missing} more, but {f'only {_some(names)}' if names else 'nobody'} can sign"
    if missing == 1:
        return _some(names, "or")
    return _some(names) if missing == len(names) else f"{missing} of {_some(names)}"


def _awaited_later(policy: Policy, gate: Gate, index: int) -> str:
    stage, tags = policy.stages[index], _after_handovers(gate, gate.panels[index].approvers)
    count = stage.min_approvals and int(gate.setting(stage.min_approvals))
    share = count or {"any": 1, "all": "all", "majority": "more than half"}[stage.mode]
    return _tagged(tags, "or") if share == 1 else f"{share} of {_tagged(tags, 'and')}"


def _after_handovers(gate: Gate, tags: list[str]) -> list[str]:
    """Replaces each named user whose seat was reassigned with the user who now holds it."""
    heirs = {user_tag(name): f"user:{each.to}" for each in gate.handovers.values() for name in each.seat.identities}
    return list(dict.fromkeys(heirs.get(tag, tag) for tag in tags))


def _tagged(tags: list[str], last: str) -> str:
    return _some(list(map(tag_in_words, tags)), last)


def _some(names: list[str], last: str = "and") -> str:
    others = len(names) - _MOST_NAMED
    return listed([*names[:_MOST_NAMED], f"{others:,} others"] if others > 1 else names, last)
