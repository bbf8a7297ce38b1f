"""The crawl database's smaller tables, each behind a class that speaks of what the table holds.

The classes keep no state, so any part may make one from the `Store`. As in the store itself, a
look-up sees every write, and an iteration sees what is committed and must not span an `await`.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import chain, groupby, islice, takewhile
from typing import Generic, NamedTuple, TypeVar

from swarm.agent.model import keys
from swarm.agent.state.store import Row, Store
from swarm.codec import ProtocolError, pack, unpack

T = TypeVar("T")
Change = tuple[bytes, bytes | None]  # A replicated key, and its new value or None if it is deleted.

# Ours are far shorter. A run's index is in LMDB, which refuses a key of over 511 bytes.
MAX_REPLICATED_KEY_BYTES = 64


class QueueIndex:
    """A reader of the queued URLs by host and rank, as `keys.queue_entry`. `CrawlDb` writes it."""

    def __init__(self, store: Store) -> None:
        self._table = store.queue

    def __contains__(self, entry: bytes) -> bool:
        return self._table.get(entry) is not None

    def first_changes(self) -> dict[bytes, bytes]:
        """By host id, the best entry that the coming commit adds or removes."""
        entries = sorted(self._table.pending, reverse=True)
        return {keys.host_id_in_entry(entry): entry for entry in entries}

    def entries(self, host_id: bytes, start: bytes = b"") -> Iterator[bytes]:
        """A host's committed entries from `start` on, best first, less those deleted since."""
        table = self._table
        # `start` is most often the head that was found last, and a look-up costs less than a scan.
        is_settled = start not in table.pending and start not in table.flushing
        if start > host_id and is_settled and start in self:
            yield start
            start = keys.after(start)
        for entry, _ in table.scan(host_id, start):
            if table.pending.get(entry, table.flushing.get(entry, b"")) is not None:
                yield entry

    def url_keys(self, host_id: bytes = b"") -> Iterator[bytes]:
        """The keys of the URLs that were queued at the last commit, for one host or for all."""
        return (keys.key_in_entry(entry) for entry, _ in self._table.scan(host_id))

    def heads(self, start: bytes = b"") -> Iterator[bytes]:
        """Each host's best entry, from the host `start` round to it again.

        The caller may await between them, so an entry may have gone, or have a better before it.
        """
        earlier = takewhile(lambda entry: entry < start, self._heads_from(b""))
        return chain(self._heads_from(start), earlier)

    def _heads_from(self, start: bytes) -> Iterator[bytes]:
        while rows := self._table.page(start=start):
            for _, entries in groupby((entry for entry, _ in rows), keys.host_id_in_entry):
                yield next(entries)
            last_entry, _ = rows[-1]
            start = keys.after_all_with(keys.host_id_in_entry(last_entry))


class Backlog:
    """The hosts that have queued URLs and no place in memory, as `keys.backlog_entry`."""

    def __init__(self, store: Store) -> None:
        self._table = store.backlog

    def __contains__(self, entry: bytes) -> bool:
        return self._table.get(entry) is not None

    def add(self, entry: bytes) -> None:
        self._table.put(entry, b"")

    def remove(self, entry: bytes) -> None:
        self._table.put(entry, None)

    def is_pending(self, entry: bytes) -> bool:
        """Whether the entry was added or removed since the last commit began."""
        return entry in self._table.pending

    def first(self, start: bytes) -> bytes | None:
        """The best committed entry from `start` on that has not been removed since."""
        return next((entry for entry, _ in self._table.scan(start=start) if entry in self), None)


