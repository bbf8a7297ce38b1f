"""Holds replicas of peers' state, and takes one over when its owner is gone.

To take over is to merge the replica into our own state. Only when that is safe do we tell the
swarm, which then takes the owner off the ring, and the usual hand-over spreads its partitions. The
sending side is `replication`.
"""

import logging
from dataclasses import dataclass

import trio

from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.replication import Replication
from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.model import keys
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import ReplicaRows, ReplicatedTable
from swarm.agent.world import World
from swarm.codec import ProtocolError, unpack
from swarm.exchange.messages import Piece, Replicated
from swarm.ring.membership import REPLICAS, TAKEN_OVER, stream_name
from swarm.ring.roster import Entry
from swarm.signals import Signal

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Replica:
    """Our progress in copying one peer's state from one of its streams. It is stored."""

    owner: str
    stream: int
    pieces: int = 0  # How many we have taken.
    whole_pieces: int = 0  # Up to the end of the last whole commit.
    skew: float = 0.0  # How far our wall clock is ahead of the owner's, in seconds.
    closed: bool = False  # It is being taken over or removed, and takes no more.


class ReplicaStore:
    """All the replicas that this agent holds for its peers.

    Each tick calls `step`, which closes a replica that is obsolete or whose owner is gone. The task
    `run` then takes it over if that is needed, and deletes it.
    """

    def __init__(
        self,
        world: World,
        store: Store,
        commits: GroupCommit,
        shared: SharedState,
        router: Router,
        gossiper: Gossiper,
        crawldb: CrawlDb,
        seed_set: SeedSet,
        replication: Replication,
    ) -> None:
        self._replicas = {
            (replica.owner, replica.stream): replica
            for replica in store.local.load(b"mirrors", tuple[Replica, ...], ())
        }
        self._world = world
        self._store = store
        self._commits = commits
        self._shared = shared
        self._router = router
        self._gossiper = gossiper
        self._crawldb = crawldb
        self._seed_set = seed_set
        self._replication = replication
        self._wake = Signal()
        router.on(Piece, self._take)

    @property
    def taking_over(self) -> bool:
        return any(each.closed and not self._is_dead(each) for each in self._replicas.values())

    def step(self) -> None:
        for replica in self._replicas.values():
            if not replica.closed and (self._is_ours_to_take(replica) or self._is_dead(replica)):
                replica.closed = True
                self._save()
            if replica.closed:
                self._wake.set()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            for replica in [each for each in self._replicas.values() if each.closed]:
                await self._commits.flush()
                if not self._is_dead(replica):
                    await self._take_over(replica)
                for _ in self._rows(replica).delete_in_steps():
                    await self._commits.pace()
                del self._replicas[replica.owner, replica.stream]
                self._save()

    def _is_ours_to_take(self, replica: Replica) -> bool:
        """Whether its owner is gone, and we are the first by name of its replicas that remain."""
        me = self._shared.me
        view = self._shared.view
        gossiper = self._gossiper
        streams = view.accountable.get(replica.owner, {})
        return (
            streams.get(me) == replica.stream
            and not gossiper.unmet
            and (replica.owner in gossiper.absent or replica.owner in view.forgotten)
            and not any(name < me and name in gossiper.present for name in streams)
        )

    def _is_dead(self, replica: Replica) -> bool:
        """Whether the roster shows that nobody will ever need this replica."""
        roster = self._shared.roster
        view = self._shared.view
        if stream_name(replica.owner, replica.stream) in roster[TAKEN_OVER]:
            return True
        if replica.owner in view.forgotten and replica.owner not in view.accountable:
            return True
        replicas = roster[REPLICAS].get(replica.owner)
        return (
            replicas is not None
            and replica.stream <= replicas.issued
            and replica.stream not in (replicas.streams or {}).values()
        )

    def _take(self, sender: str, piece: Piece) -> None:
        """Stores a stream's next piece, and answers with our progress once that is on disk."""
        replica = self._replicas.get((sender, piece.stream)) or Replica(sender, piece.stream)
        if replica.closed or self._is_dead(replica):
            self._router.send(sender, Replicated(piece.stream, None))
            return
        if self._commits.full:  # Answers would pile up behind a commit that cannot be written.
            return
        if piece.number == replica.pieces and not self._commits.backpressure:
            if piece.last:
                held = range(replica.whole_pieces, replica.pieces)
                self._rows(replica).apply(held, piece.data)
                replica.whole_pieces = replica.pieces + 1
            else:
                self._rows(replica).hold(piece.number, piece.data)
            self._gossiper.lineage.note_progress(sender, piece.run)
            replica.pieces += 1
            replica.skew = self._world.clock() - piece.clock
            self._replicas[sender, piece.stream] = replica
            self._save()
        answer = Replicated(piece.stream, replica.pieces, gap=piece.number > replica.pieces)
        self._commits.after(lambda: self._router.send(sender, answer))

    async def _take_over(self, replica: Replica) -> None:
        assert replica.closed, "a replica must not change while it is read"
        log.info("Taking over from agent %s.", replica.owner)
        for table in ReplicatedTable:
            for rows in self._rows(replica).pages(table):
                for key, value in rows:
                    try:
                        self._merge(table, key, value, replica.skew)
                    except ProtocolError:
                        self._crawldb.work.malformed += 1
                await self._commits.pace()
            await self._commits.flush()  # The scope must be whole before its URLs can be fetched.
        safe = trio.Event()
        self._replication.after(safe.set)
        await safe.wait()
        self._shared.set(TAKEN_OVER, stream_name(replica.owner, replica.stream), True)

    def _merge(self, table: ReplicatedTable, key: bytes, value: bytes, skew: float) -> None:
        """Merges one of a replica's rows into our own state."""
        if table is ReplicatedTable.ROSTER:
            self._shared.merge((unpack(Entry, value),))
        elif table is ReplicatedTable.SEEDS:
            author, number = keys.split_seed_chunk(key)
            self._seed_set.take(author, number, value)
        else:
            self._crawldb.receive_replicated(key, value, skew)

    def _rows(self, replica: Replica) -> ReplicaRows:
        return ReplicaRows(self._store, replica.owner, replica.stream)

    def _save(self) -> None:
        self._store.local.save(b"mirrors", list(self._replicas.values()))
