"""Bookmarks, by which a run goes on in a seed list from where an earlier run got to.

A list is known by its first seeds, and not by its name, so it may be moved, or come through a pipe.
A bookmark holds a digest of all the lines before it. Checking that takes a hundredth of the time
that adding their seeds would. If lines were only appended, it still holds. After any other change
the list is read from its start, and the crawl passes over the seeds that it has.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import islice
from typing import BinaryIO, NamedTuple, Protocol

from xxhash import xxh3_128_digest

from swarm.codec import pack
from swarm.web.seeds.lists import Seed, seeds_in
from swarm.web.seeds.rows import Position, Rows

# A list is known by this many seeds. They settle its header, and so how every later line is read.
OPENING_SEEDS = 400
# A run that goes on from a bookmark reads up to this many seeds a second time.
SEEDS_BETWEEN_BOOKMARKS = 4000


class Bookmark(NamedTuple):
    """A place in a list. Store it with the seeds that came before it, or after them."""

    list_id: bytes
    position: Position


# None says that the list goes on, but has no seed at hand.
ListItem = Seed | Bookmark | None


class SeedList(Protocol):
    """A list of seeds that may be too long to hold in memory, or slow to arrive."""

    def read(self, positions: Mapping[bytes, Position]) -> Iterator[ListItem]:
        """Its seeds, less those before its stored position. No step blocks for long."""


def read_from_bookmark(
    open_list: Callable[[], AbstractContextManager[BinaryIO]],
    on_bad: Callable[[int, str], None],
    positions: Mapping[bytes, Position],
) -> Iterator[ListItem]:
    """Like `read_seeds`, with bookmarks. `positions` is consulted after the opening seeds."""
    with open_list() as stream:
        rows = Rows(stream)
        seeds = seeds_in(rows, on_bad)
        opening = []
        for seed in islice(seeds, OPENING_SEEDS):
            opening.append(seed)
            yield seed
        list_id = xxh3_128_digest(pack(opening))
        position = positions.get(list_id)
        if position is None or (yield from rows.skip_to(position)):
            for count, seed in enumerate(seeds, 1):
                yield seed
                if count % SEEDS_BETWEEN_BOOKMARKS == 0:
                    yield Bookmark(list_id, rows.position())
            return
    yield from read_from_bookmark(open_list, on_bad, {})
