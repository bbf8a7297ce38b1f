"""Decides whether this agent may fetch, and gets it more to do when it runs short.

An agent runs short in two ways. It may have URLs and no tokens of the crawl budget, which it then
trades for with its peers. Or it may have no URLs of its own, and then it may cross over: fetch from
a peer's hosts as a guest.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import trio

from swarm.agent.admin.report import StatusReport
from swarm.agent.cluster.crawl_budget import PAGES, CrawlBudget
from swarm.agent.cluster.crossover import CrossOver
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.termination import Termination
from swarm.agent.frontier.patience import Patience
from swarm.agent.frontier.queue import Frontier
from swarm.agent.model.priority import is_guest_rank
from swarm.agent.phase import Lifecycle, Trigger
from swarm.agent.rendering.backlog import RenderBacklog
from swarm.agent.state.counters import Work
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import PAUSED, STOPPED, SharedState
from swarm.agent.upkeep.reconcile import Reconciler
from swarm.agent.upkeep.reread import Rereader
from swarm.agent.visit.dispatcher import Dispatcher
from swarm.agent.visit.gate.login import Login
from swarm.codec import ProtocolError, unpack
from swarm.exchange.messages import Report
from swarm.ring.waves import Unfinished


class WorkAtHand(NamedTuple):
    """What an agent has to fetch, as one tick found it."""

    fetching: bool
    available: (
        bool  # Some host has a URL that the limits allow, or a page is to be read or rendered.
    )
    obstacle: str | None  # If none has, the limit that holds back the queued URLs, if any.
    wants_tokens: bool  # That limit is a unit of the crawl budget.
    tokens_in_transit: bool
    unfinished: tuple[Unfinished, ...]  # If there is no other work, what a resume could do.


class Workload:
    """The tick's control of the dispatcher. Nothing else opens or closes it."""

    def __init__(
        self,
        *,
        lifecycle: Lifecycle,
        shared: SharedState,
        crawldb: CrawlDb,
        budget: CrawlBudget,
        gossiper: Gossiper,
        crossover: CrossOver,
        termination: Termination,
        frontier: Frontier,
        dispatcher: Dispatcher,
        patience: Patience,
        login: Login,
        reconciler: Reconciler,
        rereader: Rereader,
        renders: RenderBacklog,
    ) -> None:
        self._lifecycle = lifecycle
        self._shared = shared
        self._crawldb = crawldb
        self._budget = budget
        self._gossiper = gossiper
        self._crossover = crossover
        self._termination = termination
        self._frontier = frontier
        self._dispatcher = dispatcher
        self._patience = patience
        self._login = login
        self._reconciler = reconciler
        self._rereader = rereader
        self._renders = renders

    def find_work(self, reports: Mapping[str, Report], now: float) -> WorkAtHand:
        """Trades tokens and host leases with our peers, and returns the work that we then have."""
        self._patience.step(lambda: _captures_in(reports), self._dispatcher.open, now)
        fetching = bool(self._frontier.leases)
        available, obstacle = self._dispatcher.obstacle(now, own_only=False)
        transfers_arrived = self._budget.trade(reports, available or fetching)
        if obstacle:  # A transfer may have just removed it.
            available, obstacle = self._dispatcher.obstacle(now, own_only=False)
        self._cross_over(obstacle, now)
        if self._rereader.wants_token and not available and obstacle not in self._budget.balances:
            obstacle = PAGES
        self._renders.step()
        return WorkAtHand(
            fetching=fetching,
            available=available or self._rereader.busy or self._renders.busy,
            obstacle=obstacle,
            wants_tokens=obstacle in self._budget.balances,
            tokens_in_transit=not transfers_arrived,
            unfinished=()
            if available or fetching
            else (*self._unfinished(), *self._renders.unfinished()),
        )

    def admit_work(self, reports: Mapping[str, Report], now: float) -> None:
        """Opens or closes the dispatcher, and counts the time that it is open for `--max-time`."""
        shared = self._shared
        if all(report.orders == shared.orders for report in reports.values()):
            self._lifecycle.advance(Trigger.ORDERS_HEARD)
        self.update_dispatcher()
        readers = [name for name in shared.reading if name not in self._gossiper.absent]
        is_reading = self._lifecycle.is_loading or bool(readers)
        self._budget.tick(self._dispatcher.open and shared.view.started, now, is_reading)

    def update_dispatcher(self) -> None:
        roster = self._shared.roster
        is_over = self._termination.end_of_run or self._budget.out_of_time
        halted = roster[PAUSED].get("") or roster[STOPPED].get("") or is_over
        until = self._gossiper.in_touch_until(trio.current_time())
        self._dispatcher.set_open(self._lifecycle.may_fetch and not halted, until)

    def _unfinished(self) -> tuple[Unfinished, ...]:
        return *self._patience.unfinished(), *self._login.unfinished()

    def _cross_over(self, obstacle: str | None, now: float) -> None:
        self._crossover.step(self._is_starved(obstacle, now), now)
        guest_of = self._crossover.leases.owners(now)
        if guest_of != self._crawldb.guest_of:
            self._crawldb.guest_of = guest_of
            self._reconciler.partitions_changed()

    def _is_starved(self, obstacle: str | None, now: float) -> bool:
        """Whether we are free to fetch, and have nothing of our own under way or queued."""
        if not self._dispatcher.open or obstacle is not None:
            return False
        if not all(is_guest_rank(lease.rank) for lease in self._frontier.leases.values()):
            return False
        has_own_work, _ = self._dispatcher.obstacle(now, own_only=True)
        return not has_own_work


def _captures_in(reports: Mapping[str, Report]) -> int:
    work = Work()
    for report in reports.values():
        with suppress(ProtocolError):  # An agent's first gossip has no status report yet.
            work.add(unpack(StatusReport, report.status).work)
    return work.captures
