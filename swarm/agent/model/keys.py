"""The layout of every key in an agent's state. No other module builds or slices one.

These layouts are part of the stored format. Numbers are big-endian, so keys sort by value.

A URL's record is stored under 22 bytes. What we know of its host and its domain is stored under
the start of that key, so a partition is one range of keys, and a key's length tells what it holds.

    partition (2) | domain hash (6) | host hash (4) | URL hash (10)     a URL's `Record`
    partition (2) | domain hash (6) | host hash (4) | origin hash (6)   a `RobotsFile`
    partition (2) | domain hash (6) | host hash (4)                     a `HostState`
    partition (2) | domain hash (6) | "p"                               a `Pin`
    partition (2) | domain hash (6)                                     a `DomainUsage`
    partition (2) | zeros (6)       | hash of the row (12)              `UndecidedLinks`

A *domain id* is the domain hash, and a *host id* is the domain hash and the host hash. Neither
holds the partition, so they stay the same wherever the URL is placed.
"""

import math

from xxhash import xxh3_64_digest, xxh3_128_digest

from swarm.ring.partitions import PARTITIONS

PARTITION_BYTES = 2
HOST_ID_BYTES = 10
DOMAIN_KEY_BYTES = 8
PIN_KEY_BYTES = 9
HOST_KEY_BYTES = 12
ORIGIN_KEY_BYTES = 18
UNDECIDED_KEY_BYTES = 20
URL_KEY_BYTES = 22

_DOMAIN_ID_BYTES = DOMAIN_KEY_BYTES - PARTITION_BYTES
_RANK_BYTES = 8
_TIME_BYTES = 8
_CHUNK_NUMBER_BYTES = 4
# Where the parts of a queue entry end.
_ENTRY_RANK_END = HOST_ID_BYTES + _RANK_BYTES
_ENTRY_PARTITION_END = _ENTRY_RANK_END + PARTITION_BYTES


def after(key: bytes) -> bytes:
    """The first key that sorts after this one, at which a scan goes on."""
    return key + b"\0"


def after_all_with(prefix: bytes) -> bytes:
    """A key that sorts after every record key and queue entry that has this prefix."""
    return prefix + b"\xff" * 32


# URLs, hosts, domains and pins. A `key` may be any of these that is long enough to have the part.


def partition_prefix(partition: int) -> bytes:
    return partition.to_bytes(PARTITION_BYTES, "big")


def host_id_of(domain: str, host: str) -> bytes:
    return _hash(domain)[2:] + _hash(host.rstrip("."))[:4]


def url_key(prefix: bytes, host_id: bytes, duplicate_key: str) -> bytes:
    """`prefix` is a `partition_prefix`, and `duplicate_key` is what a URL's spellings share."""
    return prefix + host_id + xxh3_128_digest(duplicate_key.encode())[:10]


def host_key(key: bytes) -> bytes:
    return key[:HOST_KEY_BYTES]


def host_key_of(partition: int, host_id: bytes) -> bytes:
    return partition_prefix(partition) + host_id


def origin_key(key: bytes, origin: str) -> bytes:
    return key[:HOST_KEY_BYTES] + _hash(origin)[: ORIGIN_KEY_BYTES - HOST_KEY_BYTES]


def domain_key(key: bytes) -> bytes:
    return key[:DOMAIN_KEY_BYTES]


def pin_key(key: bytes) -> bytes:
    return key[:DOMAIN_KEY_BYTES] + b"p"


def undecided_prefix(partition: int) -> bytes:
    return partition_prefix(partition) + bytes(_DOMAIN_ID_BYTES)


def undecided_key(partition: int, row: bytes) -> bytes:
    return (undecided_prefix(partition) + xxh3_128_digest(row))[:UNDECIDED_KEY_BYTES]


def is_url_key(key: bytes) -> bool:
    return len(key) == URL_KEY_BYTES


def has_valid_partition(key: bytes) -> bool:
    return len(key) >= PARTITION_BYTES and partition_in(key) < PARTITIONS


def partition_in(key: bytes) -> int:
    return key[0] << 8 | key[1]


def host_id_in(key: bytes) -> bytes:
    return key[PARTITION_BYTES:HOST_KEY_BYTES]


def domain_id_in(key: bytes) -> bytes:
    return key[PARTITION_BYTES:DOMAIN_KEY_BYTES]


def domain_id_of_host(host_id: bytes) -> bytes:
    return host_id[:_DOMAIN_ID_BYTES]


def in_partition(key: bytes, partition: int) -> bytes:
    """The key that the same thing has in another partition."""
    return partition_prefix(partition) + key[PARTITION_BYTES:]


def is_sampled(key: bytes, one_in: int) -> bool:
    """Picks one URL in so many by its hash, so that every agent picks the same ones."""
    return key[-1] % one_in == 0


def capture_key(key: bytes) -> bytes:
    """Where we remember our own capture of a URL, whichever partition its record has gone to."""
    return key[PARTITION_BYTES:]


