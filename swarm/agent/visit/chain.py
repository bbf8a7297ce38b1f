"""The steps of a visit, in order: what Heritrix calls a processor chain.

A visit that passes every step is archived and marked as done. Any other ends at the first step that
does not answer `PROCEED`, and that answer is written to the URL's record.

A visit runs under a *host lease*, the right to make one request to a host now. The other answers
are to wait, to retry, to give up, and to *park* the URL, which holds it until a rule changes.
"""

import logging
from collections.abc import Awaitable, Callable

import trio

from swarm.agent.frontier.domain_budget import DomainBudget
from swarm.agent.frontier.queue import HostLease
from swarm.agent.model.history import UNCHANGED, History, history_in
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import (
    AWAITS_RENDERING,
    CAPTURED,
    GUESSED,
    REQUESTED,
    REQUISITE,
    Record,
    Role,
    distance,
)
from swarm.agent.output.feed import Feed
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.visit.canary import Canary
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.changes import Gists
from swarm.agent.visit.extract import Reader
from swarm.agent.visit.gate import Gate
from swarm.agent.visit.gate.acceptance import Acceptance
from swarm.agent.visit.gate.login import Login
from swarm.agent.visit.gate.side_fetcher import SideFetcher
from swarm.agent.visit.outcome import Outcomes
from swarm.agent.visit.pinning import Pinning
from swarm.agent.visit.preconditions import Preconditions
from swarm.agent.visit.visit import (
    PROCEED,
    RETRY,
    WAIT,
    Action,
    Answer,
    Comparison,
    JoinCohort,
    Reading,
    Visit,
    give_up,
    park,
)
from swarm.archive.warc.writer import CaptureDetails
from swarm.exchange.keyring import Keyring, WrongKey
from swarm.web.domains import domain_of
from swarm.web.http.failures import Trouble, trouble_in
from swarm.web.http.request import with_content_length
from swarm.web.http.response import Failure
from swarm.web.http.spool import NoRoom
from swarm.web.urls import duplicate_key, normalise, split

log = logging.getLogger(__name__)

# How soon a host asks again when its domain's last pages are reserved by other hosts.
RESERVED_SECONDS = 0.1
# After a body that the disk cannot take, the host waits this long for room to be made.
NO_ROOM_SECONDS = 30.0
# A host whose first visit was cancelled as too slow waits this long, so that untried hosts go next.
PUT_OFF_SECONDS = 30.0

_ROLE_NAMES = [role.name.lower() for role in Role]

Step = Callable[[Visit], Awaitable[Answer]]


