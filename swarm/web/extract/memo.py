"""Memoises a function of a text, since the pages of a site repeat most of their styles and scripts.

Unlike `swarm.lru`, a hit runs no Python code, so `map(memo.__getitem__, texts)` costs Python only
what is new. It may be used from the event loop and a parsing thread at once.
"""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# One memo's texts, in characters. The styles and scripts of a few dozen sites fit.
MAX_MEMO_CHARS = 2**21
# What an entry takes beside its text, counted in the same unit.
_ENTRY_CHARS = 200


class Memo(dict[str, T]):
    """A table of a pure function's results, which starts afresh when it is full."""

    def __init__(self, function: Callable[[str], T]) -> None:
        self._function = function
        self._chars = 0

    def __missing__(self, text: str) -> T:
        result = self._function(text)
        # A very long text is not kept, since a few of them would empty the table.
        if len(text) <= MAX_MEMO_CHARS // 8:
            self._chars += len(text) + _ENTRY_CHARS
            if self._chars > MAX_MEMO_CHARS:
                self.clear()
                self._chars = len(text) + _ENTRY_CHARS
            self[text] = result
        return result
