"""What commands share: the client, and printing in which users' text stays text. Light to import."""

import atexit
import json
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from orchestrator.display.hidden_characters import DECEPTIVE
from orchestrator_client.request_ids import is_request

if TYPE_CHECKING:
    from orchestrator_client.client import Client
    from orchestrator_client.models import RunSummary

Item = TypeVar("Item")


# A carriage return lets text overwrite its line, and a lone surrogate cannot be printed.
_NOT_TEXT = re.compile(f"[\r\ud800-\udfff]|{DECEPTIVE.pattern}")
_COLOURS = {
    "green": ("success",),
    "red": ("failed", "rejected", "timed_out"),
    "yellow": ("paused", "waiting"),
    "cyan": ("pending", "queued", "running"),
}
_CELL_CHARACTERS = 80
# A longer table is printed in parts, and its columns may widen from one to the next.
_ROWS_AT_ONCE = 1_000


def client() -> "Client":
    from orchestrator_client.client import Client

    opened = Client()
    atexit.register(opened.close)
    return opened


def plain(text: str) -> str:
    """Escapes control and hidden characters as JSON does, apart from line ends and tabs."""
    return _NOT_TEXT.sub(_escaped, text.replace("\r\n", "\n"))


def _escaped(found: re.Match[str]) -> str:
    """JSON writes a character past U+FFFF as two UTF-16 units."""
    return "\\u" + found[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(" ", "\\u")


def one_line(value: Any, most: int | None = None) -> str:
    """Any value as one line, so that users' text cannot look like further lines of our output."""
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return plain(" ".join((text if most is None or len(text) <= most else f"{text[: most - 1]}…").split()))


def say(text: str = "", *, err: bool = False) -> None:
    typer.echo(plain(text), err=err)


def print_json(value: Any) -> None:
    """Takes models too. An iterator is printed as a list, an item at a time."""
    from pydantic_core import to_json

    if not hasattr(value, "__next__"):
        say(to_json(value, indent=2).decode())
        return
    opening = "["
    for item in value:
        typer.echo(f"{opening}\n  {plain(to_json(item).decode())}", nl=False)
        opening = ","
    say("[]" if opening == "[" else "\n]")


def answer(value: Any, as_json: bool, sentence: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(one_line(sentence))


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], *, empty: str = "", indent: str = "") -> None:
    """Nothing is wrapped, so that ids can be copied and lines searched. Long cells before the last are cut short."""
    from rich.cells import cell_len

    titles = [header.upper() for header in headers]
    remaining = ([one_line(cell, _CELL_CHARACTERS) for cell in row[:-1]] + [one_line(row[-1])] for row in rows)
    if (top := next(remaining, None)) is None:
        say(empty)
        return
    lines, widths = chain([titles, top], remaining), [0] * len(titles)
    while some := list(islice(lines, _ROWS_AT_ONCE)):
        widths = [max(width, *map(cell_len, column)) for width, *column in zip(widths, *some, strict=True)]
        for line in some:
            cells = [
                (status(cell) if title == "STATUS" else cell) + " " * (width - cell_len(cell))
                for cell, title, width in zip(line, titles, widths, strict=True)
            ]
            typer.secho(indent + "  ".join(cells).rstrip(), dim=line is titles or None)


def listing(
    items: Iterable[Item], as_json: bool, headers: Sequence[str], row: Callable[[Item], Sequence[Any]], *, empty: str
) -> None:
    if as_json:
        print_json(iter(items))
    else:
        table(headers, map(row, items), empty=empty)


def first(limit: int, items: Iterator[Item]) -> Iterator[Item]:
    """The first `limit` items, or all if it is 0. Prints a note if there were more."""
    for count, item in enumerate(items):
        if limit and count == limit:
            say(f"Only the first {limit} are shown. --limit 0 shows all.", err=True)
            return
        yield item


def named(run: "RunSummary") -> str:
    return f"{'request' if is_request(run.workflow_id) else 'run'} {run.id}"


def status(word: str) -> str:
    """In colour, which `typer.echo` drops unless it writes to a terminal."""
    colour = next((colour for colour, words in _COLOURS.items() if word in words), None)
    return typer.style(word, fg=colour) if colour else word


def command(*arguments: object) -> str:
    """A command line of this program, that works where the program is not on the PATH too."""
    import shutil

    program, on_path = Path(sys.argv[0]).absolute(), shutil.which("orchestrator")
    elsewhere = program.name == "orchestrator" and not (on_path and program.resolve() == Path(on_path).resolve())
    if elsewhere and program.parent.parent.is_relative_to(Path.cwd()):
        program = program.relative_to(Path.cwd())
    return shlex.join([str(program) if elsewhere else "orchestrator", *map(str, arguments)])
