"""What the state says of a URL, a host or a domain, and the one rule that merges two sayings.

`merge` is idempotent, commutative and associative, so link delivery, hand-over, takeover and the
repair after a split are all the same thing: send the record, in any order, as often as need be.

A key is the partition, then hashes of the domain, the host and the URL. A note's key stops short,
so a partition with all its notes is one range, and the key's length tells what it holds.
"""

from enum import IntEnum
from typing import NamedTuple, TypeVar

import msgpack

from swarm.agent.model.history import CHANGES, History, is_sound
from swarm.agent.model.opic import LANES, TOP_LEVEL, pooled
from swarm.codec import ProtocolError, unpack
from swarm.ring.partitions import PARTITIONS
from swarm.web import urls

DOMAIN_KEY, PIN_KEY, HOST_KEY, URL_KEY = 8, 9, 12, 22

# Each retry or recrawl of the whole crawl starts this many rounds on, which leaves the rounds
# between for one URL's own revisits.
ROUNDS = 2**30
MAX_PRIORITY = 2**21 - 1
# A petabyte. A peer's counts are added up, and the sums must still fit on our disk.
_MAX_COUNT = 2**50


class Role(IntEnum):
    """Why a URL is wanted. At one depth, the earlier role wins."""

    SEED = 0
    PAGE = 1
    SITEMAP = 2
    REQUISITE = 3


class State(IntEnum):
    """Within a round, the later state wins."""

    QUEUED = 0
    PARKED = 1  # Queued, but held back by a rule that may change. Only its holder believes it.
    FAILED = 2
    CAPTURED = 3


SEED, PAGE, SITEMAP, REQUISITE = Role
QUEUED, PARKED, FAILED, CAPTURED = State

# Flags that hold only if every way to the URL had them.
GUEST = 1  # Found in cross-over mode: fetched here and never sent.
NEAR_DUPLICATE = 2  # Found on a page that repeats others.
GUESSED = 4  # Nobody linked it, so it is no failure if it is not there.
OFF_DOMAIN = 8  # A seed's redirect that has left the seed's domain.
# A flag that holds if any way had it.
BARE = 16  # Typed with no scheme, so http is worth a try.


class Record(NamedTuple):
    url: str
    # How it was reached.
    depth: int = 0
    role: int = SEED
    hops: int = 0  # Redirects and embeddings since the last link.
    scope_extension: str = (
        ""  # What a seed's redirect added to the scope, for the links found here.
    )
    source: str = ""
    flags: int = 0
    # What is known of it. Of each, the greater wins.
    cash: bytes = b""  # By lane.
    priority: int = 0  # The caller's.
    modified: int = 0  # Unix time, from a sitemap.
    history: bytes = b""  # A packed `History`.
    requeues: int = 0  # After a capture. The captures that these replace are no repeats.
    # What became of it.
    round: int = 0
    state: int = QUEUED
    attempts: int = 0
    earlier_pages: int = 0  # With the next, what its earlier visits have spent of the limits.
    earlier_bytes: int = 0
    agent: str = ""  # With the next two, where the capture is. For a revisit, the one in full.
    serial: int = 0
    offset: int = 0
    size: int = 0
    status: int = 0
    page: bool = False
    change: str = ""  # Of a page, or what was one.
    reason: str = ""  # Why it failed or is parked. A captured error has one too.
    detail: str = ""  # More on that. If queued, the spelling to ask for, where it is not `url`.
    # The rank under which this agent's queue lists it. It means nothing to another agent.
    queue_rank: int = 0


_FLAGS, _REQUEUES, _OUTCOME, _CAPTURE, _FILED = map(
    Record._fields.index, ("flags", "requeues", "round", "agent", "queue_rank")
)
_NO_CAPTURE = Record("")[_CAPTURE:]


