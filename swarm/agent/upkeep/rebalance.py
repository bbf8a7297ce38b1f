"""Measures this agent's load, and changes its weight when that would even out the swarm."""

import logging
from collections import Counter
from collections.abc import Mapping
from itertools import islice

from swarm.agent.cluster.handover import Ownership
from swarm.agent.frontier.queue import Frontier
from swarm.agent.model.priority import key_in
from swarm.agent.model.records import HOST_KEY, partition_in
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.visit.dispatcher import Dispatcher
from swarm.exchange.messages import Report
from swarm.exchange.modes import Mode
from swarm.ring.balance import Balance, Saturation
from swarm.ring.membership import WEIGHTS
from swarm.ring.partitions import Loss, losses

log = logging.getLogger(__name__)

# Of a longer queue, this much is a sample: it is in order of the domains' hashes.
MAX_COUNTED = 100_000


class Rebalancer:
    def __init__(
        self,
        store: Store,
        shared: SharedState,
        crawldb: CrawlDb,
        ownership: Ownership,
        frontier: Frontier,
        dispatcher: Dispatcher,
    ) -> None:
        self.balance, self.saturation = Balance(shared.settings.weight), Saturation()
        self._queue, self._shared, self._crawldb = store.queue, shared, crawldb
        self._ownership, self._frontier, self._dispatcher = ownership, frontier, dispatcher

    def step(self, reports: Mapping[str, Report], now: float) -> None:
        shared, settings, crawldb = self._shared, self._shared.settings, self._crawldb
        weight = shared.view.weights.get(shared.me)
        if not (reports and shared.view.started and settings.balance and Mode(settings.mode).sends):
            return
        if not self._ownership.settled:
            self.balance.moving(now)
            return
        behind = self.saturation.seconds(self._dispatcher.behind_seconds, now)
        queued = crawldb.tally["queued"]
        fresh = self.balance.measure(now, behind, crawldb.work["captures"], queued)
        if not (fresh and weight and self._dispatcher.open):
            return
        loads = {name: report.load for name, report in reports.items()}
        if self.balance.needs_relief(loads):
            wanted = self.balance.lowered(weight, loads, self._survey())
        else:
            wanted = self.balance.restored(weight, loads)
        if wanted != weight:
            log.info("Changing our weight from %.2f to %.2f to even the load.", weight, wanted)
            shared.set(WEIGHTS, shared.me, wanted)

    def _survey(self) -> list[tuple[Loss, float]]:
        """Each busy partition's share of our queue, in the order that we would lose them."""
        entries = islice(self._queue.scan(), MAX_COUNTED)
        hosts = Counter(key_in(entry)[:HOST_KEY] for entry, _ in entries)
        counts: Counter[int] = Counter()
        for host, count in hosts.items():
            counts[partition_in(host)] += count
        # The end is in sight, and no peer can share our longest queue: it must not wait.
        self._frontier.favoured = max(hosts, key=hosts.__getitem__, default=b"")[2:]
        lost = losses(self._shared.view.weights, self._shared.me, counts)
        return [(loss, counts[loss.partition] / hosts.total()) for loss in lost]
