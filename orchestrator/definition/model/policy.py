"""A gate's config with every default worked out, in one shape for both kinds of gate."""

from dataclasses import dataclass
from functools import cached_property

from orchestrator.definition.model.gates import FromState, GateConfig, HumanGateConfig, Stage
from orchestrator.definition.model.show import Shown
from orchestrator.definition.schemas import user_schemas
from orchestrator_client.language import expressions, templates

_REJECTING_VERDICTS = ["failed", "action_required", "changes_requested"]


@dataclass(frozen=True)
class Policy:
    config: HumanGateConfig
    external: bool

    @classmethod
    def of(cls, config: GateConfig) -> "Policy":
        if isinstance(config, HumanGateConfig):
            return cls(config, external=False)
        return cls(HumanGateConfig(**dict(config), on_timeout="auto_reject"), external=True)

    def gate_id(self, node_id: str) -> str:
        """Its name in the control protocol and in machines' verdicts."""
        return self.config.gate_id or node_id

    @property
    def kind(self) -> str:
        return "external" if self.external else "human"

    @cached_property
    def stages(self) -> list[Stage]:
        """A gate without `stages` has one."""
        config = self.config
        return config.stages or [
            Stage(approvers=config.approvers or [], mode=config.mode or "any", min_approvals=config.min_approvals)
        ]

    @property
    def names_approvers(self) -> bool:
        return any(stage.approvers for stage in self.stages)

    @property
    def bars_anybody(self) -> bool:
        return bool(self.config.exclude) or not self.config.allow_self_approval

    @property
    def human_only(self) -> bool:
        declared = self.config.human_only
        return self.config.subject_kind is not None if declared is None else declared

    @property
    def allows_waiver(self) -> bool:
        declared = self.config.allow_waive
        return not self.names_approvers if declared is None else declared

    @property
    def allows_bulk(self) -> bool:
        declared = self.config.allow_bulk
        return self.config.subject_kind is None if declared is None else declared

    @cached_property
    def shown(self) -> list[Shown]:
        return [Shown.model_validate({"key": each}) if isinstance(each, str) else each for each in self.config.show]

    @property
    def declares_outcomes(self) -> bool:
        return bool(self.config.allowed_outcomes or self.config.rejection_outcomes)

    @property
    def approving_outcomes(self) -> list[str]:
        return ["passed"] if self.external else self.config.allowed_outcomes or ["approved"]

    @property
    def rejecting_outcomes(self) -> list[str]:
        return _REJECTING_VERDICTS if self.external else self.config.rejection_outcomes or ["rejected"]

    @property
    def timeouts(self) -> set[str]:
        """What the deadlines of the gate and its stages do."""
        config = self.config
        levels: list[HumanGateConfig | Stage] = [config, *(config.stages or ())]
        return {level.on_timeout or config.on_timeout for level in levels if level.deadline_seconds is not None}

    @cached_property
    def signer_keys(self) -> frozenset[str]:
        """The state keys that say who may sign, how many must, and by when."""
        lists = [self.config.fallback_approvers, *(s.approvers + s.fallback_approvers for s in self.stages)]
        named = [each.value for approvers in lists for each in approvers]
        numbers = [[stage.min_approvals, *durations_of(stage)] for stage in self.stages]
        return templates.state_keys([self.config.exclude, named, numbers, durations_of(self.config)])

    @cached_property
    def optional_keys(self) -> frozenset[str]:
        """The fields of its forms that a reviewer may leave blank."""
        forms = [form for form in (self.config.form, self.config.rejection_form) if form is not None]
        return frozenset[str]().union(*map(user_schemas.optional_keys, forms))

    @cached_property
    def when_keys(self) -> frozenset[str]:
        """The state keys that say which stages apply."""
        return frozenset(name for stage in self.stages if stage.when for name in expressions.parse(stage.when).names)

    @cached_property
    def judging_keys(self) -> frozenset[str]:
        """The state keys from which the question, its subject and its signers are worked out."""
        bound = (self.config.subject_binding or {}).values()
        pinned = {source.from_state for source in bound if isinstance(source, FromState)}
        return self.signer_keys | self.when_keys | templates.state_keys(self.config.prompt) | pinned

    @cached_property
    def state_keys(self) -> frozenset[str]:
        """Every state key that the gate's own config reads."""
        return self.judging_keys.union(*(each.state_keys for each in self.shown))


def durations_of(level: HumanGateConfig | Stage) -> list[float | str | None]:
    """The times of a gate's or a stage's reminders and deadline."""
    return [*(reminder.after_seconds for reminder in level.reminders), level.deadline_seconds]
