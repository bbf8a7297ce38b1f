"""The feeds of a folder's agents, merged into one queue for the caller's program.

An agent's feed is its list, on disk, of the captures that the program has yet to process. The inbox
only reads ahead in the feeds. An item stays on disk until the program has acknowledged it, so a
crash at any point loses no page.
"""

import threading
from collections import deque
from typing import NamedTuple

from swarm.agent import Followed, Item
from swarm.api.runner.local import AgentHandle
from swarm.signals import Signal

# Enough that a consumer seldom waits for another thread or process.
READ_AHEAD = 256


class InboxEntry(NamedTuple):
    """An item of a feed, with the agent that it must be acknowledged to."""

    agent: AgentHandle
    item: Item


class Inbox:
    """A queue of feed items that tasks on the engine's loop fill and one consumer empties.

    The consumer may call `pop` and `put_back` from any thread. All else runs on the engine's loop.
    """

    def __init__(self, changed: Signal, pages_only: bool) -> None:
        self.in_hand = 0  # Entries that the consumer has been given, and has not acknowledged.
        self._changed = changed
        self._pages_only = pages_only
        self._ready: deque[InboxEntry] = deque()
        self._lock = threading.Lock()
        self._wanted = 1
        self._feeds: set[AgentHandle] = set()  # The agents that may have more items.
        self._awaiting: set[AgentHandle] = set()  # Those that have none until the program goes on.

    def __len__(self) -> int:
        return len(self._ready)

    @property
    def is_awaited(self) -> bool:
        """Whether it holds entries, and no more will come until the program has dealt with them."""
        return bool(self._ready and self._feeds) and self._feeds <= self._awaiting

    def pop(self, count: int, allow_fewer: bool) -> list[InboxEntry] | None:
        """Takes `count` entries, or returns None if there are too few and that is not allowed."""
        with self._lock:
            if len(self._ready) < count and not allow_fewer:
                return None
            entries = [self._ready.popleft() for _ in range(min(count, len(self._ready)))]
            self.in_hand += len(entries)
            return entries

    def put_back(self, entries: list[InboxEntry]) -> None:
        with self._lock:
            self._ready.extendleft(reversed(entries))
            self.in_hand -= len(entries)

    def want(self, count: int) -> None:
        """Has the feeds read until the inbox holds at least this many entries."""
        self._wanted = count
        self._changed.set()

    def acknowledge(self, entries: list[InboxEntry], followed: dict[InboxEntry, Followed]) -> None:
        """Tells the agents that the program is done with these entries, and what it followed."""
        self._awaiting.clear()
        with self._lock:
            self.in_hand -= len(entries)
        for agent in {entry.agent for entry in entries}:
            own = [entry for entry in entries if entry.agent is agent]
            agent.acknowledge(
                [entry.item for entry in own],
                [each for entry, each in followed.items() if entry.agent is agent],
            )

    async def fill_from(self, agent: AgentHandle) -> None:
        """Reads one agent's feed, until the agent has finished and all its items have been read."""
        self._feeds.add(agent)
        try:
            await self._read_feed(agent)
        finally:
            self._feeds.discard(agent)

    async def _read_feed(self, agent: AgentHandle) -> None:
        while True:
            await self._changed.until(lambda: len(self._ready) < self._wanted)
            items = await agent.call("take", max(self._wanted, READ_AHEAD))
            if items is None:
                return
            if items:
                self._awaiting.discard(agent)
            else:
                self._awaiting.add(agent)
            if self._pages_only:  # An earlier run may have asked for every response.
                agent.acknowledge([item for item in items if not item.page])
                items = [item for item in items if item.page]
            with self._lock:
                self._ready.extend(InboxEntry(agent, item) for item in items)
            self._changed.set()

    def discard(self, agent: AgentHandle) -> None:
        """Drops the entries of an agent that has gone. It delivers them again when it restarts."""
        with self._lock:
            self._ready = deque(entry for entry in self._ready if entry.agent is not agent)
