"""How long a host and an address rest between requests.

A host's gap runs from the end of a response, and is the largest of the delay, its Crawl-delay and
our back-off. An agent that shares a host with others divides that by its share of the rate.
"""

from collections.abc import Callable

import trio

from swarm.agent.cluster.crossover import CrossOver
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.handover import Ownership
from swarm.agent.frontier.queue import Host
from swarm.agent.model.placement import Placement
from swarm.agent.model.priority import is_guests
from swarm.agent.model.records import HOST_KEY, HostState, partition_in
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.world import World
from swarm.exchange.modes import Mode
from swarm.web.http.response import Failure, Response
from swarm.web.http.trouble import Trouble, retry_after, trouble_in

# A server that takes longer than this to begin an answer rests as long again, up to the cap.
SLOW_SECONDS = 2.0
# Back-off doubles from a second up to this, or from the next if only one page is at fault.
MAX_BACKOFF_SECONDS = 60.0
PAGE_BACKOFF_SECONDS = 0.25
# A host that asks for a longer Crawl-delay or Retry-After is set aside, so that the crawl can end.
MAX_WAIT_SECONDS = 600.0
# After this many URLs in a row get no answer, some four minutes, we give the host up for a while.
MAX_CONSECUTIVE_FAILURES = 10
MAX_TRACKED_ADDRESSES = 50_000

DOWN, LONG_WAIT = "host is down", "long Retry-After"


