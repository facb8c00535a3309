"""Reads the names that a gate's `approvers`, `fallback_approvers` and `exclude` give in one run."""

from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import Literal

from orchestrator.definition.model import names
from orchestrator.definition.model.gates import Approver, Stage
from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import templates
from orchestrator_client.values import Json

Type = Literal["role", "user"]
Named = tuple[Type, str]


@dataclass(frozen=True)
class Reader:
    """Turns templates into names. Raises EvaluationError if one does not clearly give a name."""

    # Fills a template from the run's state.
    fill: Callable[[str], Json]
    # Whether some user has this name, or this role.
    exists: Callable[[Type, str], bool]

    def approvers(self, stage: Stage) -> list[Named]:
        """An approver that gives null or empty text is left out, unless that could drop a signature."""
        named, blank = self._read(stage.approvers)
        if blank and not named:
            raise EvaluationError(
                f"The approver '{blank}' must give a name, since the stage has no other, but gave null or empty text; "
                "supply one, or list a second approver"
            )
        if blank and stage.mode != "any" and stage.min_approvals is None:
            raise EvaluationError(
                f"The approver '{blank}' gave null or empty text, and with the mode '{stage.mode}' leaving them out "
                "could drop a signature; supply a name, or set min_approvals"
            )
        return named

    def fallbacks(self, approvers: list[Approver]) -> list[Named]:
        """They do not count towards the number needed, so a blank one is always left out."""
        return self._read(approvers)[0]

    def excluded(self, exclude: list[str]) -> list[str]:
        found: list[str] = []
        for template in exclude:
            for text in self._texts(template, is_blank=lambda value: value is None):
                if text is None:
                    raise EvaluationError(
                        f"The exclude '{template}' gave null, so it is not known whom to bar; give a name, "
                        "or an empty list to bar nobody"
                    )
                found += _checked(template, self.split("user", text))
        return found

    def split(self, type: Type, text: str) -> list[str]:
        """Each part of a list that was typed as text, unless the whole is a user's name or a role."""
        whole = text.strip()
        parts = [names.address(part) if type == "user" else part for part in names.parts(whole)]
        is_one = parts and parts != [whole] and len(whole) <= limits.NAME_CHARACTERS and self.exists(type, whole)
        return [whole] if is_one else parts

    def _read(self, approvers: list[Approver]) -> tuple[list[Named], str | None]:
        """Also returns a template that gave a blank in place of a name, if one did."""
        named: dict[Named, None] = {}
        blank = None
        for each in approvers:
            if each.type == "role" and not any(templates.paths(each.value)):
                # A literal role is never split. If it had no members, the roles named by its parts could sign.
                named["role", values.as_text(self.fill(each.value)).strip()] = None
                continue
            for text in self._texts(each.value, is_blank=_is_null_or_empty):
                parts = _checked(each.value, self.split(each.type, text or ""))
                named.update(((each.type, part), None) for part in parts)
                blank = blank if parts else each.value
        return list(named), blank

    def _texts(self, template: str, is_blank: Callable[[Json], bool]) -> Iterator[str | None]:
        """Each text that the template gives, with None for a blank one."""
        if any(is_blank(self.fill(f"{{{path}}}")) for path in templates.paths(template)):
            # Filled in, `{manager}@example.com` would name `null@example.com`.
            pieces = names.parts(template)
            for piece in pieces:
                yield from self._texts(piece, is_blank) if len(pieces) > 1 else [None]
            return
        value = self.fill(template)
        texts = value if isinstance(value, list) else [value]
        if not all(text is None or isinstance(text, str) for text in texts):
            raise _not_a_name(template, value)
        refuse_too_many(distinct := dict.fromkeys(texts))
        yield from distinct


def refuse_too_many(named: Sized) -> None:
    if len(named) > limits.GATE_NAMES:
        raise EvaluationError(
            f"The gate has {len(named):,} names among its approvers and exclusions, more than the limit of "
            f"{limits.GATE_NAMES:,}; give these users a role, and name that"
        )


def _checked(template: str, parts: list[str]) -> list[str]:
    refuse_too_many(set(parts))
    if too_long := next((part for part in parts if len(part) > limits.NAME_CHARACTERS), None):
        raise _not_a_name(template, too_long)
    return parts


def _is_null_or_empty(value: Json) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _not_a_name(template: str, value: Json) -> EvaluationError:
    return EvaluationError(
        f"'{template}' must give a name of at most {limits.NAME_CHARACTERS} characters, or a list of them, "
        f"but gave {values.dumps(value)[:80]}"
    )
