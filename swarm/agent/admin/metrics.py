"""Measures what this agent is doing: its rates, its busiest and stalled hosts, and its traffic.

A request costs a few counts. The rest is worked out every other second.
"""

import heapq
from collections import Counter, deque
from dataclasses import dataclass, field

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
from swarm.agent.cluster.router import BYTES_TO, LINKS_TO
from swarm.agent.frontier.queue import Frontier, Host
from swarm.agent.model.priority import key_in
from swarm.agent.model.records import Record
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.exchange.modes import Mode
from swarm.web.http.failures import Trouble, trouble_in
from swarm.web.http.response import Failure, Response
from swarm.web.urls import split

SAMPLE_SECONDS = 2.0
SAMPLES = 5
# A host is stalled when an answer, or a wait beyond its delay, takes this long.
STALL_SECONDS = 10.0
# Past this many, the half with the fewest requests are forgotten.
MAX_COUNTED_HOSTS = 4000
_SAVED_HOSTS = 50


@dataclass(slots=True)
class _Sample:
    since: float
    traffic: dict[str, int]  # Bytes sent to each peer before it began.
    requests: Counter[str] = field(default_factory=Counter)  # By host.
    pages: int = 0
    bytes: int = 0
    errors: int = 0


class Metrics:
    def __init__(
        self,
        store: Store,
        shared: SharedState,
        crawldb: CrawlDb,
        frontier: Frontier,
        crossing: CrossOver,
    ) -> None:
        self.activity = Activity()
        self._store, self._shared, self._crawldb = store, shared, crawldb
        self._frontier, self._crossing = frontier, crossing
        self._totals = Counter(store.local.load(b"busiest", dict[str, int], {}))
        self._troubles: dict[bytes, str] = {}  # By slot, what went wrong with the last request.
        self._leases: dict[bytes, float] = {}  # By key, when we first saw it under way.
        self._requested_at = now = trio.current_time()
        self._samples = deque([_Sample(now, self._traffic())], maxlen=SAMPLES)
        self.measure(now)

    def requested(self, host: Host, name: str, result: Response | Failure) -> None:
        sample, self._requested_at = self._samples[-1], trio.current_time()
        sample.requests[name] += 1
        self._totals[name] += 1
        if isinstance(result, Failure) or result.status >= 400:
            trouble = trouble_in(result)
            # Many a sound host has no robots.txt.
            answered = isinstance(result, Response) and not trouble
            sample.errors += not (answered and result.url.endswith("/robots.txt"))
            if trouble not in (None, Trouble.PAGE):
                reason = result.reason if isinstance(result, Failure) else f"HTTP {result.status}"
                self._troubles[host.host_id] = reason
                return
        self._troubles.pop(host.host_id, None)

    def captured(self, record: Record) -> None:
        sample = self._samples[-1]
        sample.pages += record.page
        sample.bytes += record.size

    def step(self, now: float) -> None:
        if now >= self._samples[-1].since + SAMPLE_SECONDS:
            self.measure(now)
            self._samples.append(_Sample(now, self._traffic()))

    def save(self) -> None:
        self._store.local.save(b"busiest", dict(self._totals.most_common(_SAVED_HOSTS)))

    def measure(self, now: float) -> None:
        samples, totals = self._samples, self._totals
        seconds = max(now - samples[0].since, SAMPLE_SECONDS)
        recent: Counter[str] = Counter()
        for sample in samples:
            recent.update(sample.requests)
        if len(totals) > MAX_COUNTED_HOSTS:
            totals = self._totals = Counter(dict(totals.most_common(MAX_COUNTED_HOSTS // 2)))
        names = dict.fromkeys(n for c in (recent, totals) for n, _ in c.most_common(MAX_HOSTS_TOLD))
        busiest = [BusyHost(n, max(totals[n], recent[n]), recent[n] / seconds) for n in names]
        stalled = self._stalled(now)
        self.activity = Activity(
            Rates(
                recent.total() / seconds,
                sum(sample.pages for sample in samples) / seconds,
                sum(sample.bytes for sample in samples) / seconds,
                sum(sample.errors for sample in samples) / seconds,
            ),
            now - self._requested_at,
            tuple(busiest[:MAX_HOSTS_TOLD]),
            tuple(
                StalledHost(name, reason, wait)
                for wait, host_id, reason in heapq.nlargest(MAX_HOSTS_TOLD, stalled)
                if (name := self._name(host_id))
            ),
            len(self._frontier.hosts),
            len(stalled),
            self._crossing.retrieval.seconds(),
            self._routes(seconds),
        )

    def _stalled(self, now: float) -> list[tuple[float, bytes, str]]:
        hosts, leases = self._frontier.hosts, self._frontier.leases
        self._troubles = {
            host_id: why for host_id, why in self._troubles.items() if host_id in hosts
        }
        self._leases = {key: self._leases.get(key, now) for key in leases}
        late = now + self._shared.settings.delay + STALL_SECONDS
        reasons = {
            host_id: "Crawl-delay" if now + host.crawl_delay >= host.ready_at else "a long wait"
            for host_id, host in hosts.items()
            if host.ready_at > late
        }
        for key, since in self._leases.items():
            if now - since >= STALL_SECONDS:
                reasons[leases[key].host.host_id] = "a slow answer"
        return [
            (max(0.0, hosts[host_id].ready_at - now), host_id, reason)
            for host_id, reason in (reasons | self._troubles).items()
            if next(self._store.queue.scan(host_id), None)  # With no work, it holds nothing up.
        ]

    def _name(self, host_id: bytes) -> str:
        records = (self._crawldb.get(key_in(entry)) for entry, _ in self._store.queue.scan(host_id))
        return next((split(record.url)[1] for record in records if record), "")

    def _traffic(self) -> dict[str, int]:
        peers = (name for name in self._shared.view.expected if name != self._shared.me)
        return {peer: self._crawldb.work[BYTES_TO + peer] for peer in peers}

    def _routes(self, seconds: float) -> tuple[Route, ...]:
        before, routes = self._samples[0].traffic, []
        for peer, sent in self._traffic().items():
            cost = self._crossing.costs.get(peer)
            crossing = cost is not None and cost.mode == Mode.CROSSOVER
            exchange_ms = round(1000 * cost.exchange_seconds) if cost else 0
            links, rate = (
                self._crawldb.work[LINKS_TO + peer],
                (sent - before.get(peer, 0)) / seconds,
            )
            routes.append(Route(peer, crossing, exchange_ms, links, sent, round(rate)))
        return tuple(heapq.nlargest(MAX_ROUTES_TOLD, routes, key=lambda route: route[1:]))