class HostState(NamedTuple):
    """A wait beyond the usual gap. The later one wins."""

    until: float  # Wall time.
    gap: float  # Crawl-delay, which a new owner must keep before it has read robots.txt.
    closed: str  # If set, why the host's URLs fail until then instead of waiting.


class DomainUsage(NamedTuple):
    """What a domain has used of its limits. The greater use wins."""

    recrawl: int = 0  # In which the pages and the bytes were counted.
    pages: int = 0
    bytes: int = 0
    near_duplicate: int = 0
    hosts: int = 0  # Those that another of its hosts led to.


class Pin(NamedTuple):
    """Under the `ip` key, the partition where a domain lives. The lower one wins."""

    partition: int


Note = TypeVar("Note", HostState, DomainUsage, Pin)


def merge(a: Record, b: Record) -> Record:
    """Only the `source` of two equally good ways depends on the order."""
    way = (
        b
        if (b[1:4], len(b.scope_extension), b.scope_extension, b.url)
        < (a[1:4], len(a.scope_extension), a.scope_extension, a.url)
        else a
    )
    flags = a.flags & b.flags | (a.flags | b.flags) & BARE
    outcome = max(a[_OUTCOME:_FILED], b[_OUTCOME:_FILED])
    known = (
        pooled(a.cash, b.cash),
        max(a.priority, b.priority),
        max(a.modified, b.modified),
        max(a.history, b.history),
        max(a.requeues, b.requeues),
    )
    return Record._make((*way[:_FLAGS], flags, *known, *outcome, 0))


def requeued(record: Record, round: int) -> Record:
    same = round // ROUNDS == record.round // ROUNDS
    spent = (record.earlier_pages, record.earlier_bytes) if same else (0, 0)
    requeues = record.requeues + (record.state == CAPTURED)
    return Record._make((*record[:_REQUEUES], requeues, round, QUEUED, 0, *spent, *_NO_CAPTURE))


def rescheduled(record: Record) -> Record:
    """Queued for one more visit of a continuous crawl, whose limits count them all."""
    return requeued(record, record.round + 1)._replace(
        earlier_pages=record.earlier_pages + record.page,
        earlier_bytes=record.earlier_bytes + record.size,
    )


def partition_in(key: bytes) -> int:
    return key[0] << 8 | key[1]


def prefix_of(partition: int) -> bytes:
    return partition.to_bytes(2, "big")


def load(value: bytes) -> Record:
    """Reads a record from our own disk."""
    return Record._make(msgpack.unpackb(value))


def vet(key: bytes, value: bytes) -> Record | HostState | DomainUsage | Pin:
    """Reads what a peer sent, or raises `ProtocolError`."""
    if key[:2] >= prefix_of(PARTITIONS):
        raise ProtocolError("an invalid key")
    if len(key) == URL_KEY:
        record = unpack(Record, value)
        if (
            SEED <= record.role <= REQUISITE
            and QUEUED <= record.state <= CAPTURED
            and _are_counts(record.depth, record.hops, record.size, record.modified)
            and _are_counts(record.earlier_pages, record.earlier_bytes, record.requeues)
            and record.round >= 0
            and 0 <= record.attempts < 256
            and len(record.cash) <= LANES
            and max(record.cash, default=0) <= TOP_LEVEL
            and abs(record.priority) <= MAX_PRIORITY
            and record.change in ("", *CHANGES)
            and (not record.history or is_sound(unpack(History, record.history)))
            and urls.normalise(record.url) == record.url
        ):
            return record
    elif len(key) == HOST_KEY:
        return unpack(HostState, value)
    elif len(key) == DOMAIN_KEY and _are_counts(*(note := unpack(DomainUsage, value))):
        return note
    elif len(key) == PIN_KEY and 0 <= (pin := unpack(Pin, value)).partition < PARTITIONS:
        return pin
    raise ProtocolError("an invalid record")


def _are_counts(*numbers: int) -> bool:
    return min(numbers) >= 0 and max(numbers) < _MAX_COUNT
