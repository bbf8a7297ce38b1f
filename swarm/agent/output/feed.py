"""A durable queue of what this agent has captured, for a program that embeds it.

Delivery is at least once. An item stays on disk until the consumer says that it is done with it, so
after a crash or a `break` the next run delivers it again. An item only points into the WARC files,
and the consumer sees it once the capture is committed.
"""

import math
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from swarm.agent.model.history import Place
from swarm.agent.state.store import Store
from swarm.agent.state.tables import FeedItems
from swarm.archive.storage.layout import find_paths
from swarm.signals import Signal

# Backpressure: fetching waits while the consumer is this far behind, plus two of its batches.
MAX_LAG = 1000


class Item(NamedTuple):
    """One capture that awaits the consumer."""

    serial: int  # The number of this agent's WARC file that has the record.
    offset: int  # Where the record starts in that file.
    body: Place  # The same record or, for a revisit, the capture that it refers to.
    size: int
    depth: int
    page: bool  # It is a page, or was one and is now gone.
    change: str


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
        self, store: Store, folder: Path, wanted: str | None, wake_dispatcher: Signal
    ) -> None:
        self._items = FeedItems(store, Item)
        self._folder = folder
        self._wanted = wanted
        self._wake_dispatcher = wake_dispatcher
        self._lag = self._items.count()  # Items that the consumer is not done with.
        self._last_taken: tuple[int, int] | None = None  # Its serial and offset.
        self._late: list[Item] = []  # Those that were added behind it, and are yet to be taken.
        self._batch_size = 0
        self._ended = False
        self._consumer_waits = False  # It is in `take`.
        self._first_kept: tuple[str, int] | None = None  # See `limit_revisits`.
        self._wake_consumer = Signal()

    @property
    def lagging(self) -> bool:
        """Whether fetching should wait for the consumer."""
        return self._wanted is not None and self._lag >= MAX_LAG + 2 * self._batch_size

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
    def oldest_serial(self) -> float:
        """The first WARC file that this run's consumer still needs, or infinity if none."""
        oldest = self._items.read(1) if self._wanted else []
        return oldest[0].serial if oldest else math.inf

    def add(self, item: Item) -> None:
        if self._wanted == "all" or (self._wanted and item.page):
            self._items.add(item.serial, item.offset, item)
            self._lag += 1

    def add_late(self, item: Item) -> bool:
        """Adds an earlier capture that has become a page. Returns False if that is not wanted.

        Otherwise, call `committed_late` once it is on disk. A consumer of everything has had it.
        """
        if self._wanted == "all" or not self._wanted:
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

    async def take(self, least: int, most: int) -> list[Item]:
        """Waits for the next items. Returns fewer than `least` only when the crawl is over."""
        self._batch_size = most
        self._wake_dispatcher.set()
        while True:
            late = self._late[:most]
            items = self._items.read(most - len(late), self._last_taken)
            if len(late) + len(items) >= least or self._ended:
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

    def done(self, items: list[Item]) -> None:
        for item in items:
            if self._items.remove(item.serial, item.offset):
                self._lag -= 1
        assert self._lag >= 0, "each item on disk was counted once"
        self._wake_dispatcher.set()
