"""Measures what this agent is doing: its rates, its busiest and stalled hosts, and its traffic.

On the hot path a request only adds to a few counters. The rest is worked out once a sample.
"""

import heapq
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

import trio

from swarm.agent.admin.report import (
    MAX_HOSTS_TOLD,
    MAX_ROUTES_TOLD,
    Activity,
    BusyHost,
    Rates,
    Route,
    StalledHost,
)
from swarm.agent.cluster.crossover import CrossOver
from swarm.agent.frontier.health import reason_of
from swarm.agent.frontier.queue import Frontier, HostLease
from swarm.agent.model.records import GUESSED, Record
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import QueueIndex
from swarm.exchange.modes import Mode
from swarm.web.http.failures import Trouble, trouble_in
from swarm.web.http.response import Failure, Response
from swarm.web.urls import split

# Rates are averaged over a window of this many samples, each of this length.
SAMPLE_SECONDS = 2.0
SAMPLES = 5
# A host is stalled when an answer, or a wait beyond its delay, takes this long.
STALL_SECONDS = 10.0
# Past this many hosts, the half with the fewest requests are forgotten, to bound memory.
MAX_COUNTED_HOSTS = 4000
# The counts of this many hosts outlast a restart.
_SAVED_HOSTS = 50


@dataclass(slots=True)
class _Sample:
    """The counts of one period of about `SAMPLE_SECONDS`."""

    since: float
    bytes_sent: dict[str, int]  # The totals sent to each peer when the sample began.
    requests: Counter[str] = field(default_factory=Counter)  # By host.
    pages: int = 0
    bytes: int = 0
    errors: int = 0


class _Stall(NamedTuple):
    """A stalled host, before its name is looked up. The longest wait sorts last."""

    retry_seconds: float
    host_id: bytes
    reason: str


