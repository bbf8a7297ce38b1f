"""Streams this agent's commits to its replicas, and says when a write is safe.

Each commit adds its own changes to a log, in the same transaction, so a restart loses no stream. A
replica applies whole commits in order, so its mirror is always a state that we once had.
"""

from collections import deque
from collections.abc import Callable

import trio

from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.router import Router
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.world import World
from swarm.codec import pack
from swarm.exchange.messages import Piece, Replicated
from swarm.exchange.streams import Flow, Stream, choose_replicas
from swarm.ring.membership import REPLICAS, TAKEN_OVER, Replicas, stream_name

PIECE_BYTES = 2**19


class Replication:
    def __init__(
        self,
        world: World,
        store: Store,
        commits: GroupCommit,
        shared: SharedState,
        router: Router,
        gossiper: Gossiper,
    ) -> None:
        self._issued, streams = store.local.load(
            b"streams", tuple[int, tuple[Stream, ...]], (0, ())
        )
        self.on_change: Callable[[], None] = lambda: None
        self._flows = {stream.number: Flow(stream) for stream in streams}
        self._world, self._store, self._commits = world, store, commits
        self._shared, self._router, self._gossiper = shared, router, gossiper
        # For each write that waits to be safe, how far each stream had got when it was committed.
        self._waiting: deque[tuple[dict[int, int], Callable[[], None]]] = deque()
        self._cut: dict[int, int] = {}
        router.on(Replicated, self._mirrored)

    @property
    def replicas(self) -> dict[str, int] | None:
        """Our replicas and their streams, or None while those that the roster names are broken."""
        streams = self._shared.view.accountable.get(self._shared.me)
        return (
            streams if streams is None or all(s in self._flows for s in streams.values()) else None
        )

    @property
    def caught_up(self) -> bool:
        return (
            self.replicas is not None
            and not self._waiting
            and all(
                flow.stream.whole and flow.stream.acknowledged == flow.stream.written
                for flow in self._flows.values()
            )
        )

    def after(self, callback: Callable[[], None]) -> None:
        """Calls back once all that has been written so far is on our disk and on our keepers'."""
        self._commits.after(lambda: self._waiting.append((self._cut, callback)))

    def step(self, now: float) -> None:
        """Opens and closes streams as peers come and go. Names new keepers once they are whole."""
        shared, view = self._shared, self._shared.view
        wanted: list[str] = []
        if shared.settings.replicas and shared.me not in view.left:
            candidates = {
                n: view.members[n] for n in self._gossiper.present if n not in view.leaving
            }
            machine = view.members[shared.me].machine
            wanted = choose_replicas(shared.me, machine, candidates, shared.settings.replicas)
        named = view.accountable.get(shared.me)
        for number, flow in list(self._flows.items()):
            replica = flow.stream.replica
            # A keeper that we no longer want still serves until its successor is whole.
            serving = named and named.get(replica) == number and replica in self._gossiper.present
            adopted = stream_name(shared.me, number) in shared.roster[TAKEN_OVER]
            if adopted or not (replica in wanted or serving):
                self._close(number)
        streams = {flow.stream.replica: flow.stream for flow in self._flows.values()}
        for replica in wanted:
            if replica not in streams:
                self._issued += 1
                streams[replica] = Stream(self._issued, replica)
                self._flows[self._issued] = Flow(streams[replica])
                self._commits.want()
        chosen = {replica: streams[replica].number for replica in wanted}
        if chosen != named and shared.me not in view.left:  # noqa: SIM102
            if all(streams[replica].whole for replica in wanted):
                shared.set(REPLICAS, shared.me, Replicas(chosen, self._issued))
        self._send(now)

    def leave(self) -> None:
        self._shared.set(REPLICAS, self._shared.me, Replicas(None, self._issued))

    def log(self) -> None:
        """Adds the commit that is being cut to each stream. It must be the last thing to write."""
        changes = [
            (bytes([index]) + key, value)
            for index, table in enumerate(self._store.replicated if self._flows else ())
            for key, value in table.pending.items()
        ]
        for flow in self._flows.values():
            stream = flow.stream
            copying = stream.wants_copy
            rows = [*self._copy(stream), *changes] if copying else changes
            data = pack(rows) if rows or copying else b""
            for start in range(0, len(data), PIECE_BYTES):
                last = start + PIECE_BYTES >= len(data)
                piece = bytes([last]) + data[start : start + PIECE_BYTES]
                self._store.log.put(_key(stream.number, stream.written), piece)
                stream.written += 1
            if copying:
                stream.whole_at = stream.written
        self._cut = {number: flow.stream.written for number, flow in self._flows.items()}
        streams = [flow.stream for flow in self._flows.values()]
        self._store.local.save(b"streams", (self._issued, streams))

    def committed(self) -> None:
        for number, written in self._cut.items():
            if flow := self._flows.get(number):
                flow.logged = written
        self._send(trio.current_time())

    def _copy(self, stream: Stream) -> list[tuple[bytes, bytes]]:
        """The next rows of the opening copy, as they stood before this commit."""
        rows: list[tuple[bytes, bytes]] = []
        size, start = 0, stream.copy_from or b"\0"
        for index in range(start[0], len(self._store.replicated)):
            for key, value in self._store.replicated[index].scan(start=start[1:]):
                if size > PIECE_BYTES:
                    stream.copy_from = bytes([index]) + key
                    return rows
                rows.append((bytes([index]) + key, value))
                size += len(key) + len(value)
            start = b""
        stream.copy_from = None
        return rows

    def _send(self, now: float) -> None:
        for number, flow in self._flows.items():
            for index in flow.to_send(now):
                if data := self._store.log.get(_key(number, index)):
                    piece = Piece(number, index, self._world.clock(), bool(data[0]), data[1:])
                    self._router.send(flow.stream.replica, piece)
            if flow.stream.wants_copy:
                self._commits.want()
        self._release()

    def _release(self) -> None:
        replicas, shared = self.replicas, self._shared
        if not self._waiting or replicas is None:
            return
        # A promise names our keepers, so they must be on our own disk first.
        if not (shared.saved or shared.roster.entry(REPLICAS, shared.me) in shared.published):
            return
        streams = [self._flows[number].stream for number in replicas.values()]
        # A stream opened since then has the write in its opening copy.
        while self._waiting and all(
            stream.acknowledged >= self._waiting[0][0].get(stream.number, 0) for stream in streams
        ):
            self._waiting.popleft()[1]()

    def _mirrored(self, sender: str, message: Replicated) -> None:
        flow = self._flows.get(message.stream)
        if flow is None or flow.stream.replica != sender:
            return
        now = trio.current_time()
        if message.pieces is None:
            self._close(message.stream)
        else:
            for index in flow.acknowledge(message.pieces, now):
                self._store.log.put(_key(message.stream, index), None)
        self._send(now)
        self.on_change()

    def _close(self, number: int) -> None:
        stream = self._flows.pop(number).stream
        for index in range(stream.acknowledged, stream.written):
            self._store.log.put(_key(number, index), None)
        self._commits.want()


def _key(stream: int, index: int) -> bytes:
    return stream.to_bytes(4, "big") + index.to_bytes(8, "big")
