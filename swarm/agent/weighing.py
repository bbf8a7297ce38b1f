"""Measures this agent's load, and changes its weight when that would even out the swarm."""

import logging
from collections import Counter
from collections.abc import Mapping
from itertools import islice

from swarm.agent.charter import Charter
from swarm.agent.dispatcher import Dispatcher
from swarm.agent.frontier import Frontier
from swarm.agent.ledger import Ledger
from swarm.agent.ranks import key_in
from swarm.agent.records import HOST_KEY, partition_in
from swarm.agent.store import Store
from swarm.agent.tenure import Tenure
from swarm.exchange.messages import Report
from swarm.exchange.modes import Mode
from swarm.ring.balance import Balance, Strain
from swarm.ring.membership import WEIGHTS
from swarm.ring.partitions import Loss, losses

log = logging.getLogger(__name__)

# Of a longer queue, this much is a sample: it is in order of the domains' hashes.
MAX_COUNTED = 100_000


class Weighing:
    def __init__(
        self,
        store: Store,
        charter: Charter,
        ledger: Ledger,
        tenure: Tenure,
        frontier: Frontier,
        dispatcher: Dispatcher,
    ) -> None:
        self.balance, self.strain = Balance(charter.settings.weight), Strain()
        self._queue, self._charter, self._ledger = store.queue, charter, ledger
        self._tenure, self._frontier, self._dispatcher = tenure, frontier, dispatcher

    def step(self, reports: Mapping[str, Report], now: float) -> None:
        charter, settings, ledger = self._charter, self._charter.settings, self._ledger
        weight = charter.view.weights.get(charter.me)
        if not (
            reports and charter.view.started and settings.balance and Mode(settings.mode).sends
        ):
            return
        if not self._tenure.settled:
            self.balance.moving(now)
            return
        behind = self.strain.seconds(self._dispatcher.behind_seconds, now)
        queued = ledger.tally["queued"]
        fresh = self.balance.measure(now, behind, ledger.work["captures"], queued)
        if not (fresh and weight and self._dispatcher.open):
            return
        loads = {name: report.load for name, report in reports.items()}
        if self.balance.needs_relief(loads):
            wanted = self.balance.lowered(weight, loads, self._survey())
        else:
            wanted = self.balance.restored(weight, loads)
        if wanted != weight:
            log.info("Changing our weight from %.2f to %.2f to even the load.", weight, wanted)
            charter.set(WEIGHTS, charter.me, wanted)

    def _survey(self) -> list[tuple[Loss, float]]:
        """Each busy partition's share of our queue, in the order that we would lose them."""
        entries = islice(self._queue.scan(), MAX_COUNTED)
        hosts = Counter(key_in(entry)[:HOST_KEY] for entry, _ in entries)
        counts: Counter[int] = Counter()
        for host, count in hosts.items():
            counts[partition_in(host)] += count
        # The end is in sight, and no peer can share our longest queue: it must not wait.
        self._frontier.favoured = max(hosts, key=hosts.__getitem__, default=b"")[2:]
        lost = losses(self._charter.view.weights, self._charter.me, counts)
        return [(loss, counts[loss.partition] / hosts.total()) for loss in lost]
