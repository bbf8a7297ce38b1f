"""The gate: the one way by which a visit's request reaches the web.

In order, it looks the name up, applies the address guard and the block list, and makes sure that
the host and its address have had their gaps. After the request it begins the host's next gap.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import trio

from swarm.agent.frontier.health import Purpose
from swarm.agent.frontier.host import Host
from swarm.agent.frontier.politeness import Politeness
from swarm.agent.frontier.queue import Frontier, HostLease
from swarm.agent.model.reasons import Reason
from swarm.agent.state.shared import NAMED, SharedState
from swarm.agent.timers import Timers
from swarm.agent.visit.request import Request
from swarm.agent.visit.silence import Silence
from swarm.agent.world import Web
from swarm.exchange.modes import RetrievalCost
from swarm.signals import Event, Signal
from swarm.web.extract.robots import MAX_ROBOTS_WIRE_BYTES
from swarm.web.fetch.fetcher import Fetcher
from swarm.web.fetch.options import FetchOptions, parse_auth, parse_header
from swarm.web.http.response import Failure, Response
from swarm.web.net.dns import DnsCache, fixed_addresses, system_resolver
from swarm.web.net.guard import Guard, is_loopback
from swarm.web.urls import split

# A server may ignore a canary's `Range`, and we need none of the body.
MAX_CANARY_BYTES = 2**16

_MAX_SIZES = {Purpose.ROBOTS: MAX_ROBOTS_WIRE_BYTES, Purpose.CANARY: MAX_CANARY_BYTES}


def open_fetcher(
    shared: SharedState, web: Web, folder: Path, clock: Callable[[], float]
) -> Fetcher:
    """Makes the fetcher. Credentials with no host of their own go to the seeds the user typed."""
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


class Gate:
    """The checks and the accounting around each request, for a page or for robots.txt."""

    def __init__(
        self,
        *,
        shared: SharedState,
        web: Web,
        fetcher: Fetcher,
        frontier: Frontier,
        politeness: Politeness,
        retrieval: RetrievalCost,
        timers: Timers,
        silence: Silence,
        clock: Callable[[], float],
        wake_dispatcher: Signal,
    ) -> None:
        self.fetcher = fetcher
        self.dns = DnsCache(web.resolver or system_resolver)
        # Emitted after each request or failed look-up, with the host, its name and the result.
        self.requested = Event[Host, str, Response | Failure]()
        self._shared = shared
        self._silence = silence
        self._clock = clock
        self._frontier = frontier
        self._politeness = politeness
        self._retrieval = retrieval
        self._seconds = timers.seconds
        self._wake_dispatcher = wake_dispatcher
        # A caller's own transport looks names up for itself, unless a resolver comes with it.
        self._resolves = web.transport is None or web.resolver is not None
        self._guard_rules: object = None
        self._update_guard()
        shared.changed.subscribe(self._update_guard)

    async def send(
        self,
        lease: HostLease,
        request: Request,
        attempts: int,
        conditions: Sequence[tuple[str, str]] = (),
        purpose: Purpose = Purpose.URL,
    ) -> Response | Failure | None:
        """Makes a request. Returns None if the URL must wait, which costs it no attempt.

        `attempts` is how often the URL has failed before. `conditions` are the headers that ask
        for the body only if it has changed. After a failure, the host's `health.is_at_fault` says
        whether the URL may be charged with it.
        """
        assert request.is_plain_get, "the fetcher sends no other method, and no body"
        url = request.url
        origin, name, _ = split(url)
        found = self.dns.cached(name) or await self._look_up(url, name)
        if isinstance(found, Failure):
            result: Response | Failure = found
        else:
            addresses = self._guard.permitted(origin, found)
            if found and not addresses:
                return Failure(url, Reason.PRIVATE_ADDRESS, found[0])
            is_robots = purpose is Purpose.ROBOTS
            if not self._start(lease, name, addresses[0] if addresses else name, is_robots):
                return None
            headers = (*request.headers, *conditions)
            result = await self.fetcher.fetch(url, addresses, headers, _MAX_SIZES.get(purpose))
        if isinstance(result, Response):
            self._count_response(result)
            self._silence.broken_by(name, was_looked_up=bool(found))
        await self.count_result(lease, url, result, attempts, purpose)
        return result

    async def count_result(
        self,
        lease: HostLease,
        url: str,
        result: Response | Failure,
        attempts: int,
        purpose: Purpose,
    ) -> None:
        """Tells the host how a request or a failed look-up has ended, and begins its next gap."""
        origin, name, _ = split(url)
        health = lease.host.health
        self.requested.emit(lease.host, name, result)
        is_ours = False
        if isinstance(result, Failure):
            is_ours = await self._silence.may_be_ours(result, name, origin, health)
        backoff = health.count(result, origin, purpose, attempts, is_ours, self._clock())
        if health.is_at_fault and isinstance(result, Failure):
            self.dns.forget(name)  # The site may come back at another address.
        self._politeness.rest(lease.host, name, lease.key, result, backoff)

    def hold_back(self, lease: HostLease, name: str, seconds: float) -> None:
        """After trouble of our own, makes the host wait so long, or for its gap if that is more."""
        now = trio.current_time()
        lease.host.wait_until(now + seconds)
        self._politeness.begin_gap(lease.host, name, lease.key, now)

    def _start(self, lease: HostLease, name: str, address: str, is_robots: bool) -> bool:
        """Takes the host's and the address's permission to start now. False if either must wait."""
        host = lease.host
        now = trio.current_time()
        # Since the lease was given, another connection may have been told to wait, or the user may
        # have blocked the host.
        if host.ready_at > now or self._shared.is_blocked(name):
            return False
        if not self._politeness.outwait_other_agents(host, name, lease.key, now):
            return False
        if not self._politeness.book_address(host, address, now):
            return False
        # With several connections a host, the gap also runs from the start of each request.
        # Nothing runs beside robots.txt, whose rules the other requests need.
        if self._shared.settings.connections > 1 and not is_robots:
            self._politeness.begin_gap(host, name, lease.key, now)
            self._frontier.share(host, now)
            self._wake_dispatcher.set()
        return True

    def _count_response(self, response: Response) -> None:
        self._retrieval.add(response.elapsed)
        self._seconds["connect"] += response.connect_time
        self._seconds["fetch"] += response.elapsed - response.connect_time

    async def _look_up(self, url: str, name: str) -> tuple[str, ...] | Failure:
        """The host's addresses. There are none if a proxy or the caller's transport finds them."""
        if not (self._resolves and self.fetcher.resolves(url)):
            return ()
        started = trio.current_time()
        found = await self.dns.resolve(name)
        self._seconds["dns"] += trio.current_time() - started
        return found

    def _update_guard(self) -> None:
        """The guard lets through `--allow-private`, and local origins that the user has typed."""
        networks = self._shared.settings.allow_private
        typed_origins = list(self._shared.roster[NAMED])
        if (networks, typed_origins) != self._guard_rules:
            self._guard_rules = (networks, typed_origins)
            self._guard = Guard(networks, filter(is_local, typed_origins))


def is_local(origin: str) -> bool:
    """Whether the origin's name alone shows that it is on this machine."""
    _, name, _ = split(origin + "/")
    return any(map(is_loopback, fixed_addresses(name) or ()))
