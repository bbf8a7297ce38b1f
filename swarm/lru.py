"""A least-recently-used (LRU) cache, bounded by its number of entries, their weight, or both.

Whatever is remembered for each host, domain or URL needs such a bound, or memory would grow with
the crawl. For the results of a pure function, `functools.lru_cache` is simpler and faster.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from math import inf
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class LruCache(Generic[Key, Value]):
    """A mapping that evicts its least recently used entries to stay within its bounds.

    Storing an entry and `get` count as using it; `peek`, `in` and iteration do not. For a bounded
    set, store None under each key.

    `weigh` gives a value's weight, usually in bytes, and must give the same for as long as the
    value is in the cache: to change a value's weight, `pop` it and store it again. A value that
    alone exceeds `max_weight` empties the cache and is not kept.
    """

    __slots__ = ("_entries", "_max_entries", "_max_weight", "_weigh", "weight")

    def __init__(
        self,
        max_entries: float = inf,
        *,
        max_weight: float = inf,
        weigh: Callable[[Value], int] | None = None,
    ) -> None:
        assert min(max_entries, max_weight) < inf, "a cache needs a bound"
        assert (weigh is None) == (max_weight == inf), "max_weight and weigh go together"
        self._entries: OrderedDict[Key, Value] = OrderedDict()  # Least recently used first.
        self._max_entries = max_entries
        self._max_weight = max_weight
        self._weigh = weigh
        self.weight = 0  # Of all the values together.

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[Key]:
        """The keys, least recently used first."""
        return iter(self._entries)

    def __setitem__(self, key: Key, value: Value) -> None:
        entries = self._entries
        if key in entries:
            self.pop(key)
        entries[key] = value
        if self._weigh is not None:
            self.weight += self._weigh(value)
        while len(entries) > self._max_entries or self.weight > self._max_weight:
            self.pop(next(iter(entries)))

    def get(self, key: Key) -> Value | None:
        """The value, which becomes the most recently used, or None if there is none."""
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return self._entries[key]

    def peek(self, key: Key) -> Value | None:
        """The value, which keeps its place in the order of eviction, or None if there is none."""
        return self._entries.get(key)

    def pop(self, key: Key) -> Value | None:
        """Removes the entry and returns its value, or None if there is none."""
        if key not in self._entries:
            return None
        value = self._entries.pop(key)
        if self._weigh is not None:
            self.weight -= self._weigh(value)
        return value

    def values(self) -> Iterator[Value]:
        """The values, least recently used first."""
        return iter(self._entries.values())

    def clear(self) -> None:
        self._entries.clear()
        self.weight = 0
