"""A function under `requires_approval`: whether a call needs approval, what it asks, and what it then runs with."""

import inspect
import re
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from orchestrator_client import values
from orchestrator_client.answers import Answer
from orchestrator_client.asking.encoding import encode
from orchestrator_client.asking.fields import did_you_mean
from orchestrator_client.asking.proposal import Proposal
from orchestrator_client.errors import EvaluationError, InvalidRequest
from orchestrator_client.language import expressions, templates
from orchestrator_client.methods.requests import request_body
from orchestrator_client.values import JsonObject, NotJson

Arguments = Mapping[str, Any]
# These fields differ from call to call, so each is a template over the arguments, as the prompt is.
_PER_CALL = ("replaces", "requested_by")
_FORMAT_SPEC = re.compile(r"(?<!\{)\{(\w+)[\w.]*[:!\[][^{}]*\}")


@dataclass(frozen=True)
class Options:
    """The decorator's arguments."""

    prompt: str | None
    workflow: str | None
    when: str | Callable[..., object] | None
    hide: Collection[str]
    idempotency_key: str | Callable[..., object] | None
    max_recoveries: int
    fields: JsonObject


class GatedFunction:
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        """Raises InvalidRequest if the options do not fit the function."""
        self.function, self.options = function, options
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.signature = inspect.signature(function)
        self._parameters = self.signature.parameters
        first = next(iter(self._parameters), None)
        self._hidden = {*options.hide, *([first] if first in ("self", "cls") else [])}
        self._check_options()

    def bind(self, args: tuple[Any, ...], kwargs: Arguments) -> inspect.BoundArguments:
        try:
            call = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        call.apply_defaults()
        return call

    def needs_approval(self, arguments: Arguments) -> bool:
        when = self.options.when
        if when is None:
            return True
        if callable(when):
            # A forgotten `return` must not let a call through.
            if (verdict := _call_by_name(when, arguments)) is None:
                raise EvaluationError(f"{self.name}(): `when` returned None; it must return True or False")
            return bool(verdict)
        expression = expressions.parse(when)
        try:
            read = {name: arguments[name] for name in expression.names}
            return expression.holds(encode(read, decimal=Fraction))
        except (EvaluationError, NotJson) as error:
            # The cause may quote a value.
            cause = "it reads a hidden argument, so the cause is left out" if expression.names & self._hidden else error
            raise EvaluationError(f"{self.name}(): `when` failed, so it did not run. {cause}") from None

    def proposal(self, arguments: Arguments, also_hidden: Collection[str] = ()) -> Proposal:
        shown = {name: each for name, each in arguments.items() if name not in self._hidden and name not in also_hidden}
        try:
            return Proposal(shown, self._annotations)
        except NotJson as fault:
            raise self._refusal(f"an argument cannot be sent; convert it, or name it in hide=[...]. {fault}") from None

    def request(self, proposal: Proposal) -> JsonObject:
        """The body of the request for one call."""
        options = self.options
        filled = {
            name: self._fill(options.fields[name], proposal.sent) for name in _PER_CALL if options.fields.get(name)
        }
        prompt = options.prompt and self._fill(options.prompt, proposal.sent)
        return request_body(prompt, options.workflow, options.fields | filled, proposal)

    def idempotency_key(self, arguments: Arguments) -> str | None:
        """A digest, because the key may be made from a hidden argument."""
        source = self.options.idempotency_key
        if source is None:
            return None
        if callable(source):
            key = _call_by_name(source, arguments)
        else:
            key = self._fill(source, encode({name: arguments[name] for name in templates.state_keys(source)}))
        if key in (None, "", "null"):
            raise self._refusal("its idempotency key is empty for this call")
        return values.digest([self.name, encode(key)])

    def approve(self, call: inspect.BoundArguments, proposal: Proposal, answer: Answer) -> None:
        """Puts the approved values into the call."""
        if answer.values is None or answer.values.keys() != proposal.sent.keys():
            raise self._refusal(f"the answer of run {answer.run_id} is not about these arguments")
        call.arguments.update(proposal.restored(answer.values))

    @cached_property
    def _annotations(self) -> dict[str, Any]:
        """Read at the first call, when the names that they use exist. One that cannot be resolved is left out."""
        names = getattr(inspect.unwrap(self.function), "__globals__", {})
        found: dict[str, Any] = {}
        for name, each in self._parameters.items():
            if each.annotation is not each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                with suppress(NameError, AttributeError, TypeError, SyntaxError):
                    holder: Any = SimpleNamespace(__annotations__={name: each.annotation})
                    found |= typing.get_type_hints(holder, names, include_extras=True)
        return {name: kind for name, kind in found.items() if kind not in (Any, object)}

    def _fill(self, template: str, shown: JsonObject) -> str:
        try:
            return values.as_text(templates.fill(template, templates.resolve(template, shown)))
        except EvaluationError as error:
            raise self._refusal(str(error)) from None

    def _check_options(self) -> None:
        options = self.options
        if inspect.isasyncgenfunction(self.function):
            raise self._refusal("an async generator cannot wait for approval; gate a coroutine that it awaits")
        self._check_names("hide", options.hide, may_be_hidden=True)
        self._check_names("editable", options.fields.get("editable", ()))
        for what, template in [
            ("the prompt", options.prompt),
            *((name, options.fields.get(name)) for name in _PER_CALL),
        ]:
            self._check_template(what, template or "")
        for what, source in [("`when`", options.when), ("idempotency_key", options.idempotency_key)]:
            if callable(source):
                if inspect.iscoroutinefunction(source):
                    raise self._refusal(f"{what} must be a plain function, not an async one")
                if any(each.kind is each.VAR_POSITIONAL for each in inspect.signature(source).parameters.values()):
                    raise self._refusal(f"{what} is given the arguments by name, so it cannot take *args")
                self._check_names(what, _required_names(source), may_be_hidden=True)
            elif not isinstance(source, str | None):
                raise self._refusal(f"{what} must be text or a function, not a {type(source).__name__}")
        if isinstance(options.when, str):
            try:
                self._check_names("`when`", expressions.parse(options.when).names, may_be_hidden=True)
            except ValueError as error:
                raise self._refusal(f"`when` is refused: {error}") from None
        if isinstance(options.idempotency_key, str):
            self._check_template("idempotency_key", options.idempotency_key, may_be_hidden=True)

    def _check_template(self, what: str, template: str, *, may_be_hidden: bool = False) -> None:
        self._check_names(what, [path.partition(".")[0] for path in templates.paths(template)], may_be_hidden)
        for found in _FORMAT_SPEC.finditer(template):
            if found[1] in self._parameters:
                raise self._refusal(f"{what} has {found[0]}, but a placeholder is only {{name}} or {{name.key}}")

    def _check_names(self, what: str, names: Collection[str], may_be_hidden: bool = False) -> None:
        for name in sorted(names):
            if name not in self._parameters:
                hint = did_you_mean(name, self._parameters) or f"; it has: {', '.join(self._parameters) or 'none'}"
                raise self._refusal(f"{what} names '{name}', which is not one of its arguments{hint}")
            if name in self._hidden and not may_be_hidden:
                raise self._refusal(f"{what} names '{name}', which is hidden")

    def _refusal(self, cause: str) -> InvalidRequest:
        return InvalidRequest(f"requires_approval on {self.name}(): {cause}")


def _required_names(function: Callable[..., object]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind is not each.VAR_KEYWORD and each.default is each.empty]


def _call_by_name(function: Callable[..., object], arguments: Arguments) -> object:
    """Passes the arguments that it names, or all of them if it takes `**kwargs`."""
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return function(**{name: value for name, value in arguments.items() if takes_all or name in parameters})