class Politeness:
    def __init__(
        self,
        world: World,
        shared: SharedState,
        gossiper: Gossiper,
        placement: Placement,
        crawldb: CrawlDb,
        ownership: Ownership,
        crossing: CrossOver,
        first: bool,
    ) -> None:
        """`first`: no agent can have fetched before us."""
        self._clock, self._shared, self._gossiper = world.clock, shared, gossiper
        self._placement, self._crawldb = placement, crawldb
        self._ownership, self._crossing, self._first = ownership, crossing, first
        self._started_at = trio.current_time()
        self._addresses: dict[str, tuple[float, float]] = {}  # When last used, and booked until.
        self._side = 1.0

    def step(self) -> None:
        absent = self._gossiper.absent
        self._side = self._shared.view.share(absent) if absent else 1.0

    def may_fetch(self, key: bytes, rank: int) -> bool:
        partition = key[0] << 8 | key[1]
        if partition in self._ownership.held:
            return True
        if partition in self._placement.owned or not is_guests(rank):
            return False
        if self._shared.settings.mode == Mode.CROSSOVER:
            return self._ownership.settled
        owner = self._placement.ring.owners[partition]
        return self._crossing.leases.share(owner, trio.current_time()) > 0

    def admit(self, host: Host, key: bytes) -> None:
        """A host comes into memory: it rests for what is noted, and a full gap after a change."""
        if note := self._crawldb.note(key[:HOST_KEY], HostState):
            until = trio.current_time() + note.until - self._clock()
            host.crawl_delay = 0.0 if self._shared.settings.robots == "ignore" else note.gap
            if note.closed:
                host.closed, host.closed_until = note.closed, until
            else:
                host.ready_at = until
        self._outwait_others(host, key)

    def has_earned(self, host: Host, name: str, key: bytes, now: float) -> bool:
        """Whether our hold, or a guest's lease, has lasted for a gap. If not, the host waits."""
        partition = partition_in(key)
        if partition in self._placement.owned or self._shared.settings.mode != Mode.ADAPTIVE:
            self._outwait_others(host, key)  # It may have come into memory by another partition.
            return host.ready_at <= now
        since = self._crossing.leases.since(self._placement.ring.owners[partition], now)
        earned_at = min(since, now) + self._gap(host, name) / self._share(key)
        host.ready_at = max(host.ready_at, earned_at)
        return max(since, earned_at) <= now

    def book(self, host: Host, address: str, now: float) -> bool:
        """Whether a request to `address` may start. If not, the host waits for its place."""
        settings = self._shared.settings
        gap = settings.delay / 10 if settings.ip_delay is None else settings.ip_delay
        if not gap:
            return True
        if settings.key != "ip":  # Then any agent may have hosts at this address.
            gap = max(gap, min(gap * len(self._placement.ring.agents), settings.delay))
        used_at, booked_until = self._addresses.get(address, (now - gap, now))
        start = max(used_at + gap, now if host.booked else booked_until)
        host.booked = start > now
        if len(self._addresses) > MAX_TRACKED_ADDRESSES:
            self._addresses = {a: times for a, times in self._addresses.items() if times[1] > now}
        if host.booked:
            host.ready_at = max(host.ready_at, start)
        self._addresses[address] = (
            used_at if host.booked else now,
            max(booked_until, max(start, now) + gap),
        )
        return not host.booked

    def begin(self, host: Host, name: str, key: bytes, now: float) -> None:
        host.ready_at = max(host.ready_at, now + self._gap(host, name) / self._share(key))

    def rest(
        self,
        host: Host,
        name: str,
        key: bytes,
        result: Response | Failure,
        attempts: int,
        robots: bool,
    ) -> None:
        """Sets the gap after a request. `attempts` at this URL have failed before."""
        now, backoff = trio.current_time(), _back_off(host, result, attempts, robots, self._clock)
        gap = max(self._gap(host, name), backoff)
        closed = ""
        if backoff > MAX_WAIT_SECONDS:
            host.closed, host.closed_until = (closed := LONG_WAIT), now + backoff
        else:
            host.ready_at = max(host.ready_at, now + gap / self._share(key))
            if host.consecutive_failures >= MAX_CONSECUTIVE_FAILURES and host.closed != LONG_WAIT:
                host.closed, host.closed_until = DOWN, now + MAX_WAIT_SECONDS
                host.closed_round = self._crawldb.round
        if gap > self._shared.settings.delay:
            note = HostState(self._clock() + gap, host.crawl_delay, closed)
            self._crawldb.merge_note(key[:HOST_KEY], note)

    def closure(self, host: Host) -> str:
        """Why the host's URLs are to fail without a request, or "" if they are not."""
        if host.closed and (
            host.closed_until <= trio.current_time()
            or (host.closed == DOWN and host.closed_round != self._crawldb.round)
        ):
            host.closed, host.consecutive_failures = "", 0
        return host.closed

    def obey(self, host: Host, name: str, key: bytes, crawl_delay: float) -> None:
        """Takes up the Crawl-delay of a robots.txt that has just been read."""
        host.crawl_delay = crawl_delay
        if (gap := self._gap(host, name)) > self._shared.settings.delay:
            self.begin(host, name, key, trio.current_time())
            self._crawldb.merge_note(
                key[:HOST_KEY], HostState(self._clock() + gap, crawl_delay, "")
            )

    def _outwait_others(self, host: Host, key: bytes) -> None:
        since = self._ownership.held.get(partition_in(key))
        if not self._first or since is None or since != self._ownership.first_held_at:
            gap = max(self._shared.settings.delay, host.crawl_delay) / self._share(key)
            host.ready_at = max(host.ready_at, (since or self._started_at) + gap)

    def _gap(self, host: Host, name: str) -> float:
        return max(self._shared.delay_of(name), host.crawl_delay)

    def _share(self, key: bytes) -> float:
        settings, share = self._shared.settings, self._side
        agents = max(1, len(self._placement.ring.agents))
        if settings.mode == Mode.CROSSOVER or settings.key == "url":
            share /= agents
        if settings.mode != Mode.ADAPTIVE:
            return share
        partition, now = partition_in(key), trio.current_time()
        if partition in self._placement.owned:
            return share / 2 if self._crossing.grants.any_running(now) else share
        leased_share = self._crossing.leases.share(self._placement.ring.owners[partition], now)
        return share * (leased_share or 0.5 / agents)


def _back_off(
    host: Host, result: Response | Failure, attempts: int, robots: bool, clock: Callable[[], float]
) -> float:
    """Counts the host's strikes too. One URL's retries add none, unless they reach no server."""
    trouble = trouble_in(result)
    failed = trouble or (isinstance(result, Response) and result.status >= 500)
    if robots and failed and trouble is not Trouble.BUSY:
        trouble = Trouble.SERVER  # One dead port is no dead host, but a 5xx here bars every page.
    if trouble is None or trouble is Trouble.PAGE:
        host.consecutive_failures = 0
        seconds = PAGE_BACKOFF_SECONDS * 2**attempts if trouble else 0.0
    else:
        strike = not attempts or trouble is Trouble.UNREACHABLE
        host.consecutive_failures += strike
        doublings = max(
            attempts, host.consecutive_failures - 1 if strike or trouble is Trouble.BUSY else 0
        )
        seconds = 2.0 ** min(doublings, MAX_CONSECUTIVE_FAILURES)
    if isinstance(result, Failure):
        return min(seconds, MAX_BACKOFF_SECONDS)
    if result.latency > SLOW_SECONDS:
        seconds = max(seconds, result.latency)
    return max(min(seconds, MAX_BACKOFF_SECONDS), retry_after(result, clock()) if trouble else 0.0)
