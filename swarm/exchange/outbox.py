"""Decides what to send one peer, and when.

The outbox itself is on disk: it is every record in a partition that we do not own. This is only
the bookkeeping, which a restart rebuilds. A record leaves the disk when the peer calls it safe.
One batch at a time is on the wire, so a slow link holds a queue of one.

A late batch may be lost or only slow, and copies of a slow one would fill the link for good. So an
empty batch, a *probe*, goes after it. Only an answer to the probe shows that the batch was lost.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import chain, islice

# A batch grows while it arrives within a second, and shrinks when it does not.
MIN_BATCH_BYTES = 2**13
MAX_BATCH_BYTES = 2**19
QUICK_SECONDS = 1.0
# Received and not yet safe. It bounds our memory while the peer waits for its replica.
MAX_UNSAFE_BYTES = 2 * MAX_BATCH_BYTES
FIRST_RESEND_SECONDS = 1.0
MAX_RESEND_SECONDS = 16.0
# A peer that refuses a batch lacks news, which gossip brings in about this time.
REFUSED_SECONDS = 0.2

Row = tuple[bytes, bytes]


class BatchKind(IntEnum):
    """In order of sending: a link gives its owner work, and a mark only saves it some."""

    LINKS = 0
    MARKS = 1


# Gives the rows of one cargo in a partition, from a key on.
Reader = Callable[[BatchKind, int, bytes], Iterator[Row]]


@dataclass(slots=True)
class BatchInFlight:
    number: int
    rows: list[Row]
    size: int
    owed: bool  # Part of a hand-over.
    sent_at: float
    resend_at: float
    patience: float = FIRST_RESEND_SECONDS
    received: bool = False
    probe: int | None = None  # The number of the first that went after it.
    lost: bool = False
    linked: list[int] = field(default_factory=list)  # The partitions that its links are from.

    def lose(self, resend_at: float) -> None:
        self.lost, self.resend_at, self.patience = True, resend_at, FIRST_RESEND_SECONDS

    def overtaken_by(self, number: int) -> bool:
        return self.probe is not None and self.probe <= number


@dataclass(slots=True)
class _Pass:
    """A walk through one partition."""

    start: bytes = b""
    again: bool = False  # Records came after it began, and may lie behind it.
    owed: bool = False


class Outbox:
    def __init__(self, read: Reader, numbers: Iterator[int]) -> None:
        self._read, self._numbers = read, numbers
        self._passes: tuple[dict[int, _Pass], ...] = ({}, {})
        self._batches: dict[int, BatchInFlight] = {}
        self._flying: dict[bytes, bytes] = {}
        self._on_wire: BatchInFlight | None = None
        self._batch_bytes = 8 * MIN_BATCH_BYTES
        self._next_at = 0.0
        self._backlog = 0  # Roughly, the links not yet sent.
        self._trip_seconds = 0.0
        self._owed_passes = 0

    @property
    def empty(self) -> bool:
        return not (self._batches or any(self._passes))

    @property
    def owing(self) -> bool:
        """Whether some of what `owe` named is not yet safe with the peer."""
        return bool(self._owed_passes) or any(batch.owed for batch in self._batches.values())

    def note(self, kind: BatchKind, partition: int, count: int) -> None:
        """Records have been committed to one of the peer's partitions."""
        walk = self._passes[kind].setdefault(partition, _Pass())
        walk.again |= bool(walk.start)
        if kind is BatchKind.LINKS:
            self._backlog += count

    def owe(self, partition: int) -> None:
        """The peer must have all that is in this partition now, before it fetches there."""
        for passes in self._passes:
            self._owed_passes += not (partition in passes and passes[partition].owed)
            passes[partition] = _Pass(owed=True)
        for batch in self._batches.values():
            batch.owed = True

    def due(self, now: float) -> float | None:
        """When `resends` or `pack` will next have something."""
        times = [batch.resend_at for batch in self._batches.values()]
        if self._can_pack():
            times.append(max(now, self._next_at))
        return min(times, default=None)

    def resends(self, now: float) -> list[BatchInFlight]:
        """The batches that are known to be lost, and a probe for those that are late."""
        late = [batch for batch in self._batches.values() if batch.resend_at <= now]
        lost = [batch for batch in late if batch.lost]
        probes = (
            [BatchInFlight(next(self._numbers), [], 0, False, now, now)]
            if len(late) > len(lost)
            else []
        )
        for batch in late:
            if batch.lost:
                batch.lost, batch.probe = False, None
            else:
                batch.probe = batch.probe or probes[0].number
                batch.patience = min(2 * batch.patience, MAX_RESEND_SECONDS)
            batch.resend_at = now + batch.patience
        return lost + probes

    def hurry(self, now: float) -> None:
        """The peer is back: what it missed says nothing of the link."""
        for batch in self._batches.values():
            batch.sent_at = now
            batch.lose(now)

    def pack(self, now: float, pause: float) -> BatchInFlight | None:
        """The next batch, if it is time. After one that is not full, links gather for `pause`."""
        if now < self._next_at or not self._can_pack():
            return None
        patience = max(FIRST_RESEND_SECONDS, min(3 * self._trip_seconds, MAX_RESEND_SECONDS))
        batch = BatchInFlight(next(self._numbers), [], 0, False, now, now + patience, patience)
        for kind, passes in zip(BatchKind, self._passes, strict=True):
            while passes and batch.size < self._batch_bytes:
                self._fill(batch, kind, next(iter(passes)))
        self._backlog = max(0, self._backlog - len(batch.rows)) if self._passes[0] else 0
        if not batch.rows:
            return None
        self._next_at = now if any(self._passes) else now + pause
        self._batches[batch.number] = self._on_wire = batch
        return batch

    def receipt(self, number: int, taken: bool, now: float) -> None:
        if self._on_wire and self._on_wire.overtaken_by(number):
            self._on_wire.lose(now)
        batch = self._batches.get(number)
        if batch is None or batch.received:
            return
        self._trip_seconds = now - batch.sent_at
        if not taken:
            batch.sent_at = now + REFUSED_SECONDS
            batch.lose(batch.sent_at)
            return
        batch.received, batch.lost, self._on_wire = True, False, None
        batch.resend_at = now + max(batch.patience, 2 * FIRST_RESEND_SECONDS)
        if self._trip_seconds > QUICK_SECONDS:
            self._batch_bytes = max(MIN_BATCH_BYTES, self._batch_bytes // 2)
        elif batch.size >= self._batch_bytes:
            self._batch_bytes = min(MAX_BATCH_BYTES, self._batch_bytes * 2)

    def safe(self, number: int, now: float) -> list[Row]:
        """Gives the rows that may now leave our disk."""
        self.receipt(number, True, now)
        batch = self._batches.pop(number, None)
        for earlier in self._batches.values():
            if earlier.overtaken_by(number):
                earlier.lose(now)
        for key, value in batch.rows if batch else ():
            if self._flying.get(key) == value:
                del self._flying[key]
        return batch.rows if batch else []

    def cost(self, now: float) -> float:
        """How long a link queued now would take to reach the peer, in seconds.

        That is the round trip, once for each batch that must go first. Our pause between batches
        is left out, and so is the peer's wait for its disks.
        """
        batch = self._on_wire
        if batch is None:
            return self._trip_seconds if self._can_pack() else 0.0
        batch_rows = len(batch.rows) * max(1.0, self._batch_bytes / batch.size)
        return max(self._trip_seconds, now - batch.sent_at) * (1 + self._backlog / batch_rows)

    def sample(self, most: int) -> tuple[bytes, ...]:
        """Keys of links that have yet to reach the peer, spread over its partitions."""
        on_wire = self._on_wire.linked if self._on_wire else []
        partitions = list(dict.fromkeys([*on_wire, *self._passes[BatchKind.LINKS]]))
        share = -(-most // max(1, len(partitions)))
        # The latest first. Any may turn out to hold only what we have fetched since.
        rows = (
            islice(self._read(BatchKind.LINKS, each, b""), share) for each in reversed(partitions)
        )
        return tuple(key for key, _ in islice(chain.from_iterable(rows), most))

    def _can_pack(self) -> bool:
        return (
            self._on_wire is None
            and any(self._passes)
            and sum(batch.size for batch in self._batches.values()) < MAX_UNSAFE_BYTES
        )

    def _fill(self, batch: BatchInFlight, kind: BatchKind, partition: int) -> None:
        passes = self._passes[kind]
        walk = passes.pop(partition)
        if kind is BatchKind.LINKS:
            batch.linked.append(partition)
        for key, value in self._read(kind, partition, walk.start):
            if batch.size >= self._batch_bytes:
                walk.start = key
                passes[partition] = walk  # At the back, so that one big site starves no other.
                return
            if self._flying.get(key) != value:
                self._flying[key] = value
                batch.rows.append((key, value))
                batch.size += len(key) + len(value)
                batch.owed |= walk.owed
        self._owed_passes -= walk.owed
        if walk.again:
            passes[partition] = _Pass()
