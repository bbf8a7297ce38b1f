"""Measures this agent's load, and changes its weight when that would even out the swarm.

An agent's weight sets its share of the ring's partitions. The rule that picks a new weight is in
`ring.balance`. This module gives it the measurements and publishes its answer.
"""

import logging
from collections import Counter
from collections.abc import Mapping
from itertools import islice

from swarm.agent.cluster.handover import Ownership
from swarm.agent.frontier.queue import Frontier
from swarm.agent.model import keys
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import QueueIndex
from swarm.agent.visit.dispatcher import Dispatcher
from swarm.exchange.messages import Report
from swarm.exchange.modes import Mode
from swarm.ring.balance import Balance, Saturation
from swarm.ring.membership import WEIGHTS
from swarm.ring.partitions import Loss, losses

log = logging.getLogger(__name__)

# Counting stalls the event loop, so only this many queued URLs are counted. The queue is in order
# of the domains' hashes, so they are a fair sample of a longer one.
MAX_COUNTED = 100_000


class Rebalancer:
    """The part that sheds partitions when we fall behind, and takes them back when we recover."""

    def __init__(
        self,
        store: Store,
        shared: SharedState,
        crawldb: CrawlDb,
        ownership: Ownership,
        frontier: Frontier,
        dispatcher: Dispatcher,
    ) -> None:
        self.balance = Balance(shared.settings.weight)
        self.saturation = Saturation()
        self._queue = QueueIndex(store)
        self._shared = shared
        self._crawldb = crawldb
        self._ownership = ownership
        self._frontier = frontier
        self._dispatcher = dispatcher

    def step(self, reports: Mapping[str, Report], now: float) -> None:
        """`reports` holds the latest from each peer that is present."""
        shared, settings = self._shared, self._shared.settings
        if not (reports and shared.view.started and settings.balance and Mode(settings.mode).sends):
            return
        if not self._ownership.settled:
            self.balance.moving(now)
            return
        behind = self.saturation.seconds(self._dispatcher.behind_seconds, now)
        captures, queued = self._crawldb.work.captures, self._crawldb.tally.queued
        has_new_load = self.balance.measure(now, behind, captures, queued)
        weight = shared.view.weights.get(shared.me)
        if not (has_new_load and weight and self._dispatcher.open):
            return
        loads = {name: report.load for name, report in reports.items()}
        if self.balance.needs_relief(loads):
            hosts = Counter(map(keys.host_key, islice(self._queue.url_keys(), MAX_COUNTED)))
            self._favour_longest_queue(hosts)
            wanted = self.balance.lowered(weight, loads, self._shares(hosts))
        else:
            wanted = self.balance.restored(weight, loads)
        if wanted != weight:
            log.info("Changing our weight from %.2f to %.2f to even the load.", weight, wanted)
            shared.set(WEIGHTS, shared.me, wanted)

    def _favour_longest_queue(self, hosts: Counter[bytes]) -> None:
        """Lets the host with the most queued URLs go first whenever it is ready.

        A peer is running out of work, so the end is in sight. No peer can share one host's queue,
        so the longest one decides when the crawl ends.
        """
        longest = max(hosts, key=hosts.__getitem__, default=b"")
        self._frontier.favoured = keys.host_id_in(longest)

    def _shares(self, hosts: Counter[bytes]) -> list[tuple[Loss, float]]:
        """Each busy partition's share of our queue, in the order in which we would lose them."""
        counts: Counter[int] = Counter()
        for host_key, count in hosts.items():
            counts[keys.partition_in(host_key)] += count
        lost = losses(self._shared.view.weights, self._shared.me, counts)
        total = hosts.total()
        return [(loss, counts[loss.partition] / total) for loss in lost]
