"""The entries of a gate's `show`: which values a reviewer sees, and how."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Discriminator, Field, Tag

from orchestrator.definition.model.base import Model, Name
from orchestrator_client.language import templates

Kind = Literal["money", "markdown", "diff", "table", "code", "link", "text"]


class Shown(Model):
    model_config = ConfigDict(serialize_by_alias=True)

    key: Name
    label: Name | None = None
    """Default: the key, in words."""
    kind: Kind | None = Field(None, alias="as")
    currency: Name | None = None
    """For `money`: a code such as EUR, or a template that gives one."""
    before: Name | None = None
    """For `diff`: the key of the earlier text or object. Without it, the value is a unified diff."""
    columns: Annotated[list[Name], Field(min_length=1, max_length=50)] | None = None
    """For `table`: the keys to show, in order."""

    @property
    def state_keys(self) -> frozenset[str]:
        return templates.state_keys(self.currency) | {self.key, self.before or self.key}


ShowEntry = Annotated[
    Annotated[Name, Tag("key")] | Annotated[Shown, Tag("object")],
    Discriminator(lambda entry: "object" if isinstance(entry, dict | Shown) else "key"),
]
