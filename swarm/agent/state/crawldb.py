"""The crawl database: an agent's records, kept in step with their indexes and their counts.

One table holds every record. A queued record that we may fetch is also listed in the *queue*, by
host and rank. A record in a partition that we do not own is waiting to be delivered to its owner,
unless we fetch it as a guest. So a change of ring moves no row within an agent.

Every change to a URL's record goes through `_write` or `_remove`, which keep these invariants:

- The queue has an entry for a record exactly if its `queue_rank` is not 0, and under that rank.
- `tally` is the sum over the records in the table, and `hosts` has the same sums by host.
- `tally` less `moved` changes only by what this agent itself does, never by a hand-over.
- Our latest capture of a URL can be found for as long as the crawl lasts: by its record or that
  record's history, or in the table of captures once the record has gone or names a peer's capture.
- A record of ours whose capture must be read again is listed in the table of rereads.
- A page of ours that is owed a rendering is listed in the table of renders.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from swarm.agent.model import checks, keys, records, stored, undecided, wire
from swarm.agent.model.history import Place, history_in
from swarm.agent.model.opic import merge_cash
from swarm.agent.model.placement import Placement
from swarm.agent.model.priority import Order, Standing, rank_of
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import (
    AWAITS_RENDERING,
    CAPTURED,
    FAILED,
    GUEST,
    PARKED,
    QUEUED,
    REQUESTED,
    ROUNDS,
    SEED,
    DomainUsage,
    HostState,
    Pin,
    Record,
    RenderState,
    RobotsFile,
    UndecidedLinks,
    Value,
)
from swarm.agent.model.revisit import Schedule
from swarm.agent.model.undecided import LINKS_IN_ROW, UndecidedLink
from swarm.agent.state.counters import Tally, Work
from swarm.agent.state.host_index import HostIndex
from swarm.agent.state.shared import RECRAWL, SharedState
from swarm.agent.state.store import Row, Store
from swarm.agent.state.tables import QueueIndex
from swarm.codec import pack, unpack
from swarm.exchange.modes import Mode
from swarm.exchange.outbox import BatchKind
from swarm.lru import LruCache
from swarm.signals import Event

V = TypeVar("V", HostState, RobotsFile, DomainUsage, Pin)

# A pin that is replaced always points lower, so a longer chain takes several network splits.
_MAX_PIN_CHAIN = 4
# Forgetting that a host's owner has had a link from us only changes the order of a guest's work.
MAX_DELIVERED_HOSTS = 100_000
# The URLs whose new cash may wait for a commit. Writing this many takes about 10 ms.
_MAX_UNPAID = 1000


class Changes(NamedTuple):
    """What one commit changes, for the parts that act on it once it is on disk."""

    queues: dict[bytes, bytes]  # By host id, the best queue entry that was added or removed.
    outgoing: Counter[tuple[BatchKind, int]]  # New rows for peers, by kind and partition.


class CrawlDb:
    """The one writer of records, host states, robots.txt files, domain usage and pins.

    Look-ups see every write at once. Scans see only what is committed. Wherever a method on hosts,
    domains or pins takes a `key`, the key of any of their URLs will do.
    """

    def __init__(
        self, store: Store, shared: SharedState, placement: Placement, clock: Callable[[], float]
    ) -> None:
        self.tally = Tally.from_names(store.local.load(b"tally", dict[str, int], {}))
        # The same sums over the visited records that peers gave us, less those that we gave them.
        self.moved = Tally.from_names(store.local.load(b"moved", dict[str, int], {}))
        self.work = Work.from_stored(store.local.load(b"work", dict[str, int], {}))
        self.hosts = HostIndex(store)
        self.activity = 0  # Rises with every write, so an idle agent can show that it stayed idle.
        self.guest_of: frozenset[str] = frozenset()  # The peers whose URLs we hold a lease on.
        self.rereads_listed = Event[()]()
        self.domain_pinned_away = Event[()]()
        self.renders_listed = Event[()]()
        # A URL that was visited as a link has become a seed, or a program has asked for it.
        self.named_after_visit = Event[str]()
        self.undecided_added = Event[()]()
        self.has_undecided = store.local.load(b"undecided", bool, False)
        self._undecided: dict[Record, list[UndecidedLink]] = {}  # By page, until the next cut.
        self._unpaid: dict[
            bytes, bytes
        ] = {}  # By key, the cash that `raise_cash` has yet to write.
        self._store = store
        self._table = store.records
        self._queue = store.queue
        self._shared = shared
        self._placement = placement
        self._clock = clock
        self._outgoing: Counter[tuple[BatchKind, int]] = Counter()  # Since the last cut.
        self._delivered_hosts: LruCache[bytes, None] = LruCache(MAX_DELIVERED_HOSTS)
        self._follow_shared_state()
        shared.changed.subscribe(self._follow_shared_state)

    # URLs

    def get(self, key: bytes) -> Record | None:
        data = self._table.get(key)
        return None if data is None else stored.decode(Record, data)

    def knows(self, key: bytes) -> bool:
        """Whether we hold a record of this URL, here or where its domain is pinned."""
        return self._table.get(self.home(key)) is not None

    def add(self, key: bytes, record: Record) -> None:
        """Merges a link that we found. If it is a peer's, the exchange mode decides its fate."""
        if not (self._sends or record.role == SEED or record.flags & REQUESTED or self._owns(key)):
            if self._mode is Mode.FIREWALL:
                self.work.dropped[Reason.FIREWALL] += 1
                return
            record = record._replace(flags=record.flags | GUEST)
        self.merge(key, record)

    def merge(self, key: bytes, record: Record) -> None:
        """Joins a record with the one that we hold for its URL, if any."""
        if self._placement.by == "ip" and (home := self.home(key)) != key:
            key = home
            if not self._sends:
                self.add(key, record)
                return
        old = self.get(key)
        if old is not None:
            if old.history or record.history:
                self._tell_if_named_late(old, record)
            record = records.merge(self._current(old), self._current(record))
            if old.state == PARKED and record.state == PARKED and record.via != old.via:
                # The rule that parked it may not apply to the new via, such as a smaller depth.
                record = records.requeued(record, record.round)
        elif record.state != QUEUED:
            record = self._current(record)
        self._write(key, old, record)

    def raise_cash(self, key: bytes, cash: bytes) -> None:
        """Merges `cash` into the record of a URL of ours, by the next commit.

        Only a commit changes a host's order, and until then a popular URL's cash may double again.
        """
        self._unpaid[key] = cash
        if len(self._unpaid) >= _MAX_UNPAID:
            self._write_unpaid()

    def _write_unpaid(self) -> None:
        unpaid, self._unpaid = self._unpaid, {}
        activity = self.activity
        for key, cash in unpaid.items():
            home = self.home(key) if self._placement.by == "ip" else key
            if self._owns(home) and (old := self.get(home)):
                self._write(home, old, records.with_cash(old, merge_cash(old.cash, cash)))
        self.activity = activity  # Cash makes no work, and no later commit may come to report it.

    def review(self, key: bytes, unpark: bool = False) -> bool:
        """Brings a record up to date with the ring, the settings and the revisit schedule.

        Gives True if that changed it.
        """
        old = self.get(key)
        if old is None:
            return False
        record = self._current(old)
        if unpark and record.state == PARKED:
            record = records.requeued(record, record.round)
        if self._placement.by == "ip" and self.home(key) != key:
            self._remove(key, old)
            self.merge(key, record)
            return True
        return self._write(key, old, record)

    def own_capture(self, key: bytes) -> Record | None:
        """Our capture of a URL whose record we have since given away."""
        data = self._store.captures.get(keys.capture_key(key))
        return None if data is None else self._current(stored.decode(Record, data))

    def due_for_rereading(self, key: bytes) -> Record | None:
        """The URL's record, if it is ours to see that its capture is read again."""
        record = self.get(key)
        return record if record and self._needs_rereading(key, record) else None

    def unlist_reread(self, key: bytes) -> None:
        self._store.rereads.put(key, None)

    def due_for_rendering(self, key: bytes) -> Record | None:
        """The page's record, if it is ours to render."""
        record = self.get(key)
        if record is None or not (self._owns(key) or record.flags & GUEST):
            return None
        is_wanted = RenderState.ON_TRIAL <= record.rendering <= RenderState.AGAIN
        return record if is_wanted and self._current(record).state == CAPTURED else None

    def unlist_render(self, key: bytes) -> None:
        self._store.renders.put(key, None)
        self._store.unrendered.put(key, None)

    def may_refer_to(self, place: Place) -> bool:
        """Whether a revisit record may refer to this capture, since its file is known to exist."""
        return self._shared.is_at_hand(place.agent, place.serial)

    # Hosts, domains and pins

    def host_state(self, key: bytes) -> HostState | None:
        state = self._get_as(HostState, keys.host_key(key))
        return state and state._replace(origins=tuple(state.origins))  # msgpack gives a list.

    def put_host_state(self, key: bytes, state: HostState) -> None:
        """Replaces the stored state, whatever the clock said when that was written."""
        self._put(keys.host_key(key), state)

    def robots_file(self, key: bytes, origin: str) -> RobotsFile | None:
        if file := self._get_as(RobotsFile, keys.origin_key(key, origin)):
            return file
        # No migration can move the files of format 1, since their keys do not tell their hosts.
        data = self._store.robots.get(keys.robots(origin))
        return unpack(RobotsFile, data) if data else None

    def put_robots_file(self, key: bytes, origin: str, file: RobotsFile) -> None:
        self._put(keys.origin_key(key, origin), file)
        if self._store.robots.get(keys.robots(origin)) is not None:
            self._store.robots.put(keys.robots(origin), None)

    def domain_usage(self, key: bytes) -> DomainUsage | None:
        return self._get_as(DomainUsage, keys.domain_key(key))

    def merge_domain_usage(self, key: bytes, usage: DomainUsage) -> None:
        old = self.domain_usage(key)
        if old is None or usage > old:
            self._put(keys.domain_key(key), usage)

    def pin_of(self, key: bytes) -> Pin | None:
        return self._get_as(Pin, keys.pin_key(key))

    def pin(self, key: bytes, partition: int) -> None:
        """Records, in the partition of `key`, that its domain lives in `partition`.

        If it was pinned elsewhere the lower partition wins, and the loser is pointed at the winner,
        so that the URLs which it already has will follow.
        """
        old = self.pin_of(key)
        if old is None or partition < old.partition:
            self._put(keys.pin_key(key), Pin(partition))
            if partition != keys.partition_in(key) and self._owns(key):
                self._store.pinned_away.put(keys.domain_key(key), b"")
                self.domain_pinned_away.emit()
        if old is not None and old.partition != partition:
            winner, loser = sorted((old.partition, partition))
            if loser != keys.partition_in(key):
                self.pin(keys.in_partition(key, loser), winner)

    def tell_lobby(self, key: bytes, url: str) -> None:
        """If this record is in its domain's home, pins the domain there again in its lobby."""
        partition = keys.partition_in(key)
        if self.pin_of(key) == Pin(partition):
            lobby = keys.partition_in(self._placement.lobby(key, url))
            self.pin(keys.in_partition(key, lobby), partition)

    def home(self, key: bytes) -> bytes:
        """The key that a URL has after following our pins. The placement learns each of them."""
        for _ in range(_MAX_PIN_CHAIN):
            pin = self.pin_of(key)
            if pin is None or pin.partition == keys.partition_in(key):
                break
            self._placement.learn_pin(keys.domain_id_in(key), pin.partition)
            key = keys.in_partition(key, pin.partition)
        return key

    # Undecided links

    def add_undecided(self, page: Record, link: UndecidedLink) -> None:
        """Keeps a link until all the seeds are known. It is committed with its page."""
        self._undecided.setdefault(page, []).append(link)
        self._note_undecided()

    def take_undecided(self, partition: int) -> Iterator[tuple[Record, tuple[UndecidedLink, ...]]]:
        """Removes and yields each committed row. Judge its links before the next `await`."""
        for rows in self._table.pages(keys.undecided_prefix(partition)):
            for key, data in rows:
                if len(key) == keys.UNDECIDED_KEY_BYTES and self._table.get(key) is not None:
                    row = stored.decode(UndecidedLinks, data)
                    self._remove(key, row)
                    yield undecided.unpacked(row)

    def note_none_undecided(self) -> None:
        """Call this once every row has been taken, and none added meanwhile."""
        self.has_undecided = False
        self._store.local.save(b"undecided", False)

    def _note_undecided(self) -> None:
        self.activity += 1
        self.has_undecided = True
        self._store.local.put(b"undecided", pack(True))  # This write also asks for a commit.
        self.undecided_added.emit()

    def _cut_undecided(self) -> None:
        for page, links in self._undecided.items():
            partition = keys.partition_in(self._placement.key(page.url))
            for start in range(0, len(links), LINKS_IN_ROW):
                data = stored.encode(undecided.packed(page, links[start : start + LINKS_IN_ROW]))
                self._table.put(keys.undecided_key(partition, data), data)
                if self._sends and partition not in self._placement.owned:
                    self._outgoing[BatchKind.DONE, partition] += 1
        self._undecided = {}

    # To and from peers

    def outbound(self, kind: BatchKind, partition: int, start: bytes) -> Iterator[Row]:
        """The committed rows in wire form, or empty if no such batch carries them. Do not await.

        The empty ones let the caller bound its work, since a million may lie between two links.
        """
        for key, data in self._table.scan(keys.partition_prefix(partition), start):
            value = stored.decode(checks.kind_at(key), data)
            stays_here = isinstance(value, Record) and value.flags & GUEST
            if stays_here or _batch_kind(value) is not kind or self._table.get(key) is None:
                yield key, b""
            else:
                yield key, wire.encode(value)

    def remove_delivered(self, key: bytes, sent: bytes) -> None:
        """Deletes a row that its owner now holds safely, unless it changed after it was sent."""
        host_id = keys.host_id_in(key)
        if host_id not in self._delivered_hosts:
            self._delivered_hosts[host_id] = None
        data = self._table.get(key)
        if data is None:
            return
        held = stored.decode(checks.kind_at(key), data)
        if wire.encode(held) == sent or (
            isinstance(held, Record) and records.same_but_for_rank(held, wire.decode_trusted(sent))
        ):
            self._remove(key, held)
            if isinstance(held, Record) and _was_visited(held):
                self.moved.count(held, -1)

    def receive(self, key: bytes, value: Value, skew: float, is_final: bool = False) -> None:
        """Merges what another agent held, whose wall clock is `skew` seconds behind ours.

        We judge for ourselves whether a rule holds a URL back, unless the sender's word `is_final`
        because the crawl has ended, and no visit will follow.
        """
        match value:
            case Record():
                if value.state == PARKED and not is_final:
                    value = records.requeued(value, value.round)
                if _was_visited(value):
                    self._count_as_moved(key, -1)
                    self.merge(key, value)
                    self._count_as_moved(key, 1)
                else:
                    self.merge(key, value)
            case HostState():
                state, ours = value.shifted(skew), self.host_state(key)
                self._put(key, ours.merged_with(state) if ours else state)
            case RobotsFile():
                file = value._replace(expires=value.expires + skew)
                held = self._get_as(RobotsFile, key)
                self._put(key, held.merged_with(file) if held else file)
            case DomainUsage():
                self.merge_domain_usage(key, value)
            case Pin():
                self.pin(key, value.partition)
            case UndecidedLinks():
                self._put(key, value)
                self._note_undecided()

    def receive_replicated(self, key: bytes, data: bytes, skew: float) -> None:
        """Merges a row of a replica that we are taking over, or raises `ProtocolError`."""
        self.receive(key, stored.decode_replicated(key, data), skew)

    # Scans. The caller may await between the items of these.

    def partitions(self) -> Iterator[int]:
        """The partitions in which we hold anything."""
        return map(keys.partition_in, self._table.prefixes(keys.PARTITION_BYTES))

    def url_key_pages(self, partition: int) -> Iterator[list[bytes]]:
        for rows in self._table.pages(keys.partition_prefix(partition)):
            yield [key for key, _ in rows if keys.is_url_key(key)]

    def record_pages(self) -> Iterator[list[tuple[bytes, Record]]]:
        """The URLs' records, with their keys."""
        for rows in self._table.pages():
            yield [(key, stored.decode(Record, data)) for key, data in rows if keys.is_url_key(key)]

    def own_capture_pages(self) -> Iterator[list[Record]]:
        """The records of our captures that `record_pages` no longer gives."""
        for rows in self._store.captures.pages():
            yield [stored.decode(Record, data) for _, data in rows]

    def list_urls(self, start: bytes) -> tuple[list[Row], bytes | None]:
        """A page of records in wire form, and the `start` of the next page if there may be one."""
        # A client supplies `start`, and LMDB refuses a key that is too long.
        rows = self._table.page(start=start[: keys.URL_KEY_BYTES + 1])
        if not rows:
            return [], None
        found = [
            (key, wire.encode(stored.decode(Record, data)))
            for key, data in rows
            if keys.is_url_key(key)
        ]
        last_key, _ = rows[-1]
        return found, keys.after(last_key)

    def review_due_in_steps(self, now: float) -> Iterator[None]:
        """Reviews the records whose revisit reminders are due, a page of them at each step."""
        reminders = self._store.reminders
        end = keys.reminder(b"", now - 0.001)  # Reminders round up to the millisecond.
        for rows in reminders.pages():
            for reminder, _ in rows:
                if reminder >= end:
                    return
                if reminders.get(reminder) is not None:
                    reminders.put(reminder, None)
                    self.review(keys.key_in_reminder(reminder))
            yield

    def follow_pins_in_steps(self) -> Iterator[None]:
        """Moves the records that pins have left behind, a page of them at each step.

        A queued record moves at its next visit, since one may be under way.
        """
        for domains in self._store.pinned_away.pages():
            for domain, _ in domains:
                for rows in self._table.pages(domain):
                    for key, _ in rows:
                        record = self.get(key) if keys.is_url_key(key) else None
                        if record and record.state != QUEUED:
                            self.review(key, unpark=True)
                    yield
                self._store.pinned_away.put(domain, None)

    @property
    def has_pins_to_follow(self) -> bool:
        """Whether, as of the last commit, some records have yet to follow their domain's pin."""
        return not self._store.pinned_away.is_empty()

    def reread_key_pages(self) -> Iterator[list[bytes]]:
        """The keys that have been listed for rereading. Some may no longer be due."""
        for rows in self._store.rereads.pages():
            yield [key for key, _ in rows]

    def render_keys(self, with_unrendered: bool) -> Iterator[Iterator[bytes]]:
        """For each host, the keys that have been listed for rendering. Some may not be due."""
        store = self._store
        for table in (store.renders, store.unrendered) if with_unrendered else (store.renders,):
            for host in table.prefixes(keys.HOST_KEY_BYTES):
                rows = (row for page in table.pages(host) for row in page)
                yield (key for key, _ in rows if table.get(key) is not None)

    # Commits

    def cut(self) -> Changes:
        """Adds the counters to the commit that is being cut, and gives what that commit changes."""
        self._write_unpaid()
        self._store.local.save(b"tally", self.tally.to_names())
        self._store.local.save(b"moved", self.moved.to_names())
        self._store.local.save(b"work", self.work.to_names())
        self.hosts.cut()
        self._cut_undecided()
        changes = Changes(QueueIndex(self._store).first_changes(), self._outgoing)
        self._outgoing = Counter()
        return changes

    def _follow_shared_state(self) -> None:
        settings = self._shared.settings
        view = self._shared.view
        self._mode = Mode(settings.mode)
        self._sends = self._mode.sends
        self.order = Order(
            by_cash=settings.order == "importance",
            max_depth=settings.max_depth,
            counts_pages=settings.max_pages is not None,
        )
        self.revisits = settings.continuous
        self._schedule = Schedule(settings) if settings.continuous else None
        self._rollbacks = view.rollbacks
        # The round of the latest retry or recrawl. A URL that failed before it is queued again.
        self.round = self._shared.round * ROUNDS
        # The round of the latest recrawl. Any URL that was done before it is queued again.
        self.recrawl = self._shared.counter(RECRAWL) * ROUNDS

    def _owns(self, key: bytes) -> bool:
        return keys.partition_in(key) in self._placement.owned

    def _needs_rereading(self, key: bytes, record: Record) -> bool:
        if record.state != CAPTURED or not (self._owns(key) or record.flags & GUEST):
            return False
        return records.needs_rereading(record, self.order.max_depth)

    def _current(self, record: Record) -> Record:
        """The record, queued again if a retry, a recrawl or a lost file has voided its outcome.

        Both sides of a merge go through this first, so that a void outcome cannot win.
        """
        if self._rollbacks and record.history:
            record = self._without_rolled_back(record)
        if record.state >= FAILED:
            if record.round < (self.round if record.reason else self.recrawl):
                return records.requeued(record, self.round)
            if self._shared.is_lost(record.agent, record.serial):
                if record.agent in self._shared.view.forgotten and not record.makers:
                    return records.given_up(record, record.round)
                # The lost capture still counts as its maker's work, so the next is no repeat.
                return records.requeued(record, record.round)
        return record

    def _without_rolled_back(self, record: Record) -> Record:
        """The record less any capture that was lost when a folder was put back from a backup."""
        history = history_in(record.history)
        place = Place(record.agent, record.serial, record.offset)
        if self._is_rolled_back(place, record.run):
            record = records.given_up(record, record.round)
        if self._is_rolled_back(history.place, history.run):
            record = record._replace(history=history.without_capture().packed())
        return record

    def _is_rolled_back(self, place: Place, run: int) -> bool:
        return any(
            lost.covers(run, place.serial, place.offset)
            for lost in self._rollbacks.get(place.agent, ())
        )

    def _tell_if_named_late(self, a: Record, b: Record) -> None:
        if _is_named(a) != _is_named(b) and (b if _is_named(a) else a).history:
            self.named_after_visit.emit(a.url)

    def _count_as_moved(self, key: bytes, sign: int) -> None:
        record = self.get(self.home(key) if self._placement.by == "ip" else key)
        if record and _was_visited(record):
            self.moved.count(record, sign)

    def _write(self, key: bytes, old: Record | None, record: Record) -> bool:
        """Schedules, ranks and stores a record. Gives False if it turns out the same as `old`."""
        assert len(key) == keys.URL_KEY_BYTES
        partition = keys.partition_in(key)
        owned = partition in self._placement.owned
        if record.flags & GUEST and (owned or self._sends):
            record = record._replace(flags=record.flags & ~GUEST)
        stays_here = owned or record.flags & GUEST

        gain = 0.0
        if self._schedule and record.history and stays_here:
            gain, until = self._schedule.plan(record, self._clock())
            if until < math.inf:
                self._store.reminders.put(keys.reminder(key, until), b"")
            if gain and record.state != QUEUED:
                record = records.rescheduled(record)

        rank = 0
        if record.state == QUEUED:
            if owned:
                rank = rank_of(record, self.order, Standing.OWNER, gain)
            elif stays_here or self._placement.ring.owners[partition] in self.guest_of:
                rank = rank_of(record, self.order, self._guest_standing(key), gain)
        if rank != record.queue_rank:
            record = records.with_queue_rank(record, rank)
        if (record.read_at or record.link_depth) and self._needs_rereading(key, record):
            self._store.rereads.put(key, b"")
            self.rereads_listed.emit()
        if record.rendering and record.state == CAPTURED and stays_here:
            self._list_render(key, record)
        if record == old:
            return False

        self._table.put(key, stored.encode(record))
        self.activity += 1
        self.tally.count(record, 1)
        self.hosts.replace(key, old, record)
        old_rank = 0
        if old is not None:
            old_rank = old.queue_rank
            self.tally.count(old, -1)
            if old.agent != record.agent:
                self._follow_capture(key, old, record)
        if rank != old_rank:
            if old_rank:
                self._queue.put(keys.queue_entry(key, old_rank), None)
            if rank:
                self._queue.put(keys.queue_entry(key, rank), b"")
        if not stays_here and (old is None or not records.same_but_for_rank(old, record)):
            self._outgoing[_batch_kind(record), partition] += 1
        return True

    def _list_render(self, key: bytes, record: Record) -> None:
        store = self._store
        is_owed = record.rendering in (*AWAITS_RENDERING, RenderState.AGAIN)
        lacks_browser = record.rendering == RenderState.NO_BROWSER
        for table, is_listed in ((store.renders, is_owed), (store.unrendered, lacks_browser)):
            if is_listed != (table.get(key) is not None):
                table.put(key, b"" if is_listed else None)
                self.activity += 1
                self.renders_listed.emit()

    def _remove(self, key: bytes, old: Value) -> None:
        self._table.put(key, None)
        self.activity += 1
        if isinstance(old, Record):
            self.tally.count(old, -1)
            self.hosts.replace(key, old, None)
            self._keep_capture(key, old)
            if old.queue_rank:
                self._queue.put(keys.queue_entry(key, old.queue_rank), None)

    def _guest_standing(self, key: bytes) -> Standing:
        if keys.host_id_in(key) in self._delivered_hosts:
            return Standing.GUEST_AT_KNOWN_HOST
        return Standing.GUEST_AT_NEW_HOST

    def _follow_capture(self, key: bytes, old: Record, new: Record) -> None:
        """Keeps the table of captures right as a record comes to name another agent, or none."""
        if new.agent == self._shared.me:
            if new.requeues and self._store.captures.get(keys.capture_key(key)) is not None:
                self._store.captures.put(keys.capture_key(key), None)
        elif new.agent and old.agent:
            self._keep_capture(key, old)

    def _keep_capture(self, key: bytes, record: Record) -> None:
        if self._shared.me in (record.agent, history_in(record.history).agent):
            self._store.captures.put(keys.capture_key(key), stored.encode(record))

    def _get_as(self, kind: type[V], key: bytes) -> V | None:
        data = self._table.get(key)
        return None if data is None else stored.decode(kind, data)

    def _put(
        self, key: bytes, value: HostState | RobotsFile | DomainUsage | Pin | UndecidedLinks
    ) -> None:
        if isinstance(value, HostState):
            self.hosts.note_state(key, value)
        self._table.put(key, stored.encode(value))
        self.activity += 1
        if self._sends and not self._owns(key):
            self._outgoing[_batch_kind(value), keys.partition_in(key)] += 1


def _is_named(record: Record) -> bool:
    """Whether the user or the program wants the URL, whatever links to it."""
    return bool(record.flags & REQUESTED) or (record.role == SEED and not record.source)


def _was_visited(record: Record) -> bool:
    """Whether it adds to any total but those of the URLs that are queued or parked."""
    return record.state >= FAILED or record.requeues > 0


def _batch_kind(value: Value) -> BatchKind:
    """URLs still to be fetched are sent first, since they give their owner work."""
    if isinstance(value, Record) and value.state < FAILED:
        return BatchKind.LINKS
    return BatchKind.DONE
