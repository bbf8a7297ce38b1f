"""Chooses the next host to fetch, and its next URL.

A host in memory is waiting for its time, ready, or has all its turns out; never two at once. Only
a ready host gives a turn, so its requests keep their gap. A host with no work leaves memory once
its gap has passed, and hosts beyond the room in memory wait in the backlog on disk, by rank.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from swarm.agent.model.priority import RANK_BYTES, demoted, foremost, key_in, rank_in
from swarm.agent.state.store import Store

# Enough to keep an agent busy at a gap of ten seconds.
MAX_HOSTS = 20_000


@dataclass(slots=True, eq=False)
class Host:
    host_id: bytes
    ready_at: float
    start: bytes  # No entry of the queue before this one is still to be taken.
    leases: int = 0
    holder: bytes = b""  # The key of a turn that has it to itself, since no gap is set yet.
    waiting: bool = False
    ticket: int = 0  # Of its entry among the ready hosts; any other entry is stale.
    rank: int = 0
    site_penalty: int = 0  # The places that it gives way by to other hosts.
    # Politeness keeps these.
    crawl_delay: float = 0.0
    consecutive_failures: int = 0
    closed: str = ""
    closed_until: float = 0.0
    closed_round: int = 0
    booked: bool = False
    mapped: str = ""  # The origin whose sitemaps have been queued.


class HostLease(NamedTuple):
    host: Host
    entry: bytes
    key: bytes
    rank: int


class Frontier:
    """`may_fetch` judges an entry of the queue. `admit` sets up a host as it comes into memory."""

    def __init__(
        self,
        store: Store,
        may_fetch: Callable[[bytes, int], bool],
        admit: Callable[[Host, bytes], None],
        connections: Callable[[], int],
    ) -> None:
        self.hosts: dict[bytes, Host] = {}
        self.leases: dict[bytes, HostLease] = {}  # By key.
        self.favoured = b""  # The slot of a host that goes first whenever it is ready.
        self._queue, self._backlog = store.queue, store.backlog
        self._may_fetch, self._admit, self._connections = may_fetch, admit, connections
        self._waiting: list[tuple[float, int, Host]] = []
        self._ready: list[tuple[int, int, Host]] = []
        self._tickets = count(1)
        self._backlog_start = b""
        self._spilled: bytes | None = None  # The backlog's best entry.
        self._uncommitted: list[bytes] = []  # A heap of its entries that a scan cannot see yet.

    def offer(self, host_id: bytes) -> None:
        """The host's queue has changed on disk."""
        host = self.hosts.get(host_id)
        if host is None:
            host = Host(host_id, 0.0, host_id)
            if entry := self._head(host):
                if len(self.hosts) < MAX_HOSTS:
                    self._enter(host, entry)
                else:
                    self._spill(host_id, rank_in(entry))
        else:
            host.start = host_id
            if host.ticket:
                self._rank(host)
            elif host.leases and self._has_room(host):
                self._wait(host)

    def committed(self, host_ids: Iterable[bytes]) -> None:
        for host_id in host_ids:
            self.offer(host_id)
        self._uncommitted = sorted(key for key in self._uncommitted if key in self._backlog.pending)
        self._backlog_start = b""
        self._next_spilled()

    def top(self, now: float) -> int | None:
        """The rank of the turn that `take` would give now."""
        while True:
            while self._waiting and self._waiting[0][0] <= now:
                host = heapq.heappop(self._waiting)[2]
                host.waiting = False
                self._place(host, now)
            while self._ready and self._ready[0][1] != self._ready[0][2].ticket:
                heapq.heappop(self._ready)
            if self._spilled is None or not self._swap_in(self._spilled):
                return self._ready[0][0] if self._ready else None

    def take(self) -> HostLease | None:
        """Follows `top`. None if that host has changed meanwhile: ask `top` again."""
        host = heapq.heappop(self._ready)[2]
        rank = host.rank
        host.ticket = 0
        entry = self._head(host)
        if entry is None or rank_in(entry) != rank:
            self._rank(host)
            return None
        host.leases += 1
        lease = HostLease(host, entry, key_in(entry), rank)
        self.leases[lease.key], host.holder = lease, lease.key
        return lease

    def share(self, host: Host, now: float) -> None:
        """A turn's request has begun, so the host may give another if it has a connection left."""
        host.holder = b""
        self._place(host, now)

    def release(self, lease: HostLease, now: float) -> None:
        host = lease.host
        del self.leases[lease.key]
        host.leases -= 1
        if host.holder == lease.key:
            host.holder = b""
        host.start = min(host.start, lease.entry)
        self._place(host, now)

    @property
    def next_at(self) -> float:
        return self._waiting[0][0] if self._waiting else math.inf

    def ranks(self, now: float) -> Iterator[int]:
        """The best rank among the ready hosts and in the backlog, then each waiting host's."""
        if (top := self.top(now)) is not None:
            yield top
        if self._spilled is not None:
            yield int.from_bytes(self._spilled[:RANK_BYTES], "big")
        for _, _, host in self._waiting:
            if entry := self._head(host):
                yield rank_in(entry)

    def _head(self, host: Host) -> bytes | None:
        queue = self._queue
        for entry, _ in queue.scan(host.host_id, host.start):
            if queue.pending.get(entry, queue.flushing.get(entry, b"")) is None:
                continue
            key = key_in(entry)
            if key not in self.leases:
                host.start = entry
                return entry if self._may_fetch(key, rank_in(entry)) else None
        return None

    def _enter(self, host: Host, entry: bytes) -> None:
        self.hosts[host.host_id] = host
        self._admit(host, key_in(entry))
        self._wait(host)

    def _has_room(self, host: Host) -> bool:
        return not (host.waiting or host.holder) and host.leases < self._connections()

    def _place(self, host: Host, now: float) -> None:
        if not self._has_room(host):
            return
        if host.ready_at > now:
            self._wait(host)
        else:
            self._rank(host)

    def _wait(self, host: Host) -> None:
        host.waiting, host.ticket = True, 0
        heapq.heappush(self._waiting, (host.ready_at, next(self._tickets), host))

    def _rank(self, host: Host) -> None:
        entry = self._head(host)
        if entry is None:
            host.ticket = 0
            if not host.leases:
                del self.hosts[host.host_id]
        elif not host.ticket or rank_in(entry) != host.rank:
            host.rank, host.ticket = rank_in(entry), next(self._tickets)
            favoured = host.host_id == self.favoured
            place = foremost(host.rank) if favoured else demoted(host.rank, host.site_penalty)
            heapq.heappush(self._ready, (place, host.ticket, host))
            if len(self._ready) > 4 * MAX_HOSTS:
                self._ready = sorted(each for each in self._ready if each[1] == each[2].ticket)

    def _spill(self, host_id: bytes, rank: int) -> None:
        key = rank.to_bytes(RANK_BYTES, "big") + host_id
        self._backlog.put(key, b"")
        heapq.heappush(self._uncommitted, key)
        self._spilled = min(key, self._spilled or key)

    def _swap_in(self, spilled: bytes) -> bool:
        """Brings in the backlog's best host, if there is room or it beats the best ready one."""
        if len(self.hosts) >= MAX_HOSTS:
            if not self._ready:
                return False
            rank, _, host = self._ready[0]
            if host.leases or rank <= int.from_bytes(spilled[:RANK_BYTES], "big"):
                return False
            host.ticket = 0
            del self.hosts[host.host_id]
            self._spill(host.host_id, rank)
        self._backlog.put(spilled, None)
        self._backlog_start = max(spilled, self._backlog_start)
        self._next_spilled()
        self.offer(spilled[RANK_BYTES:])
        return True

    def _next_spilled(self) -> None:
        entries = (key for key, _ in self._backlog.scan(start=self._backlog_start))
        saved = next((key for key in entries if self._backlog.get(key) is not None), None)
        while self._uncommitted and self._backlog.get(self._uncommitted[0]) is None:
            heapq.heappop(self._uncommitted)
        self._spilled = min(filter(None, [saved, *self._uncommitted[:1]]), default=None)
