"""A gate's policy in plain sentences. They hold users' text as it is, for each surface to escape."""

from collections.abc import Iterator, Sequence

from orchestrator.definition.model.gates import Approver, HumanGateConfig, Stage
from orchestrator.definition.model.policy import Policy
from orchestrator_client.durations import in_words
from orchestrator_client.language.expressions import excerpt


def describe_gate(policy: Policy) -> list[str]:
    """Who signs and in which order, who cannot, and what happens when nobody answers."""
    config = policy.config
    if policy.external:
        sentences = ["It waits for a machine's verdict, and passes on 'passed'."]
    elif config.stages:
        sentences = [*_stages(policy), *_bars(policy), *_outcomes(policy)]
    else:
        sentences = [f"It needs {signers(policy.stages[0])}.", *_bars(policy), *_outcomes(policy)]
    if subject := config.subject_kind:
        source = "pinned when the gate opens" if config.subject_binding else "named by whoever decides"
        sentences.append(f"The decision is about one exact {subject}, {source}.")
    sentences += _ladder(config, config)
    if not policy.timeouts - {"escalate"}:
        sentences.append("If nobody answers, it goes on waiting.")
    if policy.allows_waiver:
        sentences.append("An admin may waive it.")
    return sentences


def stage_name(stage: Stage, index: int) -> str:
    return stage.name or f"Stage {index + 1}"


def listed(words: Sequence[str], last: str = "and") -> str:
    """`a, b and c`."""
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def _people(approvers: list[Approver], last: str) -> str:
    return listed([each.value if each.type == "user" else f"the role {each.value}" for each in approvers], last)


def signers(stage: Stage) -> str:
    among = _people(stage.approvers, "and") or "those who may approve gates"
    if stage.min_approvals is None and stage.mode != "any":
        return f"the approval of {'everyone' if stage.mode == 'all' else 'more than half'} among {among}"
    if stage.min_approvals not in (None, 1):
        return f"approvals from {stage.min_approvals} different people among {among}"
    return f"one approval from {_people(stage.approvers, 'or') or 'anyone who may approve gates'}"


def _stages(policy: Policy) -> Iterator[str]:
    for index, stage in enumerate(policy.stages):
        order = "" if len(policy.stages) == 1 else "Then " if index else "First, "
        condition = f", but only if `{excerpt(stage.when)}`" if stage.when else ""
        yield f"{order}'{stage_name(stage, index)}' needs {signers(stage)}{condition}."
        yield from _ladder(stage, policy.config)
    if all(stage.when for stage in policy.stages):
        yield "If no stage applies, the gate approves itself."


def _bars(policy: Policy) -> Iterator[str]:
    config = policy.config
    if not config.allow_self_approval:
        yield "Whoever started or requested the run cannot approve."
    if config.exclude:
        yield f"Excluded from approving: {listed(config.exclude)}."
    if config.distinct_approvers:
        yield "One person signs one stage at most."
    if policy.human_only:
        yield "Only humans count, not agents or services."
    if not config.allow_delegation:
        yield "No delegate may sign in somebody's place."


def _outcomes(policy: Policy) -> Iterator[str]:
    for decision, outcomes in (("An approval", policy.approving_outcomes), ("A rejection", policy.rejecting_outcomes)):
        if len(outcomes) > 1:
            yield f"{decision} chooses {listed([repr(outcome) for outcome in outcomes], 'or')}."


def _ladder(level: HumanGateConfig | Stage, config: HumanGateConfig) -> Iterator[str]:
    rungs: list[tuple[float | str, str]] = [(reminder.after_seconds, reminder.action) for reminder in level.reminders]
    if level.deadline_seconds is not None:
        rungs.append((level.deadline_seconds, level.on_timeout or config.on_timeout))
    in_stage = level is not config
    effects = {
        "remind": "those who can sign are reminded",
        "escalate": f"it escalates{_fallback(level, config)}",
        "auto_approve": f"{'the stage' if in_stage else 'the gate'} is approved automatically",
        "auto_reject": "the gate is rejected automatically",
    }
    # A time that is still a placeholder cannot be put in order, so it comes first.
    for seconds, action in sorted(rungs, key=lambda rung: -1 if isinstance(rung[0], str) else rung[0]):
        span = seconds if isinstance(seconds, str) else in_words(seconds)
        yield f"After {span}{' in that stage' if in_stage else ' undecided'}, {effects[action]}."
        if action.startswith("auto_") and not isinstance(seconds, str):
            break


def _fallback(level: HumanGateConfig | Stage, config: HumanGateConfig) -> str:
    if level is config and any(stage.fallback_approvers for stage in config.stages or ()):
        own = [
            f"{_people(fallback, 'or')} in '{stage_name(stage, index)}'"
            for index, stage in enumerate(config.stages or ())
            if (fallback := stage.fallback_approvers or config.fallback_approvers)
        ]
        return f": {listed(own)} may sign too"
    fallbacks = _people(level.fallback_approvers or config.fallback_approvers, "or")
    return f": {fallbacks} may sign too" if fallbacks else ", though no fallback approver joins"
