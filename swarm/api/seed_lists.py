"""The kinds of seed list that a caller can give, and how each gets to the agent that reads it.

    a file        The agent opens it, in whichever process it runs.
    a pipe        It is copied to a spool, which the agent reads as a file that grows.
    an iterable   An agent in this process iterates it. For a child it goes through a spool.

Only text has bookmarks. An iterable is iterated again on a resume, since nothing else can tell
whether it still gives the same seeds.
"""

import contextvars
import gzip
import logging
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import msgpack

from swarm.api.spool import SpoolReader, spool
from swarm.errors import UsageError
from swarm.web.seeds.bookmarks import ListItem, SeedList, read_from_bookmark
from swarm.web.seeds.lists import Seed, read_seeds
from swarm.web.seeds.rows import Position

log = logging.getLogger(__name__)

# Only so many bad lines of a seed list are shown, so as not to flood the log. The rest are counted.
MAX_REPORTED_LINES = 20
# The seeds that a slow source has given are passed on after this long, however few they are.
PAUSE_SECONDS = 0.2
# A source's thread is at most this many seeds ahead of its reader.
_SEEDS_AHEAD = 400
_BLOCK_BYTES = 2**16

_OnBad = Callable[[int, str], None]


@dataclass(frozen=True)
class SeedFile:
    """A seed list as text: a file, or a pipe if it has a `stream`."""

    path: Path
    name: str  # What messages call it.
    stream: BinaryIO | None = None  # Unbuffered, so that a read gives what has come so far.

    def __iter__(self) -> Iterator[Seed]:
        def seeds(on_bad: _OnBad) -> Iterator[Seed]:
            with self.stream or self._open() as file:
                yield from read_seeds(file, on_bad)

        return cast(Iterator[Seed], _reported(self.name, seeds))

    def read(self, positions: Mapping[bytes, Position]) -> Iterator[ListItem]:
        return _reported(self.name, partial(read_from_bookmark, self._open, positions=positions))

    def _open(self) -> BinaryIO:
        is_gzip = self.name.lower().endswith(".gz")
        return cast(BinaryIO, gzip.open(self.path) if is_gzip else self.path.open("rb"))


@dataclass(frozen=True)
class _SpooledText:
    """A pipe's text, in a spool."""

    folder: Path
    name: str

    def read(self, positions: Mapping[bytes, Position]) -> Iterator[ListItem]:
        def open_list() -> BinaryIO:
            return cast(BinaryIO, SpoolReader(self.folder))

        read = partial(read_from_bookmark, open_list, positions=positions)
        return _promptly(_reported(self.name, read))


@dataclass(frozen=True)
class _IteratedSeeds:
    """An iterable of seeds. The caller's code behind it may block for any length of time."""

    seeds: Iterable[Seed]

    def read(self, positions: Mapping[bytes, Position]) -> Iterator[ListItem]:
        return _promptly(self.seeds)


@dataclass(frozen=True)
class _SpooledSeeds:
    """An iterator's seeds in a spool, one msgpack array after another."""

    folder: Path

    def __iter__(self) -> Iterator[Seed]:
        with SpoolReader(self.folder) as file:
            yield from map(Seed._make, msgpack.Unpacker(file, read_size=_BLOCK_BYTES))


@contextmanager
def readable_lists(
    lists: Sequence[Iterable[Seed]], folder: Path, in_child: bool
) -> Iterator[list[SeedList]]:
    """Gives the lists in a form that an agent can read. Spools are kept in `folder` meanwhile."""
    readable: list[SeedList] = []
    with ExitStack() as spools:
        for number, seeds in enumerate(lists, 1):
            path = folder / f"seed-spool-{number}"
            if isinstance(seeds, SeedFile) and seeds.stream:
                spools.enter_context(spool(path, _blocks(seeds.stream, seeds.name)))
                readable.append(_SpooledText(path, seeds.name))
            elif isinstance(seeds, SeedFile):
                readable.append(seeds)
            elif in_child and isinstance(seeds, Iterator):
                spools.enter_context(spool(path, _packed(_promptly(seeds))))
                readable.append(_IteratedSeeds(_SpooledSeeds(path)))
            else:
                readable.append(_IteratedSeeds(seeds))
        yield readable


def _blocks(stream: BinaryIO, name: str) -> Iterator[bytes]:
    try:
        yield from iter(partial(stream.read, _BLOCK_BYTES), b"")
    except OSError as error:
        raise UsageError(f"cannot read the seeds in {name}: {error.strerror}") from None


def _packed(items: Iterable[ListItem]) -> Iterator[bytes]:
    """The seeds as blocks for `_SpooledSeeds`. A block ends when it is full, or at a pause."""
    pack = msgpack.Packer().pack
    block = bytearray()
    try:
        for item in items:
            if item:
                block += pack(item)
            if item is None or len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    except Exception:
        yield bytes(block)  # The seeds before the error are good.
        raise
    yield bytes(block)


def _reported(name: str, read: Callable[[_OnBad], Iterator[ListItem]]) -> Iterator[ListItem]:
    """Reads a list, logs its bad lines, and puts its name in any error."""
    has_seeds = False
    bad = 0

    def report(line: int, fault: str) -> None:
        nonlocal bad
        bad += 1
        if bad <= MAX_REPORTED_LINES:
            log.warning("%s, line %d: %s.", name, line, fault)

    try:
        for item in read(report):
            has_seeds = True
            yield item
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UsageError(f"{name} is cut short, damaged or no gzip file: get it again") from None
    except OSError as error:
        raise UsageError(f"cannot read the seeds in {name}: {error.strerror}") from None
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None
    if not has_seeds:
        raise UsageError(f"{name} holds no seed: write one URL or domain a line")
    if bad > MAX_REPORTED_LINES:
        log.warning("%s: %d lines in all are no seeds, and were left out.", name, bad)


def _promptly(source: Iterable[ListItem]) -> Iterator[ListItem]:
    """Iterates `source` in a thread, and yields None whenever that is slow to give more.

    Nothing waits for the thread, so a source that blocks holds up neither the crawl nor a stop.
    """
    items: deque[ListItem] = deque()
    errors: list[BaseException] = []
    has_room, is_due, has_ended, is_closed = (threading.Event() for _ in range(4))

    def fill() -> None:
        try:
            for item in source:
                items.append(item)
                if len(items) >= _SEEDS_AHEAD:
                    has_room.clear()
                    is_due.set()
                    if not is_closed.is_set():
                        has_room.wait()
                if is_closed.is_set():
                    return
        except BaseException as error:  # noqa: BLE001 (The reader raises it.)
            errors.append(error)
        has_ended.set()
        is_due.set()

    run = contextvars.copy_context().run
    threading.Thread(target=run, args=(fill,), name="swarm seeds", daemon=True).start()
    try:
        while True:
            has_room.set()
            is_slow = not is_due.wait(PAUSE_SECONDS)
            is_due.clear()
            is_last = has_ended.is_set()
            for _ in range(len(items)):
                yield items.popleft()
            if is_last:
                break
            if is_slow:
                yield None
    finally:
        is_closed.set()
        has_room.set()
    if errors:
        raise errors[0]
