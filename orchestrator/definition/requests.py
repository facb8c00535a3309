"""Builds the one-gate workflow that a request runs.

It holds the policy only. The prompt and the values belong to the run, so requests under one policy share a
definition, and erasing a run leaves none of its data in a definition.
"""

from functools import lru_cache

from orchestrator.definition import document as documents
from orchestrator.definition.checks.faults import nearest, quoted
from orchestrator.definition.model.gates import HumanGateConfig
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.definition.schemas import user_schemas
from orchestrator_client import limits, values
from orchestrator_client.errors import InvalidRequest, InvalidWorkflow
from orchestrator_client.values import Json, JsonObject

NODE_ID = "request"
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def document(request: ApprovalRequest) -> JsonObject:
    """Raises InvalidRequest if the values and what is said of them do not agree."""
    _check_keys(request)
    given = request.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"values"})
    config = {name: each for name, each in given.items() if name in HumanGateConfig.model_fields}
    config |= {
        "prompt": "Each request has its own prompt.",
        "human_only": request.human_only is not False,
        "on_timeout": request.on_timeout,
        "show": _every_key_shown(given.get("show", []), request.values),
        "form": _form(request),
    }
    outer: JsonObject = {name: given[name] for name in ("visible_to", "calendar") if name in given}
    return {
        "name": "Request",
        "check_formats": True,
        "nodes": [{"id": NODE_ID, "type": "human_gate", "config": config}],
        **outer,
    }


def check(document: JsonObject) -> documents.Checked:
    """Raises InvalidRequest, naming each fault by the request's own field."""
    try:
        return _checked(values.dumps(document))
    except InvalidWorkflow as error:
        faults = [fault | {"path": fault["path"].removeprefix("nodes[0].config.")} for fault in error.details]
        raise InvalidRequest("; ".join(f"{each['path']}: {each['message']}" for each in faults[:10]), faults) from None


def same_policy(one: JsonObject, other: JsonObject) -> bool:
    """The order of `show` is ignored, since it follows the order in which the values were written."""

    def comparable(document: JsonObject) -> JsonObject:
        config = document["nodes"][0]["config"]
        return document | {"nodes": config | {"show": sorted(map(values.digest, config["show"]))}}

    return values.same(comparable(one), comparable(other))


@lru_cache(128)
def _checked(text: str) -> documents.Checked:
    return documents.check(values.loads(text))


def _check_keys(request: ApprovalRequest) -> None:
    if len(request.values) > limits.REQUEST_VALUES:
        raise InvalidRequest(f"values: there are {len(request.values):,} keys; the limit is {limits.REQUEST_VALUES:,}")
    for key in request.values:
        if not 0 < len(key) <= limits.NAME_CHARACTERS:
            raise InvalidRequest(f"values: the key {quoted(key)} must have 1 to {limits.NAME_CHARACTERS} characters")
    for key in request.editable:
        if key not in request.values:
            raise InvalidRequest(f"editable: {quoted(key)} is not a key of `values`{nearest(key, request.values)}")


def _every_key_shown(entries: list[Json], shown: JsonObject) -> list[Json]:
    named = [entry if isinstance(entry, str) else entry["key"] for entry in entries]
    return entries + [key for key in shown if key not in named]


def _form(request: ApprovalRequest) -> JsonObject:
    """The request's own form, with each editable key that it leaves out. A form refuses every other key."""
    form = request.form or {"type": "object"}
    if user_schemas.faults(form):
        return form  # The document's check names the faults.
    declared = user_schemas.declared_keys(form)
    if fixed := declared.intersection(request.values).difference(request.editable):
        raise InvalidRequest(f"form: it declares the value {quoted(min(fixed))}; add that key to `editable`")
    added = {key: {"type": _json_type(request.values[key])} for key in request.editable if key not in declared}
    return form | {"properties": added | form.get("properties", {})}


def _json_type(value: Json) -> str:
    return next((name for kind, name in _JSON_TYPES.items() if isinstance(value, kind)), "null")
