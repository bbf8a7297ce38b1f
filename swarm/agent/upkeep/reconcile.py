"""Brings the records on disk up to date when the ring or the rules change, in the background.

A sweep is owed from the moment of a change until one ends that began after it. So neither a crash
nor taking the change back skips it: URLs may have been dropped or parked in between.
"""

import logging
from collections.abc import Callable
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.frontier.discovery import Discovery
from swarm.agent.frontier.queue import Frontier
from swarm.agent.model import records
from swarm.agent.model.history import history_in
from swarm.agent.model.placement import Placement
from swarm.agent.model.priority import HOST_ID_BYTES
from swarm.agent.model.records import CAPTURED, URL_KEY, Record, partition_in
from swarm.agent.signals import Signal
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import BLOCKED, NAMED, RECRAWL, SharedState
from swarm.agent.state.store import PAGE_ROWS, Store
from swarm.agent.visit.extract import Reader
from swarm.archive.storage.disk import Disk
from swarm.archive.warc.writer import read_capture
from swarm.codec import pack
from swarm.errors import SwarmError
from swarm.ring.roster import digest_of

log = logging.getLogger(__name__)

# A change to one of these may let in links that were dropped, which only the archive still has.
_SCOPE = ("scope", "domain", "include", "exclude", "requisites", "mode")
# A change to one of these may lift the rule that parked a URL, or change its rank.
_RULES = (
    *("trap_defence", "max_pages_per_domain", "max_bytes_per_domain"),
    *("robots", "user_agent", "allow_private", "delay"),
    *("order", "max_depth", "continuous", "min_interval", "max_interval", "every"),
)


class _Swept(NamedTuple):
    scope: int  # A digest, or 0 while a sweep is owed.
    rules: int
    partitions: tuple[int, ...]  # Whose queued records are all in the queue.


