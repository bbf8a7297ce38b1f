"""Reads the seeds of a launch into the agent's state, a chunk at a time, off the event loop.

A list may have millions of lines, and only this agent has it. So until it is read to its end, a
flag on disk makes a resume ask for the list again, and an entry in the shared state keeps our peers
from ending the crawl without it.
"""

from collections.abc import Iterator
from itertools import chain

from swarm.agent.cluster.replication import Replication
from swarm.agent.cluster.seed_chunks import chunks_of
from swarm.agent.cluster.seeds import SeedSet, is_new
from swarm.agent.launch import Launch
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import READING, SharedState
from swarm.agent.state.store import Store
from swarm.archive.storage.disk import Disk
from swarm.errors import UsageError
from swarm.web.seeds.lists import Seed

_LOADING = b"loading"


class SeedLoader:
    """The reader of one launch's seeds. Call `check`, `begin` and `load`, in that order."""

    def __init__(self, launch: Launch, disk: Disk, store: Store, shared: SharedState) -> None:
        self._launch = launch
        self._disk = disk
        self._store = store
        self._shared = shared
        self._chunks: Iterator[list[Seed]] = chunks_of(chain(launch.named, launch.listed))
        self._first: list[Seed] = []

    async def check(self) -> bool:
        """Reads enough to refuse a mistake before anything is written. True if there are seeds."""
        self._first = await self._read_chunk()
        if self._store.local.load(_LOADING, bool, False):
            if not (self._first or self._launch.added):
                raise UsageError("the seed list was not read to its end: give it again to resume")
        elif self._shared.crawl and not self._launch.may_seed:
            await self._refuse_new_seeds()
        return bool(self._first)

    def begin(self) -> None:
        """Notes on disk whether this run has seeds to read."""
        self._chunks = chain(self._chunks, chunks_of(self._launch.added))
        self._first = self._first or next(self._chunks, [])
        self._store.local.save(_LOADING, bool(self._first))

    async def load(self, seed_set: SeedSet, commits: GroupCommit, replication: Replication) -> None:
        """Returns once every seed is on disk."""
        shared = self._shared
        chunk = self._first
        while chunk:
            if seed_set.add(chunk):
                shared.set(READING, shared.me, True)
            await commits.pace()
            chunk = await self._read_chunk()
        self._store.local.save(_LOADING, False)
        if shared.me in shared.reading:
            replication.after(lambda: shared.set(READING, shared.me, False))
        await commits.flush()

    async def _refuse_new_seeds(self) -> None:
        chunk = self._first
        while chunk:
            for seed in chunk:
                if is_new(self._store, seed):
                    raise UsageError(
                        f"{self._launch.folder.parent} holds a crawl without the seed {seed.url}: "
                        "name a folder with --out, a new one or that one"
                    )
            chunk = await self._read_chunk()

    async def _read_chunk(self) -> list[Seed]:
        return await self._disk.run(lambda: next(self._chunks, []))
