"""Holds copies of peers' state, and takes one over when its owner is gone.

To adopt a mirror is to merge it into our own state. Only when that is safe do we tell the swarm,
which then takes the owner off the ring, and the usual hand-over spreads its partitions.
"""

import logging
from dataclasses import dataclass

import trio

from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.replication import Replication
from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.model import records
from swarm.agent.signals import Signal
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.world import World
from swarm.codec import ProtocolError, unpack
from swarm.exchange.messages import Piece, Replicated
from swarm.ring.membership import REPLICAS, TAKEN_OVER, stream_name
from swarm.ring.roster import Entry

log = logging.getLogger(__name__)

_MAX_KEY_BYTES = 64
_PARTS = b"\xff"  # Where the pieces of an unfinished commit wait.


@dataclass(slots=True)
class Replica:
    owner: str
    stream: int
    pieces: int = 0
    whole_pieces: int = 0  # Up to the end of the last whole commit.
    skew: float = 0.0
    closed: bool = False  # It is being adopted or removed, and takes no more.

    @property
    def prefix(self) -> bytes:
        return self.owner.encode() + self.stream.to_bytes(8, "big", signed=True)


class ReplicaStore:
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
        self._mirrors = {
            (mirror.owner, mirror.stream): mirror
            for mirror in store.local.load(b"mirrors", tuple[Replica, ...], ())
        }
        self._world, self._store, self._table, self._commits = world, store, store.mirrors, commits
        self._shared, self._router, self._gossiper = shared, router, gossiper
        self._crawldb, self._seed_set, self._replication = crawldb, seed_set, replication
        self._wake = Signal()
        router.on(Piece, self._take)

    @property
    def adopting(self) -> bool:
        return any(each.closed and not self._is_dead(each) for each in self._mirrors.values())

    def step(self) -> None:
        view, absent = self._shared.view, self._gossiper.absent
        for mirror in self._mirrors.values():
            replicas = view.accountable.get(mirror.owner, {})
            orphaned = (
                replicas.get(self._shared.me) == mirror.stream
                and (mirror.owner in absent or mirror.owner in view.forgotten)
                and all(
                    name not in self._gossiper.present
                    for name in replicas
                    if name < self._shared.me
                )
            )
            if not mirror.closed and (orphaned or self._is_dead(mirror)):
                mirror.closed = True
                self._save()
            if mirror.closed:
                self._wake.set()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            for mirror in [each for each in self._mirrors.values() if each.closed]:
                await self._commits.flush()
                if not self._is_dead(mirror):
                    await self._adopt(mirror)
                for rows in self._table.pages(mirror.prefix):
                    for key, _ in rows:
                        self._table.put(key, None)
                    await self._commits.pace()
                del self._mirrors[mirror.owner, mirror.stream]
                self._save()

    def _is_dead(self, mirror: Replica) -> bool:
        """Whether the roster shows that nobody will ever need this mirror."""
        roster, view = self._shared.roster, self._shared.view
        if stream_name(mirror.owner, mirror.stream) in roster[TAKEN_OVER]:
            return True
        if mirror.owner in view.forgotten and mirror.owner not in view.accountable:
            return True
        replicas = roster[REPLICAS].get(mirror.owner)
        return (
            replicas is not None
            and mirror.stream <= replicas.issued
            and mirror.stream not in (replicas.streams or {}).values()
        )

    def _take(self, sender: str, piece: Piece) -> None:
        mirror = self._mirrors.get((sender, piece.stream)) or Replica(sender, piece.stream)
        if mirror.closed or self._is_dead(mirror):
            self._router.send(sender, Replicated(piece.stream, None))
            return
        if self._commits.full:  # Answers would pile up behind a commit that cannot be written.
            return
        if piece.number == mirror.pieces and not self._commits.crowded:
            if piece.last:
                self._apply(mirror, piece.data)
            else:
                self._table.put(_part_key(mirror, piece.number), piece.data)
            mirror.pieces += 1
            mirror.skew = self._world.clock() - piece.clock
            self._mirrors[sender, piece.stream] = mirror
            self._save()
        answer = Replicated(piece.stream, mirror.pieces)
        self._commits.after(lambda: self._router.send(sender, answer))

    def _apply(self, mirror: Replica, last: bytes) -> None:
        parts = [_part_key(mirror, n) for n in range(mirror.whole_pieces, mirror.pieces)]
        data = b"".join([*(self._table.get(key) or b"" for key in parts), last])
        rows = unpack(tuple[tuple[bytes, bytes | None], ...], data)
        if any(len(key) > _MAX_KEY_BYTES for key, _ in rows):
            raise ProtocolError("an invalid key")
        prefix = mirror.prefix
        for key, value in rows:
            self._table.put(prefix + key, value)
        for key in parts:
            self._table.put(key, None)
        mirror.whole_pieces = mirror.pieces + 1

    async def _adopt(self, mirror: Replica) -> None:
        log.info("Taking over from agent %s.", mirror.owner)
        prefix, store = mirror.prefix, self._store
        for index, table in enumerate(store.replicated):
            for rows in self._table.pages(prefix + bytes([index])):
                for key, value in rows:
                    key = key[len(prefix) + 1 :]
                    try:
                        if table is store.roster:
                            self._shared.merge((unpack(Entry, value),))
                        elif table is store.seeds:
                            self._seed_set.restore(key, value)
                        else:
                            self._crawldb.receive(key, records.vet(key, value), mirror.skew)
                    except ProtocolError:
                        self._crawldb.work["malformed"] += 1
                await self._commits.pace()
            await self._commits.flush()  # The scope must be whole before its URLs can be fetched.
        safe = trio.Event()
        self._replication.after(safe.set)
        await safe.wait()
        self._shared.set(TAKEN_OVER, stream_name(mirror.owner, mirror.stream), True)

    def _save(self) -> None:
        self._store.local.save(b"mirrors", list(self._mirrors.values()))


def _part_key(mirror: Replica, number: int) -> bytes:
    return mirror.prefix + _PARTS + number.to_bytes(8, "big")
