"""The seen cache: a bounded memory of recent links, so that a repeated link costs next to nothing.

It stands in front of the crawl database, which is the true set of seen URLs. For each link it holds
the least *distance* from a seed at which the link was found, and the *cash* (OPIC's measure of
importance) that pages have given it. A link goes to the database again only when it is found at a
smaller distance, or its cash passes a power of two.

Forgetting a link loses no URL: it goes to the database once more, and its cash counts up anew.
"""

from collections.abc import Callable, Iterable

from swarm.agent.model.opic import OFF_DOMAIN_WEIGHT, Shares

# An entry is one integer, which takes a third of a tuple's memory: the cash, then the distance.
_DISTANCE_BITS = 32
_FARTHEST: int = 2**_DISTANCE_BITS - 1


class SeenCache:
    """A cache of links by their hash, in two generations of at most `capacity` links each.

    When the recent generation is full, it replaces the older one. That comes close to LRU, with no
    order to keep up on the crawl's hottest path.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._recent: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def absorb(
        self,
        urls: Iterable[str],
        distance: int,
        shares: Shares,
        take_doubled: Callable[[str, int], bool],
    ) -> list[tuple[str, int]]:
        """Adds a page's shares to the cash of its recent links. This loop is a crawl's hottest.

        `take_doubled` is offered each of those whose cash passes a power of two, with its new
        total. Returns the links that it declines and those that are new or nearer, each with its
        share. These are left unchanged.
        """
        recent = self._recent
        share, off_domain = shares
        step = share << _DISTANCE_BITS
        rest = []
        for url in urls:
            link_hash = hash(url)
            old = recent.get(link_hash, _FARTHEST)
            if old & _FARTHEST <= distance:
                new = old + (step * OFF_DOMAIN_WEIGHT if url in off_domain else step)
                # `new ^ old <= old` is a quick test for `new.bit_length() == old.bit_length()`.
                if new ^ old <= old or take_doubled(url, new >> _DISTANCE_BITS):
                    recent[link_hash] = new
                    continue
            rest.append((url, share * OFF_DOMAIN_WEIGHT if url in off_domain else share))
        return rest

    def has(self, link_hash: int, distance: int) -> bool:
        """Whether the link was found recently, at this distance or a smaller one."""
        return self._recent.get(link_hash, _FARTHEST) & _FARTHEST <= distance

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