class VisitChain:
    """The list of a visit's steps, and the loop that takes a visit through them."""

    def __init__(
        self,
        *,
        crawldb: CrawlDb,
        preconditions: Preconditions,
        pinning: Pinning,
        domain_budget: DomainBudget,
        gate: Gate,
        side_fetcher: SideFetcher,
        login: Login,
        acceptance: Acceptance,
        canary: Canary,
        reader: Reader,
        recorder: Recorder,
        gists: Gists,
        outcomes: Outcomes,
        feed: Feed,
        keyring: Keyring,
        judge_rendering: Step,
    ) -> None:
        self._keyring = keyring
        self._crawldb = crawldb
        self._preconditions = preconditions
        self._domain_budget = domain_budget
        self._gate = gate
        self._side_fetcher = side_fetcher
        self._login = login
        self._reader = reader
        self._recorder = recorder
        self._gists = gists
        self._outcomes = outcomes
        self._feed = feed
        # A route, such as `#/about`, is held to the rules of any page, and needs no request.
        self._route_steps: tuple[Step, ...] = (
            preconditions.check_rules,
            preconditions.check_snooze,
            preconditions.check_robots,
            self._reserve_page,
        )
        self._steps: tuple[Step, ...] = (
            preconditions.check_rules,
            self._check_cross_site,
            preconditions.check_snooze,
            pinning.pin_domain,
            preconditions.check_robots,
            canary.send_if_due,
            login.log_in_if_needed,
            self._reserve_page,
            self._fetch,
            login.check_session,
            acceptance.check,
            self._join_cohort,
            self._compare,
            self._extract_links,
            judge_rendering,
        )

    async def run(self, lease: HostLease, join_cohort: JoinCohort) -> Record | None:
        """Visits the lease's URL. Returns its done record if the visit made a capture."""
        # A side request is no URL of the queue: it serves a login, or a visit to another host.
        if lease.side_url:
            is_login = self._login.is_next(lease.side_url)
            await (self._login.advance if is_login else self._side_fetcher.run)(lease)
            return None
        record = self._refresh_record(lease)
        if record is None:
            return None
        visit = Visit(lease, record, join_cohort)
        try:
            for step in self._route_steps if visit.request.route else self._steps:
                answer = await step(visit)
                if answer is not PROCEED:
                    self._outcomes.write_answer(visit, answer)
                    return None
            return self._count_route(visit) if visit.request.route else await self._archive(visit)
        except NoRoom as error:
            log.warning("The disk has no room for %s (%s).", record.url, error.strerror)
            # The first time, the host's other URLs may well be smaller, and go on at once.
            is_tried_again = visit.has_attempts_left
            seconds = NO_ROOM_SECONDS if record.attempts and is_tried_again else 0.0
            self._gate.hold_back(lease, visit.host_name, seconds)
            self._outcomes.write_answer(visit, RETRY if is_tried_again else park(Reason.NO_ROOM))
            return None
        finally:
            visit.close()
            if visit.has_reservation:
                self._domain_budget.release(visit.key)

    def put_off(self, lease: HostLease) -> None:
        """Sends a host to the slow lane, after the dispatcher has cancelled its first visit."""
        lease.host.note_slow()
        record = self._crawldb.get(lease.key)
        if url := (record.url if record else lease.side_url):
            self._gate.hold_back(lease, split(url)[1], PUT_OFF_SECONDS)

    def _refresh_record(self, lease: HostLease) -> Record | None:
        """Brings the lease's record up to date. Returns it if it is still to be fetched now."""
        crawldb = self._crawldb
        if crawldb.review(lease.key):
            return None
        record = crawldb.get(lease.key)
        if record is None or record.queue_rank != lease.rank:
            return None
        # We may have captured the URL, given its partition away, and since got it back.
        own = crawldb.own_capture(lease.key)
        if own and own.state == CAPTURED and own.round >= record.round:
            crawldb.merge(lease.key, own)
            return None
        # A redirect may have asked for another spelling of the URL, such as with a new session id.
        spelling = record.detail and normalise(record.detail)
        if spelling and duplicate_key(spelling) == duplicate_key(record.url):
            return record._replace(url=spelling)
        return record

    async def _reserve_page(self, visit: Visit) -> Answer:
        """Reserves one page of the domain's budget, so that parallel visits cannot overspend it."""
        if visit.record.role == REQUISITE or self._domain_budget.has_paid(visit.record):
            return PROCEED
        visit.has_reservation = self._domain_budget.reserve(visit.key)
        if visit.has_reservation:
            return PROCEED
        visit.host.wait_until(trio.current_time() + RESERVED_SECONDS)
        return WAIT

    async def _check_cross_site(self, visit: Visit) -> Answer:
        """Parks a script's POST from another domain, if it could carry the user's session.

        The check is made here because only the agent that owns a host knows of its sessions.
        """
        if visit.is_scripts and self._gate.fetcher.may_have_session(visit.host_name):
            _, source_host, _ = split(visit.record.source)
            if domain_of(source_host) != domain_of(visit.host_name):
                return park(Reason.CROSS_SITE)
        return PROCEED

    async def _fetch(self, visit: Visit) -> Answer:
        try:
            visit.sent = visit.request.decrypted(self._keyring.decrypt)
        except WrongKey as error:
            return Answer(Action.FAIL, Reason.WRONG_KEY, str(error))
        visit.cookie_version = self._gate.fetcher.cookie_version(visit.request.url)
        visit.earlier = self._usable_history(visit.record)
        result = await self._gate.send(
            visit.lease,
            visit.sent,
            visit.record.attempts,
            (*visit.earlier.conditions, *visit.referer),
            keeps_preferences=visit.keeps_preferences,
            is_scripts=visit.is_scripts,
        )
        if result is None:
            return WAIT
        if not isinstance(result, Failure):
            visit.receive(result)
        if self._is_worth_retrying(visit, trouble_in(result)):
            return RETRY
        # An error response that is not tried again is archived like any other.
        return give_up(result) if isinstance(result, Failure) else PROCEED

    async def _join_cohort(self, visit: Visit) -> Answer:
        """Lets the host go on, unless this response, like a redirect, may bear on its next one."""
        response = visit.response
        is_plain = response.status in (200, 304) and not response.truncated
        if is_plain and not (response.body.on_disk or self._preconditions.depend_on(visit)):
            await visit.join_cohort(visit.lease, len(response.body))
        return PROCEED

    async def _compare(self, visit: Visit) -> Answer:
        """Compares the response with the URL's last capture: by its bytes, and then by its text."""
        response = visit.response
        digest = await self._recorder.content_digest(response)
        change = visit.earlier.change_in(response, digest)
        is_whole = response.status in (200, 304) and not response.truncated
        is_revisit = change == UNCHANGED and is_whole and bool(visit.earlier.agent)
        by_byte = Comparison(change, digest, is_revisit)
        visit.comparison = await self._gists.refine(by_byte, response, visit.earlier)
        return PROCEED

    async def _extract_links(self, visit: Visit) -> Answer:
        if visit.comparison.is_revisit:
            # An unchanged body has the links that it had, and they are all known.
            visit.reading = Reading(is_page=visit.earlier.page)
            if visit.record.depth < visit.earlier.depth:
                # They were queued at the old, greater depth. `read_at` records that, so that they
                # can be extracted again if `--max-depth` comes to matter.
                read_at = distance(visit.record._replace(depth=visit.earlier.depth))
                visit.record = visit.record._replace(read_at=read_at)
        else:
            visit.reading = await self._reader.read(visit.record, visit.response, visit.key)
        return PROCEED

    async def _archive(self, visit: Visit) -> Record:
        """Writes the capture and the done record, and charges the domain's budget."""
        role = _ROLE_NAMES[visit.record.role]
        rendition = visit.reading.rendition
        body = visit.sent.archived_body
        if body != visit.sent.body:
            visit.response.request_head = with_content_length(
                visit.response.request_head, len(body)
            )
        details = CaptureDetails(role, visit.record.source, body, rendition)
        details = details._replace(expects_rendering=True) if visit.rendering else details
        is_requested = bool(visit.record.flags & REQUESTED)
        if is_requested or visit.record.request:
            is_variant = bool(visit.record.request)
            details = details._replace(is_requested=is_requested, is_variant=is_variant)
        draft = await self._recorder.prepare(
            visit.response, details, visit.earlier, visit.comparison
        )
        # There is no `await` from here on, so that one commit has the capture and its done record.
        reading = visit.reading
        is_held = visit.rendering in AWAITS_RENDERING
        kept = self._recorder.keep(
            draft, visit.record.depth, reading.is_page, visit.record, is_held
        )
        done = self._outcomes.write_capture(visit, draft, kept)
        budget = self._domain_budget
        if not budget.has_paid(visit.record):
            budget.charge(
                visit.host, visit.key, reading.is_page, done.size, reading.is_near_duplicate
            )
        return done

    def _count_route(self, visit: Visit) -> Record:
        """Marks a route as done. It counts as a page of no bytes, since nothing was fetched."""
        if not self._domain_budget.has_paid(visit.record):
            self._domain_budget.charge(visit.host, visit.key, True, 0, is_near_duplicate=False)
        return self._outcomes.write_route(visit)

    def _usable_history(self, record: Record) -> History:
        """The URL's history. Its last capture is left out if no revisit record may refer to it."""
        history = history_in(record.history)
        if history.agent and (
            # A revisit record names only a URL, and a condition means something else on a POST.
            record.request
            or not self._crawldb.may_refer_to(history.place)
            or not self._feed.can_deliver(history.place)
            # The page has come nearer to a seed, and its links must be read again to follow it.
            or (record.depth < history.depth and self._crawldb.order.max_depth is not None)
        ):
            return history.without_capture()
        return history

    def _is_worth_retrying(self, visit: Visit, trouble: Trouble | None) -> bool:
        if visit.record.flags & GUESSED and trouble is Trouble.PAGE:
            return False  # Some sites answer 500 to whatever they do not have.
        # While the host is at fault, an attempt only puts the URL behind the host's others.
        if visit.host.health.is_at_fault:
            return True
        return trouble is not None and visit.has_attempts_left
