"""Makes one request for a turn: looks the name up, checks the address, and keeps the gaps."""

from collections.abc import Callable, Sequence
from pathlib import Path

import trio

from swarm.agent.frontier.politeness import Politeness
from swarm.agent.frontier.queue import Frontier, Host, HostLease
from swarm.agent.state.shared import NAMED, SharedState
from swarm.agent.timers import Timers
from swarm.agent.visit.connectivity import Outage
from swarm.agent.world import Web
from swarm.exchange.modes import RetrievalCost
from swarm.web.extract.robots import MAX_ROBOTS_WIRE_BYTES
from swarm.web.fetch.fetcher import Fetcher
from swarm.web.fetch.options import FetchOptions, parse_auth, parse_header
from swarm.web.http.response import Failure, Response
from swarm.web.net.dns import DnsCache, fixed_addresses, system_resolver
from swarm.web.net.guard import Guard, is_loopback
from swarm.web.urls import split

PRIVATE = "private address"
# While our own network is down, each host is tried again this often.
OUTAGE_SECONDS = 5.0


def open_fetcher(
    shared: SharedState, web: Web, folder: Path, clock: Callable[[], float]
) -> Fetcher:
    settings = shared.settings
    seeds = [origin + "/" for origin, typed in shared.roster[NAMED].items() if typed]
    options = FetchOptions(
        user_agent=settings.full_user_agent,
        headers=tuple(parse_header(text, seeds) for text in settings.header),
        auth=tuple(parse_auth(text, seeds) for text in settings.auth),
        cookie_file=Path(settings.cookies) if settings.cookies else None,
        proxy=settings.proxy,
        ca_file=Path(settings.ca_file) if settings.ca_file else None,
        max_bandwidth=settings.max_bandwidth,
        max_size=settings.max_size,
        timeout=settings.timeout,
        spool_folder=folder,
    )
    resolver = web.resolver or system_resolver
    return Fetcher(options, web.transport, resolver=resolver, wall_clock=clock)


class Requests:
    def __init__(
        self,
        shared: SharedState,
        web: Web,
        fetcher: Fetcher,
        frontier: Frontier,
        politeness: Politeness,
        retrieval: RetrievalCost,
        stages: Timers,
        outage: Outage,
    ) -> None:
        self.fetcher = fetcher
        self.dns = DnsCache(web.resolver or system_resolver)
        self.outage = outage
        self.on_start: Callable[[], None] = lambda: None
        self.on_result: Callable[[Host, str, Response | Failure], None] = lambda *_: None
        self._shared, self._frontier, self._politeness = shared, frontier, politeness
        self._retrieval, self._stages = retrieval, stages.seconds
        self._resolves = web.transport is None or web.resolver is not None
        self._guarded: object = None
        self._follow_shared_state()
        shared.on_change.append(self._follow_shared_state)

    async def request(
        self,
        lease: HostLease,
        url: str,
        attempts: int,
        headers: Sequence[tuple[str, str]] = (),
        robots: bool = False,
    ) -> Response | Failure | None:
        """None if the turn must wait, at no cost of attempts. Nothing runs beside robots.txt."""
        host, key = lease.host, lease.key
        origin, name, _ = split(url)
        found = self.dns.cached(name) or await self._look_up(url, name)
        if isinstance(found, Failure):
            result: Response | Failure = found
        else:
            addresses = self._guard.permitted(origin, found)
            if found and not addresses:
                return Failure(url, PRIVATE, found[0])
            now = trio.current_time()
            if host.ready_at > now or self._shared.is_blocked(name):
                return None  # Another connection was told to wait, or an order came.
            if not self._politeness.has_earned(host, name, key, now):
                return None
            if not self._politeness.book(host, addresses[0] if addresses else name, now):
                return None
            if not robots and self._shared.settings.connections > 1:
                self._politeness.begin(host, name, key, now)
                self._frontier.share(host, now)
                self.on_start()
            cap = MAX_ROBOTS_WIRE_BYTES if robots else None
            result = await self.fetcher.fetch(url, addresses, headers, cap)
        self.on_result(host, name, result)
        if isinstance(result, Response):
            self.outage.answered(result)
            self._retrieval.add(result.elapsed)
            self._stages["connect"] += result.connect_time
            self._stages["fetch"] += result.elapsed - result.connect_time
        elif await self.is_our_fault(result, name):
            self.hold_back(lease, url, OUTAGE_SECONDS)
            return None
        self._politeness.rest(host, name, key, result, attempts, robots)
        return result

    def hold_back(self, lease: HostLease, url: str, seconds: float) -> None:
        """The turn's host rests for so long, or for its gap, after trouble of our own."""
        now = trio.current_time()
        lease.host.ready_at = max(lease.host.ready_at, now + seconds)
        self._politeness.begin(lease.host, split(url)[1], lease.key, now)

    async def is_our_fault(self, failure: Failure, name: str) -> bool:
        ours = await self.outage.explains(failure, name)
        if ours:
            self.dns.forget(name)  # With no network, some systems say that no name exists.
        return ours

    async def _look_up(self, url: str, name: str) -> tuple[str, ...] | Failure:
        if not (self._resolves and self.fetcher.resolves(url)):
            return ()
        started = trio.current_time()
        found = await self.dns.resolve(name)
        self._stages["dns"] += trio.current_time() - started
        return found

    def _follow_shared_state(self) -> None:
        networks, named = self._shared.settings.allow_private, [*self._shared.roster[NAMED]]
        if (networks, named) != self._guarded:
            self._guarded = networks, named
            self._guard = Guard(networks, filter(is_local, named))


def is_local(origin: str) -> bool:
    return any(map(is_loopback, fixed_addresses(split(origin + "/")[1]) or ()))
