"""Gets what a page asks for into the archive, at whichever agent owns its URL.

A URL that the archive lacks becomes an *urgent requisite*: an ordinary record, at the head of its
host's queue. We then ask its owner what has become of it, again and again, so nothing is lost with
a message or an agent.

A URL is *held up* while waiting for it is of no use: its host is snoozed, its owner is absent, or
the crawl has no bytes left to spend. Only the first of these is the web's doing.
"""

import math
from enum import Enum, auto
from typing import NamedTuple

import trio

from swarm.agent.cluster.crawl_budget import BYTES, CrawlBudget
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.router import Router
from swarm.agent.frontier.discovery import Discovery
from swarm.agent.frontier.queue import Frontier
from swarm.agent.model import keys, records, wire
from swarm.agent.model.history import Place
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import CAPTURED, GUEST, PARKED, QUEUED, Record
from swarm.agent.rendering.captures import Captures
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.browser.requests import MAX_RESOURCE_BYTES
from swarm.codec import ProtocolError
from swarm.exchange.messages import RecordFound, RecordWanted
from swarm.lru import LruCache
from swarm.web.http.request import Request
from swarm.web.http.response import Response
from swarm.web.urls import duplicate_key

# We look again after a quarter of the time that we have waited, within these bounds.
MIN_POLL_SECONDS = 0.02
MAX_POLL_SECONDS = 0.5
# A peer is asked about one URL no more often than this.
ASK_AGAIN_SECONDS = 0.2
# A peer's word that a URL is done holds this long. A continuous crawl may fetch it again.
ANSWER_SECONDS = 60.0
# A link reaches its owner within a second. After this long it is taken to be stuck on its way.
MAX_UNKNOWN_SECONDS = 30.0
# The captures that are kept in memory, since the pages of a site share their scripts.
MAX_CACHED_BYTES = 32 * 2**20
MAX_ANSWERS = 10_000

# A crawl that wants no requisites renders its pages without these.
_DECORATION = ("Image", "Media", "Font", "Stylesheet", "Manifest", "TextTrack")


class Progress(Enum):
    """How far a URL that a page wants has got."""

    UNKNOWN = auto()  # Its owner has not heard of it, or has not answered us.
    COMING = auto()
    HOST_AWAY = auto()
    OWNER_AWAY = auto()
    AT_LIMIT = auto()  # Of `--max-bytes`.
    SETTLED = auto()  # It is archived, or there will be no capture of it.


HELD_UP = (Progress.HOST_AWAY, Progress.OWNER_AWAY, Progress.AT_LIMIT)


class _Answer(NamedTuple):
    """What an owner has said of a URL, and when."""

    progress: Progress
    record: Record | None
    at: float


