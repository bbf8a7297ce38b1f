"""A durable queue of what this agent has captured, for a program that embeds it.

Delivery is at least once. An item stays on disk until the consumer says that it is done with it, so
after a crash or a `break` the next run delivers it again. An item only points into the WARC files,
and the consumer sees it once the capture is committed.

The consumer may follow links from a page until it is done with it. So the crawl does not end while
the feed has an item, and the commit that removes an item also stores what was followed from it.
"""

import math
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from swarm.agent.model.history import Place
from swarm.agent.model.records import Meta, Record
from swarm.agent.state.store import Store
from swarm.agent.state.tables import FeedItems
from swarm.archive.storage.layout import find_paths
from swarm.codec import extensible
from swarm.signals import Signal
from swarm.web.seeds.lists import Seed

# Backpressure: fetching waits while the consumer is this far behind, plus two of its batches.
MAX_LAG = 1000


@extensible
class Item(NamedTuple):
    """One capture that awaits the consumer."""

    serial: int  # The number of this agent's WARC file that has the record.
    offset: int  # Where the record starts in that file.
    body: Place  # The same record or, for a revisit, the capture that it refers to.
    size: int
    depth: int
    page: bool  # It is a page, or was one and is now gone.
    change: str
    scope_extension: str = ""
    # From the record's `Meta`, if it has one.
    requested_url: str = ""
    source: str = ""
    data: bytes = b""
    rendering: Place | None = None  # The record of its DOM, if it has been rendered.

    def of(self, record: Record) -> "Item":
        """The item with what the program needs to know of how the crawl came to this record."""
        if not (record.meta or record.scope_extension):
            return self
        meta = Meta.of(record)
        return self._replace(
            scope_extension=record.scope_extension,
            requested_url=meta.requested_url,
            source=meta.source,
            data=meta.data,
        )


class Followed(NamedTuple):
    """The requests that the consumer has made from one item."""

    item: Item
    url: str  # The item's.
    requests: list[Seed]


def folder_with(place: Place, folder: Path) -> Path | None:
    """Finds the folder that has this capture: `folder`, or that of another agent beside it."""
    for candidate in chain([folder], folder.parent.iterdir()):
        if find_paths(candidate, place.agent, place.serial).has_records():
            return candidate
    return None


class Feed:
    """The queue between the agent, which calls `add`, and one task that calls `take` and `done`.

    `wanted` is "pages", "all", or None if this run has no consumer.
    """

    def __init__(
        self,
        store: Store,
        folder: Path,
        wanted: str | None,
        wake_dispatcher: Signal,
        max_lag: int | None,
    ) -> None:
        self._max_lag = MAX_LAG if max_lag is None else max_lag
        self._items = FeedItems(store, Item)
        self._folder = folder
        self._wanted = wanted
        self._wake_dispatcher = wake_dispatcher
        self._lag = self._items.count()  # Items that the consumer is not done with.
        self._last_taken: tuple[int, int] | None = None  # Its serial and offset.
        self._late: list[Item] = []  # Those that were added behind it, and are yet to be taken.
        self._batch_size = 0
        self._ended = False
        self._is_awaited = False  # See `note_awaited`.
        self._consumer_waits = False  # It is in `take`.
        self._first_kept: tuple[str, int] | None = None  # See `limit_revisits`.
        self._wake_consumer = Signal()

    @property
    def lagging(self) -> bool:
        """Whether fetching should wait for the consumer."""
        return self._wanted is not None and self._lag >= self._max_lag + 2 * self._batch_size

    @property
    def is_wanted(self) -> bool:
        return self._wanted is not None

    def can_deliver(self, body: Place) -> bool:
        """Whether a revisit may refer to this capture: the consumer must be able to read it."""
        if self._first_kept:
            agent, serial = self._first_kept
            return body.agent == agent and body.serial >= serial
        return not self._wanted or folder_with(body, self._folder) is not None

    def limit_revisits(self, agent: str, serial: int) -> None:
        """From now on, only this agent's files from this one on are sure to be kept."""
        self._first_kept = agent, serial

    def unread(self) -> list[Item]:
        """The committed items that the consumer is not done with."""
        return self._items.read(self._items.count())

    @property
    def backlog(self) -> int | None:
        """How many items the consumer is behind, or None if there is no consumer.

        One that has had every item and asks for more is not behind, though it has yet to finish
        with the last: it may be holding them until its batch is full, or the crawl ends.
        """
        if not self._wanted:
            return None
        if self._consumer_waits and not (self._late or self._items.read(1, self._last_taken)):
            return 0
        return self._lag

    @property
    def held(self) -> int:
        """How many items this run's consumer may still follow links from."""
        return self._lag if self._wanted else 0

    def note_awaited(self) -> None:
        """Says that the swarm has no work but what its consumers may yet give it."""
        self._is_awaited = True
        self._wake_consumer.set()

    @property
    def oldest_serial(self) -> float:
        """The first WARC file that this run's consumer still needs, or infinity if none."""
        oldest = self._items.read(1) if self._wanted else []
        return oldest[0].serial if oldest else math.inf

    def add(self, item: Item) -> None:
        if self._wanted == "all" or (self._wanted and item.page):
            self._items.add(item.serial, item.offset, item)
            self._lag += 1
            self._is_awaited = False

    def add_late(self, item: Item) -> bool:
        """Adds an earlier capture that has become a page, or has been given data.

        Returns False if that is not wanted. Otherwise, call `committed_late` once it is on disk.
        """
        # A consumer of everything has had it already, though with no data.
        if not self._wanted or not (item.data if self._wanted == "all" else item.page):
            return False
        if self._items.remove(item.serial, item.offset):
            self._lag -= 1
        self.add(item)
        return True

    def committed_late(self, item: Item) -> None:
        if self._last_taken and (item.serial, item.offset) <= self._last_taken:
            self._late.append(item)

    def committed(self, ended: bool = False) -> None:
        """Wakes the consumer after a commit. `ended` says that no more items will come."""
        if ended:
            self._ended = True
        self._wake_consumer.set()

    async def take(self, least: int, most: int, unless_awaited: bool = False) -> list[Item]:
        """Waits for the next items. Returns fewer than `least` only when the crawl is over.

        With `unless_awaited` it also does when no more will come until the consumer goes on.
        """
        self._batch_size = most
        self._wake_dispatcher.set()
        while True:
            late = self._late[:most]
            items = self._items.read(most - len(late), self._last_taken)
            if len(late) + len(items) >= least or self._ended:
                break
            if unless_awaited and self._is_awaited:
                self._is_awaited = False
                break
            self._consumer_waits = True
            try:
                await self._wake_consumer.wait()
            finally:
                self._consumer_waits = False
        del self._late[:most]
        if items:
            self._last_taken = items[-1].serial, items[-1].offset
        return late + items

    @property
    def has_ended(self) -> bool:
        return self._ended

    def done(self, items: list[Item]) -> None:
        self._is_awaited = False
        for item in items:
            # It may have been added again since it was taken, with data that the consumer lacks.
            stored = self._items.get(item.serial, item.offset)
            if stored and stored.data == item.data:
                self._items.remove(item.serial, item.offset)
                self._lag -= 1
        assert self._lag >= 0, "each item on disk was counted once"
        self._wake_dispatcher.set()
