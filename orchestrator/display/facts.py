"""Each value that a gate shows, with the way that suits it. A value that does not fit its `as` is shown plainly."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

from orchestrator.core.gates import gate_draft
from orchestrator.core.gates.records import Gate
from orchestrator.definition.model.policy import Policy
from orchestrator.definition.model.show import Kind, Shown
from orchestrator.display import diffs, money
from orchestrator.display.money import Money
from orchestrator_client import values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.files import is_file
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject

# Laying out anything larger would take seconds, so it stays plain text or JSON.
LARGEST_BYTES = {"markdown": 50_000, "table": 200_000, "diff": 500_000}
_MOST_COLUMNS = 12
_WEB_ADDRESS = re.compile(r"https?://[\w.-]+(:\d+)?([/?#][!-~]*)?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Fact:
    entry: Shown
    value: Json
    currency: Json = None
    # For a diff between two values.
    before: Json = None
    # What the value was before the changes that opened the gate anew, oldest first.
    earlier: list["Fact"] = field(default_factory=list)

    @property
    def label(self) -> str:
        return self.entry.label or words(self.entry.key)

    @cached_property
    def kind(self) -> Kind | None:
        """None for a value that is shown plainly."""
        kind, value = self.entry.kind or "table", self.value
        if is_file(value):
            return None
        if kind in LARGEST_BYTES and values.size([value, self.before]) > LARGEST_BYTES[kind]:
            return "code" if kind == "diff" else None
        match kind:
            case "money":
                fits = self.money is not None
            case "table":
                fits = bool(self.columns)
            case "link":
                fits = isinstance(value, str) and is_web_address(value)
            case "diff" if self.entry.before:
                fits = True
            case "code" | "text":
                fits = value not in (None, "")
            case _:
                fits = isinstance(value, str) and bool(value.strip())
        return kind if fits else None

    @cached_property
    def money(self) -> Money | None:
        return money.read(self.value, self.currency)

    @cached_property
    def columns(self) -> list[str]:
        found = keys_of_rows(self.value)
        if found and self.entry.columns:
            return self.entry.columns
        return found if len(found) <= _MOST_COLUMNS else []

    @property
    def other_columns(self) -> list[str]:
        """Those that `columns` leaves out, which are signed all the same."""
        return [key for key in keys_of_rows(self.value) if key not in self.columns]

    @cached_property
    def files(self) -> list[diffs.File]:
        return diffs.between(self.before, self.value) if self.entry.before else diffs.read(self.value)


def of_gate(policy: Policy, gate: Gate) -> list[Fact]:
    """The `show` entries, then what signers have supplied or changed."""
    known = gate.held | (gate.signed_input or {}) | gate.values
    keys = [*gate_draft.context(gate, policy), *gate.earlier_values]
    return of_values(policy, {key: known[key] for key in keys if key in known}, known, gate.earlier_values)


def of_values(policy: Policy, wanted: JsonObject, known: JsonObject, earlier: dict[str, list[Json]]) -> list[Fact]:
    """`known` has what the entries refer to, such as a currency."""
    named = {entry.key for entry in policy.shown}
    entries = [entry for entry in policy.shown if entry.key in wanted]
    entries += [Shown.model_construct(key=key) for key in wanted if key not in named]
    before_changes = known | {key: past[-1] for key, past in earlier.items()}
    found = []
    for entry in entries:
        fact = Fact(entry, wanted[entry.key], _currency(entry, known), known.get(entry.before or ""))
        was = replace(fact, currency=_currency(entry, before_changes))
        found.append(replace(fact, earlier=[replace(was, value=value) for value in earlier.get(entry.key, ())]))
    return found


def words(name: str) -> str:
    """`draft_reply` as `Draft reply`."""
    spaced = name.replace("_", " ").strip() or name
    return spaced[:1].upper() + spaced[1:]


def is_web_address(text: str) -> bool:
    return bool(_WEB_ADDRESS.fullmatch(text))


def _currency(entry: Shown, known: JsonObject) -> Json:
    try:
        return templates.fill(entry.currency, templates.resolve(entry.currency, known))
    except EvaluationError:
        return None


def keys_of_rows(value: Json) -> list[str]:
    """Empty unless the value is a list of objects."""
    if not (isinstance(value, list) and all(isinstance(row, dict) and not is_file(row) for row in value)):
        return []
    return list(dict.fromkeys(key for row in value for key in row))