class Resources:
    """The source of all that pages ask for. It also answers peers that ask about our URLs."""

    def __init__(
        self,
        *,
        shared: SharedState,
        placement: Placement,
        crawldb: CrawlDb,
        discovery: Discovery,
        frontier: Frontier,
        budget: CrawlBudget,
        router: Router,
        gossiper: Gossiper,
        captures: Captures,
    ) -> None:
        self._shared = shared
        self._placement = placement
        self._crawldb = crawldb
        self._discovery = discovery
        self._frontier = frontier
        self._budget = budget
        self._router = router
        self._gossiper = gossiper
        self._captures = captures
        self._answers = LruCache[bytes, _Answer](MAX_ANSWERS)
        self._asked_at = LruCache[bytes, float](MAX_ANSWERS)
        self._cache = LruCache[Place, Response](max_weight=MAX_CACHED_BYTES, weigh=_size)
        router.on(RecordWanted, self._on_wanted)
        router.on(RecordFound, self._on_found)

    def add(self, page: Record, request: Request, kind: str) -> bool:
        """Queues a request of `page`, unless it is done. False if the crawl does not want it.

        `kind` is the browser's name for it, such as "Script".
        """
        if kind in _DECORATION and not self._shared.settings.requisites:
            return False
        progress, record = self._look_up(request)
        if progress is Progress.SETTLED and record and record.state > PARKED:
            return True
        return self._discovery.add_urgent(page, request, is_frame=kind == "Document")

    async def get(self, request: Request) -> Response | Progress:
        """Waits for the capture of a request that was added. Otherwise it says why not."""
        started = trio.current_time()
        has_asked_again = False
        while True:
            progress, record = self._look_up(request)
            waited = trio.current_time() - started
            if progress is Progress.UNKNOWN and waited > MAX_UNKNOWN_SECONDS:
                return Progress.OWNER_AWAY
            if progress in HELD_UP:
                return progress
            if progress is Progress.SETTLED:
                if record is None or record.state != CAPTURED or record.size > MAX_RESOURCE_BYTES:
                    return progress
                if response := await self.read(record):
                    return response
                if has_asked_again:
                    return progress
                has_asked_again = True
                self.fetch_again(record)
            await trio.sleep(min(max(waited / 4, MIN_POLL_SECONDS), MAX_POLL_SECONDS))

    def poll(self, request: Request) -> Progress:
        """How far the request has got, as last heard. It also asks a peer that owns it for news."""
        return self._look_up(request)[0]

    def done_record(self, request: Request) -> Record | None:
        """The record of a request whose capture `get` has just given."""
        progress, record = self._look_up(request)
        return record if progress is Progress.SETTLED else None

    def is_coming_here(self, url: str) -> bool:
        """Whether the URL is in our own queue, and will be fetched soon."""
        key = self._key(Request(url))
        return self._is_ours(key) and self._progress_here(key)[0] is Progress.COMING

    async def read(self, record: Record) -> Response | None:
        """The capture of a done record, or None if it is out of reach. Do not close its body."""
        place = Place(record.agent, record.serial, record.offset)
        response = self._cache.get(place) or await self._captures.read(place)
        # A peer that was killed before its commit has since put another capture in that place.
        if response is None or duplicate_key(response.url) != duplicate_key(record.url):
            return None
        if _size(response) < MAX_CACHED_BYTES // 4 and not response.body.on_disk:
            self._cache[place] = response
        return response

    def fetch_again(self, record: Record) -> None:
        """Queues a captured URL for an unconditional request, since we need its body."""
        key = self._key(Request.unpacked(record.url, record.request))
        self._crawldb.merge(key, records.out_of_reach(record))
        self._answers.pop(key)

    def _key(self, request: Request) -> bytes:
        return self._crawldb.home(self._placement.key(request.url, request.packed()))

    def _is_ours(self, key: bytes) -> bool:
        if keys.partition_in(key) in self._placement.owned:
            return True
        record = self._crawldb.get(key)
        return bool(record and record.flags & GUEST)

    def _look_up(self, request: Request) -> tuple[Progress, Record | None]:
        key = self._key(request)
        if self._is_ours(key):
            return self._progress_here(key)
        ring = self._placement.ring
        owner = ring.owners[keys.partition_in(key)] if ring.agents else ""
        now = trio.current_time()
        answer = self._answers.get(key)
        if answer and answer.record and answer.progress is Progress.SETTLED:
            is_current = answer.record.round >= self._crawldb.recrawl
            if is_current and now < answer.at + ANSWER_SECONDS:
                return answer.progress, answer.record
            answer = None
        if not owner or owner in self._gossiper.absent:
            return Progress.OWNER_AWAY, None
        if now >= (self._asked_at.peek(key) or -math.inf) + ASK_AGAIN_SECONDS:
            self._asked_at[key] = now
            self._router.send(owner, RecordWanted(key))
        if self._crawldb.get(key):  # What we have for the owner may change its answer.
            return Progress.UNKNOWN, None
        is_fresh = answer is not None and now < answer.at + MAX_UNKNOWN_SECONDS
        return (answer.progress if answer and is_fresh else Progress.UNKNOWN), None

    def _progress_here(self, key: bytes) -> tuple[Progress, Record | None]:
        self._crawldb.review(key)  # A recrawl may have voided its outcome.
        record = self._crawldb.get(key)
        if record is None:
            return Progress.UNKNOWN, None
        if record.state != QUEUED:
            return Progress.SETTLED, record
        obstacle = self._budget.obstacle(record.queue_rank)
        host = self._frontier.hosts.get(keys.host_id_in(key))
        if obstacle == BYTES:
            return Progress.AT_LIMIT, record
        if host and host.is_snoozed:
            return Progress.HOST_AWAY, record
        # Any other limit is on pages, so this is a frame, and the page is shown without it.
        return (Progress.SETTLED if obstacle else Progress.COMING), record

    def _on_wanted(self, sender: str, wanted: RecordWanted) -> None:
        key = wanted.key
        if not (keys.is_url_key(key) and keys.has_valid_partition(key)):
            raise ProtocolError("an invalid key")
        progress, record = self._progress_here(self._crawldb.home(key))
        packed = wire.encode(record) if record else b""
        self._router.send(sender, RecordFound(key, progress.name, packed))

    def _on_found(self, sender: str, found: RecordFound) -> None:
        if found.key not in self._asked_at:
            return
        record = wire.decode(found.key, found.record) if found.record else None
        if found.progress not in Progress.__members__ or not isinstance(record, Record | None):
            raise ProtocolError("an invalid record")
        self._answers[found.key] = _Answer(Progress[found.progress], record, trio.current_time())


def _size(response: Response) -> int:
    return len(response.head) + len(response.body)
