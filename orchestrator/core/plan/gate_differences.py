"""How two versions of one gate differ. A difference counts as weaker unless a rule here shows that it is not."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest

from orchestrator.core.plan import widening
from orchestrator.core.plan.difference import Difference, changed_fields, in_words
from orchestrator.definition.explain import gate_wording
from orchestrator.definition.model.gates import Approver, HumanGateConfig, Stage
from orchestrator.definition.model.policy import Policy
from orchestrator_client.language.expressions import excerpt

_SIGNERS = ("approvers", "mode", "min_approvals")
# Compared by their effect, since each may be left to a default that depends on other fields.
_BY_EFFECT = ("stages", "allow_waive", "human_only", "allow_bulk", *_SIGNERS)


def between(before: Policy, after: Policy) -> Iterator[Difference]:
    yield from _stages(before, after)
    old, new = before.config, after.config
    bars_can_weaken = _bars_can_weaken(after)
    for name, was, now in [
        ("allow_waive", before.allows_waiver, after.allows_waiver),
        ("allow_bulk", before.allows_bulk, after.allows_bulk),
    ]:
        if was != now:
            yield Difference(in_words(name, was, now), weaker=now)
    if before.human_only != after.human_only:
        text = in_words("human_only", before.human_only, after.human_only)
        yield Difference(text, weaker=before.human_only or bars_can_weaken)
    fewer_fallbacks = _names(new.fallback_approvers) <= _names(old.fallback_approvers)
    is_safe = {
        "prompt": after.state_keys >= before.state_keys,
        "show": after.state_keys >= before.state_keys and {e.key for e in after.shown} >= {e.key for e in before.shown},
        "reminders": _escalations(old) == _escalations(new),
        "allow_delegation": not (new.allow_delegation or _passes_on_silence(after)),
        "allow_self_approval": not (new.allow_self_approval or bars_can_weaken),
        "distinct_approvers": new.distinct_approvers and not bars_can_weaken,
        "exclude": set(new.exclude) >= set(old.exclude) and not bars_can_weaken,
        "fallback_approvers": fewer_fallbacks and not _passes_on_silence(after),
    }
    for name, text in changed_fields(old, new, _BY_EFFECT).items():
        yield Difference(text, weaker=not is_safe.get(name, False))


def _stages(before: Policy, after: Policy) -> Iterator[Difference]:
    """Stages are paired by their approvers, so that inserting one does not make the later ones look changed."""
    old, new = ([_names(stage.approvers) for stage in policy.stages] for policy in (before, after))
    for _, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        for was, now in zip_longest(range(start, end), range(new_start, new_end)):
            if now is None:
                yield Difference(f"{_title(before, was)} is removed; it needed {_needs(before.stages[was])}")
            elif was is None:
                stage = after.stages[now]
                risky = _new_stage_can_weaken(before, after, stage)
                yield Difference(f"{_title(after, now)} is new, and needs {_needs(stage)}", weaker=risky)
            else:
                found = _stage(before.stages[was], after.stages[now], after)
                yield from (each.within(_title(after, now)) if after.config.stages else each for each in found)


def _new_stage_can_weaken(before: Policy, after: Policy, stage: Stage) -> bool:
    return (
        stage.deadline_seconds is not None  # The deadline could reject the gate.
        or after.config.distinct_approvers  # It can use up a signer whom a later stage would count.
        or before.names_approvers != after.names_approvers
        or _passes_on_silence(after)
        or bool(after.optional_keys)  # Its signer can fill a blank in the form, and earlier votes still stand.
    )


def _stage(before: Stage, after: Stage, policy: Policy) -> Iterator[Difference]:
    old, new = _names(before.approvers), _names(after.approvers)
    if (old, before.mode, before.min_approvals) != (new, after.mode, after.min_approvals):
        same_or_fewer = old == new or (bool(new) and new < old and not _counts_members(before))
        stricter = same_or_fewer and _needs_no_fewer(before, after) and not _strictness_can_weaken(policy, after)
        text = f"it needs {gate_wording.signers(after)}, where it needed {gate_wording.signers(before)}"
        yield Difference(text, weaker=not stricter)
    if before.when != after.when:
        text = f"it applies {_when(after)}, where it applied {_when(before)}"
        yield Difference(text, weaker=not widening.is_wider(before.when, after.when))
    is_safe = {"name": True, "reminders": _escalations(before) == _escalations(after)}
    for name, text in changed_fields(before, after, ("when", *_SIGNERS)).items():
        yield Difference(text, weaker=not is_safe.get(name, False))


def _strictness_can_weaken(policy: Policy, stage: Stage) -> bool:
    # A stage that is left with too few signers escalates at once to its fallback approvers.
    if _has_fallbacks(policy, stage) or _passes_on_silence(policy):
        return True
    # With `distinct_approvers`, each of its signers is barred from the other stages.
    return policy.config.distinct_approvers and _bars_can_weaken(policy)


def _bars_can_weaken(policy: Policy) -> bool:
    """Barring somebody lowers the number that `all` and `majority` need, and may bring in the fallback approvers."""
    changes_signers = any(_counts_members(stage) or _has_fallbacks(policy, stage) for stage in policy.stages)
    return changes_signers or _passes_on_silence(policy)


def _passes_on_silence(policy: Policy) -> bool:
    """If so, whatever makes signing harder can leave the gate to pass at its deadline with no signature."""
    return "auto_approve" in policy.timeouts


def _needs_no_fewer(before: Stage, after: Stage) -> bool:
    old, new = (stage.min_approvals or (1 if stage.mode == "any" else stage.mode) for stage in (before, after))
    if isinstance(old, int) and isinstance(new, int):
        return new >= old
    return old in (1, new) or (old, new) == ("majority", "all")


def _counts_members(stage: Stage) -> bool:
    return stage.mode != "any" and stage.min_approvals is None


def _has_fallbacks(policy: Policy, stage: Stage) -> bool:
    return bool(stage.fallback_approvers or policy.config.fallback_approvers)


def _escalations(level: HumanGateConfig | Stage) -> list[float | str]:
    return [each.after_seconds for each in level.reminders if each.action == "escalate"]


def _names(approvers: list[Approver]) -> frozenset[tuple[str, str]]:
    return frozenset((each.type, each.value) for each in approvers)


def _title(policy: Policy, index: int) -> str:
    name = policy.stages[index].name
    return f"stage '{name}'" if name else f"stage {index + 1}"


def _needs(stage: Stage) -> str:
    return gate_wording.signers(stage) + (f" {_when(stage)}" if stage.when else "")


def _when(stage: Stage) -> str:
    return f"if `{excerpt(stage.when)}`" if stage.when else "always"