class Reconciler:
    def __init__(
        self,
        folder: Path,
        disk: Disk,
        store: Store,
        commits: GroupCommit,
        shared: SharedState,
        placement: Placement,
        crawldb: CrawlDb,
        frontier: Frontier,
        seed_set: SeedSet,
        discovery: Discovery,
        reader: Reader,
    ) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._folder, self._disk, self._store, self._commits = folder, disk, store, commits
        self._shared, self._placement, self._crawldb = shared, placement, crawldb
        self._frontier, self._seed_set = frontier, seed_set
        self._discovery, self._reader = discovery, reader
        swept = store.local.load(b"swept", _Swept, _Swept(*self._digests(), ()))
        self._scope, self._rules = swept[:2]
        self._relinks = self._reviews = 0  # Changes for which each is owed.
        self._queue_rank = frozenset(swept.partitions)
        self._filing: frozenset[int] = frozenset()
        self._wanted: frozenset[int] = frozenset()
        self.offering = False  # The frontier is being shown the hosts that have work.
        self._offered = b""  # How far a round of that had got when another was asked for.
        self._rescan = False
        self._working = self._again = False
        self._wake = Signal()
        self.look()
        self._check_rules()
        self._save()
        shared.on_change.append(self._check_rules)

    @property
    def busy(self) -> bool:
        return self._working

    def look(self) -> None:
        """The partitions that we own, or are a guest in, have changed."""
        ring = self._placement.ring
        self._wanted = self._placement.owned.union(*map(ring.owned_by, self._crawldb.hosts_of))
        self._filing &= self._placement.owned
        if not self._queue_rank <= self._placement.owned:
            self._queue_rank &= self._placement.owned
            self._save()
        self.rescan()

    def rescan(self) -> None:
        """Some hosts that could not be fetched now can."""
        self._rescan = True
        self._ask()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._again = False
            relinks, reviews = self._relinks, self._reviews
            self._filing = self._placement.owned
            stale = self._wanted - self._queue_rank
            await self._commits.flush()
            await self._offer_hosts()
            if relinks:
                await self._relink()
            for prefix in self._store.records.prefixes(2) if reviews or stale else ():
                if reviews or partition_in(prefix) in stale:
                    for rows in self._store.records.pages(prefix):
                        for key, _ in rows:
                            if len(key) == URL_KEY:
                                self._crawldb.review(key, unpark=True)
                        await self._pace()
            self._relinks -= relinks
            self._reviews -= reviews
            self._queue_rank = self._filing
            self._save()
            await self._commits.flush()
            self._working = self._again
            self.on_change()

    def _ask(self) -> None:
        self._working = self._again = True
        self._wake.set()

    async def _pace(self) -> None:
        """A sweep can take minutes, and hosts that may be fetched must not wait for its end."""
        await self._commits.pace()
        await self._offer_hosts()

    def _check_rules(self) -> None:
        scope, rules = self._digests()
        if (scope, rules) != (self._scope, self._rules):
            self._relinks += scope != self._scope
            self._reviews += 1
            self._scope, self._rules = scope, rules
            self._save()
            self._ask()

    def _digests(self) -> tuple[int, int]:
        shared, settings = self._shared, self._shared.settings
        rules = [
            [getattr(settings, name) for name in _RULES],
            settings.max_pages is None,
            [shared.round, shared.counter(RECRAWL)],
            sorted(shared.view.forgotten),
            sorted(shared.roster[BLOCKED].items()),
            sorted(shared.roster[NAMED]),
        ]
        scope = [[getattr(settings, name) for name in _SCOPE], shared.view.lost]
        return digest_of(scope), digest_of(rules)

    def _save(self) -> None:
        scope, rules = 0 if self._relinks else self._scope, 0 if self._reviews else self._rules
        self._store.local.save(b"swept", _Swept(scope, rules, tuple(self._queue_rank)))

    async def _offer_hosts(self) -> None:
        """One round of them all, if asked for. It begins where one that it cuts short had got."""
        if not self._rescan:
            return
        self._rescan = False
        queue, start, self._offered = self._store.queue, self._offered, b""
        earlier = takewhile(start.__gt__, queue.prefixes(HOST_ID_BYTES))
        for index, host_id in enumerate(chain(queue.prefixes(HOST_ID_BYTES, start), earlier), 1):
            self._frontier.offer(host_id)
            if not index % PAGE_ROWS:
                self.offering = True
                await self._commits.pace()
                self.offering = False
                if self._rescan:
                    self._offered = host_id
                    break
        self.on_change()

    async def _relink(self) -> None:
        """Finds every link again, in our own archive, with no request to the web."""
        self._discovery.forget()
        for seeds in self._seed_set.chunks():
            self._seed_set.queue(seeds)
            await self._pace()
        # In this order, since a record that is handed over meanwhile moves to the second table.
        for table in (self._store.records, self._store.captures):
            for rows in table.pages():
                for key, value in rows:
                    if table is self._store.captures or len(key) == URL_KEY:
                        await self._reread(records.load(value))
                await self._pace()
            await self._commits.flush()

    async def _reread(self, record: Record) -> None:
        if record.state != CAPTURED:
            return
        key, view = self._placement.key(record.url), self._shared.view
        history = pack(history_in(record.history).without_capture())
        again = records.requeued(record, record.round + 1)._replace(history=history)
        if record.agent != self._shared.me:
            if record.agent not in view.accountable:  # Nobody else will read its archive for us.
                self._crawldb.merge(key, again)
            return
        self._crawldb.merge(key, record)  # Its owner may have lost the mark too.
        try:
            response = await self._disk.run(
                read_capture, self._folder, record.agent, record.serial, record.offset
            )
        except (SwarmError, OSError):
            log.warning(
                "The capture of %s has been moved away, so it is fetched again.", record.url
            )
            self._crawldb.merge(key, again)
            return
        try:
            await self._reader.read(record, response)
        finally:
            response.body.close()