class Metrics:
    """The meter of one agent. It works out `activity` from a sliding window of samples."""

    def __init__(
        self,
        store: Store,
        shared: SharedState,
        crawldb: CrawlDb,
        frontier: Frontier,
        crossover: CrossOver,
    ) -> None:
        self.activity = Activity()
        self._local = store.local
        self._queue = QueueIndex(store)
        self._shared = shared
        self._crawldb = crawldb
        self._frontier = frontier
        self._crossover = crossover
        # The requests to each host over the whole crawl.
        self._totals = Counter(store.local.load(b"busiest", dict[str, int], {}))
        self._failures: dict[bytes, str] = {}  # By host id, what went wrong with the last request.
        self._leased_at: dict[bytes, float] = {}  # By URL key, when we first saw it under way.
        now = trio.current_time()
        self._last_request_at = now
        self._samples = deque([_Sample(now, self._bytes_sent())], maxlen=SAMPLES)
        self.measure(now)

    def requested(self, lease: HostLease, name: str, result: Response | Failure) -> None:
        """Counts a request to the host called `name`, as it ends."""
        self._last_request_at = trio.current_time()
        sample = self._samples[-1]
        sample.requests[name] += 1
        self._totals[name] += 1
        if isinstance(result, Failure) or result.status >= 400:
            trouble = trouble_in(result)
            answered = isinstance(result, Response) and not trouble
            if not (answered and self._was_guess(lease, result.url)):
                sample.errors += 1
            if trouble not in (None, Trouble.PAGE):
                self._failures[lease.host.host_id] = reason_of(result)
                return
        self._failures.pop(lease.host.host_id, None)

    def captured(self, record: Record) -> None:
        sample = self._samples[-1]
        if record.page:
            sample.pages += 1
        sample.bytes += record.size

    def step(self, now: float) -> None:
        if now >= self._samples[-1].since + SAMPLE_SECONDS:
            self.measure(now)
            self._samples.append(_Sample(now, self._bytes_sent()))

    def save(self) -> None:
        self._local.save(b"busiest", dict(self._totals.most_common(_SAVED_HOSTS)))

    def measure(self, now: float) -> None:
        """Brings `activity` up to date."""
        samples = self._samples
        seconds = max(now - samples[0].since, SAMPLE_SECONDS)
        recent: Counter[str] = Counter()
        for sample in samples:
            recent.update(sample.requests)
        self._prune(now)
        stalls = self._stalls(now)
        self.activity = Activity(
            rates=Rates(
                requests=recent.total() / seconds,
                pages=sum(sample.pages for sample in samples) / seconds,
                bytes=sum(sample.bytes for sample in samples) / seconds,
                errors=sum(sample.errors for sample in samples) / seconds,
            ),
            quiet_seconds=now - self._last_request_at,
            busiest=self._busiest(recent, seconds),
            stalled=tuple(
                StalledHost(name, stall.reason, stall.retry_seconds)
                for stall in heapq.nlargest(MAX_HOSTS_TOLD, stalls)
                if (name := self._host_name(stall.host_id))
            ),
            hosts=len(self._frontier.hosts),
            stalled_hosts=len(stalls),
            retrieval_seconds=self._crossover.retrieval.seconds(),
            routes=self._routes(seconds),
        )

    def _was_guess(self, lease: HostLease, url: str) -> bool:
        """Whether nobody linked to the URL. Many a sound host has no robots.txt and no sitemap."""
        record = self._crawldb.get(lease.key)
        return url.endswith("/robots.txt") or bool(record and record.flags & GUESSED)

    def _prune(self, now: float) -> None:
        """Forgets the hosts and requests that no longer matter, and notes new requests."""
        if len(self._totals) > MAX_COUNTED_HOSTS:
            self._totals = Counter(dict(self._totals.most_common(MAX_COUNTED_HOSTS // 2)))
        hosts = self._frontier.hosts
        self._failures = {each: why for each, why in self._failures.items() if each in hosts}
        self._leased_at = {key: self._leased_at.get(key, now) for key in self._frontier.leases}

    def _busiest(self, recent: Counter[str], seconds: float) -> tuple[BusyHost, ...]:
        """The hosts with the most recent requests, made up with those of the whole crawl."""
        ranked = recent.most_common(MAX_HOSTS_TOLD) + self._totals.most_common(MAX_HOSTS_TOLD)
        names = list(dict.fromkeys(name for name, _ in ranked))
        return tuple(
            BusyHost(name, max(self._totals[name], recent[name]), recent[name] / seconds)
            for name in names[:MAX_HOSTS_TOLD]
        )

    def _stalls(self, now: float) -> list[_Stall]:
        hosts, leases = self._frontier.hosts, self._frontier.leases
        late = now + self._shared.settings.delay + STALL_SECONDS
        reasons = {
            host_id: "Crawl-delay" if now + host.crawl_delay >= host.ready_at else "a long wait"
            for host_id, host in hosts.items()
            if host.ready_at > late
        }
        for key, since in self._leased_at.items():
            if now - since >= STALL_SECONDS:
                reasons[leases[key].host.host_id] = "a slow answer"
        return [
            _Stall(max(0.0, hosts[host_id].ready_at - now), host_id, reason)
            for host_id, reason in (reasons | self._failures).items()
            if any(self._queue.url_keys(host_id))  # A host with no queued URL holds nothing up.
        ]

    def _host_name(self, host_id: bytes) -> str:
        """A host id is a hash, so the name is read from one of the host's queued URLs."""
        for key in self._queue.url_keys(host_id):
            if record := self._crawldb.get(key):
                return split(record.url)[1]
        return ""

    def _bytes_sent(self) -> dict[str, int]:
        peers = (name for name in self._shared.view.expected if name != self._shared.me)
        return {peer: self._crawldb.work.bytes_to[peer] for peer in peers}

    def _routes(self, seconds: float) -> tuple[Route, ...]:
        sent_before = self._samples[0].bytes_sent
        routes = []
        for peer, sent in self._bytes_sent().items():
            cost = self._crossover.costs.get(peer)
            route = Route(
                peer=peer,
                crossing=cost is not None and cost.mode == Mode.CROSSOVER,
                exchange_ms=round(1000 * cost.exchange_seconds) if cost else 0,
                links=self._crawldb.work.links_to[peer],
                bytes=sent,
                bytes_a_second=round((sent - sent_before.get(peer, 0)) / seconds),
            )
            routes.append(route)
        return tuple(heapq.nlargest(MAX_ROUTES_TOLD, routes, key=_interest))


def _interest(route: Route) -> tuple[int, ...]:
    """Ranks routes for a report: those that we cross over first, then the slow and the busy."""
    return route.crossing, route.exchange_ms, route.links, route.bytes, route.bytes_a_second
