"""Chooses the next host to fetch, and its next URL. This is Mercator's frontier.

As in Mercator (Heydon and Najork, 1999), each host has a queue of its own, and a heap orders the
hosts by the time at which they may next be asked. Ours adds a second heap, which orders the hosts
whose time has come by the *rank* of their best URL. The lowest rank goes first.

The queues are on disk. A host in memory is in exactly one of three states:

    waiting   in the first heap, until its gap has passed
    ready     in the second heap
    leased    in neither, because it has given out all the leases that it may

A *host lease* is the right to make one request to a host. Only a ready host gives one, so its
requests keep their gap. A host with no work leaves memory once its gap has passed. Hosts for which
memory has no room wait in the *backlog* on disk, by rank.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from swarm.agent.frontier.host import Host
from swarm.agent.model import keys
from swarm.agent.model.keys import key_in_entry, rank_in_entry
from swarm.agent.model.priority import demoted, foremost
from swarm.agent.state.store import Store
from swarm.agent.state.tables import Backlog, QueueIndex

# Enough to keep an agent busy at a gap of ten seconds.
MAX_HOSTS = 20_000


class HostLease(NamedTuple):
    """The right to make one request to a host, for the URL at the head of its queue."""

    host: Host
    entry: bytes  # The URL's entry in the queue.
    key: bytes  # The key of the URL's record.
    rank: int


@dataclass(slots=True, eq=False)
class _HostQueue:
    """The frontier's own bookkeeping for one host in memory."""

    host: Host
    scan_from: bytes  # No entry of the queue before this one is still to be taken.
    leases: int = 0
    # The key of a lease whose request has not begun. Until it has, no gap is set, so the host
    # gives no other lease.
    exclusive_key: bytes = b""
    is_waiting: bool = False
    # A heap cannot remove an item, so a host's items in the ready heap are numbered, and all but
    # the one with this number are stale. It is 0 unless the host is ready.
    ticket: int = 0
    rank: int = 0  # Of its best URL, while it is ready.


