"""The `@tool` decorator and the tools that it has registered. Users' modules import this, so it stays light."""

import importlib
import inspect
import io
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypeAlias, TypeVar, overload

from orchestrator_client.errors import InvalidRequest, PermanentError, SetupError, TooLarge

Tool: TypeAlias = Callable[..., Any]
_Tool = TypeVar("_Tool", bound=Tool)

# Each is in the module of the same name, imported when first used.
BUILT_IN = ("http_request", "send_email", "set", "slack_message")

_FILES = "_stored_files"

_tools: dict[str, Tool] = {}


class Files(Protocol):
    """Where a step's files are kept: the database, or a sandbox's memory."""

    def open(self, file: dict[str, Any]) -> BinaryIO | None: ...
    def save(self, name: str, source: BinaryIO) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Context:
    """What a tool receives in a parameter annotated `Context`."""

    run_id: str
    node_id: str
    attempt: int
    """From 1, counting every execution."""
    idempotency_key: str
    """The same through retries, recoveries and a resume. It changes only when a loop comes back to the node."""

    def open_file(self, value: dict[str, Any]) -> BinaryIO:
        """Opens a file that this run holds, for reading bytes. `value` is the file's object."""
        from orchestrator_client import files

        if not files.is_file(value):
            raise PermanentError(f"open_file() takes a file's object, with the keys {files.KEY}, name, size and sha256")
        if (opened := self._files().open(value)) is None:
            raise PermanentError(f"This run does not hold the file '{value['name'][:80]}'")
        return opened

    def save_file(self, name: str, data: bytes | str | BinaryIO) -> dict[str, Any]:
        """Stores bytes, text as UTF-8, or what is left to read of a binary file. Return the object to keep the file."""
        if isinstance(data, str | bytes | bytearray | memoryview):
            data = io.BytesIO(data.encode() if isinstance(data, str) else data)
        if isinstance(data, io.TextIOBase) or not hasattr(data, "read"):
            raise PermanentError(f"save_file() takes bytes, text or a file opened with 'rb', not {type(data).__name__}")
        try:
            return self._files().save(name, data)
        except (InvalidRequest, TooLarge) as error:
            raise PermanentError(error.message) from None

    def _files(self) -> Files:
        if _FILES not in vars(self):
            raise PermanentError("This Context was made by hand, and has no files. Use orchestrator.testing.Sandbox.")
        found: Files = vars(self)[_FILES]
        return found

    def __getstate__(self) -> dict[str, Any]:
        """A copy for another process cannot take the database's connections along."""
        return {name: value for name, value in vars(self).items() if name != _FILES}


def with_files(context: Context, files: Files) -> Context:
    """They are not a field, so that `dataclasses.asdict(context)` stays plain data."""
    vars(context)[_FILES] = files
    return context


@overload
def tool(function: _Tool, /) -> _Tool: ...
@overload
def tool(*, name: str | None = None) -> Callable[[_Tool], _Tool]: ...
def tool(function: Tool | None = None, /, *, name: str | None = None) -> Tool:
    """Lets workflows call a function, plain or async, by its own name or by `name`. The function is unchanged."""

    def register(function: Tool) -> Tool:
        if not callable(function):
            raise SetupError(f"@tool goes on a function. To name a tool, write @tool(name={function!r}).")
        _add(name or function.__name__, function)
        return function

    return register if function is None else register(function)


def find(name: str) -> Tool | None:
    if name not in _tools and name in BUILT_IN:
        importlib.import_module(f"{__package__}.{name}")
    return _tools.get(name)


def names() -> list[str]:
    return sorted({*BUILT_IN, *_tools})


def load_modules(names: list[str]) -> None:
    """Imports the modules that hold users' tools, from the Python path or the working directory."""
    if names and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    for name in names:
        try:
            importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise SetupError(f"ORCHESTRATOR_IMPORTS: cannot import '{name}': {_cause(name, error)}") from None


def _add(name: str, function: Tool) -> None:
    remedy = 'Rename it, or give it another name with @tool(name="...").'
    if name in BUILT_IN and function.__module__ != f"{__package__}.{name}":
        raise SetupError(f"'{name}' is the name of a built-in tool. {remedy}")
    # Reloading a module registers the same function again, which is not a clash.
    if name in _tools and _origin(_tools[name]) != _origin(function):
        raise SetupError(f"There is already a tool named '{name}', at {_origin(_tools[name])}. {remedy}")
    _tools[name] = function


def _origin(function: Tool) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)


def _cause(name: str, error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    if not name.partition(".")[0] or (
        isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
    ):
        return (
            f"there is no such module on the Python path or in {Path.cwd()}. "
            "Give a module's name, such as shop.tools for the file shop/tools.py."
        )
    cause = error.message if isinstance(error, SetupError) else f"{type(error).__name__}: {error}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    # Prefer a line in the user's own code to one inside a library.
    frames = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    return f"{frames[-1].filename}:{frames[-1].lineno}: {cause}" if frames else cause
