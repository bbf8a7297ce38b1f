"""Finds texts that repeat an earlier one, by MinHash and locality-sensitive hashing.

A text is the set of its *shingles*, its runs of five words. Two texts are near-duplicates if their
sets have a Jaccard similarity of `SIMILARITY` or more. A signature has the least hash in each of
120 bins (one-permutation hashing, by Li, Owen and Zhang, 2012), and the share of the bins in which
two signatures agree estimates that similarity. Only texts that agree in a whole band of bins are
compared. Workers make the signatures, and one process keeps them, on disk.
"""

import re
import sqlite3
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from operator import eq
from typing import TypeVar

from xxhash import xxh3_64_intdigest

from swarm.archive.page.page import Page

T = TypeVar("T")

SIMILARITY = 0.8
# The texts of one band that a new one is compared with. Pages of one template may all share a band,
# and the time would grow with their square.
MAX_CANDIDATES = 8

# Bands are hashes, so each is read and written at a random place. This holds 100,000 pages' worth.
_CACHE_KIB = 48 * 2**10
_SHINGLE_WORDS = 5
# Two texts at `SIMILARITY` share one of these bands 998 times in 1,000.
_BANDS = 20
_BINS = 6 * _BANDS
# Chinese, Japanese and Thai have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")


def signature_of(page: Page) -> bytes:
    """The signature of the page's main content. It is empty for what is no page, or has no words.

    The whole text would not do, since two short pages of one site share most of that.
    """
    return signature(page.markdown or page.plain_text) if page.is_page else b""


def signature(text: str) -> bytes:
    words = _WORD.findall(text.casefold())
    if not words:
        return b""
    least: dict[int, int] = {}
    for start in range(max(1, len(words) - _SHINGLE_WORDS + 1)):
        shingle = " ".join(words[start : start + _SHINGLE_WORDS])
        value, place = divmod(xxh3_64_intdigest(shingle.encode()), _BINS)
        if value < least.get(place, 2**64):
            least[place] = value
    # A short text leaves bins empty. Each takes the value of the next bin that is not.
    values = array("I", bytes(4 * _BINS))
    following = least[min(least)]
    for place in reversed(range(_BINS)):
        following = least.get(place, following)
        values[place] = following % 2**32
    return values.tobytes()


def without_duplicates(items: Iterable[tuple[T, bytes]]) -> Iterator[T]:
    """Yields each item whose signature is empty, or unlike that of any item yielded before."""
    with closing(sqlite3.connect("")) as database:  # On disk once it outgrows its cache.
        database.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        database.execute("CREATE TABLE texts (id INTEGER PRIMARY KEY, signature BLOB)")
        database.execute("CREATE TABLE bands (band, id, PRIMARY KEY (band, id)) WITHOUT ROWID")
        for item, signed in items:
            if not signed:
                yield item
            elif not _is_known(database, signed):
                number = database.execute("INSERT INTO texts VALUES (NULL, ?)", [signed]).lastrowid
                rows = [(band, number) for band in _bands(signed)]
                database.executemany("INSERT OR IGNORE INTO bands VALUES (?, ?)", rows)
                yield item


def _is_known(database: sqlite3.Connection, signed: bytes) -> bool:
    query = "SELECT signature FROM bands JOIN texts USING (id) WHERE band = ? LIMIT ?"
    candidates = {
        other
        for band in _bands(signed)
        for (other,) in database.execute(query, (band, MAX_CANDIDATES))
    }
    values = array("I", signed)
    return any(
        sum(map(eq, values, array("I", other))) >= SIMILARITY * _BINS for other in candidates
    )


def _bands(signed: bytes) -> list[int]:
    """A hash of each band, and one of the whole, so that an exact copy is never missed."""
    size = len(signed) // _BANDS
    parts = [signed[start : start + size] for start in range(0, len(signed), size)]
    # SQLite's integers have 63 bits and a sign.
    return [xxh3_64_intdigest(part, seed) >> 1 for seed, part in enumerate([*parts, signed])]
