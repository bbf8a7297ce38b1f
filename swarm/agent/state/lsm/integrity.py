"""Checks an LMDB data file before it is mapped.

LMDB trusts its file. A page beyond the file's end kills the process with SIGBUS, a page of zeros
fails an assertion, and an empty file is taken for a new database. So we first walk the B+trees with
plain reads, and see that each page is there and bears its own number. The structures are those of
`mdb.c` in LMDB 0.9, in the machine's own byte order and word size.
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from swarm.errors import SwarmError

DATA_FILE = "data.mdb"
# A start must not read the whole of a large state, so past this many leaves in a table, only an
# even sample of that many is read. A file that looks cut is read in full.
MAX_CHECKED_LEAVES = 2**14

_MAGIC = 0xBEEFC0DE
_PAGE_HEAD = struct.Struct("NHHHH")  # Its number, padding, flags, and the bounds of its free space.
_META_HEAD = struct.Struct("IIPN")  # The magic number, a version, a map address and a map size.
_TREE = struct.Struct("IHHNNNNN")
_META_TAIL = struct.Struct("NN")  # The last page in use, and the transaction's number.
_META_BYTES = _PAGE_HEAD.size + _META_HEAD.size + 2 * _TREE.size + _META_TAIL.size
_NODE_HEAD = struct.Struct("IHH")  # The size of its value, its flags, and the size of its key.
_PAGE_NUMBER = struct.Struct("N")
_ON_OVERFLOW_PAGES = 1  # These two are the flags of a leaf's node.
_IS_TABLE = 2
_PAGE_SIZES = [2**power for power in range(9, 17)]


def damaged(path: Path, how: str) -> SwarmError:
    """The error for any file of the state that is not as the agent left it."""
    return SwarmError(
        f"{path} {how}: restore {path.parent.parent.name} from a backup. Without one, move it "
        "out of the crawl's folder, for its WARC files can still be read, and `swarm forget` "
        "its agent or, if it was the only one, crawl again."
    )


class _BadPage(Exception):
    """The file is not as LMDB left it. The message says how."""


class _Tree(NamedTuple):
    """LMDB's description of one B+tree."""

    page_bytes: int  # It is set only for the tree of free pages.
    flags: int
    depth: int
    branch_pages: int
    leaf_pages: int
    overflow_pages: int
    entries: int
    root: int


class _Meta(NamedTuple):
    """One of the first two pages, which describe the last two commits."""

    transaction: int
    last_page: int
    free_pages: _Tree
    tables: _Tree


def damage_in(state: Path) -> str:
    """Says what is wrong with the data file in this folder. It is empty if nothing is."""
    try:
        with (state / DATA_FILE).open("rb", buffering=0) as file:
            _DataFile(file.fileno()).check()
    except FileNotFoundError:
        # LMDB's lock file is made after the data file, so it shows that there was one.
        return "is missing" if (state / "lock.mdb").exists() else ""
    except _BadPage as damage:
        return str(damage)
    except struct.error:
        return "has a page that is overwritten"
    return ""


class _DataFile:
    """A reader of the pages of the last commit."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._size = os.fstat(descriptor).st_size
        if not self._size:
            raise _BadPage("is empty")
        first = self._meta_at(0)
        self._page_bytes = first.free_pages.page_bytes
        second = self._meta_at(self._page_bytes)
        self._meta = max(first, second)
        # This alone is no damage: LMDB does not write last pages that it has freed again.
        self._looks_cut = self._size < (self._meta.last_page + 1) * self._page_bytes

    def check(self) -> None:
        self._check_tree(self._meta.free_pages)
        for leaf in self._leaves(self._meta.tables):
            for _, flags, value_at in _nodes_in(leaf):
                if flags & _IS_TABLE:
                    self._check_tree(_Tree(*_TREE.unpack_from(leaf, value_at)))

    def _meta_at(self, offset: int) -> _Meta:
        data = self._read(offset, _META_BYTES)
        magic, *_ = _META_HEAD.unpack_from(data, _PAGE_HEAD.size)
        trees_at = _PAGE_HEAD.size + _META_HEAD.size
        free_pages = _Tree(*_TREE.unpack_from(data, trees_at))
        tables = _Tree(*_TREE.unpack_from(data, trees_at + _TREE.size))
        last_page, transaction = _META_TAIL.unpack_from(data, trees_at + 2 * _TREE.size)
        if magic != _MAGIC or free_pages.page_bytes not in _PAGE_SIZES:
            raise _BadPage("has lost its header")
        return _Meta(transaction, last_page, free_pages, tables)

    def _check_tree(self, tree: _Tree) -> None:
        for leaf in self._leaves(tree):
            if tree.overflow_pages:
                self._check_large_values(leaf)

    def _check_large_values(self, leaf: bytes) -> None:
        for size, flags, value_at in _nodes_in(leaf):
            if flags & _ON_OVERFLOW_PAGES:
                (number,) = _PAGE_NUMBER.unpack_from(leaf, value_at)
                self._page(number)
                self._read(number * self._page_bytes + _PAGE_HEAD.size + size - 1, 1)

    def _leaves(self, tree: _Tree) -> Iterator[bytes]:
        """Reads the branch pages a level at a time, and yields the leaves that are to be read."""
        numbers = [tree.root] if tree.depth else []
        for _ in range(tree.depth - 1):
            # In a branch, a node's size and flags are the two halves of its child's page number.
            numbers = [
                high << 32 | low
                for number in numbers
                for low, high, _ in _nodes_in(self._page(number))
            ]
            if len(numbers) > tree.leaf_pages:
                raise _BadPage("has a page that is overwritten")
        step = 1 if self._looks_cut else 1 + len(numbers) // MAX_CHECKED_LEAVES
        return map(self._page, sorted(numbers)[::step])

    def _page(self, number: int) -> bytes:
        page = self._read(number * self._page_bytes, self._page_bytes)
        if _PAGE_NUMBER.unpack_from(page) != (number,) or number < 2:
            raise _BadPage("has a page that is overwritten")
        return page

    def _read(self, offset: int, count: int) -> bytes:
        if offset + count > self._size:
            raise _BadPage(f"is cut short, at {self._size:,} bytes")
        return os.pread(self._descriptor, count, offset)


def _nodes_in(page: bytes) -> Iterator[tuple[int, int, int]]:
    """For each node of a page: the size of its value, its flags, and where the value starts."""
    _, _, _, pointers_end, _ = _PAGE_HEAD.unpack_from(page)
    for (start,) in struct.iter_unpack("H", page[_PAGE_HEAD.size : pointers_end]):
        size, flags, key_bytes = _NODE_HEAD.unpack_from(page, start)
        yield size, flags, start + _NODE_HEAD.size + key_bytes
