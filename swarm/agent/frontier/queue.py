"""Chooses the next host to fetch, and its next URL. This is Mercator's frontier.

As in Mercator (Heydon and Najork, 1999), each host has a queue of its own, and a heap orders the
hosts by the time at which they may next be asked. Ours adds a second heap, which orders the hosts
whose time has come by the *rank* of their best URL. The lowest rank goes first.

The queues are on disk. A host in memory is in exactly one of three states:

    waiting   in the first heap, until its gap has passed
    ready     in the second heap
    leased    in neither, because it has given out all the leases that it may

A *host lease* is the right to make one request to a host. Only a ready host gives one, so its
requests keep their gap. Once its response has arrived a lease can be *freed*. It then holds only
its URL, and the host can give another while the response is being read and archived.

A host with no work leaves memory once its gap has passed. Hosts for which
memory has no room wait in the *backlog* on disk, by rank.

There is a ready heap for each `Lane`, so that hosts which hang cannot take every connection. And a
snoozed host waits only as far as the *horizon*: one that is due later is set aside, and is no work.
"""

import heapq
import math
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from swarm.agent.frontier.host import Host, Lane
from swarm.agent.model import keys
from swarm.agent.model.keys import key_in_entry, rank_in_entry
from swarm.agent.model.priority import demoted, foremost
from swarm.agent.state.store import Store
from swarm.agent.state.tables import Backlog, QueueIndex

# Enough to keep an agent busy at a gap of ten seconds.
MAX_HOSTS = 20_000
# One look for the best host takes at most this many from the backlog. After a restart memory is
# empty, and the backlog may hold millions, none of which we may fetch until the hand-over ends.
SWAPS_AT_ONCE = 16
# In the backlog, a snoozed host that has made room for another comes after every real rank.
_SNOOZED_RANK = 2**63
_LANES = tuple(Lane)


class HostLease(NamedTuple):
    """The right to make one request to a host, for the URL at the head of its queue."""

    host: Host
    entry: bytes  # The URL's entry in the queue.
    key: bytes  # The key of the URL's record.
    rank: int
    side_url: str = ""  # If set, the lease is for this side request, and `key` has no record.


