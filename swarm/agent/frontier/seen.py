"""The seen cache: a bounded memory of recent links, so that a repeated link costs next to nothing.

It stands in front of the crawl database, which is the true set of seen URLs. For each link it holds
the least *distance* from a seed at which the link was found, and the *cash* (OPIC's measure of
importance) that pages have given it. A link goes to the database again only when it is found at a
smaller distance, or its cash passes a power of two.

Forgetting a link loses no URL: it goes to the database once more, and its cash counts up anew.
"""

# An entry is one integer, which takes a third of a tuple's memory: the cash, then the distance.
_DISTANCE_BITS = 32
_FARTHEST = 2**_DISTANCE_BITS - 1


class SeenCache:
    """A cache of links by their hash, in two generations of at most `capacity` links each.

    When the recent generation is full, it replaces the older one. That comes close to LRU, with no
    order to keep up on the crawl's hottest path.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._recent: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def __contains__(self, link_hash: int) -> bool:
        return link_hash in self._recent

    def absorb(self, link_hash: int, distance: int, cash: int) -> bool:
        """Adds to a recent link's cash. Returns False instead if the database must hear of it."""
        old = self._recent.get(link_hash, _FARTHEST)
        new = old + (cash << _DISTANCE_BITS)
        # `new ^ old > old` is a quick test for `new.bit_length() > old.bit_length()`.
        if old & _FARTHEST > distance or new ^ old > old:
            return False
        self._recent[link_hash] = new
        return True

    def get(self, link_hash: int) -> tuple[int, int]:
        """The link's least distance and its cash so far. An unknown link is very far, with none."""
        entry = self._recent.get(link_hash) or self._older.get(link_hash, _FARTHEST)
        return entry & _FARTHEST, entry >> _DISTANCE_BITS

    def put(self, link_hash: int, distance: int, cash: int) -> None:
        if not self._capacity:
            return
        if len(self._recent) >= self._capacity:
            self._older = self._recent
            self._recent = {}
        self._recent[link_hash] = cash << _DISTANCE_BITS | min(distance, _FARTHEST)
