"""The gate: the one way by which any request reaches the web.

In order, it applies the block list and `--exclude`, looks the name up, applies the address guard,
and makes sure that the host and its address have had their gaps. After the request it begins the
host's next gap.

A request is sent only under a lease on its own host. `ask_elsewhere` is for a URL of another host.
"""

import logging
from collections.abc import Callable, Sequence

import trio

from swarm.agent.frontier.health import Purpose
from swarm.agent.frontier.politeness import Politeness
from swarm.agent.frontier.queue import Frontier, HostLease
from swarm.agent.frontier.scope import Scope
from swarm.agent.model.reasons import Reason
from swarm.agent.state.shared import NAMED, SharedState
from swarm.agent.timers import Timers
from swarm.agent.visit.gate.issuers import Issuers
from swarm.agent.visit.gate.options import is_local, login_url
from swarm.agent.visit.gate.side_requests import SideRequests
from swarm.agent.visit.silence import Silence
from swarm.agent.world import Web
from swarm.exchange.messages import SideAnswer
from swarm.exchange.modes import RetrievalCost
from swarm.signals import Event, Signal
from swarm.web.extract.robots import MAX_ROBOTS_WIRE_BYTES
from swarm.web.fetch.fetcher import Fetcher
from swarm.web.http.request import Request
from swarm.web.http.response import Failure, Response
from swarm.web.net.dns import DnsCache, fixed_addresses, system_resolver
from swarm.web.net.guard import GUARD_IN_FORCE, Guard
from swarm.web.urls import split

log = logging.getLogger(__name__)

# A server may ignore a canary's `Range`, and we need none of the body.
MAX_CANARY_BYTES = 2**16

_MAX_SIZES = {Purpose.ROBOTS: MAX_ROBOTS_WIRE_BYTES, Purpose.CANARY: MAX_CANARY_BYTES}


