"""One turn at one URL: screening, the request, reading the answer, and the mark that it is done.

A turn makes one request at most. If it leaves the record queued, the host's next turn takes it up.
"""

import logging

import trio

from swarm.agent.frontier.domain_budget import DomainBudget
from swarm.agent.frontier.queue import HostLease
from swarm.agent.model.history import UNCHANGED, History, history_in
from swarm.agent.model.records import CAPTURED, DOMAIN_KEY, GUESSED, REQUISITE, Record
from swarm.agent.output.feed import Feed
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.extract import Reader, Reading
from swarm.agent.visit.gate import Requests
from swarm.agent.visit.outcome import Outcomes
from swarm.agent.visit.preconditions import Preconditions
from swarm.agent.visit.robots_cache import RobotsCache
from swarm.web.extract.robots import Robots
from swarm.web.http.response import Failure, Response
from swarm.web.http.spool import NoRoom
from swarm.web.http.trouble import Trouble, trouble_in
from swarm.web.urls import duplicate_key, normalise, split

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 4
# How soon a host asks again when its domain's last pages may be under way at another host.
CROWDED_SECONDS = 0.1
# A body that the disk cannot take is asked for again after this, or ten times what the try took.
NO_ROOM_SECONDS = 30.0


class Visits:
    def __init__(
        self,
        crawldb: CrawlDb,
        preconditions: Preconditions,
        domain_budget: DomainBudget,
        requests: Requests,
        robots_cache: RobotsCache,
        reader: Reader,
        recorder: Recorder,
        outcomes: Outcomes,
        feed: Feed,
    ) -> None:
        self._crawldb, self._preconditions, self._domain_budget = (
            crawldb,
            preconditions,
            domain_budget,
        )
        self._requests, self._robots_cache, self._feed = requests, robots_cache, feed
        self._reader, self._recorder, self._outcomes = reader, recorder, outcomes

    async def visit(self, lease: HostLease) -> Record | None:
        """Gives the record of the capture, if it made one."""
        record, started = self._wanted(lease), trio.current_time()
        if record is None:
            return None
        try:
            return await self._visit(lease, record)
        except NoRoom as error:
            seconds = max(NO_ROOM_SECONDS, 10 * (trio.current_time() - started))
            text = "The disk has no room for %s (%s). Its host waits for %d s."
            log.warning(text, record.url, error.strerror, seconds)
            self._requests.hold_back(lease, record.url, seconds)
            return None

    async def _visit(self, lease: HostLease, record: Record) -> Record | None:
        if not await self._preconditions.passes(lease, record):
            return None
        if record.role == REQUISITE or self._domain_budget.has_paid(record):
            return await self._fetch(lease, record)
        if not self._domain_budget.has_room(lease.key):
            lease.host.ready_at = max(lease.host.ready_at, trio.current_time() + CROWDED_SECONDS)
            return None
        fetching, domain = self._domain_budget.fetching, lease.key[:DOMAIN_KEY]
        fetching[domain] += 1
        try:
            return await self._fetch(lease, record)
        finally:
            fetching[domain] -= 1
            if not fetching[domain]:
                del fetching[domain]

    def _wanted(self, lease: HostLease) -> Record | None:
        """The turn's record, unless it has changed since it was queued."""
        key, crawldb = lease.key, self._crawldb
        record = None if crawldb.review(key) else crawldb.get(key)
        if record is None or record.queue_rank != lease.rank:
            return None
        own = crawldb.own_capture(key)
        if own and own.state == CAPTURED and own.round >= record.round:
            crawldb.merge(key, own)
            return None
        spelling = record.detail and normalise(record.detail)
        if spelling and duplicate_key(spelling) == duplicate_key(record.url):
            return record._replace(url=spelling)
        return record

    def _history(self, record: Record) -> History:
        """It names a capture only if a revisit record may refer to that."""
        history = history_in(record.history)
        if history.agent and (
            self._crawldb.is_lost(history.agent, history.serial)
            or not self._feed.can_deliver(history.place)
            # It has come nearer to a seed, and so must its links.
            or (record.depth < history.depth and self._crawldb.order.max_depth is not None)
        ):
            return history.without_capture()
        return history

    async def _fetch(self, lease: HostLease, record: Record) -> Record | None:
        cookies = self._requests.fetcher.cookie_version(record.url)
        earlier = self._history(record)
        result = await self._requests.request(
            lease, record.url, record.attempts, earlier.conditions
        )
        if result is None:
            return None
        try:
            trouble = trouble_in(result)
            if trouble and self._tries_again(lease, record, trouble):
                self._outcomes.retry(lease.key, record, min(record.attempts + 1, MAX_ATTEMPTS - 1))
            elif isinstance(result, Failure):
                self._outcomes.fail(lease.key, record, result)
            else:
                return await self._capture(lease, record, earlier, result, cookies)
            return None
        finally:
            if isinstance(result, Response):
                result.body.close()

    def _tries_again(self, lease: HostLease, record: Record, trouble: Trouble) -> bool:
        if lease.host.closed or record.flags & GUESSED:
            return False
        # A server that has answered may be restarting. Only the host's strikes limit that wait.
        return record.attempts + 1 < MAX_ATTEMPTS or (
            trouble is Trouble.UNREACHABLE
            and isinstance(self._robots_cache.known(split(record.url)[0]), Robots)
        )

    async def _capture(
        self, lease: HostLease, record: Record, earlier: History, response: Response, cookies: int
    ) -> Record:
        content = await self._recorder.content_digest(response)
        key, domain_budget, change = (
            lease.key,
            self._domain_budget,
            earlier.change_in(response, content),
        )
        whole = response.status in (200, 304) and not response.truncated
        revisit = change == UNCHANGED and whole and bool(earlier.agent)
        # An unchanged body has the links that it had, and they are all known.
        reading = (
            Reading(earlier.page) if revisit else await self._reader.read(record, response, key)
        )
        draft = await self._recorder.prepare(response, earlier, content, change, revisit)
        # No `await` from here on, so that one commit has the capture and its mark.
        place = self._recorder.keep(draft, record.depth, reading.page)
        done = self._outcomes.capture(key, record, response, reading, draft, place, cookies)
        if not domain_budget.has_paid(record):
            domain_budget.charge(key, reading.page, done.size, reading.near_duplicate)
            lease.host.site_penalty = domain_budget.site_penalty(key)
        return done
