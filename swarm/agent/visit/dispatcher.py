"""Starts a visit for each host lease that the frontier gives and the crawl budget allows.

It also applies backpressure: no visit starts while the commit, the disk or the caller's program
is behind, and fewer start at once while the event loop is slow.

A visit whose response has arrived frees its host, and waits in a `Cohort`. It starts the next visit
itself if it can, so that this task need not wake for each page.

Hosts that hang must not take every connection from those that answer. So the hosts that are failing
or untried get only a part of them, and a first request that hangs makes way for the untried hosts.
"""

import math
from functools import partial

import trio

from swarm.agent.cluster.crawl_budget import DEPTH, LEVEL, CrawlBudget
from swarm.agent.frontier.host import Lane
from swarm.agent.frontier.queue import Frontier, HostLease
from swarm.agent.model.priority import is_guest_rank
from swarm.agent.model.records import Record
from swarm.agent.output.feed import Feed
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.chain import VisitChain
from swarm.agent.visit.cohort import MAX_WAIT_SECONDS, Cohort
from swarm.agent.visit.visit import JoinCohort
from swarm.ring.escrow import EscrowBalance
from swarm.signals import Event, Signal

# The most visits begun in one pass of the event loop. When the CPU is the limit, about as many end
# in each pass, so the loop stays quick however many hosts are ready.
STARTS_AT_ONCE = 32
# Fewer are begun while a pass takes longer than this. An answer to a peer can need a dozen passes.
SLOW_PASS_SECONDS = 0.05
# The parts of the requests at once that may go to failing hosts, and to those and untried ones.
FAILING_SHARE = 3 / 4
UNPROVEN_SHARE = 7 / 8
# While untried hosts wait, the first request to another is broken off after this. That host is
# later asked again with the whole timeout. Few servers take so long over robots.txt.
FIRST_ANSWER_SECONDS = 5.0


