"""Pages and their cursors. A cursor is the sort key of the last item shown, so changes skip no item."""

import base64
from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter

from orchestrator_client import limits, values
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.models import Answer, Page

Found = TypeVar("Found")
Shown = TypeVar("Shown")

# What an integer column holds.
Number = Annotated[int, Field(ge=0, lt=2**31)]
Position = tuple[float, str, Number]


def start(limit: int, cursor: str | None, kind: Any) -> Any:
    """Checks the request, and returns the position that the cursor stands for, if there is one."""
    if not 1 <= limit <= limits.PAGE_SIZE:
        raise InvalidRequest(f"limit must be from 1 to {limits.PAGE_SIZE:,}")
    if not cursor:
        return None
    try:
        return _adapter(kind).validate_python(values.parse(base64.urlsafe_b64decode(cursor + "==")))
    except ValueError:
        raise InvalidRequest("That cursor is not from this list; pass a page's next_cursor unchanged") from None


def cursor_at(place: object) -> str:
    return base64.urlsafe_b64encode(values.dumps(place).encode()).decode().rstrip("=")


def page(
    found: Sequence[Found], limit: int, place: Callable[[Found], object], show: Callable[[Found], Shown]
) -> Page[Shown]:
    """`found` has one item more than `limit` if there is a next page. A page of large items ends early."""
    items: list[Shown] = []
    room = limits.ANSWER_BYTES
    for each in found[:limit]:
        item = show(each)
        room -= values.size(item) if isinstance(item, Answer) else 0
        if room < 0 and items:
            break
        items.append(item)
    next_cursor = cursor_at(place(found[len(items) - 1])) if len(found) > len(items) else None
    return Page(items=items, next_cursor=next_cursor)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
