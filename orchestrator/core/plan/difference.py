"""One difference between two versions of a workflow, and the helpers that find and word it."""

from collections.abc import Collection
from dataclasses import dataclass

from pydantic import BaseModel

from orchestrator_client import values
from orchestrator_client.values import Json

_LONGEST_VALUE = 200


@dataclass(frozen=True)
class Difference:
    text: str
    # True unless it is certain that nothing can now pass with fewer or other signatures.
    weaker: bool = True

    def within(self, part: str) -> "Difference":
        return Difference(f"{part}: {self.text}", self.weaker)


def changed_fields(before: BaseModel, after: BaseModel, apart_from: Collection[str] = ()) -> dict[str, str]:
    """Each field that differs, with the change in words. A field that is added to a model is compared by itself."""
    old, new = (each.model_dump(mode="json", exclude=set(apart_from)) for each in (before, after))
    return {name: in_words(name, old[name], new[name]) for name in old if not values.same(old[name], new[name])}


def in_words(name: str, before: Json, after: Json) -> str:
    old, new = values.dumps(before), values.dumps(after)
    if max(len(old), len(new)) > _LONGEST_VALUE:
        return f"`{name}` changes"
    return f"`{name}` changes from {old} to {new}"
