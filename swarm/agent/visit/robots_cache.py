"""The robots cache: each origin's robots.txt, fetched as politely as any page and kept for a day.

As RFC 9309 has it, a 4xx allows all, and a server error or no answer allows nothing. The origin's
URLs wait while we try again. If the file never comes, its earlier rules hold. With none, the URLs
fail with that reason, unless the host is only away (see `frontier.health`).

A redirect to another host is followed by a side request, which keeps that host's delay.

The files are stored in their hosts' partitions, and so move with them. The parsed rules of recent
origins are kept in memory. Throughout, `key` is that of any URL of the origin.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from swarm.agent.frontier.health import Purpose
from swarm.agent.frontier.queue import MAX_HOSTS, HostLease
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import RobotsFile
from swarm.agent.model.sites import site_of
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.gate import Gate
from swarm.agent.visit.gate.side_fetcher import answer_in
from swarm.agent.visit.gate.side_requests import SideRequests
from swarm.archive.warc.writer import CaptureDetails
from swarm.exchange.messages import SideAnswer
from swarm.lru import LruCache
from swarm.web.extract.robots import ALLOW_ALL, Robots, product_token
from swarm.web.http.request import Request
from swarm.web.http.response import Failure, Response
from swarm.web.urls import split

# RFC 9309 asks that rules be kept no longer than a day, and that five redirects be followed.
RULES_SECONDS = 86_400
MAX_REDIRECTS = 5
# After this, an origin whose robots.txt could not be had is asked again.
FAILURE_SECONDS = 600
# With the back-off between them, half a minute for a server error, and 3 s for a closed port.
BUSY_ATTEMPTS = 6
SILENT_ATTEMPTS = 3
# Room for an http and an https origin of each host in the frontier, unless their rules are large.
MAX_CACHED_ORIGINS = 2 * MAX_HOSTS
MAX_CACHED_BYTES = 2**25


class _ParsedRules(NamedTuple):
    """An origin's rules in memory, with the expiry and the round of the file that they are from."""

    rules: Robots
    expires: float
    round: int


@dataclass(slots=True)
class _Progress:
    """How far the fetch of one robots.txt has got. Each request of it takes a host lease."""

    url: str  # What to ask for next.
    redirects: int = 0
    attempts: int = 0


