"""A mapping that fetches what is asked of it and remembers what was changed.

So a command loads only the rows that it uses, however large the run is. Without a source it is a plain mapping.
"""

from collections.abc import Collection, Iterable, Iterator, MutableMapping
from typing import Generic, Protocol, TypeVar

Key = TypeVar("Key", str, int)
Value = TypeVar("Value")


class Source(Protocol[Key, Value]):
    def by_key(self, keys: Collection[Key]) -> dict[Key, Value]: ...

    def matching(self, **attributes: object) -> dict[Key, Value]: ...


class Tracked(MutableMapping[Key, Value], Generic[Key, Value]):
    """A value that was changed in place must be assigned again, or the change is not stored."""

    def __init__(self, source: Source[Key, Value] | None = None) -> None:
        self._source: Source[Key, Value] | None = source
        self._present: dict[Key, Value] = {}
        self._absent: set[Key] = set()
        self._changed: dict[Key, None] = {}

    def load(self, keys: Iterable[Key]) -> None:
        """Fetches these keys in one go."""
        if self._source and (unknown := [k for k in keys if k not in self._present and k not in self._absent]):
            found = self._source.by_key(unknown)
            self._present.update(found)
            self._absent.update(key for key in unknown if key not in found)

    def learn(self, found: dict[Key, Value], *, everything: bool) -> None:
        """Adds values that were fetched elsewhere. Keys that are already loaded, changed or removed are left alone."""
        if everything:
            self._source = None
        for key, value in found.items():
            if key not in self._absent:
                self._present.setdefault(key, value)

    def where(self, **attributes: object) -> list[Value]:
        """The values that have these attributes, in the order of their keys."""
        if self._source:
            self.learn(self._source.matching(**attributes), everything=not attributes)
        wanted = attributes.items()
        keys = [key for key, each in self._present.items() if all(getattr(each, a) == value for a, value in wanted)]
        return [self._present[key] for key in sorted(keys)]

    def peek(self, key: Key) -> Value | None:
        """The value if it is in memory, without fetching. A key that this command wrote always is."""
        return self._present.get(key)

    def discard(self, key: Key) -> None:
        """Removes the key without asking whether it is there."""
        self._present.pop(key, None)
        self._absent.add(key)
        self._changed[key] = None

    def take_changes(self) -> tuple[dict[Key, Value], list[Key]]:
        """What was written and what was removed since the last call."""
        changed, self._changed = self._changed, {}
        written = {key: self._present[key] for key in changed if key in self._present}
        return written, [key for key in changed if key not in written]

    def __getitem__(self, key: Key) -> Value:
        if key not in self._present:
            self.load([key])
        return self._present[key]

    def __setitem__(self, key: Key, value: Value) -> None:
        self._present[key] = value
        self._absent.discard(key)
        self._changed[key] = None

    def __delitem__(self, key: Key) -> None:
        if key not in self:
            raise KeyError(key)
        self.discard(key)

    def __iter__(self) -> Iterator[Key]:
        self.where()
        return iter(list(self._present))

    def __len__(self) -> int:
        return len(self.where())
