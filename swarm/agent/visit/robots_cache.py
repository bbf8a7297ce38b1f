"""Each origin's robots.txt: fetched as politely as any page, and kept on disk for a day.

As RFC 9309 has it, a 4xx allows all, and a server error or no answer allows nothing. The origin's
URLs wait while we try again, and fail with that reason if it never comes, unless we have its
earlier rules.
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from xxhash import xxh3_128_digest

from swarm.agent.frontier.queue import MAX_HOSTS, HostLease
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.gate import PRIVATE, Requests
from swarm.codec import pack, unpack
from swarm.web.extract.links import extract
from swarm.web.extract.robots import ALLOW_ALL, MAX_ROBOTS_BYTES, Robots, product_token
from swarm.web.http.response import Failure, Response
from swarm.web.urls import split

RULES_SECONDS = 86_400
FAILURE_SECONDS = 600
MAX_REDIRECTS = 5
# With the back-off between them, half a minute for a busy server, and 3 s for a closed port.
BUSY_ATTEMPTS = 6
SILENT_ATTEMPTS = 3
MAX_CACHED_BYTES = 2**25


class _Stored(NamedTuple):
    expires: float
    round: int  # No rules outlast a recrawl, and no failure an order to retry.
    url: str
    body: bytes
    reason: str
    detail: str


@dataclass(slots=True)
class _FileRequest:
    url: str
    redirects: int = 0
    attempts: int = 0


class RobotsCache:
    def __init__(
        self,
        clock: Callable[[], float],
        store: Store,
        shared: SharedState,
        crawldb: CrawlDb,
        requests: Requests,
        recorder: Recorder,
    ) -> None:
        self.token = product_token(shared.settings.user_agent)
        self._clock, self._table, self._crawldb = clock, store.robots, crawldb
        self._shared, self._requests, self._recorder = shared, requests, recorder
        self._parsed: OrderedDict[str, tuple[float, Robots, int]] = OrderedDict()
        self._parsed_bytes = 0
        self._errands: dict[str, _FileRequest] = {}

    def known(self, origin: str) -> Robots | Failure | None:
        cached = self._parsed.get(origin)
        if cached is not None and cached[0] > self._clock() and cached[2] >= self._crawldb.recrawl:
            self._parsed.move_to_end(origin)
            return cached[1]
        stored = self._stored(origin)
        if (
            stored is None
            or stored.expires <= self._clock()
            or stored.round < self._crawldb.recrawl
        ):
            return None
        if stored.reason:
            current = stored.round == self._crawldb.round
            return Failure(stored.url, stored.reason, stored.detail) if current else None
        rules = Robots.parse(stored.body, self.token, stored.url) if stored.body else ALLOW_ALL
        self._parsed_bytes += rules.size - (cached[1].size if cached else 0)
        self._parsed[origin] = stored.expires, rules, stored.round
        while len(self._parsed) > 2 * MAX_HOSTS or self._parsed_bytes > MAX_CACHED_BYTES:
            self._parsed_bytes -= self._parsed.popitem(last=False)[1][1].size
        return rules

    async def fetch(self, lease: HostLease, origin: str) -> Robots | Failure | None:
        """Makes the next request that this origin's rules need. None if there must be another."""
        errand = self._errands.pop(origin, None) or _FileRequest(origin + "/robots.txt")
        result: Response | Failure | None = Failure(errand.url, "blocked")
        if not self._shared.is_blocked(split(errand.url)[1]):
            result = await self._requests.request(lease, errand.url, errand.attempts, robots=True)
        if isinstance(result, Failure):
            if result.reason == PRIVATE and not errand.redirects:
                return result  # A rule of ours, which may change.
            if not (result.transient and self._again(errand, SILENT_ATTEMPTS)):
                self._keep(origin, errand.url, b"", result.reason, result.detail)
        elif result is not None:
            try:
                await self._read(origin, errand, result)
            finally:
                result.body.close()
        known = self.known(origin)
        if known is None:
            if len(self._errands) > 2 * MAX_HOSTS:
                del self._errands[next(iter(self._errands))]
            self._errands[origin] = errand
        return known

    async def _read(self, origin: str, errand: _FileRequest, response: Response) -> None:
        status = response.status
        cut = 200 <= status < 300 and response.truncated and len(response.body) <= MAX_ROBOTS_BYTES
        unwell = status >= 500 or status == 429 or cut
        if unwell and self._again(errand, BUSY_ATTEMPTS):
            return
        self._recorder.keep(await self._recorder.prepare(response), depth=0, page=False)
        if unwell:
            detail = f"truncated: {response.truncated}" if cut else f"HTTP {status}"
            self._keep(origin, errand.url, b"", "robots.txt unavailable", detail)
        elif 200 <= status < 300:
            self._keep(origin, errand.url, response.content(MAX_ROBOTS_BYTES + 1))
        elif errand.redirects < MAX_REDIRECTS and (target := next(iter(extract(response)), None)):
            errand.url, errand.redirects = target, errand.redirects + 1
        else:
            self._keep(origin, errand.url, b"")

    def _again(self, errand: _FileRequest, most: int) -> bool:
        errand.attempts += 1
        return errand.attempts < most

    def _keep(self, origin: str, url: str, body: bytes, reason: str = "", detail: str = "") -> None:
        seconds = FAILURE_SECONDS if reason else RULES_SECONDS
        # Under a delay of hours, rules must still outlast the gap that follows their fetching.
        expires = self._clock() + max(seconds, 10 * self._shared.settings.delay)
        stored = _Stored(expires, self._crawldb.round, url, body, reason, detail)
        if reason and (earlier := self._stored(origin)) and not earlier.reason:
            stored = earlier._replace(expires=expires, round=stored.round)
        self._table.put(xxh3_128_digest(origin.encode()), pack(stored))

    def _stored(self, origin: str) -> _Stored | None:
        value = self._table.get(xxh3_128_digest(origin.encode()))
        return unpack(_Stored, value) if value else None
