"""Writes what became of a URL into the crawl database, and queues what that calls for.

Two outcomes queue another URL. A bare seed, one typed with no scheme, that cannot be had over https
is tried over http. And a redirect back to a URL that is already done may queue that URL again.
"""

from collections.abc import Callable

from swarm.agent.frontier.discovery import Discovery
from swarm.agent.model import reasons, records
from swarm.agent.model.history import NEW, UNAVAILABLE, UNCHANGED, History, history_in
from swarm.agent.model.placement import Placement
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import (
    BARE,
    CAPTURED,
    FAILED,
    OWN_DEPTH,
    PARKED,
    ROUNDS,
    SEED,
    Record,
    RenderState,
)
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import NAMED, SharedState
from swarm.agent.visit.capture import Draft, Kept, Recorder
from swarm.agent.visit.redirects import Redirects
from swarm.agent.visit.visit import MAX_ATTEMPTS, Action, Answer, Visit
from swarm.web.fetch.fetcher import Fetcher
from swarm.web.http.request import Request
from swarm.web.seeds.bare import http_twin
from swarm.web.urls import split

# After these failures, a bare seed is tried over http.
_NO_HTTPS = (Reason.CONNECT, Reason.TIMEOUT, Reason.DISCONNECT, Reason.TLS, Reason.PROXY)
_SITES_RULES = (Reason.ROBOTS, Reason.LONG_CRAWL_DELAY)


