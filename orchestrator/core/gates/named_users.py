"""Whom a gate's `approvers`, `fallback_approvers` and `exclude` name in one run."""

from collections.abc import Callable, Iterator, Sized

from orchestrator.core.gates.records import Gate, Panel
from orchestrator.core.run import Run
from orchestrator.core.users import ANY_APPROVER, Directory, role_tag, user_tag
from orchestrator.definition.model import names
from orchestrator.definition.model.gates import Approver, Stage
from orchestrator.definition.model.policy import Policy
from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import templates
from orchestrator_client.values import Json

# Fills a template from the run's state.
Fill = Callable[[str], Json]


def panel(policy: Policy, stage: Stage, fill: Fill, directory: Directory) -> Panel:
    """Raises EvaluationError if leaving out an approver who is null or empty would drop a signature."""
    # Fallbacks do not count towards the number needed, so a blank one drops nothing.
    fallbacks, _ = _tags(stage.fallback_approvers or policy.config.fallback_approvers, fill, directory)
    if not policy.names_approvers:
        return Panel(list(ANY_APPROVER), fallbacks)
    approvers, blank = _tags(stage.approvers, fill, directory)
    if blank and not approvers:
        raise EvaluationError(
            f"The approver '{blank}' must give a name, since the stage has no other, but gave null or empty text; "
            "supply one, or list a second approver"
        )
    if blank and stage.mode != "any" and stage.min_approvals is None:
        raise EvaluationError(
            f"The approver '{blank}' gave null or empty text, and with the mode '{stage.mode}' leaving them out "
            "could drop a signature; supply a name, or set min_approvals"
        )
    return Panel(approvers, fallbacks)


def barred(policy: Policy, run: Run, fill: Fill, directory: Directory) -> set[str]:
    """The tags of those who cannot approve."""
    found = _excluded(policy, fill, directory)
    if not policy.config.allow_self_approval:
        if not (run.started_by or run.requested_by):
            raise EvaluationError(
                "The gate does not allow self-approval, but nobody is known to have asked for this run; "
                "start it with `requested_by`"
            )
        found += [user_tag(name) for name in (run.started_by, run.requested_by) if name]
        found += _split("requested_by", run.requested_by or "", user_tag, directory, most=None)
    # By their names too, which never change, so that dropping an email or alias lifts no bar.
    return {*found, *(user_tag(user.name) for user in directory.members(found))} if found else set()


def check_count(policy: Policy, gate: Gate, fill: Fill, directory: Directory) -> None:
    named = [each.fallbacks + (each.approvers if policy.names_approvers else []) for each in gate.panels.values()]
    _refuse_too_many(set(_excluded(policy, fill, directory)).union(*named))


def _refuse_too_many(named: Sized) -> None:
    if len(named) > limits.GATE_NAMES:
        raise EvaluationError(
            f"The gate has {len(named):,} names among its approvers and exclusions, more than the limit of "
            f"{limits.GATE_NAMES:,}; give these users a role, and name that"
        )


def _excluded(policy: Policy, fill: Fill, directory: Directory) -> list[str]:
    found: list[str] = []
    for template in policy.config.exclude:
        for text in _texts(template, fill, is_blank=lambda value: value is None):
            if text is None:
                raise EvaluationError(
                    f"The exclude '{template}' gave null, so it is not known whom to bar; give a name, "
                    "or an empty list to bar nobody"
                )
            found += _split(template, text, user_tag, directory)
    return found


def _tags(approvers: list[Approver], fill: Fill, directory: Directory) -> tuple[list[str], str | None]:
    """Also returns a template that gave a blank in place of a name, if one did."""
    tags: list[str] = []
    blank = None
    for approver in approvers:
        if approver.type == "role" and not any(templates.paths(approver.value)):
            # A role that the author spelt out is never split: while it has no members, its parts must not sign for it.
            tags.append(role_tag(values.as_text(fill(approver.value)).strip()))
            continue
        for text in _texts(approver.value, fill, is_blank=_is_null_or_empty):
            named = _split(approver.value, text or "", role_tag if approver.type == "role" else user_tag, directory)
            tags += named
            blank = blank if named else approver.value
    return list(dict.fromkeys(tags)), blank


def _is_null_or_empty(value: Json) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _texts(template: str, fill: Fill, is_blank: Callable[[Json], bool]) -> Iterator[str | None]:
    """Each text that the template gives, with None for a blank one."""
    if any(is_blank(fill(f"{{{path}}}")) for path in templates.paths(template)):
        # Filled in, `{manager}@example.com` would name `null@example.com`.
        pieces = names.parts(template)
        for piece in pieces:
            yield from _texts(piece, fill, is_blank) if len(pieces) > 1 else [None]
        return
    value = fill(template)
    texts = value if isinstance(value, list) else [value]
    if not all(text is None or isinstance(text, str) for text in texts):
        raise _not_a_name(template, value)
    _refuse_too_many(distinct := dict.fromkeys(texts))
    yield from distinct


def _split(
    template: str, text: str, tag: Callable[[str], str], directory: Directory, most: int | None = limits.NAME_CHARACTERS
) -> list[str]:
    whole = text.strip()
    parts = [names.address(part) if tag is user_tag else part for part in names.parts(whole)]
    if parts and parts != [whole] and len(whole) <= limits.NAME_CHARACTERS and directory.some_members([tag(whole)], 1):
        return [tag(whole)]
    _refuse_too_many(set(parts))
    if most and any(len(part) > most for part in parts):
        raise _not_a_name(template, text)
    return [tag(part) for part in parts]


def _not_a_name(template: str, value: Json) -> EvaluationError:
    return EvaluationError(
        f"'{template}' must give a name of at most {limits.NAME_CHARACTERS} characters, or a list of them, "
        f"but gave {values.dumps(value)[:80]}"
    )
