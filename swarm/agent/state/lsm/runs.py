"""Runs: files of sorted rows that are written once, in compressed blocks.

A block holds some rows of one table, as a packed list of keys and a list of values. The catalog has
an index for each run, with one entry a block:

    table's name | 0 | block's last key  ->  offset (8) | length (4) | each key's fingerprint (2)

Most look-ups are of URLs that the run lacks. The fingerprints answer those, as a Bloom filter
would, so they read no block. A block that the index no longer lists is no part of the run.
"""

import os
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
from xxhash import xxh32_digest

from swarm.agent.state.lsm.integrity import damaged
from swarm.agent.state.lsm.merging import Block, Row, weight_of
from swarm.lru import LruCache
from swarm.zstd import zstd

# A block ends at either size. Larger ones compress better, and make each read of a row dearer.
BLOCK_ROWS = 64
BLOCK_BYTES = 2**13
# The blocks that were read last are kept, up to this size unpacked. Neighbours are read together.
CACHE_BYTES = 2**21

# Rows gather up to this weight before they are cut into blocks.
_BATCH_WEIGHT = 2**17
_PLACE = struct.Struct(">QI")
_COMPRESSION: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}

# By run and offset: a block, and its size unpacked.
BlockCache = LruCache[tuple[int, int], tuple[Block, int]]


class RunInfo(NamedTuple):
    """What the manifest says of a run."""

    number: int
    slot: int  # Which of the catalog's databases is its index.
    level: int  # Runs of one level are of a like size, and are merged with each other.
    size: int = 0  # Of its file.
    tables: tuple[str, ...] = ()  # Those of which it has rows.

    @property
    def file_name(self) -> str:
        return f"run-{self.number:06}"


def new_block_cache() -> BlockCache:
    return LruCache(max_weight=CACHE_BYTES, weigh=itemgetter(1))


def index_prefix(table: str) -> bytes:
    return table.encode() + b"\0"


def fingerprints_of(keys: Iterable[bytes]) -> bytes:
    return b"".join(map(xxh32_digest, keys))[::2]


class Run:
    """A reader of one run. `prefix` is always the `index_prefix` of a table."""

    def __init__(self, info: RunInfo, folder: Path, cursor: Any, cache: BlockCache) -> None:
        self.info = info
        self._path = folder / info.file_name
        self._cursor = cursor
        self._cache = cache
        try:
            self._file = self._path.open("rb", buffering=0)
        except FileNotFoundError:
            raise damaged(self._path, "is missing") from None
        if (size := os.fstat(self._file.fileno()).st_size) < info.size:
            self.close()
            raise damaged(self._path, f"is cut short, at {size:,} bytes")

    def may_hold(self, index_key: bytes, fingerprint: bytes) -> bool:
        """`index_key` is a prefix and a key. Of absent keys, one in 500 or fewer gives True."""
        cursor = self._cursor
        return bool(cursor.set_range(index_key) and fingerprint in cursor.value())

    def block_at(self, prefix: bytes, start: bytes) -> Block | None:
        """The table's first block that has a key at or after `start`."""
        cursor = self._cursor
        if not (cursor.set_range(prefix + start) and cursor.key().startswith(prefix)):
            return None
        offset, length = _PLACE.unpack_from(cursor.value())
        if cached := self._cache.get((self.info.number, offset)):
            return cached[0]
        try:
            data = zstd.decompress(os.pread(self._file.fileno(), length, offset))
        except zstd.ZstdError:
            raise damaged(self._path, f"is overwritten, at {offset:,} bytes") from None
        block = Block(*msgpack.unpackb(data))
        self._cache[self.info.number, offset] = block, len(data)
        return block

    def last_keys(self, prefix: bytes, start: bytes, end: bytes) -> Iterator[bytes]:
        """The last keys of the table's blocks that end from `start` to just before `end`."""
        index_key = prefix + start
        while self._cursor.set_range(index_key) and (found := self._cursor.key()) < prefix + end:
            yield found.removeprefix(prefix)
            index_key = found + b"\0"

    def close(self) -> None:
        self._file.close()


class RunBuilder:
    """Makes the blocks, and their index entries, that are to be appended to a run.

    Tables must come in the order of their names, and each table's rows in the order of their keys.
    """

    def __init__(self, info: RunInfo) -> None:
        self.info = info  # As it will be with the blocks that have been made.
        self.start = info.size
        self.blocks: list[bytes] = []
        self.entries: list[Row] = []
        self._table = ""
        self._keys: list[bytes] = []  # The rows that are in no block yet.
        self._values: list[bytes | None] = []
        self._waiting_weight = 0
        self._compressor = zstd.ZstdCompressor(options=_COMPRESSION)

    def add(self, table: str, keys: list[bytes], values: list[bytes | None]) -> int:
        """Gives the weight of the rows."""
        weight = weight_of(keys, values)
        if table != self._table:
            self.finish()
            self._table = table
        self._keys += keys
        self._values += values
        self._waiting_weight += weight
        if self._waiting_weight > _BATCH_WEIGHT:
            self._make_blocks(is_last=False)
        return weight

    def finish(self) -> None:
        self._make_blocks(is_last=True)

    def _make_blocks(self, is_last: bool) -> None:
        """A block that is not full is made only if it `is_last`."""
        keys, values = self._keys, self._values
        sizes = [0, *accumulate([len(value) if value else 0 for value in values])]
        prefix = index_prefix(self._table)
        size = self.info.size
        first = 0
        while first < len(keys):
            stop = bisect_left(sizes, sizes[first] + BLOCK_BYTES, first)
            stop = min(stop, first + BLOCK_ROWS, len(keys))
            if stop == len(keys) and not is_last:
                break
            its_keys = keys[first:stop]
            data = msgpack.packb((its_keys, values[first:stop]))
            block = self._compressor.compress(data, self._compressor.FLUSH_FRAME)
            place = _PLACE.pack(size, len(block))
            self.blocks.append(block)
            self.entries.append((prefix + its_keys[-1], place + fingerprints_of(its_keys)))
            size += len(block)
            first = stop
        self._waiting_weight = 0
        if first:
            tables = tuple(sorted({*self.info.tables, self._table}))
            self.info = self.info._replace(size=size, tables=tables)
            del keys[:first], values[:first]
