"""Decides which records to send one peer, and when: at-least-once delivery in batches.

The outbox itself is on disk: it is every record in a partition that we do not own. This is only the
bookkeeping, which a restart rebuilds. A batch is answered twice: with a *receipt* when it arrives,
and as *safe* when it is on the disks of the peer and its replicas. Only then may its records leave
our disk. One batch at a time awaits its receipt, so a slow network holds a queue of one.
While we pause between batches we need no answer, so the peer may hold its answers (see `answers`).

In a *hand-over*, a partition passes from us to the peer. All its records are then *owed*: the peer
may not fetch there until it has them.

A late batch may be lost or only slow, and copies of a slow one would fill the connection for good.
So an empty batch, a *probe*, goes after it. Only an answer to the probe shows that the batch was
lost.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import islice

from swarm.exchange.answers import MAX_HOLD_SECONDS

# A batch grows while it arrives within a second, and shrinks when it does not.
MIN_BATCH_BYTES = 2**13
MAX_BATCH_BYTES = 2**19
QUICK_SECONDS = 1.0
# The most rows read to fill one batch, whether or not they go in it. Both ends handle a batch in
# one step of their event loop, and the receiver takes some 30 ms for this many.
MAX_ROWS_READ = 1024
# Received and not yet safe. It bounds our memory while the peer waits for its replica.
MAX_UNSAFE_BYTES = 2 * MAX_BATCH_BYTES
FIRST_RESEND_SECONDS = 1.0
MAX_RESEND_SECONDS = 16.0
# A peer that refuses a batch has yet to hear of a change, which gossip brings in about this time.
REFUSED_SECONDS = 0.2

Row = tuple[bytes, bytes]  # A record's key and its packed value.


class BatchKind(IntEnum):
    """The two kinds of record, in order of sending. Links give their owner work, so go first."""

    LINKS = 0  # URLs that are still to be fetched.
    DONE = 1  # Done records, host state and domain usage.


# Gives a partition's rows from a key on. A row that is not of this kind has an empty value.
ReadRows = Callable[[BatchKind, int, bytes], Iterator[Row]]


@dataclass(slots=True)
class BatchInFlight:
    """A batch that has been sent, and that the peer has not yet called safe."""

    number: int
    sent_at: float
    resend_at: float
    rows: list[Row] = field(default_factory=list)
    size: int = 0  # Of the rows, in bytes.
    rows_read: int = 0  # To fill it.
    owed: bool = False  # It is part of a hand-over.
    may_hold: float = 0.0  # For how many seconds the peer may hold each answer to it.
    timeout: float = FIRST_RESEND_SECONDS
    received: bool = False
    probe: int | None = None  # The number of the first probe that went after it.
    lost: bool = False
    link_partitions: list[int] = field(default_factory=list)  # Where its links are from.

    def lose(self, resend_at: float) -> None:
        """Marks it as lost, to be sent again at `resend_at` and then answered at once."""
        self.lost = True
        self.may_hold = 0.0
        self.resend_at = resend_at
        self.timeout = FIRST_RESEND_SECONDS

    def overtaken_by(self, number: int) -> bool:
        """Whether an answer to `number`, which is this batch's probe or later, shows it lost."""
        return self.probe is not None and self.probe <= number


@dataclass(slots=True)
class _Scan:
    """How far we have read one partition, in search of records of one kind."""

    start: bytes = b""
    again: bool = False  # Records came after it began, and may lie behind it.
    owed: bool = False


