"""Reads captures again from the archive, where what was learnt later gives them another meaning.

A page that comes nearer to a seed brings its links nearer, and perhaps within the depth limit. A
requisite that a page turns out to link to is a page, and the caller's program must get it. So
must a page for which the program's data comes after the fetch. The crawl database lists such
records, and none costs a request to the web.

The URL's owner decides, and the agent that has the capture reads it. The owner asks again and again
until the record comes back, marked as read, through the usual delivery. If that agent has gone, the
owner looks for the capture in the folders beside its own. A URL whose capture nobody can read is
fetched again, which counts as a repeat.
"""

import logging
import math
from functools import partial
from pathlib import Path

import trio

from swarm.agent.cluster.crawl_budget import PAGES, CrawlBudget
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.router import Router
from swarm.agent.frontier.domain_budget import DomainBudget
from swarm.agent.model import records, wire
from swarm.agent.model.history import Place, history_in
from swarm.agent.model.records import (
    AWAITS_RENDERING,
    CAPTURED,
    PAGE,
    REQUISITE,
    UNREAD_PAGE,
    Record,
    RenderState,
)
from swarm.agent.output.feed import Feed, Item, folder_with
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.extract import Reader
from swarm.archive.storage.disk import Disk
from swarm.archive.warc.writer import read_capture
from swarm.codec import ProtocolError
from swarm.errors import SwarmError
from swarm.exchange.messages import ReadAgain
from swarm.signals import Signal
from swarm.web.http.response import Response

log = logging.getLogger(__name__)

# The most records that we await from peers, and the most that we hold for them. The rest stay
# listed on their owner's disk. Each request is a message, and many more would crowd out gossip.
MAX_ASKED = 128
ASK_AGAIN_SECONDS = 3.0
# How often we look whether a peer has answered, or a page token has come.
POLL_SECONDS = 0.25


