"""Has the ledger look at each record again when its schedule says so.

An entry is only a reminder: one that is out of date costs a look, and changes nothing.
"""

from collections.abc import Callable

import trio

from swarm.agent.model.priority import REMINDER_BYTES, reminder_of
from swarm.agent.signals import Signal
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store

LOOK_SECONDS = 0.5


class RevisitQueue:
    def __init__(
        self,
        clock: Callable[[], float],
        store: Store,
        commits: GroupCommit,
        shared: SharedState,
        crawldb: CrawlDb,
    ) -> None:
        self._clock, self._table, self._commits = clock, store.calendar, commits
        self._shared, self._crawldb = shared, crawldb
        self._changed = Signal()
        shared.on_change.append(self._changed.set)

    async def run(self) -> None:
        while True:
            while not self._shared.settings.continuous:
                await self._changed.wait()
            await self._remind(reminder_of(b"", self._clock() - 0.001))
            await trio.sleep(LOOK_SECONDS)

    async def _remind(self, end: bytes) -> None:
        for rows in self._table.pages():
            for entry, _ in rows:
                if entry >= end:
                    return
                if self._table.get(entry) is not None:
                    self._table.put(entry, None)
                    self._crawldb.review(entry[REMINDER_BYTES:])
            await self._commits.pace()
