"""A durable cursor over what this agent has captured, for a program that embeds it.

An item stays on disk until the consumer says that it is done with it, so after a crash or a `break`
the next run delivers it again.
"""

import math
from collections.abc import Callable
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from swarm.agent.model.history import Place
from swarm.agent.state.store import Store
from swarm.archive.storage.layout import WarcPaths
from swarm.codec import pack, unpack
from swarm.signals import Signal

# Fetching waits while the consumer is this far behind, unless it is waiting for a larger batch.
MAX_LAG = 1000


class Item(NamedTuple):
    serial: int  # With the next, where this agent has archived it.
    offset: int
    body: Place  # The same, or for a revisit the capture that it refers to.
    size: int
    depth: int
    page: bool  # Or one that is gone.
    change: str


def folder_with(place: Place, folder: Path) -> Path | None:
    """An agent's folder, or that of another on this machine, if it has this capture."""
    for each in chain([folder], folder.parent.iterdir()):
        names = WarcPaths(each, place.agent, place.serial)
        if names.open.exists() or names.sealed.exists() or names.receipt.exists():
            return each
    return None


class Feed:
    def __init__(self, store: Store, folder: Path, wanted: str | None) -> None:
        self.on_room: Callable[[], None] = lambda: None
        self._table, self._folder, self._wanted = store.feed, folder, wanted
        self._lag: int = store.snapshot.stat(store.feed.database)["entries"]
        self._after = b""
        self._asked = 0
        self._ended = False
        self._news = Signal()

    @property
    def lagging(self) -> bool:
        return self._wanted is not None and self._lag >= MAX_LAG + 2 * self._asked

    def can_deliver(self, body: Place) -> bool:
        """Whether a revisit may refer to this capture: the consumer must get its content."""
        return not self._wanted or folder_with(body, self._folder) is not None

    @property
    def oldest_serial(self) -> float:
        """Of the files that this run's consumer has yet to read from."""
        row = next(self._table.scan(), None) if self._wanted else None
        return unpack(Item, row[1]).serial if row else math.inf

    def add(self, item: Item) -> None:
        if self._wanted == "all" or (self._wanted and item.page):
            self._table.put(_key(item), pack(item))
            self._lag += 1

    def committed(self, ended: bool = False) -> None:
        self._ended |= ended
        self._news.set()

    async def take(self, least: int, most: int) -> list[Item]:
        """The next items, for one task. Fewer than `least` only when the crawl is over."""
        self._asked = most
        self.on_room()
        while True:
            rows = list(islice(self._table.scan(start=self._after), most))
            if len(rows) >= least or self._ended:
                self._after = rows[-1][0] + b"\0" if rows else self._after
                return [unpack(Item, value) for _, value in rows]
            await self._news.wait()

    def done(self, items: list[Item]) -> None:
        for item in items:
            if self._table.get(_key(item)) is not None:
                self._table.put(_key(item), None)
                self._lag -= 1
        self.on_room()


def _key(item: Item) -> bytes:
    return item.serial.to_bytes(4, "big") + item.offset.to_bytes(8, "big")
