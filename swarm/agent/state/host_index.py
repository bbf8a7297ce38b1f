"""The index of hosts: for each, the sums over its records, and its place in order of trouble.

It is a materialised view of the table of records, which `CrawlDb` keeps up to date. So a host's
figures move with its records, and the index can be built afresh for a state that lacks it.

Rewriting a row for each host that a commit touches would dirty a page of LMDB for each. So, as in a
log-structured merge tree, a commit appends its *deltas* to a journal as one row, and many commits'
deltas are merged into the table together. Readers add the unmerged deltas, which are in memory too.
A failure goes straight to the table, so that no failing host is missing from the ranks.
"""

import heapq
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgpack

from swarm.agent.model import keys, stored
from swarm.agent.model.records import CAPTURED, GUESSED, PARKED, QUEUED, HostState, Record
from swarm.agent.state.store import PAGE_ROWS, Store
from swarm.web.urls import split

# The journal is merged when it has this many hosts or commits. Either takes some milliseconds.
MAX_UNMERGED_HOSTS = 2000
MAX_UNMERGED_COMMITS = 64
# A host with no trouble is ranked only if it has this many URLs, so that most hosts cost one row.
MIN_RANKED_URLS = 16
# One step of a search reads this many rows, in some milliseconds.
SEARCH_ROWS = 20_000

# The names of a host's counts, which are stored. The last two are followed by a reason.
PAGES, FETCHED, IN_QUEUE, FAILED_FOR, PARKED_FOR = "p", "f", "q", "!", "-"
Counts = dict[str, int]

# Kinds of host, from the worst.
FAILING, WITH_FAILURES, HELD_BACK, SOUND = range(4)

_BUILT = b"hosts indexed"  # In `store.local`: the key from which building goes on, or None if done.


class HostCounts(NamedTuple):
    """The sums over one host's records, or a change to them."""

    name: str
    partition: int  # Where its state and its records are.
    counts: Counts


def severity(counts: Mapping[str, int], is_away: bool) -> tuple[int, int]:
    """A host's kind, and how many URLs its trouble affects or, if it has none, how many it has."""
    failed = sum(n for name, n in counts.items() if name.startswith(FAILED_FOR))
    parked = sum(n for name, n in counts.items() if name.startswith(PARKED_FOR))
    fetched, queued = counts.get(FETCHED, 0), counts.get(IN_QUEUE, 0)
    if is_away and queued > 0:
        return FAILING, failed + queued
    if failed > 0:
        return FAILING if failed >= fetched else WITH_FAILURES, failed
    return (HELD_BACK, parked) if parked > fetched else (SOUND, fetched + queued)


def is_away(state: HostState | None) -> bool:
    return bool(state and state.reason)


def add_counts(total: Counts, more: Mapping[str, int]) -> None:
    """Adds `more` to `total`, in which no count is 0."""
    for name, count in more.items():
        if count := total.pop(name, 0) + count:
            total[name] = count