# The queue: host id | rank (8) | partition | URL hash. A host's best URL is its first entry.


def queue_entry(key: bytes, rank: int) -> bytes:
    host_id, url_hash = key[PARTITION_BYTES:HOST_KEY_BYTES], key[HOST_KEY_BYTES:]
    return host_id + rank.to_bytes(_RANK_BYTES, "big") + key[:PARTITION_BYTES] + url_hash


def host_id_in_entry(entry: bytes) -> bytes:
    return entry[:HOST_ID_BYTES]


def rank_in_entry(entry: bytes) -> int:
    return int.from_bytes(entry[HOST_ID_BYTES:_ENTRY_RANK_END], "big")


def key_in_entry(entry: bytes) -> bytes:
    prefix = entry[_ENTRY_RANK_END:_ENTRY_PARTITION_END]
    return prefix + entry[:HOST_ID_BYTES] + entry[_ENTRY_PARTITION_END:]


# The backlog: rank (8) | host id. The best host is the first entry.


def backlog_entry(host_id: bytes, rank: int) -> bytes:
    return rank.to_bytes(_RANK_BYTES, "big") + host_id


def rank_in_backlog(entry: bytes) -> int:
    return int.from_bytes(entry[:_RANK_BYTES], "big")


def host_id_in_backlog(entry: bytes) -> bytes:
    return entry[_RANK_BYTES:]


# The order of trouble: kind of host (1) | URLs affected, counted down (8) | host id.


def host_rank(kind: int, urls: int, host_id: bytes) -> bytes:
    """Only the first four bits of `urls` count, so that a growing host seldom needs a new entry."""
    spare_bits = max(0, urls.bit_length() - 4)
    rounded = urls >> spare_bits << spare_bits
    return bytes([kind]) + (2**63 - rounded).to_bytes(_RANK_BYTES, "big") + host_id


def host_id_in_rank(entry: bytes) -> bytes:
    return entry[-HOST_ID_BYTES:]


def host_journal_entry(number: int) -> bytes:
    return number.to_bytes(4, "big")


# Revisit reminders: wall time in milliseconds (8) | URL key. The earliest is the first.


def reminder(key: bytes, when: float) -> bytes:
    return math.ceil(when * 1000).to_bytes(_TIME_BYTES, "big") + key


def key_in_reminder(entry: bytes) -> bytes:
    return entry[_TIME_BYTES:]


# The scope index: hashes (8 each) of a seed's domain | site | folder | URL. So "is there a seed in
# this domain, site or folder?" is a search for a prefix.


def scope_domain(domain: str) -> bytes:
    return _hash(domain)


def scope_site(domain: str, site: str) -> bytes:
    return _hash(domain) + _hash(site)


def scope_folder(site_prefix: bytes, folder: str) -> bytes:
    """`site_prefix` is a `scope_site`."""
    return site_prefix + _hash(folder)


def scope_seed(folder_prefix: bytes, duplicate_key: str) -> bytes:
    """`folder_prefix` is a `scope_folder`."""
    return folder_prefix + _hash(duplicate_key)


# Seed chunks: the name of the agent that read them | number (4).


def seed_chunk(author: str, number: int) -> bytes:
    return author.encode() + number.to_bytes(_CHUNK_NUMBER_BYTES, "big")


def split_seed_chunk(key: bytes) -> tuple[str, int]:
    """The author and the number. The key may be a peer's, so any bytes give an answer."""
    author, number = key[:-_CHUNK_NUMBER_BYTES], key[-_CHUNK_NUMBER_BYTES:]
    return author.decode("latin-1"), int.from_bytes(number, "big")


# Replication. A replicated key is the table's number (1) | the key in that table. A replica stores
# it behind a prefix of its own: the owner's name | stream (8).


def log_piece(stream: int, number: int) -> bytes:
    return stream.to_bytes(4, "big") + number.to_bytes(8, "big")


def replicated(table: int, key: bytes) -> bytes:
    return bytes([table]) + key


def split_replicated(key: bytes) -> tuple[int, bytes]:
    return key[0], key[1:]


def replica_prefix(owner: str, stream: int) -> bytes:
    return owner.encode() + stream.to_bytes(8, "big", signed=True)


def replica_piece(prefix: bytes, number: int) -> bytes:
    """Where a piece of an unfinished commit waits. No table has the number 255."""
    return prefix + b"\xff" + number.to_bytes(8, "big")


# Tables whose keys have one part, or are only looked up whole.


def feed_item(serial: int, offset: int) -> bytes:
    """Items sort in the order in which they were archived."""
    return serial.to_bytes(4, "big") + offset.to_bytes(8, "big")


def robots(origin: str) -> bytes:
    """Where format 1 kept a robots.txt file, outside any partition."""
    return xxh3_128_digest(origin.encode())


def roster_entry(digest: int) -> bytes:
    """`digest` is that of the entry's section and name."""
    return digest.to_bytes(8, "big")


def _hash(text: str) -> bytes:
    return xxh3_64_digest(text.encode())
