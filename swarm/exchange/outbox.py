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


class Cargo(IntEnum):
    """In order of sending: a link gives its owner work, and a mark only saves it some."""

    LINKS = 0
    MARKS = 1


# Gives the rows of one cargo in a partition, from a key on.
Reader = Callable[[Cargo, int, bytes], Iterator[Row]]


@dataclass(slots=True)
class Parcel:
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
        self._parcels: dict[int, Parcel] = {}
        self._flying: dict[bytes, bytes] = {}
        self._on_wire: Parcel | None = None
        self._batch_bytes = 8 * MIN_BATCH_BYTES
        self._next_at = 0.0
        self._backlog = 0  # Roughly, the links not yet sent.
        self._trip_seconds = 0.0
        self._owed_passes = 0

    @property
    def empty(self) -> bool:
        return not (self._parcels or any(self._passes))

    @property
    def owing(self) -> bool:
        """Whether some of what `owe` named is not yet safe with the peer."""
        return bool(self._owed_passes) or any(parcel.owed for parcel in self._parcels.values())

    def note(self, cargo: Cargo, partition: int, count: int) -> None:
        """Records have been committed to one of the peer's partitions."""
        walk = self._passes[cargo].setdefault(partition, _Pass())
        walk.again |= bool(walk.start)
        if cargo is Cargo.LINKS:
            self._backlog += count

    def owe(self, partition: int) -> None:
        """The peer must have all that is in this partition now, before it fetches there."""
        for passes in self._passes:
            self._owed_passes += not (partition in passes and passes[partition].owed)
            passes[partition] = _Pass(owed=True)
        for parcel in self._parcels.values():
            parcel.owed = True

    def due(self, now: float) -> float | None:
        """When `resends` or `pack` will next have something."""
        times = [parcel.resend_at for parcel in self._parcels.values()]
        if self._can_pack():
            times.append(max(now, self._next_at))
        return min(times, default=None)

    def resends(self, now: float) -> list[Parcel]:
        """The batches that are known to be lost, and a probe for those that are late."""
        late = [parcel for parcel in self._parcels.values() if parcel.resend_at <= now]
        lost = [parcel for parcel in late if parcel.lost]
        probes = (
            [Parcel(next(self._numbers), [], 0, False, now, now)] if len(late) > len(lost) else []
        )
        for parcel in late:
            if parcel.lost:
                parcel.lost, parcel.probe = False, None
            else:
                parcel.probe = parcel.probe or probes[0].number
                parcel.patience = min(2 * parcel.patience, MAX_RESEND_SECONDS)
            parcel.resend_at = now + parcel.patience
        return lost + probes

    def hurry(self, now: float) -> None:
        """The peer is back: what it missed says nothing of the link."""
        for parcel in self._parcels.values():
            parcel.sent_at = now
            parcel.lose(now)

    def pack(self, now: float, pause: float) -> Parcel | None:
        """The next batch, if it is time. After one that is not full, links gather for `pause`."""
        if now < self._next_at or not self._can_pack():
            return None
        patience = max(FIRST_RESEND_SECONDS, min(3 * self._trip_seconds, MAX_RESEND_SECONDS))
        parcel = Parcel(next(self._numbers), [], 0, False, now, now + patience, patience)
        for cargo, passes in zip(Cargo, self._passes, strict=True):
            while passes and parcel.size < self._batch_bytes:
                self._fill(parcel, cargo, next(iter(passes)))
        self._backlog = max(0, self._backlog - len(parcel.rows)) if self._passes[0] else 0
        if not parcel.rows:
            return None
        self._next_at = now if any(self._passes) else now + pause
        self._parcels[parcel.number] = self._on_wire = parcel
        return parcel

    def receipt(self, number: int, taken: bool, now: float) -> None:
        if self._on_wire and self._on_wire.overtaken_by(number):
            self._on_wire.lose(now)
        parcel = self._parcels.get(number)
        if parcel is None or parcel.received:
            return
        self._trip_seconds = now - parcel.sent_at
        if not taken:
            parcel.sent_at = now + REFUSED_SECONDS
            parcel.lose(parcel.sent_at)
            return
        parcel.received, parcel.lost, self._on_wire = True, False, None
        parcel.resend_at = now + max(parcel.patience, 2 * FIRST_RESEND_SECONDS)
        if self._trip_seconds > QUICK_SECONDS:
            self._batch_bytes = max(MIN_BATCH_BYTES, self._batch_bytes // 2)
        elif parcel.size >= self._batch_bytes:
            self._batch_bytes = min(MAX_BATCH_BYTES, self._batch_bytes * 2)

    def safe(self, number: int, now: float) -> list[Row]:
        """Gives the rows that may now leave our disk."""
        self.receipt(number, True, now)
        parcel = self._parcels.pop(number, None)
        for earlier in self._parcels.values():
            if earlier.overtaken_by(number):
                earlier.lose(now)
        for key, value in parcel.rows if parcel else ():
            if self._flying.get(key) == value:
                del self._flying[key]
        return parcel.rows if parcel else []

    def cost(self, now: float) -> float:
        """How long a link queued now would take to reach the peer, in seconds.

        That is the round trip, once for each batch that must go first. Our pause between batches
        is left out, and so is the peer's wait for its disks.
        """
        parcel = self._on_wire
        if parcel is None:
            return self._trip_seconds if self._can_pack() else 0.0
        batch_rows = len(parcel.rows) * max(1.0, self._batch_bytes / parcel.size)
        return max(self._trip_seconds, now - parcel.sent_at) * (1 + self._backlog / batch_rows)

    def sample(self, most: int) -> tuple[bytes, ...]:
        """Keys of links that have yet to reach the peer, spread over its partitions."""
        on_wire = self._on_wire.linked if self._on_wire else []
        partitions = list(dict.fromkeys([*on_wire, *self._passes[Cargo.LINKS]]))
        share = -(-most // max(1, len(partitions)))
        # The latest first. Any may turn out to hold only what we have fetched since.
        rows = (islice(self._read(Cargo.LINKS, each, b""), share) for each in reversed(partitions))
        return tuple(key for key, _ in islice(chain.from_iterable(rows), most))

    def _can_pack(self) -> bool:
        return (
            self._on_wire is None
            and any(self._passes)
            and sum(parcel.size for parcel in self._parcels.values()) < MAX_UNSAFE_BYTES
        )

    def _fill(self, parcel: Parcel, cargo: Cargo, partition: int) -> None:
        passes = self._passes[cargo]
        walk = passes.pop(partition)
        if cargo is Cargo.LINKS:
            parcel.linked.append(partition)
        for key, value in self._read(cargo, partition, walk.start):
            if parcel.size >= self._batch_bytes:
                walk.start = key
                passes[partition] = walk  # At the back, so that one big site starves no other.
                return
            if self._flying.get(key) != value:
                self._flying[key] = value
                parcel.rows.append((key, value))
                parcel.size += len(key) + len(value)
                parcel.owed |= walk.owed
        self._owed_passes -= walk.owed
        if walk.again:
            passes[partition] = _Pass()
