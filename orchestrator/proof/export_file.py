"""A trail as a file of JSON lines, which is verified with no server. Each line is a pair: a name and its content."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple
from pathlib import Path
from typing import IO, Any

from pydantic import TypeAdapter

from orchestrator.proof.entries import COLUMNS, Entry
from orchestrator.proof.seals import Removal, Seal
from orchestrator.proof.verification import Item, Lapse
from orchestrator_client import values
from orchestrator_client.errors import InvalidRequest

_FORMAT = 1
_FIRST_LINE = ["orchestrator-audit-trail", _FORMAT]
_LAST_LINE = ["end", None]
_NAMES: dict[type, str] = {Seal: "seal", Entry: "entry", Removal: "removal", Lapse: "lapse"}
_READERS: dict[str, TypeAdapter[Any]] = {name: TypeAdapter(kind) for kind, name in _NAMES.items()}
_LONGEST_LINE = 256 * 1024 * 1024


def write(trail: Iterable[Item], file: IO[str]) -> None:
    print(values.dumps(_FIRST_LINE), file=file)
    for item in trail:
        print(values.dumps([_NAMES[type(item)], astuple(item) if isinstance(item, Seal) else item]), file=file)
    print(values.dumps(_LAST_LINE), file=file)


def read(path: Path) -> Iterator[Item]:
    """Raises InvalidRequest if the file is no export, or not a whole one."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from _items(path, file)
    except OSError as error:
        raise InvalidRequest(f"Cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidRequest(
            f"{path} is not UTF-8 text, so it is not as `orchestrator audit export` wrote it"
        ) from None


def _items(path: Path, file: IO[str]) -> Iterator[Item]:
    if file.readline(100).strip() != values.dumps(_FIRST_LINE):
        raise InvalidRequest(f"{path} does not begin as a file from this release's `orchestrator audit export` does")
    lines = ((n, line) for n, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 2) if line.strip())
    for number, line in lines:
        if line.strip() == values.dumps(_LAST_LINE):
            if next(lines, None):
                raise InvalidRequest(f"{path} goes on after its end, which is line {number:,}")
            return
        try:
            yield _item(line)
        except (ValueError, TypeError, KeyError):
            raise InvalidRequest(f"Line {number:,} of {path} is damaged") from None
    raise InvalidRequest(f"{path} is cut short: its last line is missing")


def _item(line: str) -> Item:
    name, content = values.loads(line)
    if name == "seal":
        content = dict(zip(Seal.__dataclass_fields__, content, strict=True))
    item: Item = _READERS[name].validate_python(content)
    if isinstance(item, Entry) and len(item.columns) != len(COLUMNS[item.place[3]]):  # type: ignore[index]
        raise ValueError("It has too few or too many columns")
    return item