class ScopeIndex:
    """The seeds by domain, site and folder, as `keys.scope_seed`."""

    def __init__(self, store: Store) -> None:
        self._table = store.scope

    def __contains__(self, seed_key: bytes) -> bool:
        return self._table.get(seed_key) is not None

    def add(self, seed_key: bytes, depth: int | None) -> None:
        self._table.put(seed_key, b"" if depth is None else pack(depth))

    def remove(self, seed_key: bytes) -> None:
        self._table.put(seed_key, None)

    def depth_of(self, seed_key: bytes) -> int | None:
        """The depth that the seed has of its own, if any."""
        value = self._table.get(seed_key)
        return unpack(int, value) if value else None

    def has_seed_under(self, prefix: bytes) -> bool:
        """Whether a committed seed is in this `scope_domain`, `scope_site` or `scope_folder`."""
        return next(self._table.scan(prefix), None) is not None


class DroppedLink(NamedTuple):
    """A link that was not followed."""

    url: str
    reason: str
    rule: str  # The reason in words, with the option behind it.
    source: str  # A page that has the link.


class DroppedSample:
    """Some dropped links, by `keys.capture_key`. A host's id holds how many are on that host."""

    def __init__(self, store: Store) -> None:
        self._table = store.dropped

    def size(self) -> int:
        """How many rows are committed."""
        return self._table.count()

    def count_on_host(self, host_id: bytes) -> int:
        return self._table.load(host_id, int, 0)

    def get(self, key: bytes) -> DroppedLink | None:
        value = self._table.get(keys.capture_key(key))
        return unpack(DroppedLink, value) if value else None

    def add(self, key: bytes, link: DroppedLink) -> None:
        host_id = keys.host_id_in(key)
        self._table.save(host_id, self.count_on_host(host_id) + 1)
        self._table.save(keys.capture_key(key), link)

    def page(self, start: bytes) -> tuple[list[tuple[bytes, DroppedLink]], bytes | None]:
        """Committed links in an order that all agents share, and the next `start` if any."""
        # A client supplies `start`, and LMDB refuses a key that is too long.
        rows = self._table.page(start=start[: keys.URL_KEY_BYTES])
        links = [(k, unpack(DroppedLink, v)) for k, v in rows if len(k) > keys.HOST_ID_BYTES]
        return links, keys.after(rows[-1][0]) if rows else None

    def clear_in_steps(self) -> Iterator[None]:
        for rows in self._table.pages():
            for key, _ in rows:
                self._table.put(key, None)
            yield


class SeedChunks:
    """The crawl's seeds in packed chunks, numbered for each agent that read some."""

    def __init__(self, store: Store) -> None:
        self._table = store.seeds

    def __iter__(self) -> Iterator[bytes]:
        """The caller may await between chunks."""
        return (data for rows in self._table.pages() for _, data in rows)

    def get(self, author: str, number: int) -> bytes | None:
        return self._table.get(keys.seed_chunk(author, number))

    def put(self, author: str, number: int, data: bytes) -> None:
        self._table.put(keys.seed_chunk(author, number), data)


class SavedReports(Generic[T]):
    """The last that each agent said of itself, as a `kind`."""

    def __init__(self, store: Store, kind: type[T]) -> None:
        self._table = store.reports
        self._kind = kind

    def load(self) -> dict[str, T]:
        return {name.decode(): unpack(self._kind, value) for name, value in self._table.scan()}

    def save(self, agent: str, report: T) -> None:
        self._table.save(agent.encode(), report)


class FeedItems(Generic[T]):
    """The captures that an embedding program has yet to take, as a `kind`, in archive order."""

    def __init__(self, store: Store, kind: type[T]) -> None:
        self._table = store.feed
        self._kind = kind

    def count(self) -> int:
        """How many are committed."""
        return self._table.count()

    def add(self, serial: int, offset: int, item: T) -> None:
        self._table.put(keys.feed_item(serial, offset), pack(item))

    def get(self, serial: int, offset: int) -> T | None:
        value = self._table.get(keys.feed_item(serial, offset))
        return None if value is None else unpack(self._kind, value)

    def remove(self, serial: int, offset: int) -> bool:
        """Gives False if there was no such item."""
        key = keys.feed_item(serial, offset)
        if self._table.get(key) is None:
            return False
        self._table.put(key, None)
        return True

    def read(self, most: int, after: tuple[int, int] | None = None) -> list[T]:
        """The first committed items, or those that follow this serial and offset."""
        start = keys.after(keys.feed_item(*after)) if after else b""
        rows = islice(self._table.scan(start=start), most)
        return [unpack(self._kind, value) for _, value in rows]