class Dispatcher:
    """The task that turns ready hosts into visits. Set `wake` whenever more may be possible."""

    def __init__(
        self,
        *,
        shared: SharedState,
        commits: GroupCommit,
        frontier: Frontier,
        budget: CrawlBudget,
        feed: Feed,
        chain: VisitChain,
        max_connections: int,
        wake: Signal,
        wake_tick: Signal,
    ) -> None:
        self.open = False  # It is false while the crawl is paused, over or stopping.
        self.behind_seconds = 0.0  # How long work has been ready that we had no capacity for.
        self.captured = Event[Record]()  # Emitted with the done record of each capture.
        self._shared = shared
        self._open_until = -math.inf
        self._commits = commits
        self._frontier = frontier
        self._budget = budget
        self._feed = feed
        self._chain = chain
        self._wake = wake
        self._wake_tick = wake_tick
        self._max_visits = min(shared.settings.concurrency, max_connections)
        self._starts_at_once = STARTS_AT_ONCE
        self._starts_left = 0  # Until this task next runs.
        self._cohort = Cohort()
        # By key, the lane of each visit that has yet to join a cohort or to end.
        self._requesting: dict[bytes, Lane] = {}
        self._visits_in_lane = [0 for _ in Lane]
        # The visits to untried hosts, oldest first, each with when it may be broken off.
        self._first_visits: dict[HostLease, tuple[float, trio.CancelScope]] = {}
        # When this task should next run. How much later it does run shows how long a pass takes.
        self._due_at = math.inf
        self._has_ended_visit = False  # Since this task last ran.

    def set_open(self, is_open: bool, until: float) -> None:
        """Lets visits start or not, and looks for work again.

        None starts after `until`, so a process that was frozen waits for the next call.
        """
        self._open_until = until
        self.open = is_open
        self._wake.set()

    def obstacle(self, now: float, own_only: bool) -> tuple[bool, str | None]:
        """Whether any host may work, now or after its gap. If none may, the limit in the way.

        `own_only` leaves out the hosts at which we are a guest of another agent.
        """
        obstacles = set()
        for rank, is_set_aside in self._frontier.ranks(now):
            if own_only and is_guest_rank(rank):
                continue
            obstacle = self._budget.obstacle(rank)
            if is_set_aside and obstacle in self._budget.balances:
                continue  # It could not spend tokens, so they would circle among agents for ever.
            if obstacle is not None:
                obstacles.add(obstacle)
            elif not is_set_aside:
                return True, None
        # A spent budget is named before a depth that the swarm has yet to reach, and that before
        # the depth limit.
        first = min(obstacles, key=lambda each: (each == DEPTH, each == LEVEL, each), default=None)
        return False, first

    async def run(self) -> None:
        commits = self._commits
        async with trio.open_nursery() as nursery:
            while True:
                now = trio.current_time()
                wake_at = math.inf
                is_behind = False
                if commits.backpressure:
                    commits.hurry()
                    is_behind = True
                elif self._may_start(now):
                    wake_at, is_behind = self._start_visits(nursery, now)
                if self._has_ended_visit and not self._frontier.leases:
                    self._wake_tick.set()  # No other has taken its place, so we may now be idle.
                self._has_ended_visit = False
                if not self._frontier.leases and wake_at == math.inf:
                    commits.hurry()  # Any further work is among the links that await the commit.
                if not self._requesting or self._cohort.due_at <= now:
                    self._cohort.release()
                wake_at = min(wake_at, self._cohort.due_at)
                self._due_at = max(wake_at, now)
                await self._wake.wait(wake_at)
                woke_at = trio.current_time()
                if is_behind:
                    self.behind_seconds += woke_at - now
                self._adapt_starts(pass_seconds=woke_at - self._due_at, wanted_more=is_behind)

    @property
    def may_start(self) -> bool:
        """Whether new work may begin: the crawl is going on, and nothing is far behind."""
        return self._may_start(trio.current_time())

    def _may_start(self, now: float) -> bool:
        is_open = self.open and now < self._open_until
        return is_open and not (self._commits.full or self._feed.lagging)

    def _adapt_starts(self, pass_seconds: float, wanted_more: bool) -> None:
        """Additive increase, multiplicative decrease, as in TCP's congestion control."""
        if pass_seconds > SLOW_PASS_SECONDS:
            starts = int(self._starts_at_once * SLOW_PASS_SECONDS / pass_seconds)
        elif wanted_more:
            starts = self._starts_at_once + 1
        else:  # A pass that had nothing to start shows nothing of how many it could have.
            return
        self._starts_at_once = min(max(starts, 1), STARTS_AT_ONCE)

    def _start_visits(self, nursery: trio.Nursery, now: float) -> tuple[float, bool]:
        """Returns when to look again, and whether a host of our own is left waiting for us."""
        frontier = self._frontier
        self._starts_left = self._starts_at_once
        while True:
            closed = self._full_lanes()
            rank = frontier.top(now, closed)
            if rank is None or self._budget.obstacle(rank):
                break
            if len(frontier.leases) >= self._max_visits:
                return math.inf, not is_guest_rank(rank)
            if not self._starts_left:
                return now, not is_guest_rank(rank)
            self._start_visit(nursery, rank)
        if Lane.UNTRIED in closed and frontier.has_ready(Lane.UNTRIED):
            is_behind = len(frontier.leases) >= self._max_visits
            return min(frontier.next_at, self._break_off_first_visits(now)), is_behind
        return frontier.next_at, False

    def _start_visit(self, nursery: trio.Nursery, rank: int) -> None:
        """Leases the host at the top of the frontier, unless its queue has changed."""
        self._starts_left -= 1
        if lease := self._frontier.take():
            lane = self._requesting[lease.key] = lease.host.lane
            self._visits_in_lane[lane] += 1
            nursery.start_soon(self._visit, nursery, lease, self._budget.reserve(rank))

    def _start_next(self, nursery: trio.Nursery, now: float) -> None:
        """Starts one visit in the place of a request that has ended, if nothing is in the way."""
        has_room = self._starts_left and len(self._frontier.leases) < self._max_visits
        if has_room and self._may_start(now) and not self._commits.backpressure:
            rank = self._frontier.top(now, self._full_lanes())
            if rank is not None and not self._budget.obstacle(rank):
                self._start_visit(nursery, rank)

    def _full_lanes(self) -> tuple[Lane, ...]:
        _, untried, failing = self._visits_in_lane
        if failing + untried >= UNPROVEN_SHARE * self._max_visits:
            return Lane.UNTRIED, Lane.FAILING
        return (Lane.FAILING,) if failing >= FAILING_SHARE * self._max_visits else ()

    def _break_off_first_visits(self, now: float) -> float:
        """Cancels those that have had their time with no answer. Returns when the next has."""
        for lease, (due_at, scope) in self._first_visits.items():
            if due_at > now:
                return due_at
            if lease.host.lane is Lane.UNTRIED:
                scope.cancel()
        return math.inf

    async def _run_first_visit(self, lease: HostLease, join: JoinCohort) -> Record | None:
        with trio.CancelScope() as scope:
            self._first_visits[lease] = trio.current_time() + FIRST_ANSWER_SECONDS, scope
            try:
                return await self._chain.run(lease, join)
            finally:
                del self._first_visits[lease]
        self._chain.put_off(lease)
        return None

    async def _visit(
        self, nursery: trio.Nursery, lease: HostLease, reserved: EscrowBalance | None
    ) -> None:
        join = partial(self._join_cohort, nursery)
        # Only a request for robots.txt is broken off, so that no page is asked for twice.
        if self._requesting[lease.key] is Lane.UNTRIED and self._shared.settings.robots == "obey":
            done = await self._run_first_visit(lease, join)
        else:
            done = await self._chain.run(lease, join)
        if lease.key in self._requesting:
            self._end_request(lease)
        self._budget.spend(reserved, done)
        if done:
            self.captured.emit(done)
        now = trio.current_time()
        self._frontier.release(lease, now)
        self._has_ended_visit = True
        self._wake_up(now)

    async def _join_cohort(self, nursery: trio.Nursery, lease: HostLease, size: int) -> None:
        frontier = self._frontier
        now = trio.current_time()
        due_at = now + MAX_WAIT_SECONDS
        self._end_request(lease)
        frontier.free(lease, now)
        if trio.current_effective_deadline() > now:
            self._start_next(nursery, now)
        is_work_left = frontier.top(now) is not None
        if is_work_left or not self._requesting or min(frontier.next_at, due_at) < self._due_at:
            self._wake_up(now)
        await self._cohort.join(size, due_at)

    def _end_request(self, lease: HostLease) -> None:
        self._visits_in_lane[self._requesting.pop(lease.key)] -= 1

    def _wake_up(self, now: float) -> None:
        self._due_at = min(self._due_at, now)
        self._wake.set()
