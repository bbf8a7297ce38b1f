"""One turn at one URL: screening, the request, reading the answer, and the mark that it is done.

A turn makes one request at most. If it leaves the record queued, the host's next turn takes it up.
"""

import logging

import trio

from swarm.agent.allowances import Allowances
from swarm.agent.feed import Feed
from swarm.agent.frontier import Turn
from swarm.agent.history import UNCHANGED, History, history_in
from swarm.agent.ledger import Ledger
from swarm.agent.outcomes import Outcomes
from swarm.agent.permits import Permits
from swarm.agent.reading import Reader, Reading
from swarm.agent.recorder import Recorder
from swarm.agent.records import CAPTURED, DOMAIN_KEY, GUESSED, REQUISITE, Record
from swarm.agent.requests import Requests
from swarm.agent.screening import Screening
from swarm.web.response import Failure, Response
from swarm.web.robots import Robots
from swarm.web.spool import NoRoom
from swarm.web.trouble import Trouble, trouble_in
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
        ledger: Ledger,
        screening: Screening,
        allowances: Allowances,
        requests: Requests,
        permits: Permits,
        reader: Reader,
        recorder: Recorder,
        outcomes: Outcomes,
        feed: Feed,
    ) -> None:
        self._ledger, self._screening, self._allowances = ledger, screening, allowances
        self._requests, self._permits, self._feed = requests, permits, feed
        self._reader, self._recorder, self._outcomes = reader, recorder, outcomes

    async def visit(self, turn: Turn) -> Record | None:
        """Gives the record of the capture, if it made one."""
        record, started = self._wanted(turn), trio.current_time()
        if record is None:
            return None
        try:
            return await self._visit(turn, record)
        except NoRoom as error:
            seconds = max(NO_ROOM_SECONDS, 10 * (trio.current_time() - started))
            text = "The disk has no room for %s (%s). Its host waits for %d s."
            log.warning(text, record.url, error.strerror, seconds)
            self._requests.hold_back(turn, record.url, seconds)
            return None

    async def _visit(self, turn: Turn, record: Record) -> Record | None:
        if not await self._screening.passes(turn, record):
            return None
        if record.role == REQUISITE or self._allowances.has_paid(record):
            return await self._fetch(turn, record)
        if not self._allowances.has_room(turn.key):
            turn.host.ready_at = max(turn.host.ready_at, trio.current_time() + CROWDED_SECONDS)
            return None
        fetching, domain = self._allowances.fetching, turn.key[:DOMAIN_KEY]
        fetching[domain] += 1
        try:
            return await self._fetch(turn, record)
        finally:
            fetching[domain] -= 1
            if not fetching[domain]:
                del fetching[domain]

    def _wanted(self, turn: Turn) -> Record | None:
        """The turn's record, unless it has changed since it was queued."""
        key, ledger = turn.key, self._ledger
        record = None if ledger.review(key) else ledger.get(key)
        if record is None or record.filed != turn.rank:
            return None
        own = ledger.own_capture(key)
        if own and own.state == CAPTURED and own.round >= record.round:
            ledger.merge(key, own)
            return None
        spelling = record.detail and normalise(record.detail)
        if spelling and duplicate_key(spelling) == duplicate_key(record.url):
            return record._replace(url=spelling)
        return record

    def _history(self, record: Record) -> History:
        """It names a capture only if a revisit record may refer to that."""
        history = history_in(record.history)
        if history.agent and (
            self._ledger.is_lost(history.agent, history.serial)
            or not self._feed.can_deliver(history.place)
            # It has come nearer to a seed, and so must its links.
            or (record.depth < history.depth and self._ledger.order.max_depth is not None)
        ):
            return history.without_capture()
        return history

    async def _fetch(self, turn: Turn, record: Record) -> Record | None:
        cookies = self._requests.fetcher.cookie_version(record.url)
        earlier = self._history(record)
        result = await self._requests.request(turn, record.url, record.attempts, earlier.conditions)
        if result is None:
            return None
        try:
            trouble = trouble_in(result)
            if trouble and self._tries_again(turn, record, trouble):
                self._outcomes.retry(turn.key, record, min(record.attempts + 1, MAX_ATTEMPTS - 1))
            elif isinstance(result, Failure):
                self._outcomes.fail(turn.key, record, result)
            else:
                return await self._capture(turn, record, earlier, result, cookies)
            return None
        finally:
            if isinstance(result, Response):
                result.body.close()

    def _tries_again(self, turn: Turn, record: Record, trouble: Trouble) -> bool:
        if turn.host.closed or record.flags & GUESSED:
            return False
        # A server that has answered may be restarting. Only the host's strikes limit that wait.
        return record.attempts + 1 < MAX_ATTEMPTS or (
            trouble is Trouble.UNREACHABLE
            and isinstance(self._permits.known(split(record.url)[0]), Robots)
        )

    async def _capture(
        self, turn: Turn, record: Record, earlier: History, response: Response, cookies: int
    ) -> Record:
        content = await self._recorder.content_digest(response)
        key, allowances, change = turn.key, self._allowances, earlier.change_in(response, content)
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
        if not allowances.has_paid(record):
            allowances.charge(key, reading.page, done.size, reading.dull)
            turn.host.handicap = allowances.handicap(key)
        return done
