"""Sends each peer the records of its partitions, and takes ours from them.

A record leaves our disk only when its owner has it on its own disk and on its replicas'. So every
URL is always on some agent's disk. A batch is taken only by the owner of all that it holds, so no
record is ever forwarded behind the back of a hand-over.

`exchange.outbox` decides what to send and when, and `exchange.answers` keeps the answers that wait
to ride on a batch. This module reads the disk and does the sending.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import trio

from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.replication import Replication
from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.model import keys, wire
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import (
    PARKED,
    SEED,
)
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.world import World
from swarm.exchange.answers import Answer, HeldAnswers
from swarm.exchange.messages import Batch, Receipt, Safe
from swarm.exchange.outbox import BatchInFlight, BatchKind, Outbox
from swarm.ring.membership import REPLICAS
from swarm.ring.partitions import PARTITIONS
from swarm.signals import Signal

# Links gather this long for each peer that we have, so the rate of batches is the same in a swarm
# of any size.
PAUSE_SECONDS_PER_PEER = 0.02


class _PeerRun(NamedTuple):
    """One spell of a peer's presence. When it changes, what we sent may never have arrived."""

    absent: bool
    incarnation: int
    address: str


class Delivery:
    """Both ends of the exchange of records: an `Outbox` for each peer, and the receiver."""

    def __init__(
        self,
        world: World,
        commits: GroupCommit,
        shared: SharedState,
        router: Router,
        gossiper: Gossiper,
        placement: Placement,
        crawldb: CrawlDb,
        seed_set: SeedSet,
        replication: Replication,
        wake_tick: Signal,
        is_complete: Callable[[], bool],
    ) -> None:
        self.outboxes: dict[str, Outbox] = {}
        self._wake_tick = wake_tick
        self._is_complete = is_complete
        self._world = world
        self._commits = commits
        self._shared = shared
        self._router = router
        self._gossiper = gossiper
        self._placement = placement
        self._crawldb = crawldb
        self._seed_set = seed_set
        self._replication = replication
        # Batch numbers start from the incarnation, so an answer to an earlier run matches none of
        # ours.
        self._numbers = count(gossiper.detector.beats[shared.me].incarnation << 28)
        self._busy: dict[str, float] = {}  # When to look at each outbox that is not empty.
        self._runs: dict[str, _PeerRun] = {}  # Of the busy peers, as we last sent to them.
        self._unsafe: set[tuple[str, int]] = set()  # Batches taken, and not yet acknowledged.
        self._answers = HeldAnswers()
        self._wake = Signal()
        self._wake_at = -math.inf  # When `run` will next look, unless it is woken.
        router.on(Batch, self._take)
        router.on(Receipt, self._received)
        router.on(Safe, self._safe)

    @property
    def empty(self) -> bool:
        return all(self.outboxes[peer].empty for peer in self._busy)

    @property
    def owed(self) -> tuple[str, ...]:
        """The peers that do not yet have all of a hand-over from us."""
        return tuple(sorted(peer for peer in self._busy if self.outboxes[peer].owing))

    def reset(self) -> None:
        """The ring has changed. All that was under way is still on disk, for `owe` to find."""
        self.outboxes = {}
        self._busy = {}
        self._runs = {}

    def owe(self) -> None:
        """Starts a hand-over: sends all that we hold in our peers' partitions."""
        if len(self._placement.owned) == PARTITIONS:  # In a large state, looking takes a second.
            return
        for partition in self._crawldb.partitions():
            if outbox := self._outbox(partition):
                outbox.owe(partition)

    def note(self, outgoing: Counter[tuple[BatchKind, int]]) -> None:
        """Takes the number of newly committed records of each kind in each peer's partition."""
        for (kind, partition), number in outgoing.items():
            if outbox := self._outbox(partition):
                outbox.note(kind, partition, number)

    def count_unknown(self, url_keys: Sequence[bytes]) -> int:
        """How many of these URLs we have no record of."""
        return sum(1 for key in url_keys if not self._crawldb.knows(key))

    def check_absent(self) -> None:
        """Looks again at the outbox of each peer that has gone, come back or moved."""
        for peer, run in self._runs.items():
            if self._run_of(peer) != run:
                self._serve_soon(peer)

    def answer_all(self) -> None:
        """Sends the answers that wait for a ride. Call it when we expect to find no more links."""
        for peer in self._answers.due(math.inf):
            self._send_answers(peer)

    async def run(self) -> None:
        while True:
            now = trio.current_time()
            for peer in [peer for peer, due in self._busy.items() if due <= now]:
                self._busy[peer] = self._serve(peer, now)
                if self.outboxes[peer].empty:
                    del self._busy[peer], self._runs[peer]
                    self._wake_tick.set()
            for peer in self._answers.due(now):
                self._send_answers(peer)
            self._wake_at = min([self._answers.next_deadline, *self._busy.values()])
            await self._wake.wait(self._wake_at)

    def _serve(self, peer: str, now: float) -> float:
        """Sends what is due. Gives when to look again, if nothing happens sooner."""
        outbox = self.outboxes[peer]
        run = self._run_of(peer)
        before = self._runs.get(peer, run)
        self._runs[peer] = run
        if run.absent:
            return math.inf
        if before != run:
            outbox.hurry(now)
        for batch in outbox.resends(now):
            self._send(peer, batch)
        pause = self._world.batch_seconds
        if pause is None:
            pause = PAUSE_SECONDS_PER_PEER * len(self._gossiper.present)
        if fresh := outbox.pack(now, pause):
            self._count_links(peer, fresh)
            # On a slow connection our answers would be late, and the peer would blame its own.
            self._send(peer, fresh, self._answers.take(peer, now) if outbox.is_quick else ())
        due = outbox.due(now)
        return math.inf if due is None else due

    def _serve_soon(self, peer: str) -> None:
        self._busy[peer] = -math.inf
        self._wake.set()

    def _run_of(self, peer: str) -> _PeerRun:
        beat = self._gossiper.detector.beats.get(peer)
        address = self._shared.view.members[peer].address
        return _PeerRun(peer in self._gossiper.absent, beat.incarnation if beat else 0, address)

    def _outbox(self, partition: int) -> Outbox | None:
        """The outbox for a peer's partition, which will be served soon. None if it is no peer's."""
        owner = self._placement.ring.owners[partition]
        if owner in ("", self._shared.me):
            return None
        if owner not in self.outboxes:
            self.outboxes[owner] = Outbox(self._crawldb.outbound, self._numbers)
        self._serve_soon(owner)
        return self.outboxes[owner]

    def _count_links(self, peer: str, batch: BatchInFlight) -> None:
        """Counts the links of a new batch. Seeds are left out, and a hand-over counts apart."""
        sent = wire.records_in(batch.rows)
        links = sum(1 for record in sent if record.role != SEED and record.state <= PARKED)
        work = self._crawldb.work
        if batch.owed:
            work.links_handed_over += links
        else:
            work.links_sent += links
            work.links_to[peer] += links

    def _send(self, peer: str, batch: BatchInFlight, answers: Sequence[Answer] = ()) -> None:
        rows = tuple(batch.rows)
        run = self._gossiper.lineage.run
        message = Batch(
            batch.number, self._seed_set.have, self._world.clock(), rows, batch.may_hold, run
        )
        self._router.send(peer, message, *answers)
        if batch.owed:
            self._world.disk.reach("hand-over")
        self._mark_sent(answers)

    def _answer(self, peer: str, answer: Answer, may_hold: float) -> None:
        """Sends an answer within so many seconds, on a batch of ours if one leaves in that time."""
        now = trio.current_time()
        deadline = self._answers.hold(peer, answer, may_hold, now)
        if deadline <= now:
            self._send_answers(peer)
        elif deadline < self._wake_at:
            self._wake.set()

    def _send_answers(self, peer: str) -> None:
        answers = self._answers.take(peer, trio.current_time())
        self._router.send(peer, *answers)
        self._mark_sent(answers)

    def _mark_sent(self, answers: Sequence[Answer]) -> None:
        """Passes the crash point that follows an acknowledgement, if there is one among these."""
        if any(isinstance(answer, Safe) for answer in answers):
            self._world.disk.reach("acknowledge")

    def _take(self, sender: str, batch: Batch) -> None:
        """Merges a peer's batch if we can, and acknowledges it once it is safe."""
        # All probes go by the number 0. They keep coming while we wait for our disks, and an answer
        # to one of them will do.
        name = sender, batch.number if batch.records else 0
        if name in self._unsafe:
            self._answer(sender, Receipt(batch.number, True), may_hold=0.0)
            return
        rows = [(key, wire.decode(key, value)) for key, value in batch.records]
        owned = self._placement.owned
        taken = (
            all(keys.partition_in(key) in owned for key, _ in rows)
            and self._seed_set.covers(batch.seeds)
            and not (self._commits.backpressure or self._commits.full)
        )
        self._answer(sender, Receipt(batch.number, taken), batch.may_hold if taken else 0.0)
        if not taken:
            return
        self._gossiper.lineage.note_progress(sender, batch.run)
        skew = self._world.clock() - batch.clock
        is_final = self._is_complete()
        pins = {}
        for key, value in rows:
            self._crawldb.receive(key, value, skew, is_final)
            if self._placement.by == "ip" and (home := self._crawldb.home(key)) != key:
                pins[keys.domain_id_in(key)] = keys.partition_in(home)
        self._unsafe.add(name)
        self._replication.after(lambda: self._unsafe.remove(name))
        # The sender needs a pin at once, since without it more links take the long way round.
        number, may_hold = batch.number, 0.0 if pins else batch.may_hold
        self._replication.after(lambda: self._acknowledge(sender, number, pins, may_hold))

    def _acknowledge(
        self, sender: str, number: int, pins: dict[bytes, int], may_hold: float
    ) -> None:
        """Tells the sender that its batch is safe, and which replicas have it."""
        if replicas := self._shared.roster.entry(REPLICAS, self._shared.me):
            safe = Safe(number, replicas, pins, run=self._gossiper.lineage.run)
            self._answer(sender, safe, may_hold)

    def _received(self, sender: str, receipt: Receipt) -> None:
        if outbox := self.outboxes.get(sender):
            outbox.receipt(receipt.number, receipt.taken, trio.current_time(), receipt.held)
            self._serve_soon(sender)

    def _safe(self, sender: str, safe: Safe) -> None:
        """Removes the records that a peer has acknowledged."""
        # The peer's replicas are stored in the same commit as the removals. So if the peer dies, we
        # know who has what it took from us.
        self._shared.merge((safe.replicas,))
        self._gossiper.lineage.note_progress(sender, safe.run)
        for domain, partition in safe.pins.items():
            self._placement.learn_pin(domain, partition % PARTITIONS)
        outbox = self.outboxes.get(sender)
        if outbox is None:
            return
        for key, value in outbox.safe(safe.number, trio.current_time(), safe.held):
            self._crawldb.remove_delivered(key, value)
        self._serve_soon(sender)
