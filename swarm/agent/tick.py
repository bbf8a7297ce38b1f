"""Steps an agent's state machines in a fixed order, four times a second and whenever woken.

This module only schedules. Each decision is made by the part that is stepped.
"""

from dataclasses import dataclass, field

import trio

from swarm.agent.admin.metrics import Metrics
from swarm.agent.admin.reporter import Reporter
from swarm.agent.cluster.delivery import Delivery
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.handover import Ownership
from swarm.agent.cluster.idle import has_own_work, is_crawling, why_not_idle
from swarm.agent.cluster.replica import ReplicaStore
from swarm.agent.cluster.replication import Replication
from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.cluster.termination import Termination
from swarm.agent.departure import Departure
from swarm.agent.frontier.politeness import Politeness
from swarm.agent.observer import Observer
from swarm.agent.output.notes import ArchiveNotes
from swarm.agent.phase import Lifecycle
from swarm.agent.upkeep.rebalance import Rebalancer
from swarm.agent.workload import Workload
from swarm.signals import Signal

TICK_SECONDS = 0.25
# A step looks at every peer, so a larger swarm lets more news gather before it takes one.
REST_SECONDS_A_PEER = 0.002
# After a kill, the status and the time spent crawling are at most this far behind.
SAVE_SECONDS = 5.0


@dataclass(kw_only=True)
class Tick:
    """The task that does an agent's periodic work. Its fields are the parts that it steps."""

    wake: Signal  # Any part sets this to have a step taken early.
    stepped: Signal  # This is set after each step.
    lifecycle: Lifecycle
    router: Router
    gossiper: Gossiper
    politeness: Politeness
    delivery: Delivery
    replication: Replication
    replicas: ReplicaStore
    seed_set: SeedSet
    ownership: Ownership
    workload: Workload
    rebalancer: Rebalancer
    observer: Observer
    termination: Termination
    notes: ArchiveNotes
    departure: Departure
    metrics: Metrics
    reporter: Reporter
    _save_at: float = field(default=0.0, init=False)

    async def run(self) -> None:
        while True:
            now = trio.current_time()
            self._step(now)
            self.stepped.set()
            if peers := len(self.gossiper.present):
                rest_until = trio.current_time() + peers * REST_SECONDS_A_PEER
                await trio.sleep_until(rest_until)
                # How late we wake shows how busy the event loop is.
                self.rebalancer.saturation.woke(rest_until, trio.current_time())
            await self.wake.wait(now + TICK_SECONDS)

    def _step(self, now: float) -> None:
        # Learn who is present, and what they say.
        self.departure.raise_if_forgotten()
        self.gossiper.judge(now)
        reports = self.gossiper.reports()

        # Move state to where it belongs.
        self.politeness.step()
        self.delivery.check_absent()
        self.replication.step(reports, bool(self.termination.recorded_end), now)
        self.replicas.step()
        self.seed_set.pull(reports, now)
        if self.gossiper.may_be_taken_over:
            self.ownership.let_go()
        else:
            self.ownership.step(reports, now)

        # Share out the work.
        work = self.workload.find_work(reports, now)
        self.rebalancer.step(reports, now)

        # Find out whether the crawl, or our part in it, is over.
        snapshot = self.observer.snapshot(work, now)
        idle = why_not_idle(snapshot) is None
        self.termination.step(
            idle, work.obstacle, snapshot.unsure, now, snapshot.unfinished, snapshot.pages_held
        )
        self.termination.step_alone(has_own_work(snapshot), now)
        self.notes.step()
        self.departure.leave_if_ready(snapshot, reports)
        self.workload.admit_work(reports, now)

        # Tell our peers.
        if not is_crawling(snapshot):
            self.delivery.answer_all()
        self.metrics.step(now)
        self.reporter.step(snapshot, work.obstacle, self.rebalancer.balance.load, now)
        if now >= self._save_at:
            self._save_at = now + SAVE_SECONDS
            self.reporter.save(now)
            self.router.hang_up()
        self.gossiper.spread(now)
        self.departure.stop_if_done(reports, now)
