"""Reads the seeds of a launch into the agent's state, a chunk at a time, off the event loop.

A short list is read whole before the crawl begins. Of a long or a slow one only the *head* is, and
the rest is read while the crawl runs. `cluster.seeds` says how the scope stays right meanwhile.

Only this agent has the list. So until it is read to its end, a flag on disk makes a resume ask for
it again, and an entry in the shared state keeps our peers from ending the crawl without it. The
resume goes on from the list's last bookmark, which is never committed ahead of its seeds.
"""

import logging
from collections import deque
from collections.abc import Generator, Iterator
from typing import NamedTuple

import trio

from swarm.agent.cluster.replication import Replication
from swarm.agent.cluster.seed_chunks import chunks_of
from swarm.agent.cluster.seeds import SeedSet, is_new
from swarm.agent.launch import Launch
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import READING, SharedState
from swarm.agent.state.store import Store
from swarm.archive.storage.disk import Disk
from swarm.codec import unpack
from swarm.errors import UsageError
from swarm.web.seeds.bookmarks import OPENING_SEEDS, Bookmark, ListItem
from swarm.web.seeds.lists import Seed
from swarm.web.seeds.rows import Position

log = logging.getLogger(__name__)

# The head of a list ends after this many seeds or seconds. Its seeds start in order of rank.
HEAD_SEEDS = 4000
HEAD_SECONDS = 0.5

_LOADING = b"loading"
_BOOKMARK = b"bookmark "  # The list's id follows.


class _SavedBookmark(NamedTuple):
    """How far a list has been read into this agent's state."""

    position: Position
    with_routes: bool  # A crawl that does not render leaves out the routes of its seeds.


class _Portion(NamedTuple):
    """What one step reads: at most a chunk of seeds, and the bookmark after them if any."""

    seeds: list[Seed]
    bookmark: Bookmark | None = None


class SeedLoader:
    """The reader of one launch's seeds.

    Call `check`, `begin` and `load_head`, and then `load` until it `is_done` or has an `error`.
    """

    def __init__(self, launch: Launch, disk: Disk, store: Store, shared: SharedState) -> None:
        self.is_done = False
        self.error: Exception | None = None  # What broke the reading off, if anything has.
        self._launch = launch
        self._disk = disk
        self._store = store
        self._shared = shared
        self._saved = {
            key.removeprefix(_BOOKMARK): unpack(_SavedBookmark, value)
            for key, value in store.local.scan(_BOOKMARK)
        }
        self._positions = {list_id: saved.position for list_id, saved in self._saved.items()}
        self._items = self._all_items()
        self._has_read_all = False
        self._is_long = False  # The list goes on after its opening seeds.
        self._portions: deque[_Portion] = deque()  # Read, and not yet added.

    async def check(self) -> bool:
        """Reads enough to refuse a mistake before anything is written. True if there are seeds."""
        count = 0
        while count < OPENING_SEEDS and not (self._has_read_all or self.error):
            portion = await self._disk.run(self._read)
            if portion.seeds:
                self._portions.append(portion)
                count += len(portion.seeds)
            elif count:  # The list is slow to come.
                break
        self._raise_if_broken()
        if self._store.local.load(_LOADING, bool, False):
            if not (count or self._launch.added):
                raise UsageError("the seed list was not read to its end: give it again to resume")
        elif self._shared.crawl and not self._launch.may_seed:
            await self._refuse_new_seeds()
        return count > 0

    def begin(self, seed_set: SeedSet, has_ended: bool) -> None:
        """Notes on disk that this run has seeds to read. `has_ended` is said of the crawl."""
        self._portions += map(_Portion, chunks_of(self._launch.added))
        self._store.local.save(_LOADING, bool(self._portions))
        for list_id, saved in self._saved.items():
            if self._keeps_routes and not saved.with_routes:
                del self._positions[list_id]
        self._is_long = not self._has_read_all
        if self._is_long:
            # A crawl that has ended fetches nothing, and stays ended unless a seed is new.
            seed_set.begin_list(at_once=not has_ended)
            if not has_ended:
                self._shared.set(READING, self._shared.me, True)

    async def load_head(
        self, seed_set: SeedSet, commits: GroupCommit, replication: Replication
    ) -> None:
        """Returns once the seeds with which the crawl begins are on disk."""
        deadline = trio.current_time() + HEAD_SECONDS
        count = 0
        while not (self.is_done or self.error):
            if not self._has_read_all and (count >= HEAD_SEEDS or trio.current_time() >= deadline):
                await commits.flush()
                return
            count += await self.load(seed_set, commits, replication)

    async def load(self, seed_set: SeedSet, commits: GroupCommit, replication: Replication) -> int:
        """Takes one step, and gives how many seeds it has read. The last ends with all on disk."""
        if self._portions:
            seeds, bookmark = self._portions.popleft()
        elif self._has_read_all:
            await self._end(seed_set, commits, replication)
            return 0
        else:
            seeds, bookmark = await self._disk.run(self._read)
        if seed_set.add(seeds) and self._shared.me not in self._shared.reading:
            self._shared.set(READING, self._shared.me, True)
        if bookmark:
            saved = _SavedBookmark(bookmark.position, self._keeps_routes)
            self._store.local.save(_BOOKMARK + bookmark.list_id, saved)
        await commits.pace()
        return len(seeds)

    def close(self) -> None:
        """Lets go of the list's file and its thread."""
        self._items.close()

    @property
    def is_midway(self) -> bool:
        """Whether a resume would have to be given the seeds again."""
        return self._store.local.load(_LOADING, bool, False)

    @property
    def _keeps_routes(self) -> bool:
        return self._shared.settings.render_mode != "never"

    async def _end(self, seed_set: SeedSet, commits: GroupCommit, replication: Replication) -> None:
        shared = self._shared
        seed_set.end_list()
        self._store.local.save(_LOADING, False)
        if shared.me in shared.reading:
            replication.after(lambda: shared.set(READING, shared.me, False))
        await commits.flush()
        self.is_done = True
        if self._is_long:
            log.info("The seeds are all read.")

    async def _refuse_new_seeds(self) -> None:
        for portion in self._portions:
            self._refuse_new(portion.seeds)
        while not self._has_read_all:
            portion = await self._disk.run(self._read)
            self._raise_if_broken()
            self._refuse_new(portion.seeds)

    def _refuse_new(self, seeds: list[Seed]) -> None:
        for seed in seeds:
            if is_new(self._store, seed):
                raise UsageError(
                    f"{self._launch.folder.parent} holds a crawl without the seed {seed.url}: "
                    "name a folder with --out, a new one or that one"
                )

    def _raise_if_broken(self) -> None:
        if self.error:
            raise self.error

    def _all_items(self) -> Generator[ListItem, None, None]:
        yield from self._launch.named
        yield from self._launch.listed
        for seed_list in self._launch.lists:
            yield from seed_list.read(self._positions)

    def _read(self) -> _Portion:
        """Blocks. If the list fails, the seeds before the failure are still given."""
        bookmark = None

        def seeds_at_hand() -> Iterator[Seed]:
            nonlocal bookmark
            try:
                for item in self._items:
                    if not isinstance(item, Seed):
                        bookmark = item
                        return
                    yield item
            except Exception as error:  # noqa: BLE001 (The agent raises it once it has saved.)
                self.error = error
            else:
                self._has_read_all = True

        seeds = next(chunks_of(seeds_at_hand()), [])
        return _Portion(seeds, bookmark)