@dataclass(slots=True, eq=False)
class _HostQueue:
    """The frontier's own bookkeeping for one host in memory."""

    host: Host
    scan_from: bytes  # No entry of the queue before this one is still to be taken.
    leases: int = 0
    connections: int = 0  # Its leases that have not been freed.
    # The key of a lease whose request has not begun. Until it has, no gap is set, so the host
    # gives no other lease.
    exclusive_key: bytes = b""
    is_waiting: bool = False
    waiting_ticket: int = 0  # As `ticket` below, for the heap of waiting hosts.
    # A heap cannot remove an item, so a host's items in the ready heap are numbered, and all but
    # the one with this number are stale. It is 0 unless the host is ready.
    ticket: int = 0
    rank: int = 0  # Of its best URL, while it is ready.
    # It gives leases in spite of its snooze, for as long as they take URLs off its queue. No
    # request can start then, but a URL can be parked.
    is_under_review: bool = False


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
        # For each lane, a heap by rank, then ticket.
        self._ready: list[list[tuple[int, int, _HostQueue]]] = [[] for _ in Lane]
        self._top_lane = Lane.ANSWERING  # That of the host which `top` has found.
        self._snoozed: dict[bytes, _HostQueue] = {}  # The waiting hosts that are snoozed.
        self._horizon = math.inf
        self._overdue: list[_HostQueue] = []  # Snoozed hosts that came due beyond the horizon.
        # By host id, the URL of each side entry. These go before the host's queue on disk.
        self._side_entries: dict[bytes, dict[bytes, str]] = {}
        self._tickets = count(1)
        self._has_swaps_left = False  # The last `top` stopped at `SWAPS_AT_ONCE`.
        self._freed: set[bytes] = set()  # The keys of the leases that need no connection any more.
        self._passed_over: dict[bytes, bytes] = {}  # By leased key, an entry that a scan passed.

    def offer(self, host_id: bytes) -> None:
        """Looks again at the whole of a host's queue."""
        queue = self._queues.get(host_id)
        if queue is None:
            queue = _HostQueue(Host(host_id), scan_from=host_id)
            if entry := self._seek_head(queue):
                if len(self.hosts) < MAX_HOSTS:
                    self._bring_in(queue, entry)
                else:
                    self._backlog.add(host_id, rank_in_entry(entry))
            return
        self._look_again(queue, host_id)

    def add_side_entry(self, key: bytes, rank: int, url: str) -> None:
        """Has a host give one lease for a URL that is not in its queue, ahead of those that are."""
        host_id = keys.host_id_in(key)
        entries = self._side_entries.setdefault(host_id, {})
        entry = keys.queue_entry(key, rank)
        if entry not in entries:
            entries[entry] = url
            self.offer(host_id)

    def committed(self, first_changes: Mapping[bytes, bytes]) -> None:
        """Takes in a commit, given the best entry that it added or removed for each host.

        A broad crawl finds links to many hosts for each that it fetches, so where that entry
        tells enough, the host's queue is not read.
        """
        for entry in first_changes.values():
            self.offer_from(entry)
        self._backlog.committed()

    def offer_from(self, entry: bytes) -> None:
        """Looks again at a host's queue, in which nothing is new to us before this entry."""
        host_id = keys.host_id_in_entry(entry)
        if queue := self._queues.get(host_id):
            self._look_again(queue, entry)
        elif len(self.hosts) >= MAX_HOSTS and self._is_fetchable(entry):
            self._backlog.add(host_id, rank_in_entry(entry))  # It may be there by a better one.
        else:
            self.offer(host_id)

    def top(self, now: float, closed: Container[Lane] = ()) -> int | None:
        """Advances to `now`, and returns the rank of the best ready host in any lane not closed."""
        swaps = 0
        while True:
            self._advance(now)
            best = None
            for lane in _LANES:
                head = None if lane in closed else self._head(lane)
                if head and (best is None or head < best):
                    best = head
                    self._top_lane = lane
            # With a lane closed, a swap could give up a host that can work for one that cannot.
            victim = None if closed else best
            entry = self._backlog.best
            self._has_swaps_left = swaps == SWAPS_AT_ONCE
            if entry is None or self._has_swaps_left or not self._swap_in(entry, victim):
                return best[0] if best else None
            swaps += 1

    def has_ready(self, lane: Lane) -> bool:
        return self._head(lane) is not None

    def take(self) -> HostLease | None:
        """Leases the host that `top` has just found. If its queue has changed, ask `top` again."""
        _, ticket, queue = heapq.heappop(self._ready[self._top_lane])
        assert ticket == queue.ticket, "take() must follow top()"
        assert not (queue.is_waiting or queue.exclusive_key), "a host is in one state at a time"
        queue.ticket = 0
        entry = self._confirm_head(queue)
        if entry is None or rank_in_entry(entry) != queue.rank:
            self._make_ready(queue)
            return None
        side_url = self._side_entries.get(queue.host.host_id, {}).pop(entry, "")
        lease = HostLease(queue.host, entry, key_in_entry(entry), queue.rank, side_url)
        self.leases[lease.key] = lease
        queue.leases += 1
        queue.connections += 1
        queue.exclusive_key = lease.key
        return lease

    def share(self, host: Host, now: float) -> None:
        """A request has begun and set its gap, so the host may use another of its connections."""
        queue = self._queues[host.host_id]
        queue.exclusive_key = b""
        self._schedule(queue, now)

    def free(self, lease: HostLease, now: float) -> None:
        """The lease's request has ended and set its gap, so another may have its connection."""
        self._freed.add(lease.key)
        queue = self._queues[lease.host.host_id]
        self._return_connection(queue, lease)
        self._schedule(queue, now)

    def release(self, lease: HostLease, now: float) -> None:
        """Ends a lease. If its URL is still queued, a later lease takes it up again."""
        queue = self._queues[lease.host.host_id]
        assert queue.host is lease.host, "a leased host stays in memory"
        del self.leases[lease.key]
        queue.leases -= 1
        was_freed = lease.key in self._freed
        if was_freed:
            self._freed.remove(lease.key)
        else:
            self._return_connection(queue, lease)
        entry = self._passed_over.pop(lease.key, None)
        if entry and entry in self._index:
            queue.scan_from = min(queue.scan_from, entry)
        elif was_freed and queue.ticket and not self._side_entries:
            return  # The host is ready already, for the same URL as before.
        if queue.is_under_review and self._seek_head(queue) == lease.entry:
            queue.is_under_review = False
        self._schedule(queue, now)

    @property
    def next_at(self) -> float:
        """When `top` may next find more: at once, or when the first waiting host is due."""
        if self._has_swaps_left:
            return -math.inf
        return self._waiting[0][0] if self._waiting else math.inf

    def ranks(self, now: float) -> Iterator[tuple[int, bool]]:
        """The best rank among the ready hosts and in the backlog, then each waiting host's.

        Each comes with whether its host is set aside.
        """
        if (top := self.top(now)) is not None:
            yield top, False
        if self._backlog.best is not None:
            rank = keys.rank_in_backlog(self._backlog.best)
            if rank != _SNOOZED_RANK:
                yield rank, False
        for _, ticket, queue in self._waiting:
            is_current = ticket == queue.waiting_ticket and queue.host.host_id not in self._snoozed
            if is_current and (entry := self._seek_head(queue)):
                yield rank_in_entry(entry), False
        for queue in self._snoozed.values():
            if entry := self._seek_head(queue):
                yield rank_in_entry(entry), queue.host.ready_at > self._horizon

    def snoozed_entries(self) -> Iterator[bytes]:
        """The best entry in the queue of each snoozed host that has work."""
        return filter(None, map(self._seek_head, self._snoozed.values()))

    def set_horizon(self, time: float) -> None:
        self._horizon = time
        overdue, self._overdue = self._overdue, []
        for queue in overdue:
            if self._snoozed.get(queue.host.host_id) is queue and not queue.waiting_ticket:
                self._make_wait(queue)

    def review_snoozed(self) -> None:
        """Has the snoozed hosts' URLs checked against the crawl's rules, which have changed."""
        for queue in list(self._snoozed.values()):
            self._review(queue)

    def _look_again(self, queue: _HostQueue, start: bytes) -> None:
        """The host's entries from `start` on may have changed."""
        may_have_new_head = start <= queue.scan_from
        queue.scan_from = min(queue.scan_from, start)
        if queue.ticket:
            if may_have_new_head:
                self._make_ready(queue)
        elif queue.host.host_id in self._snoozed:
            self._review(queue)
        elif queue.leases and self._may_lease(queue):
            self._make_wait(queue)

    def _is_fetchable(self, entry: bytes) -> bool:
        return entry in self._index and self._may_fetch(key_in_entry(entry), rank_in_entry(entry))

    def _review(self, queue: _HostQueue) -> None:
        if not queue.leases and self._seek_head(queue):
            self._stop_waiting(queue)
            queue.is_under_review = True
            self._make_ready(queue)

    def _advance(self, now: float) -> None:
        while self._waiting and self._waiting[0][0] <= now:
            _, ticket, queue = heapq.heappop(self._waiting)
            if ticket != queue.waiting_ticket:
                continue
            host = queue.host
            if host.is_snoozed and host.ready_at > self._horizon and self._seek_head(queue):
                queue.waiting_ticket = 0
                self._snoozed[host.host_id] = queue
                self._overdue.append(queue)
                continue
            self._stop_waiting(queue)
            self._schedule(queue, now)

    def _head(self, lane: Lane) -> tuple[int, int, _HostQueue] | None:
        heap = self._ready[lane]
        while heap and heap[0][1] != heap[0][2].ticket:
            heapq.heappop(heap)
        return heap[0] if heap else None

    def _seek_head(self, queue: _HostQueue) -> bytes | None:
        """Moves on to the host's best entry that is not leased. None unless we may fetch that."""
        if self._side_entries and (side_entry := self._side_head(queue.host.host_id)):
            return side_entry
        for entry in self._index.entries(queue.host.host_id, queue.scan_from):
            key = key_in_entry(entry)
            if key not in self.leases:
                queue.scan_from = entry
                return entry if self._may_fetch(key, rank_in_entry(entry)) else None
            self._passed_over[key] = entry
        return None

    def _confirm_head(self, queue: _HostQueue) -> bytes | None:
        """As `_seek_head`, with no scan if the last one stopped at an entry that still holds."""
        entry = queue.scan_from
        if self._side_entries or entry not in self._index or key_in_entry(entry) in self.leases:
            return self._seek_head(queue)
        return entry if self._may_fetch(key_in_entry(entry), rank_in_entry(entry)) else None

    def _side_head(self, host_id: bytes) -> bytes | None:
        """The host's oldest side entry. Those that are not ours to fetch are dropped."""
        entries = self._side_entries.get(host_id, {})
        while entries:
            entry = next((each for each in entries if key_in_entry(each) not in self.leases), None)
            if entry is None or self._may_fetch(key_in_entry(entry), rank_in_entry(entry)):
                return entry
            del entries[entry]
        self._side_entries.pop(host_id, None)
        return None

    def _bring_in(self, queue: _HostQueue, entry: bytes) -> None:
        host = queue.host
        self.hosts[host.host_id] = host
        self._queues[host.host_id] = queue
        self._admit(host, key_in_entry(entry))
        self._make_wait(queue)
        if host.is_snoozed:
            self._review(queue)

    def _evict(self, queue: _HostQueue) -> None:
        assert not (queue.leases or queue.is_waiting), "its gap would be forgotten"
        queue.ticket = 0
        del self.hosts[queue.host.host_id]
        del self._queues[queue.host.host_id]

    def _return_connection(self, queue: _HostQueue, lease: HostLease) -> None:
        queue.connections -= 1
        if queue.exclusive_key == lease.key:
            queue.exclusive_key = b""

    def _may_lease(self, queue: _HostQueue) -> bool:
        if queue.is_waiting or queue.exclusive_key:
            return False
        # A host that always had a lease could never make room for a better one in the backlog.
        in_use = queue.connections if self._backlog.best is None else queue.leases
        return in_use < self._connections()

    def _schedule(self, queue: _HostQueue, now: float) -> None:
        if not self._may_lease(queue):
            return
        if queue.host.ready_at > now and not queue.is_under_review:
            self._make_wait(queue)
        else:
            self._make_ready(queue)

    def _make_wait(self, queue: _HostQueue) -> None:
        queue.is_waiting = True
        queue.ticket = 0
        queue.waiting_ticket = next(self._tickets)
        heapq.heappush(self._waiting, (queue.host.ready_at, queue.waiting_ticket, queue))
        if queue.host.is_snoozed:
            self._snoozed[queue.host.host_id] = queue
        if len(self._waiting) > 4 * MAX_HOSTS:  # Most items are stale. A sorted list is a heap.
            self._waiting = sorted(
                (at, ticket, each)
                for at, ticket, each in self._waiting
                if ticket == each.waiting_ticket
            )

    def _stop_waiting(self, queue: _HostQueue) -> None:
        queue.is_waiting = False
        queue.waiting_ticket = 0
        self._snoozed.pop(queue.host.host_id, None)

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
        heap = self._ready[queue.host.lane]
        heapq.heappush(heap, (rank, queue.ticket, queue))
        if len(heap) > 4 * MAX_HOSTS:  # Most items are stale. A sorted list is a heap.
            heap[:] = sorted(
                (rank, ticket, each) for rank, ticket, each in heap if ticket == each.ticket
            )

    def _swap_in(self, entry: bytes, best_ready: tuple[int, int, _HostQueue] | None) -> bool:
        """Brings in the backlog's best host, if there is room or it beats a host in memory."""
        if len(self.hosts) >= MAX_HOSTS:
            its_rank = keys.rank_in_backlog(entry)
            snoozed = next((each for each in self._snoozed.values() if not each.leases), None)
            if snoozed and its_rank != _SNOOZED_RANK:
                rank, queue = _SNOOZED_RANK, snoozed
                self._stop_waiting(queue)  # A snooze is stored, so it is not forgotten.
            elif best_ready and its_rank < best_ready[0] and not best_ready[2].leases:
                rank, _, queue = best_ready
            else:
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