class Frontier:
    """The scheduler of hosts. Call `top`, then `take` a lease, and `release` it after the visit.

    `may_fetch(key, rank)` says whether a queued URL is this agent's to fetch. `admit(host, key)`
    sets up a host that comes into memory. `connections()` is the most leases that a host may give.
    """

    def __init__(
        self,
        store: Store,
        may_fetch: Callable[[bytes, int], bool],
        admit: Callable[[Host, bytes], None],
        connections: Callable[[], int],
    ) -> None:
        self.hosts: dict[bytes, Host] = {}  # Those in memory, by host id.
        self.leases: dict[bytes, HostLease] = {}  # By the URL's key.
        self.favoured = b""  # The id of a host that goes first whenever it is ready.
        self._index = QueueIndex(store)
        self._backlog = _BacklogHead(Backlog(store))
        self._may_fetch = may_fetch
        self._admit = admit
        self._connections = connections
        self._queues: dict[bytes, _HostQueue] = {}  # One for each of `hosts`.
        self._waiting: list[tuple[float, int, _HostQueue]] = []  # A heap by time, then ticket.
        self._ready: list[tuple[int, int, _HostQueue]] = []  # A heap by rank, then ticket.
        self._tickets = count(1)

    def offer(self, host_id: bytes) -> None:
        """Looks again at a host whose queue has changed on disk."""
        queue = self._queues.get(host_id)
        if queue is None:
            queue = _HostQueue(Host(host_id), scan_from=host_id)
            if entry := self._seek_head(queue):
                if len(self.hosts) < MAX_HOSTS:
                    self._bring_in(queue, entry)
                else:
                    self._backlog.add(host_id, rank_in_entry(entry))
            return
        queue.scan_from = host_id
        if queue.ticket:
            self._make_ready(queue)
        elif queue.leases and self._may_lease(queue):
            self._make_wait(queue)

    def committed(self, host_ids: Iterable[bytes]) -> None:
        """Takes in a commit that changed the queues of these hosts."""
        for host_id in host_ids:
            self.offer(host_id)
        self._backlog.committed()

    def top(self, now: float) -> int | None:
        """Advances to `now`, and returns the rank of the best ready host, if there is one."""
        while True:
            while self._waiting and self._waiting[0][0] <= now:
                _, _, queue = heapq.heappop(self._waiting)
                queue.is_waiting = False
                self._schedule(queue, now)
            while self._ready:
                _, ticket, queue = self._ready[0]
                if ticket == queue.ticket:
                    break
                heapq.heappop(self._ready)
            if self._backlog.best is None or not self._swap_in(self._backlog.best):
                return self._ready[0][0] if self._ready else None

    def take(self) -> HostLease | None:
        """Leases the host that `top` has just found. If its queue has changed, ask `top` again."""
        _, ticket, queue = heapq.heappop(self._ready)
        assert ticket == queue.ticket, "take() must follow top()"
        assert not (queue.is_waiting or queue.exclusive_key), "a host is in one state at a time"
        queue.ticket = 0
        entry = self._seek_head(queue)
        if entry is None or rank_in_entry(entry) != queue.rank:
            self._make_ready(queue)
            return None
        lease = HostLease(queue.host, entry, key_in_entry(entry), queue.rank)
        self.leases[lease.key] = lease
        queue.leases += 1
        queue.exclusive_key = lease.key
        return lease

    def share(self, host: Host, now: float) -> None:
        """A request has begun and set its gap, so the host may use another of its connections."""
        queue = self._queues[host.host_id]
        queue.exclusive_key = b""
        self._schedule(queue, now)

    def release(self, lease: HostLease, now: float) -> None:
        """Ends a lease. If its URL is still queued, a later lease takes it up again."""
        queue = self._queues[lease.host.host_id]
        assert queue.host is lease.host, "a leased host stays in memory"
        del self.leases[lease.key]
        queue.leases -= 1
        if queue.exclusive_key == lease.key:
            queue.exclusive_key = b""
        queue.scan_from = min(queue.scan_from, lease.entry)
        self._schedule(queue, now)

    @property
    def next_at(self) -> float:
        """When the first of the waiting hosts is due."""
        return self._waiting[0][0] if self._waiting else math.inf

    def ranks(self, now: float) -> Iterator[int]:
        """The best rank among the ready hosts and in the backlog, then each waiting host's."""
        if (top := self.top(now)) is not None:
            yield top
        if self._backlog.best is not None:
            yield keys.rank_in_backlog(self._backlog.best)
        for _, _, queue in self._waiting:
            if entry := self._seek_head(queue):
                yield rank_in_entry(entry)

    def _seek_head(self, queue: _HostQueue) -> bytes | None:
        """Moves on to the host's best entry that is not leased. None unless we may fetch that."""
        for entry in self._index.entries(queue.host.host_id, queue.scan_from):
            key = key_in_entry(entry)
            if key not in self.leases:
                queue.scan_from = entry
                return entry if self._may_fetch(key, rank_in_entry(entry)) else None
        return None

    def _bring_in(self, queue: _HostQueue, entry: bytes) -> None:
        host = queue.host
        self.hosts[host.host_id] = host
        self._queues[host.host_id] = queue
        self._admit(host, key_in_entry(entry))
        self._make_wait(queue)

    def _evict(self, queue: _HostQueue) -> None:
        assert not (queue.leases or queue.is_waiting), "its gap would be forgotten"
        queue.ticket = 0
        del self.hosts[queue.host.host_id]
        del self._queues[queue.host.host_id]

    def _may_lease(self, queue: _HostQueue) -> bool:
        if queue.is_waiting or queue.exclusive_key:
            return False
        return queue.leases < self._connections()

    def _schedule(self, queue: _HostQueue, now: float) -> None:
        if not self._may_lease(queue):
            return
        if queue.host.ready_at > now:
            self._make_wait(queue)
        else:
            self._make_ready(queue)

    def _make_wait(self, queue: _HostQueue) -> None:
        queue.is_waiting = True
        queue.ticket = 0
        heapq.heappush(self._waiting, (queue.host.ready_at, next(self._tickets), queue))

    def _make_ready(self, queue: _HostQueue) -> None:
        """Files a host in the ready heap by its best URL. One with no work leaves memory."""
        entry = self._seek_head(queue)
        if entry is None:
            queue.ticket = 0
            if not queue.leases:
                self._evict(queue)
            return
        rank = rank_in_entry(entry)
        if queue.ticket and rank == queue.rank:
            return
        queue.rank = rank
        queue.ticket = next(self._tickets)
        if queue.host.host_id == self.favoured:
            rank = foremost(rank)
        else:
            rank = demoted(rank, queue.host.site_penalty)
        heapq.heappush(self._ready, (rank, queue.ticket, queue))
        if len(self._ready) > 4 * MAX_HOSTS:  # Most items are stale. A sorted list is a heap.
            self._ready = sorted(
                (rank, ticket, each) for rank, ticket, each in self._ready if ticket == each.ticket
            )

    def _swap_in(self, entry: bytes) -> bool:
        """Brings in the backlog's best host, if there is room or it beats the best ready one."""
        if len(self.hosts) >= MAX_HOSTS:
            if not self._ready:
                return False
            rank, _, queue = self._ready[0]
            if queue.leases or rank <= keys.rank_in_backlog(entry):
                return False
            self._evict(queue)
            self._backlog.add(queue.host.host_id, rank)
        self._backlog.remove(entry)
        self.offer(keys.host_id_in_backlog(entry))
        return True


class _BacklogHead:
    """The backlog as a priority queue, whose `best` entry may be committed or not.

    A scan of the table sees only what is committed, so newer entries are also kept in a heap.
    """

    def __init__(self, table: Backlog) -> None:
        self.best: bytes | None = None
        self._table = table
        self._scan_from = b""  # The committed entries before this one have been removed.
        self._uncommitted: list[bytes] = []

    def add(self, host_id: bytes, rank: int) -> None:
        entry = keys.backlog_entry(host_id, rank)
        self._table.add(entry)
        heapq.heappush(self._uncommitted, entry)
        self.best = min(entry, self.best or entry)

    def remove(self, entry: bytes) -> None:
        self._table.remove(entry)
        self._scan_from = max(entry, self._scan_from)
        self._find_best()

    def committed(self) -> None:
        self._uncommitted = sorted(filter(self._table.is_pending, self._uncommitted))
        self._scan_from = b""
        self._find_best()

    def _find_best(self) -> None:
        while self._uncommitted and self._uncommitted[0] not in self._table:
            heapq.heappop(self._uncommitted)
        candidates = self._uncommitted[:1]
        if committed := self._table.first(self._scan_from):
            candidates.append(committed)
        self.best = min(candidates, default=None)