class RobotsCache:
    """The robots.txt rules by origin. Where `get` has none, call `fetch` until it has."""

    def __init__(
        self,
        clock: Callable[[], float],
        shared: SharedState,
        crawldb: CrawlDb,
        gate: Gate,
        side_requests: SideRequests,
        recorder: Recorder,
    ) -> None:
        self._token = product_token(shared.settings.user_agent)
        self._clock = clock
        self._shared = shared
        self._crawldb = crawldb
        self._gate = gate
        self._side_requests = side_requests
        self._recorder = recorder
        self._parsed = LruCache[str, _ParsedRules](
            MAX_CACHED_ORIGINS, max_weight=MAX_CACHED_BYTES, weigh=lambda each: each.rules.size
        )
        self._in_progress = LruCache[str, _Progress](MAX_CACHED_ORIGINS)
        shared.changed.subscribe(self._follow_user_agent)

    def get(self, key: bytes, origin: str) -> Robots | Failure | None:
        """The origin's rules, or why there are none to be had, or None if they must be fetched."""
        now = self._clock()
        parsed = self._parsed.get(origin)
        if parsed is not None and parsed.expires > now and parsed.round >= self._crawldb.recrawl:
            return parsed.rules
        file = self._crawldb.robots_file(key, origin)
        if file is None or not file.is_current(now, self._crawldb.round, self._crawldb.recrawl):
            return None
        if file.expires > now + 2 * self._lifetime(file.has_answered):
            return None  # It was stored while the clock was ahead.
        if not file.has_answered:
            return Failure(file.url, file.reason, file.detail)
        rules = Robots.parse(file.body, self._token, file.url) if file.body else ALLOW_ALL
        self._parsed[origin] = _ParsedRules(rules, file.expires, file.round)
        return rules

    async def fetch(self, lease: HostLease, origin: str) -> Robots | Failure | None:
        """Makes the next request that the origin's rules need. None if there must be another."""
        progress = self._in_progress.pop(origin) or _Progress(origin + "/robots.txt")
        answer = await self._ask(lease, origin, progress)
        if answer and answer.reason == Reason.PRIVATE_ADDRESS and not progress.redirects:
            # This is not stored, since it is a rule of ours and may change.
            return Failure(answer.url, answer.reason, answer.detail)
        if answer:
            self._take(lease, origin, progress, answer)
        rules = self.get(lease.key, origin)
        if rules is None:
            self._in_progress[origin] = progress
        return rules

    async def _ask(self, lease: HostLease, origin: str, progress: _Progress) -> SideAnswer | None:
        """The answer for the next URL. None if the host must wait, or is to try that again."""
        url = progress.url
        _, name, _ = split(origin + "/")
        _, target_name, path = split(url)
        if target_name != name:
            is_own_site = site_of(target_name) == site_of(name) and path == "/robots.txt"
            answer = self._gate.ask_elsewhere(lease, name, url, progress.attempts, is_own_site)
            return (
                None if answer and self._is_tried_again(lease, origin, progress, answer) else answer
            )
        # Another site's redirect may have led here already.
        if not progress.redirects and (known := self._side_requests.known(url)):
            return known
        result = await self._gate.send(
            lease, Request(url), progress.attempts, purpose=Purpose.ROBOTS
        )
        if result is None:
            return None
        try:
            answer = answer_in(result, is_away=lease.host.health.is_at_fault)
            self._side_requests.settle(answer)
            if self._is_tried_again(lease, origin, progress, answer):
                return None
            if isinstance(result, Response):
                draft = await self._recorder.prepare(result, CaptureDetails("robots"))
                self._recorder.keep(draft, depth=0, is_page=False)
            return answer
        finally:
            if isinstance(result, Response):
                result.body.close()

    def _is_tried_again(
        self, lease: HostLease, origin: str, progress: _Progress, answer: SideAnswer
    ) -> bool:
        """Counts a failed attempt. A host that is away gets any number, if we have no rules."""
        if not answer.reason or (answer.is_final and answer.reason != Reason.DNS):
            return False
        if lease.host.health.is_at_fault:
            earlier = self._crawldb.robots_file(lease.key, origin)
            if not (earlier and earlier.has_answered):
                return True
        progress.attempts += 1
        most = BUSY_ATTEMPTS if answer.reason == Reason.ROBOTS_UNAVAILABLE else SILENT_ATTEMPTS
        return not answer.is_final and progress.attempts < most

    def _take(self, lease: HostLease, origin: str, progress: _Progress, answer: SideAnswer) -> None:
        if answer.reason:
            is_excluded = answer.reason == Reason.OUT_OF_SCOPE
            reason = Reason.ROBOTS_UNAVAILABLE if is_excluded else answer.reason
            self._store(lease, origin, progress.url, reason=reason, detail=answer.detail)
        elif answer.target and progress.redirects < MAX_REDIRECTS:
            progress.url = answer.target
            progress.redirects += 1
        else:  # With no file, the body is empty and all is allowed.
            self._store(lease, origin, progress.url, body=answer.body)

    def _store(
        self,
        lease: HostLease,
        origin: str,
        url: str,
        *,
        body: bytes = b"",
        reason: str = "",
        detail: str = "",
    ) -> None:
        expires = self._clock() + self._lifetime(has_answered=not reason)
        file = RobotsFile(expires, self._crawldb.round, url, body, reason, detail)
        earlier = self._crawldb.robots_file(lease.key, origin)
        self._crawldb.put_robots_file(lease.key, origin, file.falling_back_on(earlier))

    def _follow_user_agent(self) -> None:
        token = product_token(self._shared.settings.user_agent)
        if token != self._token:
            self._token = token
            self._parsed.clear()

    def _lifetime(self, has_answered: bool) -> float:
        # Under a delay of hours, rules must still outlast the gap that follows their fetching.
        seconds = RULES_SECONDS if has_answered else FAILURE_SECONDS
        return max(seconds, 10 * self._shared.settings.delay)
