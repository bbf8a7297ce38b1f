"""The robots cache: each origin's robots.txt, fetched as politely as any page and kept for a day.

As RFC 9309 has it, a 4xx allows all, and a server error or no answer allows nothing. The origin's
URLs wait while we try again. If the file never comes, its earlier rules hold. With none, the URLs
fail with that reason, unless the host is only away (see `frontier.health`).

The files are stored in their hosts' partitions, and so move with them. The parsed rules of recent
origins are kept in memory. Throughout, `key` is that of any URL of the origin.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from swarm.agent.frontier.health import Purpose
from swarm.agent.frontier.queue import MAX_HOSTS, HostLease
from swarm.agent.model import reasons
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import RobotsFile
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.gate import Gate
from swarm.agent.visit.request import Request
from swarm.archive.warc.writer import CaptureDetails
from swarm.lru import LruCache
from swarm.web.extract.links import extract
from swarm.web.extract.robots import ALLOW_ALL, MAX_ROBOTS_BYTES, Robots, product_token
from swarm.web.http.failures import Trouble, trouble_in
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
        recorder: Recorder,
    ) -> None:
        self._token = product_token(shared.settings.user_agent)
        self._clock = clock
        self._shared = shared
        self._crawldb = crawldb
        self._gate = gate
        self._recorder = recorder
        self._parsed = LruCache[str, _ParsedRules](
            MAX_CACHED_ORIGINS, max_weight=MAX_CACHED_BYTES, weigh=lambda each: each.rules.size
        )
        self._in_progress = LruCache[str, _Progress](MAX_CACHED_ORIGINS)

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
        result = await self._send(lease, progress)
        if isinstance(result, Failure):
            if result.reason == Reason.PRIVATE_ADDRESS and not progress.redirects:
                return result  # This is not stored, since it is a rule of ours and may change.
            self._handle_failure(lease, origin, progress, result)
        elif result is not None:
            try:
                await self._handle_response(lease, origin, progress, result)
            finally:
                result.body.close()
        rules = self.get(lease.key, origin)
        if rules is None:
            self._in_progress[origin] = progress
        return rules

    async def _send(self, lease: HostLease, progress: _Progress) -> Response | Failure | None:
        _, name, _ = split(progress.url)
        if self._shared.is_blocked(name):  # A redirect may lead to a host that is blocked.
            return Failure(progress.url, Reason.BLOCKED)
        request = Request(progress.url)
        return await self._gate.send(lease, request, progress.attempts, purpose=Purpose.ROBOTS)

    def _is_tried_again(
        self, lease: HostLease, origin: str, progress: _Progress, most_attempts: int
    ) -> bool:
        """Counts a failed attempt. A host that is away gets any number, if we have no rules."""
        if lease.host.health.is_at_fault:
            earlier = self._crawldb.robots_file(lease.key, origin)
            if not (earlier and earlier.has_answered):
                return True
        progress.attempts += 1
        return progress.attempts < most_attempts

    def _handle_failure(
        self, lease: HostLease, origin: str, progress: _Progress, failure: Failure
    ) -> None:
        may_pass = failure.transient or failure.reason == Reason.DNS
        most_attempts = SILENT_ATTEMPTS if failure.transient else 1
        if not (may_pass and self._is_tried_again(lease, origin, progress, most_attempts)):
            self._store(lease, origin, progress.url, reason=failure.reason, detail=failure.detail)

    async def _handle_response(
        self, lease: HostLease, origin: str, progress: _Progress, response: Response
    ) -> None:
        fault = _fault_in(response)
        if fault and self._is_tried_again(lease, origin, progress, BUSY_ATTEMPTS):
            return
        draft = await self._recorder.prepare(response, CaptureDetails("robots"))
        self._recorder.keep(draft, depth=0, is_page=False)
        if fault:
            self._store(lease, origin, progress.url, reason=Reason.ROBOTS_UNAVAILABLE, detail=fault)
        elif 200 <= response.status < 300:
            self._store(lease, origin, progress.url, body=response.content(MAX_ROBOTS_BYTES + 1))
        elif progress.redirects < MAX_REDIRECTS and (target := next(iter(extract(response)), None)):
            progress.url = target
            progress.redirects += 1
        else:
            self._store(lease, origin, progress.url)  # There is no file, so all is allowed.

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

    def _lifetime(self, has_answered: bool) -> float:
        # Under a delay of hours, rules must still outlast the gap that follows their fetching.
        seconds = RULES_SECONDS if has_answered else FAILURE_SECONDS
        return max(seconds, 10 * self._shared.settings.delay)


def _fault_in(response: Response) -> str:
    """Why a response tells us nothing of the origin's rules. Empty if it does tell us."""
    if response.status >= 500 or trouble_in(response) is Trouble.BUSY:
        return reasons.http_error(response.status)
    # A body that is cut beyond the part that we read anyway is as good as a whole one.
    is_cut_short = response.truncated and len(response.body) <= MAX_ROBOTS_BYTES
    if 200 <= response.status < 300 and is_cut_short:
        return reasons.truncated(response.truncated or "")
    return ""
