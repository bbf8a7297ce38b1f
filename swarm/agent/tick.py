"""Drives an agent's state machines, in order, four times a second and whenever there is news."""

import logging
import math

import trio

from swarm.agent.admin.report import Figures
from swarm.agent.admin.statistics import PEERS_WORK
from swarm.agent.cluster.router import TO_PEER
from swarm.agent.model.priority import is_guests
from swarm.agent.output.uploads import IN_FILE
from swarm.agent.state.shared import PAUSED, STOPPED
from swarm.agent.wiring import Wiring
from swarm.codec import pack
from swarm.errors import SwarmError
from swarm.exchange.messages import Report

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
# A step looks at every peer, so a larger swarm lets more news gather before it takes one.
REST_SECONDS_A_PEER = 0.002
FIGURES_SECONDS = 1.0
# Everyone hears everyone's figures, so past this many peers they are renewed less often.
FIGURES_PEERS = 16
SAVE_SECONDS = 5.0
# A swarm that is started again after its end stays this long, for an agent that missed the end.
LINGER_SECONDS = 1.5
# Once its peers have a stop too, an agent stays this long, for the command to learn who has it.
FAREWELL_SECONDS = 1.0
# Every start and join has a hand-over. One that is shorter than this is no news.
SLOW_HAND_OVER_SECONDS = 5.0