class Outbox:
    """The sender's bookkeeping for one peer.

    `note` and `owe` say where records wait. `pack` and `resends` give the batches to send, and
    `due` says when to call them again. `receipt` and `safe` take the peer's answers.
    """

    def __init__(self, read: ReadRows, numbers: Iterator[int]) -> None:
        self._read = read
        self._numbers = numbers
        self._scans: tuple[dict[int, _Scan], ...] = ({}, {})  # For each `BatchKind`, by partition.
        self._batches: dict[int, BatchInFlight] = {}
        # The rows of all those batches, so that none is sent twice.
        self._in_flight: dict[bytes, bytes] = {}
        self._on_wire: BatchInFlight | None = None  # The one that awaits its receipt.
        self._batch_bytes = 8 * MIN_BATCH_BYTES
        self._next_at = 0.0
        self._backlog = 0  # Roughly, the links not yet sent.
        self._trip_seconds = 0.0
        self._owed_scans = 0

    @property
    def empty(self) -> bool:
        return not (self._batches or any(self._scans))

    @property
    def owing(self) -> bool:
        """Whether some of what `owe` named is not yet safe with the peer."""
        return bool(self._owed_scans) or any(batch.owed for batch in self._batches.values())

    @property
    def is_quick(self) -> bool:
        """Whether the last batch arrived soon, so that the next will not delay what rides on it."""
        return self._trip_seconds <= QUICK_SECONDS

    def note(self, kind: BatchKind, partition: int, count: int) -> None:
        """Records have been committed to one of the peer's partitions."""
        scan = self._scans[kind].setdefault(partition, _Scan())
        if scan.start:
            scan.again = True
        if kind is BatchKind.LINKS:
            self._backlog += count

    def owe(self, partition: int) -> None:
        """The peer must have all that is in this partition now, before it fetches there."""
        for scans in self._scans:
            if partition not in scans or not scans[partition].owed:
                self._owed_scans += 1
            scans[partition] = _Scan(owed=True)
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
        probes = []
        if len(late) > len(lost):
            number = next(self._numbers)
            probes.append(BatchInFlight(number, sent_at=now, resend_at=now))
        for batch in late:
            if batch.lost:
                batch.lost = False
                batch.probe = None
            else:
                batch.probe = batch.probe or probes[0].number
                batch.timeout = min(2 * batch.timeout, MAX_RESEND_SECONDS)
            batch.resend_at = now + batch.timeout
        return lost + probes

    def hurry(self, now: float) -> None:
        """Sends everything again now that the peer is back. Its absence is no round-trip time."""
        for batch in self._batches.values():
            batch.sent_at = now
            batch.lose(now)

    def pack(self, now: float, pause: float) -> BatchInFlight | None:
        """The next batch, if it is time. After one that is not full, links gather for `pause`."""
        if now < self._next_at or not self._can_pack():
            return None
        timeout = max(FIRST_RESEND_SECONDS, min(3 * self._trip_seconds, MAX_RESEND_SECONDS))
        batch = BatchInFlight(
            next(self._numbers), sent_at=now, resend_at=now + timeout, timeout=timeout
        )
        for kind, scans in zip(BatchKind, self._scans, strict=True):
            while scans and not self._is_full(batch):
                self._fill(batch, kind, next(iter(scans)))
        if self._scans[BatchKind.LINKS]:
            self._backlog = max(0, self._backlog - len(batch.rows))
        else:
            self._backlog = 0
        if not batch.rows:
            return None
        self._next_at = now if any(self._scans) else now + pause
        if not batch.owed:
            # The receipt is back in time for the next batch. A hand-over holds up the peer's work.
            spare = self._next_at - now - self._trip_seconds
            batch.may_hold = max(0.0, min(spare, MAX_HOLD_SECONDS))
            batch.resend_at += batch.may_hold
        assert batch.number not in self._batches, "a batch's number is used once"
        self._batches[batch.number] = batch
        self._on_wire = batch
        return batch

    def receipt(self, number: int, taken: bool, now: float, held: float = 0.0) -> None:
        """Takes the peer's receipt for a batch or a probe, and adapts the size of batches."""
        if self._on_wire and self._on_wire.overtaken_by(number):
            self._on_wire.sent_at += self._on_wire.may_hold  # Our patience was no round-trip time.
            self._on_wire.lose(now)
        batch = self._batches.get(number)
        if batch is None or batch.received:
            return
        self._trip_seconds = max(0.0, now - batch.sent_at - max(0.0, held))
        if not taken:
            batch.sent_at = now + REFUSED_SECONDS
            batch.lose(batch.sent_at)
            return
        batch.received = True
        batch.lost = False
        self._on_wire = None
        batch.resend_at = now + batch.may_hold + max(batch.timeout, 2 * FIRST_RESEND_SECONDS)
        if self._trip_seconds > QUICK_SECONDS:
            self._batch_bytes = max(MIN_BATCH_BYTES, self._batch_bytes // 2)
        elif batch.size >= self._batch_bytes:
            self._batch_bytes = min(MAX_BATCH_BYTES, self._batch_bytes * 2)

    def safe(self, number: int, now: float, held: float = 0.0) -> list[Row]:
        """Takes the peer's word that a batch is safe. Gives the rows that may leave our disk."""
        self.receipt(number, True, now, held)
        batch = self._batches.pop(number, None)
        for earlier in self._batches.values():
            if earlier.overtaken_by(number):
                earlier.lose(now)
        for key, value in batch.rows if batch else ():
            if self._in_flight.get(key) == value:
                del self._in_flight[key]
        return batch.rows if batch else []

    def cost(self, now: float) -> float:
        """How long a link queued now would take to reach the peer, in seconds.

        That is the round trip, once for each batch that must go first. Our pause between batches
        is left out, and so are the peer's waits for its disks and for a ride.
        """
        batch = self._on_wire
        if batch is None:
            return self._trip_seconds if self._can_pack() else 0.0
        batch_rows = min(len(batch.rows) * max(1.0, self._batch_bytes / batch.size), MAX_ROWS_READ)
        under_way = now - batch.sent_at - batch.may_hold
        return max(self._trip_seconds, under_way) * (1 + self._backlog / batch_rows)

    def sample(self, most: int) -> tuple[bytes, ...]:
        """Keys of links that have yet to reach the peer, spread over its partitions."""
        on_wire = self._on_wire.link_partitions if self._on_wire else []
        partitions = list(dict.fromkeys([*on_wire, *self._scans[BatchKind.LINKS]]))
        share = math.ceil(most / max(1, len(partitions)))
        # The latest partitions go first. Any of them may hold only what we have since fetched.
        found: list[bytes] = []
        rows_left = 4 * MAX_ROWS_READ
        for partition in reversed(partitions):
            enough = min(len(found) + share, most)
            for key, value in islice(self._read(BatchKind.LINKS, partition, b""), rows_left):
                rows_left -= 1
                if value:
                    found.append(key)
                if len(found) >= enough:
                    break
            if len(found) >= most or not rows_left:
                break
        return tuple(found)

    def _is_full(self, batch: BatchInFlight) -> bool:
        return batch.size >= self._batch_bytes or batch.rows_read >= MAX_ROWS_READ

    def _can_pack(self) -> bool:
        return (
            self._on_wire is None
            and any(self._scans)
            and sum(batch.size for batch in self._batches.values()) < MAX_UNSAFE_BYTES
        )

    def _fill(self, batch: BatchInFlight, kind: BatchKind, partition: int) -> None:
        """Adds a partition's rows to the batch, until one is exhausted or the other is full."""
        scans = self._scans[kind]
        scan = scans.pop(partition)
        if kind is BatchKind.LINKS:
            batch.link_partitions.append(partition)
        for key, value in self._read(kind, partition, scan.start):
            if self._is_full(batch):
                scan.start = key
                scans[partition] = scan  # At the back, so that one big site starves no other.
                return
            batch.rows_read += 1
            if value and self._in_flight.get(key) != value:
                self._in_flight[key] = value
                batch.rows.append((key, value))
                batch.size += len(key) + len(value)
                batch.owed |= scan.owed
        if scan.owed:
            assert self._owed_scans > 0, "`owe` counts each scan that it starts"
            self._owed_scans -= 1
        if scan.again:
            scans[partition] = _Scan()
