"""Checks a step's params against a tool's annotations, and turns them into its arguments."""

import difflib
import functools
import inspect
import typing
from collections.abc import Iterable
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model

from orchestrator.tools.registry import Context, Tool
from orchestrator.tools.step import Step, StepError
from orchestrator_client.values import JsonObject

_CONFIG = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
# The model's field that collects the params for `**kwargs`. No parameter can have this name.
_REST = "**"


class Parameters:
    def __init__(self, name: str, function: Tool) -> None:
        self._tool_name = name
        self._positional: list[str] = []
        self._supplied: dict[str, type] = {}
        fields: dict[str, tuple[Any, Any]] = {}
        for parameter in inspect.signature(function).parameters.values():
            annotation = _annotation(function, parameter)
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                self._positional.append(parameter.name)
            if annotation in (Context, Context | None, Step):
                self._supplied[parameter.name] = annotation
            elif parameter.kind is Parameter.VAR_KEYWORD:
                fields[_REST] = (dict[str, annotation], ...)  # type: ignore[valid-type]
            elif parameter.kind is not Parameter.VAR_POSITIONAL:
                required = parameter.default is Parameter.empty
                fields[parameter.name] = (annotation, ... if required else parameter.default)
        self._names = list(fields)
        # By alias, so that a parameter may have a name that a model's field cannot, such as `json` or `_id`.
        aliased: dict[str, Any] = {
            f"field_{index}": (Annotated[annotation, Field(alias=name)], default)
            for index, (name, (annotation, default)) in enumerate(fields.items())
        }
        self._model = create_model(name, __config__=_CONFIG, **aliased)

    def bind(self, params: JsonObject, step: Step) -> tuple[list[Any], dict[str, Any]]:
        rest = {name: value for name, value in params.items() if name == _REST or name not in self._names}
        faults = [self._unknown(name) for name in rest if _REST not in self._names or name in self._supplied]
        try:
            checked = self._model.model_validate({**params, _REST: rest})
        except ValidationError as error:
            # The values are left out, since pydantic would shorten a secret and redaction would then miss it.
            faults += [f"{_path(each['loc'])}: {each['msg']}" for each in error.errors()]
        if faults:
            raise StepError(f"Bad params for the tool '{self._tool_name}': {'; '.join(faults)}", permanent=True)
        kwargs = {name: getattr(checked, f"field_{index}") for index, name in enumerate(self._names)}
        further = kwargs.pop(_REST, {})
        for name, annotation in self._supplied.items():
            kwargs[name] = step if annotation is Step else step.context
        args = [kwargs.pop(name) for name in self._positional]
        return args, kwargs | further

    def _unknown(self, name: str) -> str:
        return f"{name}: no such param{nearest(name, self._names)}"


@functools.cache
def of(name: str, function: Tool) -> Parameters:
    try:
        return Parameters(name, function)
    except (NameError, PydanticUserError) as error:
        raise StepError(f"The annotations of the tool '{name}' cannot be used: {error}", permanent=True) from None


def nearest(name: str, known: Iterable[str]) -> str:
    return "".join(f" (did you mean '{match}'?)" for match in difflib.get_close_matches(name, list(known), n=1))


def _annotation(function: Tool, parameter: Parameter) -> Any:
    """Resolved one by one, so that a return type imported only for type checkers does no harm."""
    if parameter.annotation is Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    names = getattr(inspect.unwrap(function), "__globals__", {})
    return typing.get_type_hints(holder, names, include_extras=True)["it"]


def _path(location: tuple[str | int, ...]) -> str:
    return ".".join(str(part) for part in location if part != _REST)
