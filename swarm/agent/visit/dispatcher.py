"""Starts a visit for each turn that the frontier gives and the limits allow."""

import math
from collections.abc import Callable

import trio

from swarm.agent.cluster.crawl_budget import DEPTH, LEVEL, CrawlBudget
from swarm.agent.frontier.queue import Frontier, HostLease
from swarm.agent.model.priority import is_guests
from swarm.agent.model.records import Record
from swarm.agent.output.feed import Feed
from swarm.agent.signals import Signal
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.visit import Visits
from swarm.ring.escrow import EscrowBalance

# Visits begun each time round the event loop. When the CPU is the limit, about as many end each
# time round, so the loop stays quick however many hosts are ready.
STARTS_AT_ONCE = 32
# Fewer while a time round takes longer than this. An answer to a peer can need a dozen.
ROUND_SECONDS = 0.05


class Dispatcher:
    def __init__(
        self,
        shared: SharedState,
        commits: GroupCommit,
        frontier: Frontier,
        limits: CrawlBudget,
        feed: Feed,
        visits: Visits,
        max_connections: int,
    ) -> None:
        self.open = False  # False while the crawl is paused, over, or stopping.
        self.behind_seconds = 0.0  # For which work was ready and we had no capacity for it.
        self.on_lull: Callable[[], None] = lambda: None
        self.on_capture: Callable[[Record], None] = lambda record: None
        self._commits, self._frontier, self._limits = commits, frontier, limits
        self._feed, self._visits = feed, visits
        self._most = min(shared.settings.concurrency, max_connections)
        self._starts = STARTS_AT_ONCE
        self._due_at = math.inf  # When we should have run next. It takes a time round until we do.
        self._wake = Signal()
        self.wake = self._wake.set

    def obstacle(self, now: float, own_only: bool) -> tuple[bool, str | None]:
        """Whether any host may work, now or after its gap. If not, what is in the way."""
        found = set()
        for rank in self._frontier.ranks(now):
            if own_only and is_guests(rank):
                continue
            obstacle = self._limits.obstacle(rank)
            if obstacle is None:
                return True, None
            found.add(obstacle)
        return False, min(
            found, key=lambda each: (each == DEPTH, each == LEVEL, each), default=None
        )

    async def run(self) -> None:
        commits = self._commits
        async with trio.open_nursery() as nursery:
            while True:
                now, wake_at, behind = trio.current_time(), math.inf, False
                if commits.crowded:
                    commits.hurry()
                    behind = True
                elif self.open and not (commits.full or self._feed.lagging):
                    wake_at, behind = self._start_visits(nursery, now)
                if not self._frontier.leases and wake_at == math.inf:
                    commits.hurry()  # What comes next is in that commit.
                self._due_at = max(wake_at, now)
                await self._wake.wait(wake_at)
                woke_at = trio.current_time()
                if behind:
                    self.behind_seconds += woke_at - now
                starts = self._starts + 1
                if (late := woke_at - self._due_at) > ROUND_SECONDS:
                    starts = int(self._starts * ROUND_SECONDS / late)
                self._starts = min(max(starts, 1), STARTS_AT_ONCE)

    def _start_visits(self, nursery: trio.Nursery, now: float) -> tuple[float, bool]:
        """Gives when to look again, and whether a host of our own is left waiting for us."""
        frontier, limits, started = self._frontier, self._limits, 0
        while (rank := frontier.top(now)) is not None and not limits.obstacle(rank):
            if len(frontier.leases) >= self._most:
                return math.inf, not is_guests(rank)
            if started == self._starts:
                return now, not is_guests(rank)
            started += 1
            if lease := frontier.take():
                nursery.start_soon(self._visit, lease, limits.reserve(rank))
        return frontier.next_at, False

    async def _visit(self, lease: HostLease, reserved: EscrowBalance | None) -> None:
        capture = await self._visits.visit(lease)
        self._limits.spend(reserved, capture)
        if capture:
            self.on_capture(capture)
        now = trio.current_time()
        self._frontier.release(lease, now)
        self._due_at = min(self._due_at, now)
        self._wake.set()
        if not self._frontier.leases:
            self.on_lull()
