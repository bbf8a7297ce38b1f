"""Queues the pages of a continuous crawl again as they fall due.

Whenever the crawl database writes a visited record, it stores a reminder for the time at which the
revisit schedule wants to see that record again. This task acts on the reminders. One that is out of
date costs a look-up and changes nothing, so none is ever cancelled.

Reminders that were set while the clock was ahead would come far too late. So the latest time that
the clock has shown is stored, and if it goes back from there, every reminder is acted on at once.
"""

from collections.abc import Callable

import trio

from swarm.agent.model.history import CLOCK_SLACK_SECONDS, MAX_SECONDS
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.signals import Signal

# A page is queued at most this long after it falls due.
POLL_SECONDS = 0.5
_LATEST_TIME = b"latest time"


class RevisitQueue:
    """The task that has each record reviewed when its reminder is due."""

    def __init__(
        self,
        clock: Callable[[], float],
        store: Store,
        commits: GroupCommit,
        shared: SharedState,
        crawldb: CrawlDb,
    ) -> None:
        self._clock = clock
        self._local = store.local
        self._commits = commits
        self._shared = shared
        self._crawldb = crawldb
        self._shared_changed = Signal()
        shared.changed.subscribe(self._shared_changed.set)

    async def run(self) -> None:
        while True:
            await self._shared_changed.until(lambda: self._shared.settings.continuous)
            now = self._clock()
            latest = self._local.load(_LATEST_TIME, float, 0.0)
            if latest > now + CLOCK_SLACK_SECONDS:
                await self._commits.flush()  # Scans see only what is committed.
                await self._review_until(MAX_SECONDS)
            if abs(now - latest) > CLOCK_SLACK_SECONDS:
                self._local.save(_LATEST_TIME, now)
            await self._review_until(now)
            await trio.sleep(POLL_SECONDS)

    async def _review_until(self, time: float) -> None:
        for _ in self._crawldb.review_due_in_steps(time):
            await self._commits.pace()
