"""Log shipping: streams this agent's commits to its replicas, and says when a write is safe.

A write is *safe* when it is on our disk and on those of all our replicas. Each commit adds its own
changes to a log, in the same transaction, so a restart loses no stream. A replica applies whole
commits in order, so its copy is always a state that we once had. The receiving side is `replica`.
"""

from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

import trio

from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.router import Router
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import Change, ReplicationLog
from swarm.agent.world import World
from swarm.codec import pack
from swarm.exchange.messages import Piece, Replicated, Report
from swarm.exchange.streams import Flow, ReplicaStream, choose_replicas
from swarm.ring.membership import REPLICAS, TAKEN_OVER, Replicas, stream_name
from swarm.signals import Signal

# A commit is split into pieces of this size, so that a full window fits in the bus's queue.
PIECE_BYTES = 2**19
# A run that was lost with a backup's restore may have opened streams that the roster never named.
# We skip this many numbers, so that no replica takes a new stream for the rest of one of those.
_UNNAMED_STREAMS = 2**12


class _Waiter(NamedTuple):
    """A callback that waits for a committed write to be safe."""

    pieces: dict[int, int]  # By stream, how many pieces its replica needs to have the write.
    callback: Callable[[], None]


class Replication:
    """This agent's streams to its replicas.

    The commit calls `log` before it is written and `committed` afterwards. Anyone may call `after`
    to wait for safety.
    """

    def __init__(
        self,
        world: World,
        store: Store,
        commits: GroupCommit,
        shared: SharedState,
        router: Router,
        gossiper: Gossiper,
        wake_tick: Signal,
    ) -> None:
        # `_issued` is the highest number that a stream of ours has ever had.
        self._issued, streams = store.local.load(
            b"streams", tuple[int, tuple[ReplicaStream, ...]], (0, ())
        )
        self._wake_tick = wake_tick
        self._log = ReplicationLog(store)
        self._flows = {stream.number: Flow(stream) for stream in streams}
        self._world = world
        self._store = store
        self._commits = commits
        self._shared = shared
        self._router = router
        self._gossiper = gossiper
        self._waiting: deque[_Waiter] = deque()
        self._written_at_commit: dict[int, int] = {}  # Each stream's length at the latest commit.
        self._rollbacks = shared.view.rollbacks
        shared.changed.subscribe(self._close_rolled_back)
        router.on(Replicated, self._acknowledged)

    @property
    def replicas(self) -> dict[str, int] | None:
        """Our replicas and their streams, or None while those that the roster names are broken."""
        streams = self._shared.view.accountable.get(self._shared.me)
        if streams and not all(number in self._flows for number in streams.values()):
            return None
        return streams

    @property
    def caught_up(self) -> bool:
        """Whether our replicas have everything that we have written."""
        return (
            self.replicas is not None
            and not self._waiting
            and all(
                flow.stream.whole and flow.stream.acknowledged == flow.stream.written
                for flow in self._flows.values()
            )
        )

    def after(self, callback: Callable[[], None]) -> None:
        """Calls back once all that has been written so far is on our disk and on our replicas'."""
        self._commits.after(
            lambda: self._waiting.append(_Waiter(self._written_at_commit, callback))
        )

    def step(self, reports: Mapping[str, Report], ended: bool, now: float) -> None:
        """Opens and closes streams as peers come and go. Names new replicas once they are whole."""
        shared = self._shared
        view = self._shared.view
        if self._gossiper.unmet or (ended and self._has_returned_too_late()):
            return
        if ours := shared.roster[REPLICAS].get(shared.me):
            self._issued = max(self._issued, ours.issued)  # A folder from a backup is behind.
        with_room = [name for name, report in reports.items() if not report.full]
        wanted = self._wanted_replicas(with_room)
        named = view.accountable.get(shared.me)
        for number, flow in list(self._flows.items()):
            replica = flow.stream.replica
            # A replica that we no longer want still serves until its successor is whole.
            serving = named and named.get(replica) == number and replica in with_room
            taken_over = stream_name(shared.me, number) in shared.roster[TAKEN_OVER]
            if taken_over or not (replica in wanted or serving):
                self._close(number)
        streams = {flow.stream.replica: flow.stream for flow in self._flows.values()}
        for replica in wanted:
            if replica not in streams:
                self._issued += 1
                streams[replica] = ReplicaStream(self._issued, replica)
                self._flows[self._issued] = Flow(streams[replica])
                self._commits.want()
        chosen = {replica: streams[replica].number for replica in wanted}
        whole = all(streams[replica].whole for replica in wanted)
        if whole and chosen != named and shared.me not in view.left:
            shared.set(REPLICAS, shared.me, Replicas(chosen, self._issued))
        self._send(now)

    def leave(self) -> None:
        """Tells the swarm that we hold nothing any more, and so need no replica."""
        self._shared.set(REPLICAS, self._shared.me, Replicas(None, self._issued))

    def log(self) -> None:
        """Adds the coming commit to each stream. Nothing may be written after it in that commit."""
        changes = self._log.changes() if self._flows else []
        for flow in self._flows.values():
            stream = flow.stream
            copying = stream.wants_copy
            rows: list[Change] = changes
            if copying:
                # The copy has the rows as they stood before this commit, so it goes first.
                copied, stream.copy_from = self._log.copy(stream.copy_from, PIECE_BYTES)
                rows = [*copied, *changes]
            data = pack(rows) if rows or copying else b""
            for start in range(0, len(data), PIECE_BYTES):
                end = start + PIECE_BYTES
                self._log.put(stream.number, stream.written, end >= len(data), data[start:end])
                stream.written += 1
            if copying:
                stream.whole_at = stream.written
        self._written_at_commit = {
            number: flow.stream.written for number, flow in self._flows.items()
        }
        streams = [flow.stream for flow in self._flows.values()]
        self._store.local.save(b"streams", (self._issued, streams))

    def committed(self) -> None:
        """Sends the pieces that the commit has put on our disk."""
        for number, written in self._written_at_commit.items():
            if flow := self._flows.get(number):
                flow.logged = written
        self._send(trio.current_time())

    def _has_returned_too_late(self) -> bool:
        """Whether we were taken over, and have no reason to take partitions of an ended crawl."""
        shared, view = self._shared, self._shared.view
        was_taken_over = shared.me in shared.roster[REPLICAS] and shared.me not in view.accountable
        return was_taken_over and not (shared.settings.stay or shared.me in view.leaving)

    def _close_rolled_back(self) -> None:
        """A stream cannot go on once either of its ends has come back from a backup."""
        old, new = self._rollbacks, self._shared.view.rollbacks
        self._rollbacks = new
        rolled_back = {name for name in new if new[name] != old.get(name)}
        for number, flow in list(self._flows.items()):
            if rolled_back & {self._shared.me, flow.stream.replica}:
                self._close(number)
        if self._shared.me in rolled_back:
            self._issued += _UNNAMED_STREAMS

    def _wanted_replicas(self, with_room: list[str]) -> list[str]:
        me = self._shared.me
        view = self._shared.view
        count = self._shared.settings.replicas
        if not count or me in view.left:
            return []
        staying = [name for name in with_room if name not in view.leaving]
        candidates = {name: view.members[name] for name in staying}
        return choose_replicas(me, view.members[me].machine, candidates, count)

    def _send(self, now: float) -> None:
        if self._gossiper.unmet:  # If our folder is a copy, its pieces would spoil the replicas.
            return
        for number, flow in self._flows.items():
            for index in flow.to_send(now):
                if logged := self._log.get(number, index):
                    last, data = logged
                    run = self._gossiper.lineage.run
                    piece = Piece(number, index, self._world.clock(), last, data, run)
                    self._router.send(flow.stream.replica, piece)
            if flow.stream.wants_copy:
                self._commits.want()
        self._release()

    def _release(self) -> None:
        """Calls back the waiters whose writes are now safe."""
        replicas = self.replicas
        shared = self._shared
        if not self._waiting or replicas is None:
            return
        # An acknowledgement names our replicas, so their names must be on our own disk first.
        if not (shared.saved or shared.roster.entry(REPLICAS, shared.me) in shared.published):
            return
        streams = [self._flows[number].stream for number in replicas.values()]
        # A stream opened since then has the write in its opening copy.
        while self._waiting and all(
            stream.acknowledged >= self._waiting[0].pieces.get(stream.number, 0)
            for stream in streams
        ):
            self._waiting.popleft().callback()

    def _acknowledged(self, sender: str, message: Replicated) -> None:
        flow = self._flows.get(message.stream)
        if flow is None or flow.stream.replica != sender:
            return
        now = trio.current_time()
        if message.pieces is None or not flow.check_answer(message.pieces, now):
            self._close(message.stream)
        else:
            self._log.remove(message.stream, flow.acknowledge(message.pieces, now))
            if message.gap:
                flow.fill_gap(message.pieces, now)
        self._send(now)
        self._wake_tick.set()

    def _close(self, number: int) -> None:
        stream = self._flows.pop(number).stream
        self._log.remove(number, range(stream.acknowledged, stream.written))
        self._commits.want()