class Gate:
    """The checks and the accounting around each request, whatever it is for.

    `scope` gives the crawl's scope as it is now.
    """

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
        scope: Callable[[], Scope],
        side_requests: SideRequests,
        wake_dispatcher: Signal,
    ) -> None:
        self.fetcher = fetcher
        self.dns = DnsCache(web.resolver or system_resolver)
        # Emitted after each request or failed look-up, with the host, its name and the result.
        self.requested = Event[HostLease, str, Response | Failure]()
        self._shared = shared
        self._silence = silence
        self._clock = clock
        self._scope = scope
        self._side_requests = side_requests
        self._issuers = Issuers(fetcher.trust)
        self._frontier = frontier
        self._politeness = politeness
        self._retrieval = retrieval
        self._seconds = timers.seconds
        self._wake_dispatcher = wake_dispatcher
        # A caller's own transport looks names up for itself, unless a resolver comes with it.
        self._resolves = web.transport is None or web.resolver is not None
        self._dials_unseen = _is_httpxs_own(web.transport)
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
        keeps_preferences: Callable[[int], bool] = lambda status: True,
        is_scripts: bool = False,
    ) -> Response | Failure | None:
        """Makes a request. Returns None if the URL must wait, which costs it no attempt.

        `attempts` is how often the URL has failed before. `conditions` are the headers that ask
        for the body only if it has changed. After a failure, the host's `health.is_at_fault` says
        whether the URL may be charged with it.
        """
        url = request.url
        origin, name, _ = split(url)
        # A host's own robots.txt is read whatever `--exclude` says, since its other URLs need it.
        is_own_rules = purpose is not Purpose.URL and url == origin + "/robots.txt"
        if refusal := self.refusal(url, is_exempt=is_own_rules):
            return None if purpose is Purpose.URL else refusal  # The next visit parks such a URL.
        # A key in a request that `is_scripts` comes from a page, and is none of the user's.
        if not (is_scripts or request.is_plain_get) and request.has_credentials:
            if origin.startswith("https") and self.fetcher.trust.is_insecure(name):
                return Failure(url, Reason.TLS, f"{name} is --insecure, so it gets no credentials")
            self.fetcher.note_credentials(name)
        if not self._complete_chain(lease, origin, name):
            return None
        found = await self._look_up(url, origin, name)
        if isinstance(found, Failure) and found.reason == Reason.PRIVATE_ADDRESS:
            return found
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
            result = await self.fetcher.fetch(
                url,
                addresses,
                headers,
                _MAX_SIZES.get(purpose),
                method=request.method,
                body=request.body,
                keeps_preferences=keeps_preferences,
            )
            if isinstance(result, Failure) and self._issuers.want(origin, result):
                self.hold_back(lease, name, 0)
                return None
        ending = result.status if isinstance(result, Response) else result.reason
        log.debug("%s %s: %s", request.method, url, ending)
        if isinstance(result, Response):
            self._count_response(result)
            self._silence.broken_by(name, was_looked_up=bool(found))
        await self.count_result(lease, url, result, attempts, purpose)
        return result

    def refusal(self, url: str, is_exempt: bool = False) -> Failure | None:
        """Why the user's rules bar the URL, if they do. `is_exempt` lifts only `--exclude`."""
        _, name, _ = split(url)
        if self._shared.is_blocked(name):
            return Failure(url, Reason.BLOCKED, name)
        if not is_exempt and self._scope().excludes(url):
            return Failure(url, Reason.OUT_OF_SCOPE, f"--exclude bars {url}")
        return None

    def ask_elsewhere(
        self, lease: HostLease, name: str, url: str, attempts: int = 0, is_exempt: bool = False
    ) -> SideAnswer | None:
        """Has `url` fetched under a lease on its own host, for the sake of the leased host `name`.

        Returns None while the leased host must wait. Call it again under a later lease.
        """
        if refusal := self.refusal(url, is_exempt):
            return SideAnswer(url, reason=refusal.reason, detail=refusal.detail, is_final=True)
        answer = self._side_requests.poll(lease.host, url)
        if answer and answer.reason:
            self.share_trouble(lease, name, answer, attempts)
        return answer

    def share_trouble(self, lease: HostLease, name: str, answer: SideAnswer, attempts: int) -> None:
        """Backs the leased host off, or snoozes it, for the trouble of a host that it needs."""
        failure = Failure(answer.url, answer.reason, answer.detail, transient=not answer.is_final)
        origin, _, _ = split(answer.url)
        backoff = lease.host.health.count(
            failure, origin, Purpose.ROBOTS, attempts, answer.is_away, self._clock()
        )
        self._politeness.rest(lease.host, name, lease.key, failure, backoff)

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
        self.requested.emit(lease, name, result)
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

    def _complete_chain(self, lease: HostLease, origin: str, name: str) -> bool:
        """Gets any certificate that the origin's chain lacks. False if the host must wait."""
        while url := self._issuers.wanted_by(origin):
            answer = self.ask_elsewhere(lease, name, url)
            if answer is None or answer.is_away:
                return False
            self._issuers.take(origin, answer)
        return True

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

    async def _look_up(self, url: str, origin: str, name: str) -> tuple[str, ...] | Failure:
        """The host's addresses. There are none if a proxy or the caller's transport finds them."""
        if self._resolves and self.fetcher.resolves(url):
            if cached := self.dns.cached(name):
                return cached
            started = trio.current_time()
            found = await self.dns.resolve(name)
            self._seconds["dns"] += trio.current_time() - started
            return found
        GUARD_IN_FORCE.set(self._guard)
        if addresses := fixed_addresses(name):
            return addresses
        if self._resolves or self._dials_unseen:
            refusal = await self._guard.refusal_by_proxy(origin, name, self.dns)
            return Failure(url, Reason.PRIVATE_ADDRESS, refusal) if refusal else ()
        return ()

    def _update_guard(self) -> None:
        """The guard lets through `--allow-private`, and local origins that the user has typed."""
        settings = self._shared.settings
        typed = list(self._shared.roster[NAMED])
        rules = (settings.allow_private, settings.login, typed)
        if rules != self._guard_rules:
            self._guard_rules = rules
            if url := login_url(settings):
                typed = [*typed, split(url)[0]]
            self._guard = Guard(settings.allow_private, filter(is_local, typed), typed)


def _is_httpxs_own(transport: object) -> bool:
    """Whether it is httpx's network transport, which like a proxy dials where we cannot see."""
    if transport is None:
        return False
    import httpx

    return isinstance(transport, httpx.AsyncHTTPTransport)