class Rereader:
    """The task that works off the crawl database's list of rereads, and its peers' requests."""

    def __init__(
        self,
        *,
        folder: Path,
        disk: Disk,
        commits: GroupCommit,
        shared: SharedState,
        router: Router,
        gossiper: Gossiper,
        crawldb: CrawlDb,
        budget: CrawlBudget,
        domain_budget: DomainBudget,
        reader: Reader,
        feed: Feed,
        wake_tick: Signal,
    ) -> None:
        self.wants_token = False  # A linked requisite waits for a page token of the crawl budget.
        self._folder = folder
        self._disk = disk
        self._commits = commits
        self._shared = shared
        self._router = router
        self._gossiper = gossiper
        self._crawldb = crawldb
        self._budget = budget
        self._domain_budget = domain_budget
        self._reader = reader
        self._feed = feed
        self._wake_tick = wake_tick
        self._asked_at: dict[bytes, float] = {}  # By key, for the records that peers are to read.
        self._requests: dict[bytes, Record] = {}  # Those that we are to read for peers.
        self._pass_wanted = True  # An earlier run may have left some listed.
        self._in_pass = False
        self._wake = Signal()
        crawldb.rereads_listed.subscribe(self._want_pass)
        router.on(ReadAgain, self._receive)

    @property
    def busy(self) -> bool:
        """Whether there is a capture to read, here or at a peer."""
        token_came = self.wants_token and self._has_token()
        return self._in_pass or self._pass_wanted or bool(self._asked_at) or token_came

    async def run(self) -> None:
        while True:
            if self.busy:
                self._in_pass = True
                self._pass_wanted = False
                await self._make_pass()
                self._in_pass = False
                self._wake_tick.set()
            waits = self._asked_at or self.wants_token
            await self._wake.wait(trio.current_time() + POLL_SECONDS if waits else math.inf)

    async def extract_links(self, record: Record, place: Place) -> bool:
        """Adds the links of the capture at `place`. Gives False if we cannot read it."""
        try:
            response = await self._disk.run(self._read, place)
        except (SwarmError, OSError):
            if place.agent == self._shared.me:
                text = "The capture of %s has been moved away, so it is fetched again."
                log.warning(text, record.url)
            return False
        try:
            await self._reader.read(record, response)
        finally:
            response.body.close()
        return True

    def fetch_again(self, key: bytes, record: Record) -> None:
        """Queues a captured URL for an unconditional request, since we need its body."""
        self._crawldb.merge(key, records.out_of_reach(record))

    def _read(self, place: Place) -> Response:
        # An agent that has left this machine's crawl has its folder beside ours.
        return read_capture(folder_with(place, self._folder) or self._folder, *place)

    async def _make_pass(self) -> None:
        committed = trio.Event()  # Scans see only what is committed.
        self._commits.after(committed.set)
        await committed.wait()
        for key in list(self._requests):
            await self._read_for_peer(key, self._requests[key])
            del self._requests[key]
            await self._commits.pace()
        for key in list(self._asked_at):
            if not self._crawldb.due_for_rereading(key):
                del self._asked_at[key]
        wants_token = False
        for page in self._crawldb.reread_key_pages():
            for key in page:
                if not await self._settle(key):
                    wants_token = True
                await self._commits.pace()
        self.wants_token = wants_token

    async def _settle(self, key: bytes) -> bool:
        """Takes one listed record as far as we can. Gives False if it waits for a page token."""
        record = self._crawldb.due_for_rereading(key)
        if record and records.is_linked_requisite(record, self._shared.settings.max_depth):
            if self._domain_budget.refusal(key, record._replace(role=PAGE)):
                record = None  # A higher limit has every record reviewed, and so listed again.
            elif not (self._has_token() and self._domain_budget.reserve(key)):
                return False  # A visit under way may be taking the domain's last page.
            else:
                self._domain_budget.release(key)
                record = self._count_as_page(key, record)
        if record is None:
            self._crawldb.unlist_reread(key)
        elif record.rendering == RenderState.PAID:  # Its capture is only a part of it.
            self.fetch_again(key, record)
        elif record.agent == self._shared.me:
            await self._reread(key, record)
        elif self._can_be_asked(record.agent):
            self._ask(key, record)
        elif record.read_at < UNREAD_PAGE:  # Only its links are needed, and not a place in a feed.
            await self._reread(key, record)
        else:
            self.fetch_again(key, record)
        return True

    def _can_be_asked(self, agent: str) -> bool:
        """An agent that has been taken over still has its archive, if it is back."""
        view = self._shared.view
        is_present = agent in view.expected and agent not in self._gossiper.absent
        return is_present or agent in view.accountable

    def _has_token(self) -> bool:
        balance = self._budget.balances.get(PAGES)
        return balance is None or balance.tokens > 0

    def _count_as_page(self, key: bytes, record: Record) -> Record:
        if balance := self._budget.balances.get(PAGES):
            balance.tokens -= 1
        usage = self._domain_budget.usage(key)
        self._crawldb.merge_domain_usage(key, usage._replace(pages=usage.pages + 1))
        change = history_in(record.history).last_change
        page = record._replace(page=True, change=change, read_at=UNREAD_PAGE)
        self._crawldb.merge(key, page)
        return page

    def _ask(self, key: bytes, record: Record) -> None:
        now = trio.current_time()
        if key not in self._asked_at and len(self._asked_at) >= MAX_ASKED:
            return
        if now >= self._asked_at.get(key, -math.inf) + ASK_AGAIN_SECONDS:
            self._asked_at[key] = now
            self._router.send(record.agent, ReadAgain(key, wire.encode(record)))

    def _receive(self, sender: str, request: ReadAgain) -> None:
        record = wire.decode(request.key, request.record)
        if not isinstance(record, Record) or record.agent != self._shared.me:
            raise ProtocolError("a request to read a capture that is not ours")
        if len(self._requests) < MAX_ASKED:
            self._requests[request.key] = record._replace(queue_rank=0)
            self._want_pass()

    async def _read_for_peer(self, key: bytes, record: Record) -> None:
        # A request may come twice, and what we know of the record shows if we have dealt with it.
        for ours in (self._crawldb.own_capture(key), self._crawldb.get(key)):
            if ours:
                record = records.merge(record, ours)
        if record.state == CAPTURED and record.agent == self._shared.me and record.read_at:
            await self._reread(key, record)
        else:
            self._crawldb.receive(key, record, skew=0.0)

    async def _reread(self, key: bytes, record: Record) -> None:
        place = Place(record.agent, record.serial, record.offset)
        if not await self.extract_links(record, place):
            self.fetch_again(key, record)
            return
        # A page that is owed a rendering joins the feed after that.
        if record.read_at >= UNREAD_PAGE and record.rendering not in AWAITS_RENDERING:
            if not self._feed.can_deliver(place):  # A temporary crawl is about to delete its file.
                self.fetch_again(key, record)
                return
            depth = record.link_depth or record.depth
            change = record.change or history_in(record.history).last_change
            item = Item(place.serial, place.offset, place, record.size, depth, record.page, change)
            item = item.of(record)
            if self._feed.add_late(item):
                self._commits.after(partial(self._feed.committed_late, item))
        history = history_in(record.history)
        if history.place == place:
            # What is still a requisite is counted as a page anew after each visit, for its token.
            history = history.read_again(record.depth, record.page and record.role != REQUISITE)
        self._crawldb.receive(key, record._replace(read_at=0, history=history.packed()), skew=0.0)

    def _want_pass(self) -> None:
        self._pass_wanted = True
        self._wake.set()
