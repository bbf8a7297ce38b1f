"""Sends each peer the records of its partitions, and takes ours from them.

A record leaves our disk only when its owner has it on its own disk and on its replicas'. A batch is
taken only by the owner of all that it holds, so nothing is ever passed on behind a hand-over.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import trio

from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.replication import Replication
from swarm.agent.cluster.router import LINKS_TO, Router
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.model import records
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import (
    DOMAIN_KEY,
    GUEST,
    HOST_KEY,
    PARKED,
    SEED,
    URL_KEY,
    partition_in,
    prefix_of,
)
from swarm.agent.signals import Signal
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Row, Store
from swarm.agent.world import World
from swarm.exchange.messages import Batch, Receipt, Safe
from swarm.exchange.outbox import BatchInFlight, BatchKind, Outbox
from swarm.ring.membership import REPLICAS
from swarm.ring.partitions import PARTITIONS

# Links gather this long for each peer that we have, so the rate of batches is the same in a swarm
# of any size.
PAUSE_SECONDS_A_PEER = 0.02
# Hosts of which we remember that their owner has had a link from us.
MAX_FAMILIAR_HOSTS = 100_000


class _Run(NamedTuple):
    """When any of this changes, what we have sent may never have reached the peer."""

    absent: bool
    incarnation: int
    address: str


class Delivery:
    def __init__(
        self,
        world: World,
        store: Store,
        commits: GroupCommit,
        shared: SharedState,
        router: Router,
        gossiper: Gossiper,
        placement: Placement,
        crawldb: CrawlDb,
        seed_set: SeedSet,
        replication: Replication,
    ) -> None:
        self.outboxes: dict[str, Outbox] = {}
        self.on_change: Callable[[], None] = lambda: None
        self._world, self._table, self._commits = world, store.records, commits
        self._shared, self._router, self._gossiper = shared, router, gossiper
        self._placement, self._crawldb = placement, crawldb
        self._seed_set, self._replication = seed_set, replication
        self._numbers = count(gossiper.detector.beats[shared.me].incarnation << 32)
        self._busy: dict[str, float] = {}  # When to look at each outbox that is not empty.
        self._runs: dict[str, _Run] = {}  # Of the busy peers, as we last sent to them.
        self._familiar: set[bytes] = set()
        self._unsafe: set[tuple[str, int]] = set()  # Batches taken, and not yet acknowledged.
        self._wake = Signal()
        crawldb.familiar = self._familiar.__contains__
        router.on(Batch, self._take)
        router.on(Receipt, self._received)
        router.on(Safe, self._safe)

    @property
    def empty(self) -> bool:
        return all(self.outboxes[peer].empty for peer in self._busy)

    @property
    def owed(self) -> tuple[str, ...]:
        return tuple(sorted(peer for peer in self._busy if self.outboxes[peer].owing))

    def reset(self) -> None:
        """The ring has changed. All that was under way is still on disk, for `owe` to find."""
        self.outboxes, self._busy, self._runs = {}, {}, {}

    def owe(self) -> None:
        """Sends all that we hold in our peers' partitions."""
        for prefix in self._table.prefixes(2):
            if outbox := self._outbox(partition_in(prefix)):
                outbox.owe(partition_in(prefix))

    def note(self, outgoing: Counter[tuple[BatchKind, int]]) -> None:
        """These records are committed."""
        for (cargo, partition), number in outgoing.items():
            if outbox := self._outbox(partition):
                outbox.note(cargo, partition, number)

    def news_in(self, keys: Sequence[bytes]) -> int:
        """How many of these links we lack."""
        return sum(self._table.get(self._crawldb.home(key)) is None for key in keys)

    def check_absent(self) -> None:
        for peer, run in self._runs.items():
            if self._run_of(peer) != run:
                self._stir(peer)

    async def run(self) -> None:
        while True:
            now = trio.current_time()
            for peer in [peer for peer, due in self._busy.items() if due <= now]:
                self._busy[peer] = self._serve(peer, now)
                if self.outboxes[peer].empty:
                    del self._busy[peer], self._runs[peer]
                    self.on_change()
            await self._wake.wait(min(self._busy.values(), default=math.inf))

    def _serve(self, peer: str, now: float) -> float:
        """Sends what is due. Gives when to look again, if nothing happens sooner."""
        outbox, run = self.outboxes[peer], self._run_of(peer)
        before, self._runs[peer] = self._runs.get(peer, run), run
        if run.absent:
            return math.inf
        if before != run:
            outbox.hurry(now)
        for parcel in outbox.resends(now):
            self._send(peer, parcel)
        if fresh := outbox.pack(now, PAUSE_SECONDS_A_PEER * len(self._gossiper.present)):
            self._count(peer, fresh)
            self._send(peer, fresh)
        due = outbox.due(now)
        return math.inf if due is None else due

    def _stir(self, peer: str) -> None:
        self._busy[peer] = -math.inf
        self._wake.set()

    def _run_of(self, peer: str) -> _Run:
        beat = self._gossiper.detector.beats.get(peer)
        address = self._shared.view.members[peer].address
        return _Run(peer in self._gossiper.absent, beat.incarnation if beat else 0, address)

    def _outbox(self, partition: int) -> Outbox | None:
        owner = self._placement.ring.owners[partition]
        if owner in ("", self._shared.me):
            return None
        if owner not in self.outboxes:
            self.outboxes[owner] = Outbox(self._read, self._numbers)
        self._stir(owner)
        return self.outboxes[owner]

    def _read(self, cargo: BatchKind, partition: int, start: bytes) -> Iterator[Row]:
        for key, value in self._table.scan(prefix_of(partition), start):
            if self._table.get(key) is None:
                continue
            if len(key) != URL_KEY:
                if cargo is BatchKind.MARKS:
                    yield key, value
                continue
            record = records.load(value)
            if not record.flags & GUEST and (record.state <= PARKED) == (cargo is BatchKind.LINKS):
                yield key, value

    def _count(self, peer: str, parcel: BatchInFlight) -> None:
        """Overhead counts each link once, and neither seeds nor what a hand-over moves."""
        sent = [records.load(value) for key, value in parcel.rows if len(key) == URL_KEY]
        links = sum(record.role != SEED and record.state <= PARKED for record in sent)
        self._crawldb.work["handed" if parcel.owed else "sent"] += links
        self._crawldb.work[LINKS_TO + peer] += 0 if parcel.owed else links

    def _send(self, peer: str, parcel: BatchInFlight) -> None:
        batch = Batch(parcel.number, self._seed_set.have, self._world.clock(), tuple(parcel.rows))
        self._router.send(peer, batch)
        if parcel.owed:
            self._world.disk.reach("hand-over")

    def _take(self, sender: str, batch: Batch) -> None:
        # Probes keep coming for as long as we wait, and an answer to one of them will do.
        name = sender, batch.number if batch.records else 0
        if name in self._unsafe:
            self._router.send(sender, Receipt(batch.number, True))
            return
        rows = [(key, records.vet(key, value)) for key, value in batch.records]
        owned = self._placement.owned
        taken = (
            all(partition_in(key) in owned for key, _ in rows)
            and self._seed_set.covers(batch.seeds)
            and not (self._commits.crowded or self._commits.full)
        )
        self._router.send(sender, Receipt(batch.number, taken))
        if not taken:
            return
        skew = self._world.clock() - batch.clock
        pins = {}
        for key, value in rows:
            self._crawldb.receive(key, value, skew)
            if self._placement.by == "ip" and (home := self._crawldb.home(key)) != key:
                pins[key[2:DOMAIN_KEY]] = partition_in(home)
        self._unsafe.add(name)
        self._replication.after(lambda: self._unsafe.remove(name))
        self._replication.after(lambda: self._acknowledge(sender, batch.number, pins))

    def _acknowledge(self, sender: str, number: int, pins: dict[bytes, int]) -> None:
        if replicas := self._shared.roster.entry(REPLICAS, self._shared.me):
            self._router.send(sender, Safe(number, replicas, pins))
            self._world.disk.reach("acknowledge")

    def _received(self, sender: str, receipt: Receipt) -> None:
        if outbox := self.outboxes.get(sender):
            outbox.receipt(receipt.number, receipt.taken, trio.current_time())
            self._stir(sender)

    def _safe(self, sender: str, safe: Safe) -> None:
        # In one commit with the removals: if the peer dies, we know who has what it took from us.
        self._shared.merge((safe.replicas,))
        for domain, partition in safe.pins.items():
            self._placement.learn_pin(domain, partition % PARTITIONS)
        outbox = self.outboxes.get(sender)
        if outbox is None:
            return
        if len(self._familiar) > MAX_FAMILIAR_HOSTS:
            self._familiar.clear()
        for key, value in outbox.safe(safe.number, trio.current_time()):
            self._familiar.add(key[2:HOST_KEY])
            held = self._table.get(key)
            if held == value or (held and len(key) == URL_KEY and _same(held, value)):
                self._crawldb.remove(key)
        self._stir(sender)


def _same(one: bytes, other: bytes) -> bool:
    """Whether two records differ only in where our queue lists them."""
    return records.load(one)[:-1] == records.load(other)[:-1]