class Outcomes:
    """The writer of each visit's result to the URL's record."""

    def __init__(
        self,
        clock: Callable[[], float],
        shared: SharedState,
        placement: Placement,
        crawldb: CrawlDb,
        discovery: Discovery,
        fetcher: Fetcher,
        recorder: Recorder,
    ) -> None:
        self._clock = clock
        self._shared = shared
        self._placement = placement
        self._crawldb = crawldb
        self._discovery = discovery
        self._fetcher = fetcher
        self._recorder = recorder
        self._redirects = Redirects()

    def write_answer(self, visit: Visit, answer: Answer) -> None:
        """Writes the outcome of a visit that a step has ended."""
        assert answer.action is not Action.PROCEED
        if answer.action is Action.PARK:
            self._park(visit, answer)
        elif answer.action is Action.FAIL:
            self._fail(visit, answer)
        elif answer.spends_attempt:
            # The URL stays queued, behind the host's URLs that have had fewer attempts.
            attempts = min(visit.record.attempts + 1, MAX_ATTEMPTS - 1)
            self._crawldb.merge(visit.key, visit.record._replace(attempts=attempts))

    def write_capture(self, visit: Visit, draft: Draft, kept: Kept) -> Record:
        """Writes the done record of a visit whose response is archived, and returns it."""
        place = kept.body
        response = visit.response
        is_page = visit.reading.is_page
        target = visit.reading.redirect_target
        if target:
            if visit.request.method in ("GET", "HEAD"):
                self._redirects.add(visit.request.url, target, visit.cookie_version)
            reason, fetch_target_again = self._judge_redirect(visit, target)
        else:
            self._redirects.discard(visit.request.url)
            reason, fetch_target_again = _fault_in_capture(visit), False
        change = visit.comparison.counted_change
        is_counted = is_page or draft.page_is_withdrawn
        done = visit.record._replace(
            history=_history_after(visit, draft.when, kept).packed(),
            round=max(visit.record.round, self._crawldb.round),
            state=CAPTURED,
            agent=place.agent,
            serial=place.serial,
            offset=place.offset,
            run=kept.run,
            is_out_of_reach=False,
            makers=records.makers_after_capture(visit.record, self._shared.me),
            size=len(response.head) + len(response.body),
            status=response.status,
            page=is_page,
            change=change if is_counted else "",
            reason=reason,
            rendering=visit.rendering,
            rendered_text=visit.record.rendered_text if visit.rendering else 0,
        )
        self._crawldb.merge(visit.key, done)
        self._crawldb.work.captures += 1
        self._crawldb.work.captures_in_file[kept.serial] += 1
        if onward := target and visit.request.redirected(response.status, target):
            self._requeue_target(onward, fetch_target_again)
        return done

    def write_route(self, visit: Visit) -> Record:
        """Writes the done record of a route, which has no capture and is only to be rendered."""
        record = visit.record
        done = self._with_missed_visit(record)._replace(
            round=max(record.round, self._crawldb.round),
            state=CAPTURED,
            status=200,
            page=True,
            change=UNCHANGED if record.history else NEW,
            rendering=RenderState.OWED,
        )
        self._crawldb.merge(visit.key, done)
        return done

    def _park(self, visit: Visit, answer: Answer) -> None:
        record = visit.record
        earlier = history_in(record.history)
        if answer.reason == Reason.ROBOTS and earlier.page:
            self._recorder.note_barred(record.url, record.depth)
            record = record._replace(history=earlier.without_body().packed(), change=UNAVAILABLE)
        # A continuous crawl comes back to any URL with a history, and a site may change its rules.
        if record.history or (self._crawldb.revisits and answer.reason in _SITES_RULES):
            record = self._with_missed_visit(record)
        parked = record._replace(state=PARKED, reason=answer.reason, detail=answer.detail)
        self._crawldb.merge(visit.key, parked)

    def _fail(self, visit: Visit, answer: Answer) -> None:
        record = visit.record
        reason, detail = answer.reason, answer.detail
        is_first_visit = record.round % ROUNDS == 0
        if record.flags & BARE and reason in _NO_HTTPS and is_first_visit:
            twin = http_twin(record.url)
            origin, name, _ = split(twin)
            if self._fetcher.has_credentials_for(name) and origin not in self._shared.roster[NAMED]:
                self._shared.set(NAMED, origin, False)  # This keeps the user's cookies off it.
            seed = Record(
                twin,
                scope_extension=record.scope_extension,
                flags=record.flags & OWN_DEPTH,
                cash=record.cash,
                links_left=record.links_left,
                request=record.request,
            )
            self._crawldb.add(self._placement.key(twin, record.request), seed)
            # With no reason, the record does not count as a failure.
            reason, detail = "", f"tried over http instead, after {reason}: {detail}"
        round = max(record.round, self._crawldb.round)
        failed = record._replace(round=round, state=FAILED, reason=reason, detail=detail)
        self._crawldb.merge(visit.key, self._with_missed_visit(failed))

    def _with_missed_visit(self, record: Record) -> Record:
        return record._replace(history=history_in(record.history).missed(self._clock()).packed())

    def _judge_redirect(self, visit: Visit, target: str) -> tuple[str, bool]:
        """What is wrong with a redirect, if anything, and whether to fetch its target again."""
        record = visit.record
        onward = visit.request.redirected(visit.response.status, target)
        if onward is None:
            return Reason.REDIRECT_OUT_OF_SCOPE, False
        # A form is often posted to its own page, which then redirects to itself.
        if onward.method == visit.request.method and self._redirects.is_loop(record, target):
            if self._redirects.may_answer_otherwise(target, self._fetcher.cookie_version(target)):
                return "", True
            return Reason.REDIRECT_LOOP, False
        if record.role == SEED and not self._discovery.redirect_target(record, target):
            return Reason.REDIRECT_OUT_OF_SCOPE, False
        return "", False

    def _requeue_target(self, request: Request, fetch_again: bool) -> None:
        """Queues a redirect's target again, if asked to or if we gave it up for its http twin."""
        target = request.url
        key = self._crawldb.home(self._placement.key(target, request.packed()))
        record = self._crawldb.get(key)
        if record is None:
            return
        was_left_for_twin = record.state == FAILED and not record.reason
        if fetch_again or was_left_for_twin:
            # A queued record's `detail` is the spelling to ask for, where that is not its `url`.
            spelling = "" if target == record.url else target
            queued = records.requeued(record, record.round + 1)._replace(detail=spelling)
            self._crawldb.merge(key, queued)


def _fault_in_capture(visit: Visit) -> str:
    """Why a response that is no redirect is less than a success. Empty if it is one."""
    response = visit.response
    if not (visit.comparison.is_revisit or 200 <= response.status < 300):
        return reasons.http_error(response.status)
    if response.truncated:
        return reasons.truncated(response.truncated)
    if visit.reading.limit_reached:
        return reasons.read_in_part(visit.reading.limit_reached)
    return ""


def _history_after(visit: Visit, when: float, kept: Kept) -> History:
    comparison = visit.comparison
    if comparison.is_revisit:
        return visit.earlier.confirmed(when, visit.response)
    history = visit.earlier.captured(
        when,
        visit.response,
        comparison.content_digest,
        comparison.counted_change,
        visit.reading.is_page,
        visit.record.depth,
        kept.body,
        kept.run,
    )
    return history._replace(gist=comparison.gist) if comparison.gist else history
