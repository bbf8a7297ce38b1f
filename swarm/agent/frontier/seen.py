"""A bounded memory of the links that have been passed on, so that a repeat costs next to nothing.

A link is passed on again only when it is found nearer to a seed, or its cash has doubled.
Forgetting one loses no URL: it is passed on once more, and its cash counts up anew.
"""

# An entry is one integer, which takes a third of a tuple's memory: the cash, then the nearness.
_NEAR_BITS = 32
_FARTHEST = 2**_NEAR_BITS - 1


class SeenCache:
    """Links are named by a hash. It holds two generations, each of at most `room` links."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._recent: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def absorb(self, name: int, distance: int, cash: int) -> bool:
        """Counts a recent link's cash, if that is all that is new and it does not double."""
        old = self._recent.get(name, _FARTHEST)
        new = old + (cash << _NEAR_BITS)
        if old & _FARTHEST > distance or new ^ old > old:  # The top bit has moved.
            return False
        self._recent[name] = new
        return True

    def get(self, name: int) -> tuple[int, int]:
        """How near the link has been, and its cash so far."""
        entry = self._recent.get(name) or self._older.get(name, _FARTHEST)
        return entry & _FARTHEST, entry >> _NEAR_BITS

    def put(self, name: int, distance: int, cash: int) -> None:
        if self._room:
            if len(self._recent) >= self._room:
                self._older, self._recent = self._recent, {}
            self._recent[name] = cash << _NEAR_BITS | min(distance, _FARTHEST)
