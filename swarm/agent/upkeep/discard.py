"""Deletes the WARC files of a temporary crawl once the program has had all their pages.

A file may still be needed in two ways. The feed may have an item whose body is in it. Or a visit
under way may be about to write a revisit record that refers to it. So we first bar new revisits,
then wait for the visits and the feed, and only then delete.
"""

from pathlib import Path

import trio

from swarm.agent.frontier.queue import Frontier
from swarm.agent.output.feed import Feed
from swarm.agent.state.commit import GroupCommit
from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import agent_files
from swarm.signals import Signal

# The last sealed file stays, so that a small continuous crawl can still make conditional requests.
KEPT_FILES = 1
POLL_SECONDS = 0.25


class Discarder:
    """The task that deletes consumed files. Only an agent with a temporary folder has one."""

    def __init__(
        self,
        folder: Path,
        me: str,
        disk: Disk,
        commits: GroupCommit,
        feed: Feed,
        frontier: Frontier,
    ) -> None:
        self._folder = folder
        self._me = me
        self._disk = disk
        self._commits = commits
        self._feed = feed
        self._frontier = frontier
        self._sealed = Signal()
        commits.sealed.subscribe(self._sealed.set)
        feed.limit_revisits(me, self._first_kept())

    async def run(self) -> None:
        while True:
            await self._sealed.wait()
            first_kept = self._first_kept()
            self._feed.limit_revisits(self._me, first_kept)
            await self._wait_for_visits()
            await self._commits.flush()  # The feed lists only what is committed.
            while any(item.body.serial < first_kept for item in self._feed.unread()):
                await trio.sleep(POLL_SECONDS)
            await self._disk.run(self._delete_below, first_kept)

    def _first_kept(self) -> int:
        position = self._commits.position
        return position.serial - KEPT_FILES if position else 0

    async def _wait_for_visits(self) -> None:
        """Returns once every visit that is under way now has ended."""
        leases = self._frontier.leases
        earlier = dict(leases)
        while any(leases.get(key) is lease for key, lease in earlier.items()):
            await trio.sleep(POLL_SECONDS)

    def _delete_below(self, first_kept: int) -> None:
        for serial, paths in agent_files(self._folder, self._me).items():
            if serial < first_kept and paths.sealed.exists():
                self._disk.remove(paths.index)
                self._disk.remove(paths.sealed)
