"""Queues the pages of a continuous crawl again as they fall due.

Whenever the crawl database writes a visited record, it stores a reminder for the time at which the
revisit schedule wants to see that record again. This task acts on the reminders. One that is out of
date costs a look-up and changes nothing, so none is ever cancelled.
"""

from collections.abc import Callable

import trio

from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.signals import Signal

# A page is queued at most this long after it falls due.
POLL_SECONDS = 0.5


class RevisitQueue:
    """The task that has each record reviewed when its reminder is due."""

    def __init__(
        self,
        clock: Callable[[], float],
        commits: GroupCommit,
        shared: SharedState,
        crawldb: CrawlDb,
    ) -> None:
        self._clock = clock
        self._commits = commits
        self._shared = shared
        self._crawldb = crawldb
        self._shared_changed = Signal()
        shared.changed.subscribe(self._shared_changed.set)

    async def run(self) -> None:
        while True:
            await self._shared_changed.until(lambda: self._shared.settings.continuous)
            for _ in self._crawldb.review_due_in_steps(self._clock()):
                await self._commits.pace()
            await trio.sleep(POLL_SECONDS)
