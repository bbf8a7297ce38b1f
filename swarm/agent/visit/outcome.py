"""Writes down what became of a URL, with its reason, and queues what that calls for."""

from collections.abc import Callable

from swarm.agent.frontier.discovery import Discovery
from swarm.agent.model import records
from swarm.agent.model.history import Place, history_in
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import BARE, CAPTURED, FAILED, PARKED, ROUNDS, SEED, Record
from swarm.agent.output.uploads import IN_FILE
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.visit.capture import Draft
from swarm.agent.visit.extract import Reading
from swarm.agent.visit.gate import PRIVATE
from swarm.agent.visit.redirects import Redirects
from swarm.codec import pack
from swarm.web.fetch.fetcher import Fetcher
from swarm.web.http.failures import MAX_DETAIL_CHARS
from swarm.web.http.response import Failure, Response
from swarm.web.urls import normalise

# After these, a seed that was typed with no scheme is tried over http.
_NO_HTTPS = ("connect", "timeout", "disconnect", "tls", "proxy")


class Outcomes:
    def __init__(
        self,
        clock: Callable[[], float],
        placement: Placement,
        crawldb: CrawlDb,
        discovery: Discovery,
        fetcher: Fetcher,
    ) -> None:
        self._clock, self._placement, self._crawldb = clock, placement, crawldb
        self._discovery, self._fetcher = discovery, fetcher
        self._redirects = Redirects()

    def park(self, key: bytes, record: Record, reason: str, detail: str = "") -> None:
        if record.history:
            record = self._missed(record)
        self._crawldb.merge(key, record._replace(state=PARKED, reason=reason, detail=detail))

    def retry(self, key: bytes, record: Record, attempts: int) -> None:
        """It stays queued, behind the host's URLs that have had fewer attempts."""
        self._crawldb.merge(key, record._replace(attempts=attempts))

    def fail(self, key: bytes, record: Record, failure: Failure) -> None:
        reason, detail = failure.reason, failure.detail[:MAX_DETAIL_CHARS]
        if reason == PRIVATE:
            self.park(key, record, reason, detail)
            return
        first_visit = not record.round % ROUNDS
        if record.flags & BARE and reason in _NO_HTTPS and first_visit:
            url = normalise("http" + record.url.removeprefix("https")) or record.url
            self._crawldb.add(self._placement.key(url), Record(url, cash=record.cash))
            reason, detail = "", f"tried over http instead, after {reason}: {detail}"
        round = max(record.round, self._crawldb.round)
        failed = record._replace(round=round, state=FAILED, reason=reason, detail=detail)
        self._crawldb.merge(key, self._missed(failed))

    def capture(
        self,
        key: bytes,
        record: Record,
        response: Response,
        reading: Reading,
        draft: Draft,
        place: Place,
        cookies: int,
    ) -> Record:
        """`cookies` is the version of them that the request carried."""
        reason, revisit = "", False
        if reading.target:
            reason, revisit = self._judge_redirect(record, reading.target, cookies)
        else:
            self._redirects.answered(record.url)
            if not (draft.revisit or 200 <= response.status < 300):
                reason = f"HTTP {response.status}"
            elif response.truncated:
                reason = f"truncated: {response.truncated}"
            elif reading.cut:
                reason = f"read in part: {reading.cut}"
        earlier, change, page = draft.earlier, draft.change, reading.page
        if draft.revisit:
            history = earlier.confirmed(draft.when, response)
        else:
            history = earlier.captured(
                draft.when, response, draft.content, change, page, record.depth, place
            )
        done = record._replace(
            history=pack(history),
            round=max(record.round, self._crawldb.round),
            state=CAPTURED,
            agent=place.agent,
            serial=place.serial,
            offset=place.offset,
            size=len(response.head) + len(response.body),
            status=response.status,
            page=page,
            change=change if page or draft.page_is_gone else "",
            reason=reason,
        )
        self._crawldb.merge(key, done)
        self._crawldb.work["captures"] += 1
        self._crawldb.work[f"{IN_FILE}{place.serial}"] += 1
        if reading.target:
            self._reopen(reading.target, revisit)
        return done

    def _missed(self, record: Record) -> Record:
        return record._replace(history=pack(history_in(record.history).missed(self._clock())))

    def _judge_redirect(self, record: Record, target: str, cookies: int) -> tuple[str, bool]:
        """What is wrong with it, if anything, and whether its target is to be fetched again."""
        self._redirects.note(record.url, target, cookies)
        if self._redirects.loops(record, target):
            if self._redirects.worth_revisiting(target, self._fetcher.cookie_version(target)):
                return "", True
            return "redirect loop", False
        if record.role == SEED and not self._discovery.redirect(record, target):
            return "redirect out of scope", False
        return "", False

    def _reopen(self, target: str, revisit: bool) -> None:
        """Queues a redirect's target again, for a revisit or if we gave it up for its http twin."""
        key = self._crawldb.home(self._placement.key(target))
        earlier = self._crawldb.get(key)
        if earlier and (revisit or (earlier.state == FAILED and not earlier.reason)):
            again = records.requeued(earlier, earlier.round + 1)
            self._crawldb.merge(key, again._replace(detail=target * (target != earlier.url)))
