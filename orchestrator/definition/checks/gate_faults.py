"""Faults in one gate's config. Locations are relative to it."""

import re
from collections.abc import Iterator

from orchestrator.definition.checks import text_faults
from orchestrator.definition.checks.faults import Fault, Location, quoted
from orchestrator.definition.model.calendar import LONGEST_YEARS, Calendar
from orchestrator.definition.model.gates import GateConfig, HumanGateConfig, Stage
from orchestrator.definition.model.policy import Policy
from orchestrator_client import durations, limits
from orchestrator_client.language import templates

_RESERVED_OUTCOMES = ("timed_out", "exhausted")
_NO_SECRETS = "people read a gate, and only a worker has secrets"


def faults(config: GateConfig, calendar: Calendar | None) -> Iterator[Fault]:
    policy = Policy.of(config)
    yield from text_faults.of_template(("prompt",), config.prompt, no_secrets=_NO_SECRETS)
    yield from _subject(config)
    yield from _durations(policy.config, calendar)
    if isinstance(config, HumanGateConfig):
        yield from text_faults.of_schema(("form",), config.form)
        yield from text_faults.of_schema(("rejection_form",), config.rejection_form)
        yield from _show(policy)
        yield from _signer_templates(config)
        yield from _name_count(config)
        yield from _stages(config)
        yield from _outcomes(policy)
        if policy.human_only:
            yield from _passes_without_a_vote(config)


def levels(config: HumanGateConfig) -> Iterator[tuple[Location, HumanGateConfig | Stage]]:
    """The gate and each of its stages, any of which may have approvers, reminders and a deadline."""
    yield (), config
    for index, stage in enumerate(config.stages or ()):
        yield ("stages", index), stage


def _show(policy: Policy) -> Iterator[Fault]:
    for index, entry in enumerate(policy.shown):
        for field, kind in (("currency", "money"), ("before", "diff"), ("columns", "table")):
            if getattr(entry, field) is not None and (entry.kind or "table") != kind:
                yield Fault(("show", index, field), f"goes only with `as: {kind}`")
        where = ("show", index, "currency")
        if any(templates.paths(entry.currency)):
            yield from text_faults.of_template(where, entry.currency, no_secrets=_NO_SECRETS, built_in=())
        elif entry.kind == "money" and not re.fullmatch("[A-Za-z]{3}", entry.currency or ""):
            yield Fault(where, "money needs a code of three letters, such as EUR, or a template that gives one")


def _signer_templates(config: HumanGateConfig) -> Iterator[Fault]:
    yield from text_faults.of_template(("exclude",), config.exclude, no_secrets=_NO_SECRETS)
    for location, level in levels(config):
        yield from text_faults.of_template((*location, "min_approvals"), level.min_approvals, no_secrets=_NO_SECRETS)
        if level.approvers == []:
            remedy = "name somebody" if location else "name somebody, or leave it out to let any approver decide"
            yield Fault((*location, "approvers"), f"cannot be empty; {remedy}")
        for field in ("approvers", "fallback_approvers"):
            for index, approver in enumerate(getattr(level, field) or ()):
                where = (*location, field, index, "value")
                yield from text_faults.of_template(where, approver.value, no_secrets=_NO_SECRETS)


def _name_count(config: HumanGateConfig) -> Iterator[Fault]:
    """Templates are counted again when the gate opens, by the names that they give."""
    lists = (each or () for _, level in levels(config) for each in (level.approvers, level.fallback_approvers))
    named = [*((each.type, each.value) for found in lists for each in found), *(("user", n) for n in config.exclude)]
    count = len({(kind, name.strip().casefold()) for kind, name in named})
    if count > limits.GATE_NAMES:
        cause = f"has {count:,} names among its approvers and exclusions, more than the limit of {limits.GATE_NAMES:,}"
        yield Fault((), f"{cause}; give these users a role, and name that")


def _stages(config: HumanGateConfig) -> Iterator[Fault]:
    if config.stages is None:
        return
    if not config.stages:
        yield Fault(("stages",), "cannot be empty; add a stage, or leave it out")
    for field in ("approvers", "mode", "min_approvals"):
        if getattr(config, field) is not None:
            yield Fault((field,), "cannot be used together with `stages`; move it into a stage")
    for index, stage in enumerate(config.stages):
        if stage.when is not None:
            yield from text_faults.of_expression(("stages", index, "when"), stage.when)


def _outcomes(policy: Policy) -> Iterator[Fault]:
    lists = {"allowed_outcomes": policy.config.allowed_outcomes, "rejection_outcomes": policy.config.rejection_outcomes}
    for field, outcomes in lists.items():
        for index, outcome in enumerate(outcomes or ()):
            if outcome in _RESERVED_OUTCOMES:
                yield Fault((field, index), f"{quoted(outcome)} is reserved, and no person can choose it; rename it")
    field = "rejection_outcomes" if lists["rejection_outcomes"] else "allowed_outcomes"
    both = set(policy.approving_outcomes).intersection(policy.rejecting_outcomes)
    for outcome in sorted(both):
        yield Fault((field,), f"{quoted(outcome)} would both approve and reject; the two lists may not overlap")
    if "rejected" in set(policy.approving_outcomes) - both and "auto_reject" in policy.timeouts:
        yield Fault(("allowed_outcomes",), "'rejected' cannot approve, since a timeout takes its edges; rename it")


def _passes_without_a_vote(config: HumanGateConfig) -> Iterator[Fault]:
    gate = "a human_only gate" if config.human_only else "a gate with a subject, which is human_only by default"
    for location, level in levels(config):
        if level.on_timeout == "auto_approve":
            yield Fault((*location, "on_timeout"), f"auto_approve cannot pass {gate}; use escalate or auto_reject")
    if config.stages and all(stage.when is not None for stage in config.stages):
        yield Fault(("stages",), f"every stage has a `when`, so nobody might sign {gate}; let one always apply")


def _subject(config: GateConfig) -> Iterator[Fault]:
    binding = config.subject_binding
    if binding is None:
        return
    kind = binding.get("type", config.subject_type)
    if not isinstance(kind, str) or not kind.strip():
        yield Fault(("subject_binding", "type"), "must be text that names the kind of subject, such as pull_request")
    elif config.subject_type not in (None, kind):
        yield Fault(("subject_binding", "type"), f"differs from subject_type, which is {quoted(config.subject_type)}")
    for name, source in binding.items():
        if name != "type" and isinstance(source, str):
            yield Fault(("subject_binding", name), "only `type` is text; use from_node_output or from_state")


def _durations(config: HumanGateConfig, calendar: Calendar | None) -> Iterator[Fault]:
    for location, level in levels(config):
        timers: list[tuple[Location, float | str | None]] = [(("deadline_seconds",), level.deadline_seconds)]
        timers += [(("reminders", at, "after_seconds"), rung.after_seconds) for at, rung in enumerate(level.reminders)]
        for where, seconds in timers:
            if isinstance(seconds, str):
                yield from text_faults.of_template((*location, *where), seconds, no_secrets=_NO_SECRETS)
            elif calendar and seconds and seconds > calendar.longest_seconds:
                cause = f"{durations.in_words(seconds)} of business hours would take longer to pass"
                yield Fault((*location, *where), f"{cause} than the limit of {LONGEST_YEARS} years")
