"""The feeds of a folder's agents, as one queue that a consumer in any thread takes from.

It is only a window on them: an item leaves an agent's disk when the consumer is `done` with it.
"""

import threading
from collections import deque
from typing import NamedTuple

from swarm.agent.output.feed import Item
from swarm.api.news import News
from swarm.api.runner.local import Member

# Enough that a consumer seldom waits for another thread or process.
READ_AHEAD = 256


class Entry(NamedTuple):
    member: Member
    item: Item


class Inbox:
    def __init__(self, news: News, pages_only: bool) -> None:
        self._news, self._pages_only = news, pages_only
        self._ready: deque[Entry] = deque()
        self._lock = threading.Lock()
        self._wanted = 1

    def __len__(self) -> int:
        return len(self._ready)

    def pop(self, count: int, short: bool) -> list[Entry] | None:
        """None if there are fewer than `count`, unless a `short` batch will do."""
        with self._lock:
            if len(self._ready) < count and not short:
                return None
            return [self._ready.popleft() for _ in range(min(count, len(self._ready)))]

    def put_back(self, entries: list[Entry]) -> None:
        with self._lock:
            self._ready.extendleft(reversed(entries))

    def want(self, count: int) -> None:
        self._wanted = count
        self._news.set()

    def done(self, entries: list[Entry]) -> None:
        for member in {entry.member for entry in entries}:
            member.done([entry.item for entry in entries if entry.member is member])

    async def fill(self, member: Member) -> None:
        """Returns when the member has finished and all its items are here."""
        while True:
            await self._news.until(lambda: len(self._ready) < self._wanted)
            items = await member.call("take", max(self._wanted, READ_AHEAD))
            if not items:
                return
            if self._pages_only:  # An earlier run may have asked for every response.
                member.done([item for item in items if not item.page])
                items = [item for item in items if item.page]
            with self._lock:
                self._ready += (Entry(member, item) for item in items)
            self._news.set()

    def forget(self, member: Member) -> None:
        """Its next run will deliver these again."""
        with self._lock:
            self._ready = deque(entry for entry in self._ready if entry.member is not member)
