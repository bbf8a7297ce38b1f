"""Holds copies of peers' state, and takes one over when its owner is gone.

To adopt a mirror is to merge it into our own state. Only when that is safe do we tell the swarm,
which then takes the owner off the ring, and the usual hand-over spreads its partitions.
"""

import logging
from dataclasses import dataclass

import trio

from swarm.agent import records
from swarm.agent.charter import Charter
from swarm.agent.commits import Commits
from swarm.agent.gossip import Gossiper
from swarm.agent.ledger import Ledger
from swarm.agent.post import Post
from swarm.agent.replication import Replication
from swarm.agent.seeding import Seeding
from swarm.agent.signals import Signal
from swarm.agent.store import Store
from swarm.agent.world import World
from swarm.exchange.messages import Mirrored, Piece
from swarm.ring.codec import ProtocolError, unpack
from swarm.ring.membership import ADOPTED, KEEPERS, stream_name
from swarm.ring.roster import Entry

log = logging.getLogger(__name__)

_MAX_KEY_BYTES = 64
_PARTS = b"\xff"  # Where the pieces of an unfinished commit wait.


@dataclass(slots=True)
class Mirror:
    owner: str
    stream: int
    pieces: int = 0
    whole_pieces: int = 0  # Up to the end of the last whole commit.
    skew: float = 0.0
    closed: bool = False  # It is being adopted or removed, and takes no more.

    @property
    def prefix(self) -> bytes:
        return self.owner.encode() + self.stream.to_bytes(8, "big", signed=True)


class Mirrors:
    def __init__(
        self,
        world: World,
        store: Store,
        commits: Commits,
        charter: Charter,
        post: Post,
        gossiper: Gossiper,
        ledger: Ledger,
        seeding: Seeding,
        replication: Replication,
    ) -> None:
        self._mirrors = {
            (mirror.owner, mirror.stream): mirror
            for mirror in store.local.load(b"mirrors", tuple[Mirror, ...], ())
        }
        self._world, self._store, self._table, self._commits = world, store, store.mirrors, commits
        self._charter, self._post, self._gossiper = charter, post, gossiper
        self._ledger, self._seeding, self._replication = ledger, seeding, replication
        self._wake = Signal()
        post.on(Piece, self._take)

    @property
    def adopting(self) -> bool:
        return any(each.closed and not self._is_dead(each) for each in self._mirrors.values())

    def step(self) -> None:
        view, absent = self._charter.view, self._gossiper.absent
        for mirror in self._mirrors.values():
            keepers = view.keepers.get(mirror.owner, {})
            orphaned = (
                keepers.get(self._charter.me) == mirror.stream
                and (mirror.owner in absent or mirror.owner in view.forgotten)
                and all(
                    name not in self._gossiper.present
                    for name in keepers
                    if name < self._charter.me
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
                    await self._commits.breathe()
                del self._mirrors[mirror.owner, mirror.stream]
                self._save()

    def _is_dead(self, mirror: Mirror) -> bool:
        """Whether the roster shows that nobody will ever need this mirror."""
        roster, view = self._charter.roster, self._charter.view
        if stream_name(mirror.owner, mirror.stream) in roster[ADOPTED]:
            return True
        if mirror.owner in view.forgotten and mirror.owner not in view.keepers:
            return True
        keepers = roster[KEEPERS].get(mirror.owner)
        return (
            keepers is not None
            and mirror.stream <= keepers.issued
            and mirror.stream not in (keepers.streams or {}).values()
        )

    def _take(self, sender: str, piece: Piece) -> None:
        mirror = self._mirrors.get((sender, piece.stream)) or Mirror(sender, piece.stream)
        if mirror.closed or self._is_dead(mirror):
            self._post.send(sender, Mirrored(piece.stream, None))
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
        answer = Mirrored(piece.stream, mirror.pieces)
        self._commits.after(lambda: self._post.send(sender, answer))

    def _apply(self, mirror: Mirror, last: bytes) -> None:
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

    async def _adopt(self, mirror: Mirror) -> None:
        log.info("Taking over from agent %s.", mirror.owner)
        prefix, store = mirror.prefix, self._store
        for index, table in enumerate(store.replicated):
            for rows in self._table.pages(prefix + bytes([index])):
                for key, value in rows:
                    key = key[len(prefix) + 1 :]
                    try:
                        if table is store.roster:
                            self._charter.merge((unpack(Entry, value),))
                        elif table is store.seeds:
                            self._seeding.restore(key, value)
                        else:
                            self._ledger.receive(key, records.vet(key, value), mirror.skew)
                    except ProtocolError:
                        self._ledger.work["malformed"] += 1
                await self._commits.breathe()
            await self._commits.flush()  # The scope must be whole before its URLs can be fetched.
        safe = trio.Event()
        self._replication.after(safe.set)
        await safe.wait()
        self._charter.set(ADOPTED, stream_name(mirror.owner, mirror.stream), True)

    def _save(self) -> None:
        self._store.local.save(b"mirrors", list(self._mirrors.values()))


def _part_key(mirror: Mirror, number: int) -> bytes:
    return mirror.prefix + _PARTS + number.to_bytes(8, "big")