class HostIndex:
    """The index of the records in `store`. It is kept in `home`, if the store is read-only."""

    def __init__(self, store: Store, home: Store | None = None) -> None:
        self._records = store.records
        self._home = home = home or store
        self._table = home.hosts
        self._ranks = home.host_ranks
        self._journal = home.host_journal
        self._recent: dict[bytes, HostCounts] = {}  # The deltas since the last cut, by host id.
        self._urgent: set[bytes] = set()  # Those of them that go straight to the table.
        self._unmerged: dict[bytes, HostCounts] = {}  # The sum of the journal.
        self._commits = 0  # The rows in the journal.
        for _, deltas in self._journal.scan():
            self._commits += 1
            for host_id, *delta in msgpack.unpackb(deltas):
                self._add_unmerged(host_id, HostCounts(*delta))
        start = None if self._records.is_empty() else b""
        self._build_from = home.local.load(_BUILT, bytes | None, start)  # type: ignore[arg-type]

    @property
    def is_built(self) -> bool:
        return self._build_from is None

    def build(self) -> None:
        """Indexes the records of an earlier release. It blocks, and goes on after a kill."""
        if self._build_from is None:
            return
        for rows in self._records.pages(start=self._build_from):
            for key, data in rows:
                if keys.is_url_key(key):
                    self.replace(key, None, stored.decode(Record, data))
            self._build_from = keys.after(rows[-1][0])
            if len(self._recent) > MAX_UNMERGED_HOSTS:
                self._commit_built()
        self._build_from = None
        self._commit_built()

    # Writing

    def replace(self, key: bytes, old: Record | None, new: Record | None) -> None:
        """Follows a change to one URL's record."""
        if old and new and _only_waits(old, new):
            return
        host_id = keys.host_id_in(key)
        delta = self._recent.get(host_id)
        if delta is None or not delta.name:
            record = new or old
            assert record
            name = split(record.url)[1].rstrip(".")
            delta = self._recent[host_id] = HostCounts(name, keys.partition_in(key), {})
        if old:
            self._count(host_id, delta.counts, old, -1)
        if new:
            self._count(host_id, delta.counts, new, 1)

    def note_state(self, key: bytes, state: HostState) -> None:
        """Call this before a host's state is replaced by `state`."""
        if is_away(self._state_at(key)) != is_away(state):
            host_id = keys.host_id_in(key)
            self._recent.setdefault(host_id, HostCounts("", keys.partition_in(key), {}))
            self._urgent.add(host_id)

    def cut(self) -> None:
        """Adds the recent deltas to the commit that is being cut."""
        self._home.local.save(_BUILT, self._build_from)
        recent, self._recent = self._recent, {}
        while self._urgent:
            host_id = self._urgent.pop()
            self._merge(host_id, recent.pop(host_id))
        if not recent:
            return
        deltas = msgpack.packb([(host_id, *delta) for host_id, delta in recent.items()])
        for host_id, delta in recent.items():
            self._add_unmerged(host_id, delta)
        if len(self._unmerged) < MAX_UNMERGED_HOSTS and self._commits < MAX_UNMERGED_COMMITS:
            self._journal.put(keys.host_journal_entry(self._commits), deltas)
            self._commits += 1
            return
        while self._unmerged:
            self._merge(*self._unmerged.popitem())
        for number in range(self._commits):
            self._journal.put(keys.host_journal_entry(number), None)
        self._commits = 0

    # Reading. It sees all but the changes since the last cut.

    def get(self, host_id: bytes) -> HostCounts | None:
        host, _ = self._row(host_id)
        if delta := self._unmerged.get(host_id):
            host = _sum(host, delta)
        return host if host and host.counts else None

    def state_of(self, host_id: bytes, host: HostCounts) -> HostState | None:
        return self._state_at(keys.host_key_of(host.partition, host_id))

    def worst(self, most: int) -> list[bytes]:
        """The ids of the first hosts in order of trouble, and then of size."""
        fresh = (entry for entry, value in self._ranks.flushing.items() if value is not None)
        candidates = set(map(keys.host_id_in_rank, heapq.nsmallest(most, fresh)))
        candidates.update(heapq.nlargest(most, self._unmerged, key=self._unmerged_urls))
        # A host with unmerged deltas may have recovered since it was ranked, so we look further.
        settled = 0
        for entry, _ in self._ranks.scan():
            if settled == most:
                break
            host_id = keys.host_id_in_rank(entry)
            candidates.add(host_id)
            if host_id not in self._unmerged and entry not in self._ranks.flushing:
                settled += 1
        ranked = []
        for host_id in candidates:
            if host := self.get(host_id):
                kind, urls = self._severity(host_id, host)
                ranked.append((kind, -urls, host.name, host_id))
        return [host_id for *_, host_id in heapq.nsmallest(most, ranked)]

    def page(self, text: str, start: bytes) -> tuple[list[bytes], bytes | None]:
        """The ids of some hosts whose names may hold `text`, and the next `start` if any."""
        needle = text.encode()
        found: list[bytes] = []
        end = None
        for count, (host_id, row) in enumerate(self._table.scan(start=start)):
            if count == SEARCH_ROWS or len(found) == PAGE_ROWS:
                end = host_id
                break
            if needle in row:
                found.append(host_id)
        unseen = [each for each, delta in self._unmerged.items() if text in delta.name]
        unseen += [each for each, row in self._table.flushing.items() if row and needle in row]
        found += [each for each in unseen if start <= each and (end is None or each < end)]
        return sorted(set(found)), end

    def packed_records(self, host_id: bytes, host: HostCounts) -> Iterator[bytes]:
        """The host's committed records, in their stored form. Do not await."""
        rows = self._records.scan(keys.host_key_of(host.partition, host_id))
        return (data for key, data in rows if keys.is_url_key(key))

    def _count(self, host_id: bytes, counts: Counts, record: Record, sign: int) -> None:
        """Counts as `Tally.count` does, so that the hosts add up to the crawl's totals."""
        if pages := record.earlier_pages + (1 if record.state == CAPTURED and record.page else 0):
            counts[PAGES] = counts.get(PAGES, 0) + sign * pages
        name = count_name(record)
        if name:
            counts[name] = counts.get(name, 0) + sign
            if name[0] == FAILED_FOR:
                self._urgent.add(host_id)

    def _severity(self, host_id: bytes, host: HostCounts) -> tuple[int, int]:
        has_queue = IN_QUEUE in host.counts
        return severity(host.counts, has_queue and is_away(self.state_of(host_id, host)))

    def _unmerged_urls(self, host_id: bytes) -> int:
        return sum(self._unmerged[host_id].counts.values())

    def _state_at(self, key: bytes) -> HostState | None:
        data = self._records.get(key)
        return None if data is None else stored.decode(HostState, data)

    def _commit_built(self) -> None:
        self._urgent.update(self._recent)
        self.cut()
        self._home.commit_now()

    def _add_unmerged(self, host_id: bytes, delta: HostCounts) -> None:
        if held := self._unmerged.get(host_id):
            delta = _sum(held, delta)
        self._unmerged[host_id] = delta

    def _row(self, host_id: bytes) -> tuple[HostCounts | None, bytes]:
        """A host's merged counts, and its entry among the ranks if it has one."""
        data = self._table.get(host_id)
        if data is None:
            return None, b""
        name, partition, counts, entry = msgpack.unpackb(data)
        return HostCounts(name, partition, counts), entry

    def _merge(self, host_id: bytes, delta: HostCounts) -> None:
        held, old_entry = self._row(host_id)
        merged = _sum(held, delta)
        whole = _sum(self._unmerged[host_id], merged) if host_id in self._unmerged else merged
        merged = merged._replace(name=whole.name)
        kind, urls = self._severity(host_id, whole)
        entry = b""
        if kind != SOUND or urls >= MIN_RANKED_URLS:
            entry = keys.host_rank(kind, urls, host_id)
        if entry != old_entry:
            if old_entry:
                self._ranks.put(old_entry, None)
            if entry:
                self._ranks.put(entry, b"")
        self._table.put(
            host_id, msgpack.packb((*merged, entry)) if merged.counts or entry else None
        )


def count_name(record: Record) -> str:
    """The count that a record adds to, besides the pages. A guess that failed adds to none."""
    if record.state == QUEUED:
        return IN_QUEUE
    if not record.reason:
        return FETCHED if record.state == CAPTURED else ""
    if record.flags & GUESSED:
        return ""
    return (PARKED_FOR if record.state == PARKED else FAILED_FOR) + record.reason


def _only_waits(old: Record, new: Record) -> bool:
    """Whether a URL was queued and still is, as when another link to it changes its rank."""
    return old.state == new.state == QUEUED and old.earlier_pages == new.earlier_pages


def _sum(held: HostCounts | None, delta: HostCounts) -> HostCounts:
    counts = dict(held.counts) if held else {}
    add_counts(counts, delta.counts)
    # A pin moves a host's records, and those that leave a partition must not point us back to it.
    if held and not any(count > 0 for count in delta.counts.values()):
        return HostCounts(held.name or delta.name, held.partition, counts)
    return HostCounts(delta.name, delta.partition, counts)