class Tick:
    def __init__(self, parts: Wiring) -> None:
        self.loading = True  # The launch's seeds are still being read.
        self.stopping = False
        self.over = trio.Event()  # The swarm is done with this agent, or it is told to stop.
        self._parts = parts
        self._waiting = ""
        self._briefed = False
        self._figures_at = self._save_at = 0.0
        self._settled_at = trio.current_time()
        self._stop_at = math.inf
        self._linger_until = trio.current_time() + LINGER_SECONDS * bool(parts.ending.ended)

    async def run(self) -> None:
        while True:
            now = trio.current_time()
            self._step(now)
            if peers := len(self._parts.gossiper.present):
                rested_at = trio.current_time() + peers * REST_SECONDS_A_PEER
                await trio.sleep_until(rested_at)
                self._parts.rebalancer.saturation.woke(rested_at, trio.current_time())
            await self._parts.wake_tick.wait(now + TICK_SECONDS)

    @property
    def ended(self) -> str | None:
        return None if self.loading else self._parts.ending.ended

    def figures(self) -> bytes:
        parts = self._parts
        private = TO_PEER, IN_FILE
        work = {name: n for name, n in parts.crawldb.work.items() if not name.startswith(private)}
        tally, seconds = +parts.crawldb.tally, parts.limits.seconds
        return pack(Figures(tally, work, seconds, self._waiting, parts.metrics.activity))

    def save(self) -> None:
        parts = self._parts
        parts.metrics.measure(trio.current_time())
        parts.gossiper.say(parts.gossiper.mine._replace(figures=self.figures()))
        parts.gossiper.save()
        parts.limits.save()
        parts.metrics.save()
        outcome = parts.ending.ended or "stopped", sorted(parts.gossiper.absent)
        parts.store.local.save(b"outcome", outcome)

    def _step(self, now: float) -> None:
        parts = self._parts
        shared, gossiper = parts.shared, parts.gossiper
        if shared.me in shared.view.forgotten:
            raise SwarmError(
                f"the swarm has forgotten agent {shared.me}: to join again, use a new folder"
            )
        gossiper.judge(now)
        reports = gossiper.reports()
        parts.politeness.step()
        parts.delivery.check_absent()
        parts.replication.step(now)
        parts.mirrors.step()
        parts.seed_set.pull(reports, now)
        parts.ownership.step(reports, self.loading, now)

        can_work, obstacle = parts.dispatcher.obstacle(now, own_only=False)
        busy = can_work or bool(parts.frontier.leases)
        gifts_arrived = parts.limits.trade(reports, busy)
        if obstacle:  # A gift may have just removed it.
            can_work, obstacle = parts.dispatcher.obstacle(now, own_only=False)
        self._cross(obstacle, now)
        parts.rebalancer.step(reports, now)
        # With many hosts, looking them all over takes longer than a resume should wait for tokens.
        unsure = parts.sweeps.offering and obstacle in parts.limits.balances
        rested = self._rested() and (unsure or not parts.sweeps.busy)
        idle = rested and not (busy or can_work) and gifts_arrived and parts.replication.caught_up
        if not self.loading:
            parts.ending.step(idle, obstacle, unsure, now)
        if rested and not unsure and self._may_leave(reports):
            parts.replication.leave()

        ended = self.ended
        # Orders may have been given while we were away.
        self._briefed |= all(report.orders == shared.orders for report in reports.values())
        halted = shared.roster[PAUSED].get("") or shared.roster[STOPPED].get("")
        parts.dispatcher.open = self._briefed and not (ended or halted or self.stopping)
        parts.limits.tick(parts.dispatcher.open and shared.view.started, now)
        parts.dispatcher.wake()
        parts.metrics.step(now)
        if parts.ownership.settled or self.loading or not shared.view.started:
            self._settled_at = now
        self._waiting = self._waits_for(reports, idle, now)
        self._report(obstacle, ended, now)
        gossiper.spread(now)
        if self._is_over(reports):
            self.over.set()

    def _cross(self, obstacle: str | None, now: float) -> None:
        parts = self._parts
        starved = (
            parts.dispatcher.open
            and obstacle is None
            and all(is_guests(lease.rank) for lease in parts.frontier.leases.values())
            and not parts.dispatcher.obstacle(now, own_only=True)[0]
        )
        parts.crossing.step(starved, now)
        hosts_of = parts.crossing.leases.owners(now)
        if hosts_of != parts.crawldb.hosts_of:
            parts.crawldb.hosts_of = hosts_of
            parts.sweeps.look()

    def _rested(self) -> bool:
        """Whether all our state is where it belongs, and on disk."""
        parts = self._parts
        shared = parts.shared
        return (
            not (self.loading or shared.reading)
            and bool(parts.placement.ring.agents)
            and parts.ownership.settled
            and parts.crawldb.activity == parts.committed_activity
            and shared.saved
            and parts.seed_set.saved
            and parts.delivery.empty
            and not parts.mirrors.adopting
        )

    def _may_leave(self, reports: dict[str, Report]) -> bool:
        parts = self._parts
        me, view = parts.shared.me, parts.shared.view
        return (
            me in view.leaving
            and me in view.accountable
            and me not in view.weights
            and not parts.frontier.leases
            and not any(me in replicas for replicas in view.accountable.values())
            and all(report.seeds == parts.seed_set.have for report in reports.values())
        )

    def _report(self, obstacle: str | None, ended: str | None, now: float) -> None:
        parts = self._parts
        shared, old = parts.shared, parts.gossiper.mine
        # We have ended, for our peers, once a crash could not make us forget it.
        published = old.ended or shared.saved
        # Its peers stay until then, and so hear that its last files are uploaded.
        concluded = parts.uploads.conclude(bool(ended) and not parts.frontier.leases)
        report = Report(
            parts.ownership.handing,
            parts.delivery.owed,
            parts.seed_set.have,
            parts.limits.accounts(obstacle),
            bool(ended) and published and concluded and not parts.frontier.leases,
            shared.orders,
            parts.rebalancer.balance.load,
            old.figures,
        )
        if report != old or now >= self._figures_at:
            crowd = len(parts.gossiper.present) / FIGURES_PEERS
            self._figures_at = now + FIGURES_SECONDS * max(1.0, crowd)
            parts.commits.check_room()
            parts.gossiper.say(report._replace(figures=self.figures()))
        if now >= self._save_at:
            self._save_at = now + SAVE_SECONDS
            self.save()
            parts.router.hang_up()

    def _is_over(self, reports: dict[str, Report]) -> bool:
        """An agent lingers until its peers know what it does, so none waits for it in vain."""
        parts = self._parts
        shared, mine = parts.shared, parts.gossiper.mine
        if not shared.saved:
            return False
        if shared.roster[STOPPED].get(""):
            if all(report.orders == shared.orders for report in reports.values()):
                self._stop_at = min(self._stop_at, trio.current_time() + FAREWELL_SECONDS)
            return trio.current_time() >= self._stop_at
        self._stop_at = math.inf
        if shared.me in shared.view.left:
            return all(report.ring == shared.view.version for report in reports.values())
        if len(shared.view.members) > 1 and trio.current_time() < self._linger_until:
            return False
        return mine.ended and not shared.settings.stay and all(r.ended for r in reports.values())

    def _waits_for(self, reports: dict[str, Report], idle: bool, now: float) -> str:
        parts = self._parts
        shared, view = parts.shared, parts.shared.view
        missing = [name for name in view.accountable if name in parts.gossiper.absent]
        if self.loading:
            return "the seeds to be read"
        if not view.started:
            return f"{shared.settings.expect} agents, of which {len(view.weights)} are here"
        if shared.roster[PAUSED].get(""):
            return "`swarm pause --off`"
        if parts.commits.full:
            return "room on the disk"
        if parts.requests.outage.down:
            return "our network to come back"
        if parts.feed.lagging:
            return "the program to take the pages that are ready"
        if missing:
            agents = ", ".join(f"{name} at {view.members[name].address}" for name in missing)
            return (
                f"absent agents: {agents}. Restart them, or `swarm forget` one whose disk is gone"
            )
        if unread := [name for name in shared.reading if name in parts.gossiper.absent]:
            return (
                f"the rest of agent {unread[0]}'s seeds. Restart it with them, or `swarm forget` "
                "it and add them again"
            )
        if now > self._settled_at + SLOW_HAND_OVER_SECONDS:
            return "a hand-over"
        return PEERS_WORK if idle and reports else ""
