"""Politeness across the swarm: a host sees all our agents together as one polite client.

`Host` keeps one host's gap. This module adds what depends on other hosts and other agents:

- An agent that shares a host has only a *share* of its rate, and divides each gap by that share.
  It shares with the agents beyond a network split, and in cross-over with *guests*, which fetch
  from hosts that they do not own.
- An agent that takes a host over waits a full gap first, since the last owner may just have asked.
- Hosts at one IP address take turns, with a smaller gap between them.
- What we know of a host is stored in its partition, so that it outlasts a restart or a hand-over.

Throughout, `name` is the host's name and `key` is the key of the URL that is to be fetched.
"""

from typing import NamedTuple

import trio

from swarm.agent.cluster.crossover import CrossOver
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.handover import Ownership
from swarm.agent.frontier.host import Host
from swarm.agent.model.keys import partition_in
from swarm.agent.model.placement import Placement
from swarm.agent.model.priority import is_guest_rank
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.world import World
from swarm.exchange.modes import Mode
from swarm.web.http.response import Failure, Response

# Past this many, the addresses with no booking ahead are forgotten. An LRU cache would not do,
# since it could forget a booking that still holds.
MAX_TRACKED_ADDRESSES = 50_000


class _AddressUse(NamedTuple):
    """When an IP address was last asked, and the end of the times that hosts have booked at it."""

    used_at: float
    booked_until: float


