"""Lets a client method be written once, as async code, and serve both `AsyncClient` and `Client`.

`Client` runs the same coroutine over a connection whose operations block instead of suspending. Such a coroutine
finishes on its first step, so no event loop or thread is needed.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

Params = ParamSpec("Params")
Result = TypeVar("Result")


class Blocking:
    """Marks a client whose methods block. They run on `_async`, which has the same methods in their async form."""

    _async: Any


def finish(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Runs a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: Result = finished.value
        return result
    coroutine.close()
    raise RuntimeError("A client method may await only other methods and its connection")


def _iterate(items: Any) -> Iterator[Any]:
    try:
        while True:
            yield finish(items.__anext__())
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


class _Method:
    def __init__(self, function: Callable[..., Any], complete: Callable[[Any], Any]) -> None:
        @wraps(function)
        def blocking(client: Blocking, /, *args: Any, **kwargs: Any) -> Any:
            return complete(function(client._async, *args, **kwargs))

        self._async_form, self._blocking_form = function, blocking

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def _bind(self, client: object, owner: type) -> Any:
        # Where a program has overridden a method of `Client`, the other methods call the override.
        outer = getattr(client, "_blocking_client", None)
        if outer is not None and inspect.getattr_static(outer, self._name) is not self:
            return self._as_async(getattr(outer, self._name))
        form: Any = self._blocking_form if issubclass(owner, Blocking) else self._async_form
        return form.__get__(client, owner)

    def _as_async(self, override: Callable[..., Any]) -> Callable[..., Any]:
        async def called(*args: Any, **kwargs: Any) -> Any:
            return override(*args, **kwargs)

        async def iterated(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            for item in override(*args, **kwargs):
                yield item

        return iterated if isinstance(self, iterator) else called


class call(_Method, Generic[Params, Result]):
    """Decorates an `async def`. On `Client` it is a plain method."""

    def __init__(self, function: Callable[Concatenate[Any, Params], Coroutine[Any, Any, Result]]) -> None:
        super().__init__(function, finish)

    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[Params, Result]: ...
    @overload
    def __get__(self, client: object, owner: type) -> Callable[Params, Coroutine[Any, Any, Result]]: ...
    def __get__(self, client: object, owner: type) -> Any:
        return self._bind(client, owner)


class iterator(_Method, Generic[Params, Result]):
    """Decorates a method that is, or returns, an async generator. On `Client` it returns a plain iterator."""

    def __init__(self, function: Callable[Concatenate[Any, Params], AsyncIterator[Result]]) -> None:
        super().__init__(function, _iterate)

    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[Params, Iterator[Result]]: ...
    @overload
    def __get__(self, client: object, owner: type) -> Callable[Params, AsyncIterator[Result]]: ...
    def __get__(self, client: object, owner: type) -> Any:
        return self._bind(client, owner)
