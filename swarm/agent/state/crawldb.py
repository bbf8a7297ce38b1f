"""The agent's records, kept in step with their index and their tally.

One table holds them all. A queued record in a partition that we may fetch is in the *frontier*,
and the queue lists it by host and rank. Any record in a partition that we do not own is in the
*outbox*. So a change of ring moves nothing within an agent.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator

import msgpack

from swarm.agent.model import keys, records, wire
from swarm.agent.model.placement import Placement
from swarm.agent.model.priority import Order, entry_of, rank_of, reminder_of
from swarm.agent.model.records import (
    CAPTURED,
    DOMAIN_KEY,
    FAILED,
    GUESSED,
    GUEST,
    HOST_KEY,
    PARKED,
    QUEUED,
    ROUNDS,
    SEED,
    URL_KEY,
    DomainUsage,
    HostState,
    Note,
    Pin,
    Record,
    partition_in,
    prefix_of,
)
from swarm.agent.model.revisit import Schedule
from swarm.agent.state.counters import Tally, Work
from swarm.agent.state.shared import RECRAWL, SharedState
from swarm.agent.state.store import Row, Store
from swarm.codec import pack
from swarm.exchange.modes import Mode
from swarm.exchange.outbox import BatchKind

# Pins only ever point lower, so a chain this long takes several splits to make.
_MAX_PIN_CHAIN = 4


class CrawlDb:
    def __init__(
        self, store: Store, shared: SharedState, placement: Placement, clock: Callable[[], float]
    ) -> None:
        self.tally = Tally(store.local.load(b"tally", dict[str, int], {}))  # Of the records here.
        self.work = Work(store.local.load(b"work", dict[str, int], {}))  # Of what we have done.
        self.activity = 0
        # What changed since the last commit was cut.
        self.touched: dict[bytes, None] = {}  # Slots of hosts whose queue did.
        self.outgoing: Counter[tuple[BatchKind, int]] = Counter()
        self.hosts_of: frozenset[str] = frozenset()  # Owners at whom we are a guest under a lease.
        self.familiar: Callable[[bytes], bool] = lambda host_id: False  # To the slot's owner.
        self._store, self._shared, self._placement = store, shared, placement
        self._table, self._queue, self._clock = store.records, store.queue, clock
        self._follow_shared_state()
        shared.on_change.append(self._follow_shared_state)

    def get(self, key: bytes) -> Record | None:
        value = self._table.get(key)
        return None if value is None else records.load(value)

    def note(self, key: bytes, kind: type[Note]) -> Note | None:
        value = self._table.get(key)
        return None if value is None else kind._make(msgpack.unpackb(value))

    def host_state(self, key: bytes) -> HostState | None:
        return self.note(keys.host_key(key), HostState)

    def domain_usage(self, key: bytes) -> DomainUsage | None:
        return self.note(keys.domain_key(key), DomainUsage)

    def pin_of(self, key: bytes) -> Pin | None:
        return self.note(keys.pin_key(key), Pin)

    def merge_host_state(self, key: bytes, state: HostState) -> None:
        self.merge_note(keys.host_key(key), state)

    def merge_domain_usage(self, key: bytes, usage: DomainUsage) -> None:
        self.merge_note(keys.domain_key(key), usage)

    def knows(self, key: bytes) -> bool:
        return self._table.get(self.home(key)) is not None

    def partitions(self) -> Iterator[int]:
        return map(partition_in, self._table.prefixes(keys.PARTITION_BYTES))

    def outbound(self, kind: BatchKind, partition: int, start: bytes) -> Iterator[Row]:
        links = kind is BatchKind.LINKS
        for key, value in self._table.scan(prefix_of(partition), start):
            if self._table.get(key) is None:
                continue
            if len(key) != URL_KEY:
                if not links:
                    yield key, value
                continue
            record = records.load(value)
            if not record.flags & GUEST and (record.state <= PARKED) == links:
                yield key, value

    def remove_delivered(self, key: bytes, sent: bytes) -> None:
        held = self._table.get(key)
        if held == sent or (
            held
            and len(key) == URL_KEY
            and records.load(held)[:-1] == wire.decode_trusted(sent)[:-1]
        ):
            self.remove(key)

    def receive_replicated(self, key: bytes, value: bytes, skew: float) -> None:
        self.receive(key, records.vet(key, value), skew)

    def list_urls(self, start: bytes) -> tuple[list[Row], bytes | None]:
        rows = self._table.page(start=start[: URL_KEY + 1])
        found = [row for row in rows if len(row[0]) == URL_KEY]
        return found, rows[-1][0] + b"\0" if rows else None

    def add(self, key: bytes, record: Record) -> None:
        """A link that we found: one to a peer's partition goes the way of the mode."""
        if not (self._sends or record.role == SEED or partition_in(key) in self._placement.owned):
            if self._mode is Mode.FIREWALL:
                self.work["dropped:firewall"] += 1
                return
            record = record._replace(flags=record.flags | GUEST)
        self.merge(key, record)

    def merge(self, key: bytes, record: Record) -> None:
        if self._placement.by == "ip" and (home := self.home(key)) != key:
            key = home
            if not self._sends:
                self.add(key, record)
                return
        old = self.get(key)
        if old is not None:
            record = records.merge(self._current(old), self._current(record))
            if record.state == PARKED == old.state and record[1:7] != old[1:7]:
                record = records.requeued(record, record.round)  # A better way may lift the rule.
        elif record.state != QUEUED:
            record = self._current(record)
        self._write(key, old, record)

    def receive(
        self, key: bytes, value: Record | HostState | DomainUsage | Pin, skew: float
    ) -> None:
        """Merges what another agent held, whose wall clock is `skew` behind ours."""
        if isinstance(value, Record):
            self.merge(
                key, records.requeued(value, value.round) if value.state == PARKED else value
            )
        elif isinstance(value, HostState):
            self.merge_note(key, value._replace(until=value.until + skew))
        elif isinstance(value, Pin):
            self.pin(key, value.partition)
        else:
            self.merge_note(key, value)

    def merge_note(self, key: bytes, note: Note) -> None:
        old = self.note(key, type(note))
        if old is None or note > old:
            self._put_note(key, note)

    def pin(self, key: bytes, partition: int) -> None:
        """Says at `key`'s partition that its domain lives at `partition`."""
        key = key[:DOMAIN_KEY] + b"p"
        old = self.note(key, Pin)
        if old is None or partition < old.partition:
            self._put_note(key, Pin(partition))
        if old is not None and old.partition != partition:
            winner, loser = sorted((old.partition, partition))
            if loser != partition_in(key):
                self.pin(prefix_of(loser) + key[2:], winner)

    def home(self, key: bytes) -> bytes:
        """Where the pins that we hold say that a record belongs."""
        for _ in range(_MAX_PIN_CHAIN):
            pin = self.note(key[:DOMAIN_KEY] + b"p", Pin)
            if pin is None or pin.partition == partition_in(key):
                break
            self._placement.learn_pin(key[2:DOMAIN_KEY], pin.partition)
            key = prefix_of(pin.partition) + key[2:]
        return key

    def review(self, key: bytes, unpark: bool = False) -> bool:
        """Brings a record up to date with the ring and the rules. Gives True if it changed."""
        old = self.get(key)
        if old is None:
            return False
        record = self._current(old)
        if unpark and record.state == PARKED:
            record = records.requeued(record, record.round)
        if self._placement.by == "ip" and self.home(key) != key:
            self.remove(key)
            self.merge(key, record)
            return True
        return self._write(key, old, record)

    def remove(self, key: bytes) -> None:
        old = self.get(key) if len(key) == URL_KEY else None
        self._table.put(key, None)
        self.activity += 1
        if old is not None:
            self._count(old, -1)
            self._keep_capture(key, old)
            if old.queue_rank:
                self._queue.put(entry_of(key, old.queue_rank), None)
                self.touched[key[2:HOST_KEY]] = None

    def own_capture(self, key: bytes) -> Record | None:
        """Our capture of a URL whose record we have since given away."""
        value = self._store.captures.get(key[2:])
        return None if value is None else self._current(records.load(value))

    def is_lost(self, agent: str, serial: int) -> bool:
        """Whether an agent's WARC file has been given up."""
        return agent in self._lost_from and serial >= self._lost_from[agent]

    def cut(self) -> tuple[dict[bytes, None], Counter[tuple[BatchKind, int]]]:
        """Adds the counts to the commit that is being cut. Gives what that commit changes."""
        self._store.local.save(b"tally", +self.tally)
        self._store.local.save(b"work", self.work)
        changes = self.touched, self.outgoing
        self.touched, self.outgoing = {}, Counter()
        return changes

    def _follow_shared_state(self) -> None:
        settings = self._shared.settings
        self._mode = Mode(settings.mode)
        self._sends = self._mode.sends
        by_cash = settings.order == "importance"
        self.order = Order(by_cash, settings.max_depth, settings.max_pages is not None)
        self._schedule = Schedule(settings) if settings.continuous else None
        view = self._shared.view
        # By forgotten agent, the first of its files that was not uploaded.
        self._lost_from = {name: view.uploaded.get(name, 0) for name in view.forgotten}
        self.round = self._shared.round * ROUNDS  # In which URLs are settled now.
        self.recrawl = self._shared.counter(RECRAWL) * ROUNDS  # What is older is fetched again.

    def _current(self, record: Record) -> Record:
        """What a record means now. Both sides of a merge go through this first."""
        if record.state >= FAILED:
            if record.round < (self.round if record.reason else self.recrawl):
                return records.requeued(record, self.round)
            if self.is_lost(record.agent, record.serial):
                return records.requeued(record, record.round)
        return record

    def _write(self, key: bytes, old: Record | None, record: Record) -> bool:
        partition = key[0] << 8 | key[1]
        owned = partition in self._placement.owned
        if record.flags & GUEST and (owned or self._sends):
            record = record._replace(flags=record.flags & ~GUEST)
        queue_rank, gain = 0, 0.0
        if self._schedule and record.history and (owned or record.flags & GUEST):
            gain, until = self._schedule.plan(record, self._clock())
            if until < math.inf:
                self._store.calendar.put(reminder_of(key, until), b"")
            if gain and record.state != QUEUED:
                record = records.rescheduled(record)
        if record.state == QUEUED:
            if owned:
                queue_rank = rank_of(record, self.order, 0, gain)
            elif record.flags & GUEST or self._placement.ring.owners[partition] in self.hosts_of:
                queue_rank = rank_of(record, self.order, 1 + self.familiar(key[2:HOST_KEY]), gain)
        if queue_rank != record.queue_rank:
            record = Record._make((*record[:-1], queue_rank))
        if record == old:
            return False
        self._table.put(key, pack(record))
        self.activity += 1
        self._count(record, 1)
        was_filed = 0
        if old is not None:
            was_filed = old.queue_rank
            self._count(old, -1)
            if old.state == CAPTURED and (old.agent, old.offset) != (record.agent, record.offset):
                self._keep_capture(key, old)
        if queue_rank != was_filed:
            if was_filed:
                self._queue.put(entry_of(key, was_filed), None)
            if queue_rank:
                self._queue.put(entry_of(key, queue_rank), b"")
                self.touched[key[2:HOST_KEY]] = None
        if not (owned or record.flags & GUEST) and (old is None or old[:-1] != record[:-1]):
            self.outgoing[
                BatchKind.LINKS if record.state <= PARKED else BatchKind.MARKS, partition
            ] += 1
        return True

    def _put_note(self, key: bytes, note: Note) -> None:
        self._table.put(key, pack(note))
        self.activity += 1
        if self._sends and partition_in(key) not in self._placement.owned:
            self.outgoing[BatchKind.MARKS, partition_in(key)] += 1

    def _keep_capture(self, key: bytes, record: Record) -> None:
        if record.state == CAPTURED and record.agent == self._shared.me:
            self._store.captures.put(key[2:], pack(record))

    def _count(self, record: Record, sign: int) -> None:
        tally = self.tally
        if record.requeues:
            tally["requeues"] += sign * record.requeues
        if record.earlier_bytes:
            tally["pages"] += sign * record.earlier_pages
            tally["bytes"] += sign * record.earlier_bytes
        if record.state == QUEUED:
            tally["queued"] += sign
            return
        if record.state == CAPTURED:
            tally["captured:" + record.agent] += sign
            tally["pages"] += sign * record.page
            tally["bytes"] += sign * record.size
            if record.change:
                tally["change:" + record.change] += sign
        if record.reason and not record.flags & GUESSED:
            tally[("skipped:" if record.state == PARKED else "failed:") + record.reason] += sign
            if record.role == SEED:
                tally["seeds_failed"] += sign