class Politeness:
    """The rules that say whether this agent may ask a host now, and how long the host then rests.

    `first` says that the crawl begins with this run, so that no agent can have fetched before us.
    """

    def __init__(
        self,
        world: World,
        shared: SharedState,
        gossiper: Gossiper,
        placement: Placement,
        crawldb: CrawlDb,
        ownership: Ownership,
        crossover: CrossOver,
        first: bool,
    ) -> None:
        self._clock = world.clock
        self._shared = shared
        self._gossiper = gossiper
        self._placement = placement
        self._crawldb = crawldb
        self._ownership = ownership
        self._crossover = crossover
        self._first = first
        self._started_at = trio.current_time()
        self._started_on = world.clock()  # The same moment, as a wall time.
        self._has_joined = shared.me not in shared.view.accountable  # This run is no resume.
        self._addresses: dict[str, _AddressUse] = {}
        self._share_of_our_side = 1.0

    def step(self) -> None:
        """Absent agents may be crawling on beyond a network split, so we leave them their share."""
        absent = self._gossiper.absent
        self._share_of_our_side = self._shared.view.share(absent) if absent else 1.0

    def may_fetch(self, key: bytes, rank: int) -> bool:
        """Whether the URL is this agent's to fetch, as its partition's holder or as a guest."""
        partition = partition_in(key)
        if partition in self._ownership.held:
            return True
        if partition in self._placement.owned or not is_guest_rank(rank):
            return False
        if self._shared.settings.mode == Mode.CROSSOVER:
            return self._ownership.settled
        owner = self._placement.ring.owners[partition]
        return self._crossover.leases.share(owner, trio.current_time()) > 0

    def admit(self, host: Host, key: bytes) -> None:
        """Gives a host that comes into memory the wait that it still has to serve."""
        if stored := self._crawldb.host_state(key):
            now, wall_time = trio.current_time(), self._clock()
            # Whoever resumes a crawl wants it to try again now. An agent that joins keeps waiting.
            is_from_this_run = self._started_on < stored.at <= wall_time
            host.restore(stored, now, wall_time, backs_off=is_from_this_run or self._has_joined)
            if self._shared.settings.robots == "ignore":
                host.set_crawl_delay(0.0)
        host.begin_round(self._crawldb.round, trio.current_time(), self._shared.settings.delay)
        self._outwait_last_owner(host, key)

    def outwait_other_agents(self, host: Host, name: str, key: bytes, now: float) -> bool:
        """Makes the host wait until we have had the right to it for a gap. True if we have.

        That right is our hold on its partition, or else a cross-over lease from its owner.
        """
        partition = partition_in(key)
        if partition in self._placement.owned or self._shared.settings.mode != Mode.ADAPTIVE:
            # `admit` did this too, but perhaps for a URL of the host in another partition.
            self._outwait_last_owner(host, key)
            return host.ready_at <= now
        leased_at = self._crossover.leases.since(self._placement.ring.owners[partition], now)
        ready_at = min(leased_at, now) + self._our_gap(host, name, key)
        host.wait_until(ready_at)
        return max(leased_at, ready_at) <= now

    def book_address(self, host: Host, address: str, now: float) -> bool:
        """Books the next free time at an IP address. True if that is now; else the host waits."""
        gap = self._address_gap()
        if not gap:
            return True
        used_at, booked_until = self._addresses.get(address, (now - gap, now))
        # A host that has waited for its booking does not go to the back of the line again.
        start = max(used_at + gap, now if host.has_booking else booked_until)
        host.book(start, now)
        if len(self._addresses) > MAX_TRACKED_ADDRESSES:
            self._addresses = {
                each: use for each, use in self._addresses.items() if use.booked_until > now
            }
        if not host.has_booking:
            used_at = now
        self._addresses[address] = _AddressUse(used_at, max(booked_until, max(start, now) + gap))
        return not host.has_booking

    def begin_gap(self, host: Host, name: str, key: bytes, now: float) -> None:
        """Makes the host wait for one ordinary gap from now."""
        host.wait_until(now + self._our_gap(host, name, key))

    def rest(
        self, host: Host, name: str, key: bytes, result: Response | Failure, backoff: float
    ) -> None:
        """Sets the gap after a request. `backoff` is what the host's `Health` calls for."""
        delay = self._shared.delay_of(name)
        gap = host.rest(
            result, backoff, delay, self._share(key), trio.current_time(), self._clock()
        )
        if gap > self._shared.settings.delay or host.has_news:
            self._store(host, key)

    def obey_crawl_delay(self, host: Host, name: str, key: bytes, crawl_delay: float) -> None:
        """Applies the Crawl-delay of a robots.txt to the gap that follows its own fetch."""
        host.set_crawl_delay(crawl_delay)
        gap = host.gap(self._shared.delay_of(name))
        if gap > self._shared.settings.delay:
            host.ask_for_gap(trio.current_time(), gap)
            self.begin_gap(host, name, key, trio.current_time())
        if host.has_news:
            self._store(host, key)

    def _store(self, host: Host, key: bytes) -> None:
        self._crawldb.put_host_state(key, host.take_state(trio.current_time(), self._clock()))

    def _outwait_last_owner(self, host: Host, key: bytes) -> None:
        held_at = self._ownership.held.get(partition_in(key))
        if self._first and held_at is not None and held_at == self._ownership.first_held_at:
            return  # The partition has been ours since the crawl began.
        gap = host.gap(self._shared.settings.delay) / self._share(key)
        host.wait_until((held_at or self._started_at) + gap)

    def _address_gap(self) -> float:
        settings = self._shared.settings
        gap = settings.delay / 10 if settings.ip_delay is None else settings.ip_delay
        if not gap or settings.key == "ip":
            return gap
        # Under any other key, every agent may have hosts at the address.
        return max(gap, min(gap * len(self._placement.ring.agents), settings.delay))

    def _our_gap(self, host: Host, name: str, key: bytes) -> float:
        return host.gap(self._shared.delay_of(name)) / self._share(key)

    def _share(self, key: bytes) -> float:
        """The fraction of a host's rate that this agent may use."""
        settings = self._shared.settings
        agents = max(1, len(self._placement.ring.agents))
        share = self._share_of_our_side
        if settings.mode == Mode.CROSSOVER or settings.key == "url":
            share /= agents  # Any agent may be fetching from any host.
        if settings.mode != Mode.ADAPTIVE:
            return share
        # An owner that has given cross-over leases keeps half the rate. Its guests share the rest.
        partition = partition_in(key)
        now = trio.current_time()
        if partition in self._placement.owned:
            return share / 2 if self._crossover.grants.any_running(now) else share
        leased_share = self._crossover.leases.share(self._placement.ring.owners[partition], now)
        return share * (leased_share or 0.5 / agents)
