"""The values of one request: as the caller passed them, as they are sent, and as they come back approved."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from orchestrator_client import values
from orchestrator_client.asking import forms
from orchestrator_client.asking.encoding import encode, named_parts
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import Json, JsonObject, NotJson


class Proposal:
    def __init__(self, passed: Mapping[str, Any], annotations: Mapping[str, Any] | None = None) -> None:
        """Raises NotJson if a value cannot be sent."""
        self.sent: JsonObject = encode(passed)
        self._passed, self._annotations = dict(passed), annotations or {}
        # Other code may change a list or an object while its request waits, and that change was not approved.
        self._copies = {key: _copy(value) for key, value in passed.items()}

    def form(self, given: JsonObject | None, editable: Collection[str]) -> JsonObject | None:
        """The server makes the fields for plain JSON values that have no annotation."""
        known = [key for key in editable if key in self._passed]
        typed = [key for key in known if key in self._annotations or not forms.is_json(self._passed[key])]
        try:
            return forms.with_fields(given, {key: self._type(key) for key in typed})
        except PydanticUserError as error:
            raise InvalidRequest(f"editable: no form can be made for {', '.join(typed)}: {error.message}") from None

    def restored(self, approved: JsonObject) -> dict[str, Any]:
        """What was not edited is as it was passed. An edit has the type of the value that it replaces."""
        return {key: self._restore(key, final) if key in self.sent else final for key, final in approved.items()}

    def _restore(self, key: str, final: Json) -> Any:
        with suppress(NotJson):
            if values.same(encode(self._passed[key]), final):
                return self._passed[key]
        if values.same(self.sent[key], final):
            return self._copies[key]
        if key not in self._annotations and forms.is_json(self._copies[key]):
            return final
        try:
            edited = _with_edits(self._copies[key], self.sent[key], final)
            return TypeAdapter(self._type(key)).validate_python(edited, strict=False, by_name=True)
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise InvalidRequest(f"The approved edit of '{key}' cannot be used, so nothing ran: {cause}") from None

    def _type(self, key: str) -> Any:
        """Its annotation, unless pydantic cannot use that."""
        if key in self._annotations:
            with suppress(PydanticUserError):
                TypeAdapter(self._annotations[key]).json_schema()
                return self._annotations[key]
        return forms.type_of(self._copies[key])


def _copy(value: object) -> object:
    return deepcopy(dict(value) if isinstance(value, Mapping) and not isinstance(value, dict) else value)


def _with_edits(original: Any, sent: Json, final: Json) -> Any:
    """The parts that were not edited stay Python objects, so that a masked secret or an excluded field survives."""
    if values.same(sent, final):
        return original
    if isinstance(original, list | tuple) and isinstance(final, list):
        if len(final) == len(original):
            return list(map(_with_edits, original, sent, final))
        # Items were left out or added, so an unchanged one is known by its value, unless another looks the same.
        digests = list(map(values.digest, sent))
        counts = Counter(digests)
        known = {digest: item for digest, item in zip(digests, original, strict=True) if counts[digest] == 1}
        return [known.get(values.digest(each), each) for each in final]
    if named_parts(original) is None or not isinstance(final, dict):
        return final
    parts = dict(original if isinstance(original, BaseModel | Mapping) else named_parts(original) or {})
    unsent = {key: part for key, part in parts.items() if key not in sent}
    if dataclasses.is_dataclass(original) or isinstance(original, BaseModel):
        final = {key: part for key, part in final.items() if key in parts or key not in sent}  # Not computed fields.
    return unsent | {
        key: _with_edits(parts[key], sent[key], each) if key in sent else each for key, each in final.items()
    }