class ReplicatedTable(IntEnum):
    """The tables that a replica holds. The rest are indexes of these, or matter to one agent.

    A take-over reads them in this order, so the scope is whole before its URLs can be fetched.
    """

    ROSTER = 0
    SEEDS = 1
    RECORDS = 2


class ReplicationLog:
    """Our commits on their way to our replicas, in numbered pieces for each stream."""

    def __init__(self, store: Store) -> None:
        self._log = store.log
        self._sources = (store.roster, store.seeds, store.records)  # By `ReplicatedTable`.

    def changes(self) -> list[Change]:
        """What the next commit will write to the replicated tables."""
        return [
            (keys.replicated(number, key), value)
            for number, table in enumerate(self._sources)
            for key, value in table.pending.items()
        ]

    def copy(self, start: bytes | None, most_bytes: int) -> tuple[list[Row], bytes | None]:
        """Committed rows of the replicated tables, and the next `start` if there are more."""
        first, start = keys.split_replicated(start) if start else (0, b"")
        rows: list[Row] = []
        size = 0
        for number in range(first, len(self._sources)):
            for key, value in self._sources[number].scan(start=start):
                if size > most_bytes:
                    return rows, keys.replicated(number, key)
                rows.append((keys.replicated(number, key), value))
                size += len(key) + len(value)
            start = b""
        return rows, None

    def put(self, stream: int, number: int, last: bool, data: bytes) -> None:
        """`last` says that the piece ends a commit."""
        self._log.put(keys.log_piece(stream, number), bytes([last]) + data)

    def get(self, stream: int, number: int) -> tuple[bool, bytes] | None:
        """The `last` and the `data` that were put."""
        value = self._log.get(keys.log_piece(stream, number))
        return (bool(value[0]), value[1:]) if value else None

    def remove(self, stream: int, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._log.put(keys.log_piece(stream, number), None)


class ReplicaRows:
    """Our copy of one peer's replicated tables, as one of its streams has built it."""

    def __init__(self, store: Store, owner: str, stream: int) -> None:
        self._table = store.replicas
        self._prefix = keys.replica_prefix(owner, stream)

    def hold(self, number: int, data: bytes) -> None:
        """Keeps a piece of a commit until the commit's last piece comes."""
        self._table.put(keys.replica_piece(self._prefix, number), data)

    def apply(self, held: range, last: bytes) -> None:
        """Applies the commit that these pieces make, or raises `ProtocolError` and writes none."""
        pieces = [keys.replica_piece(self._prefix, number) for number in held]
        data = b"".join(self._table.get(key) or b"" for key in pieces) + last
        changes = unpack(tuple[Change, ...], data)
        if any(len(key) > MAX_REPLICATED_KEY_BYTES for key, _ in changes):
            raise ProtocolError("an invalid key")
        for key, value in changes:
            self._table.put(self._prefix + key, value)
        for key in pieces:
            self._table.put(key, None)

    def pages(self, table: ReplicatedTable) -> Iterator[list[Row]]:
        """One table's rows under the owner's own keys. The caller may await between pages."""
        prefix = self._prefix + keys.replicated(table, b"")
        for rows in self._table.pages(prefix):
            yield [(key.removeprefix(prefix), value) for key, value in rows]

    def delete_in_steps(self) -> Iterator[None]:
        """Deletes a page of the copy at each step, so that the caller can await between them."""
        for rows in self._table.pages(self._prefix):
            for key, _ in rows:
                self._table.put(key, None)
            yield
