"""Starts a visit for each turn that the frontier gives and the limits allow."""

import math
from collections.abc import Callable

import trio

from swarm.agent.charter import Charter
from swarm.agent.commits import Commits
from swarm.agent.feed import Feed
from swarm.agent.frontier import Frontier, Turn
from swarm.agent.limits import DEPTH, LEVEL, Limits
from swarm.agent.ranks import is_guests
from swarm.agent.signals import Signal
from swarm.agent.visits import Visits
from swarm.ring.tokens import Purse

# Visits begun each time round the event loop. When the CPU is the limit, about as many end each
# time round, so the loop stays quick however many hosts are ready.
STARTS_AT_ONCE = 32


class Dispatcher:
    def __init__(
        self,
        charter: Charter,
        commits: Commits,
        frontier: Frontier,
        limits: Limits,
        feed: Feed,
        visits: Visits,
        max_connections: int,
    ) -> None:
        self.open = False  # False while the crawl is paused, over, or stopping.
        self.on_lull: Callable[[], None] = lambda: None
        self._commits, self._frontier, self._limits = commits, frontier, limits
        self._feed, self._visits = feed, visits
        self._most = min(charter.settings.concurrency, max_connections)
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
        frontier, limits, commits = self._frontier, self._limits, self._commits
        async with trio.open_nursery() as nursery:
            while True:
                wake_at = math.inf
                if commits.crowded:
                    commits.hurry()
                elif self.open and not (commits.full or self._feed.lagging):
                    now = trio.current_time()
                    for _ in range(min(STARTS_AT_ONCE, self._most - len(frontier.turns))):
                        rank = frontier.top(now)
                        if rank is None or limits.obstacle(rank):
                            wake_at = frontier.next_at
                            break
                        if turn := frontier.take():
                            nursery.start_soon(self._visit, turn, limits.reserve(rank))
                        wake_at = now
                if not frontier.turns and wake_at == math.inf:
                    commits.hurry()  # What comes next is in that commit.
                await self._wake.wait(wake_at)

    async def _visit(self, turn: Turn, reserved: Purse | None) -> None:
        capture = await self._visits.visit(turn)
        self._limits.spend(reserved, capture)
        self._frontier.release(turn, trio.current_time())
        self._wake.set()
        if not self._frontier.turns:
            self.on_lull()
