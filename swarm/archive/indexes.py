"""Finds or builds the sorted index of each file, and searches them as one."""

import heapq
import mmap
import pickle
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path

from swarm.archive.document import Document
from swarm.archive.jobs.runner import Runner
from swarm.archive.storage import cache
from swarm.archive.storage.layout import OPEN, AnyPath, index_path
from swarm.archive.storage.outputs import new_file
from swarm.archive.storage.sorting import sorted_lines
from swarm.archive.storage.sources import Source
from swarm.archive.warc import cdxj
from swarm.archive.warc.reader import records
from swarm.archive.warc.record import ArchiveFault
from swarm.archive.warc.surt import surt

# A look-up opens every index. Past this many they are merged, which also spares descriptors.
MAX_SEPARATE_INDEXES = 64

# Each line of a merged index ends with the number of the source that it came from.
_SOURCE_NUMBER = b"\t%d\n"


class Index:
    """The sorted CDXJ indexes of many archive files, searched as one."""

    def __init__(self, sources: list[Source], runner: Runner) -> None:
        paths = _indexes(sources, runner)
        self.faults = [fault for path in paths for fault in _faults_met_in_building(path)]
        # Each index file, with the number of its source. A merged one has that on every line.
        self._parts: list[tuple[Path, int | None]] = [(path, n) for n, path in enumerate(paths)]
        # Files that still grow are not merged, or each new capture would mean a new merge.
        sealed = [n for n, source in enumerate(sources) if not source.growing]
        if len(sealed) > MAX_SEPARATE_INDEXES:
            self._parts = [(paths[n], n) for n, source in enumerate(sources) if source.growing]
            self._parts.append((_merged(sources, paths, sealed), None))

    def lines(self, prefix: bytes = b"") -> Iterator[tuple[bytes, int]]:
        """The lines that start with `prefix`, in order, each with the number of its source."""
        return heapq.merge(*(_numbered(path, number, prefix) for path, number in self._parts))


def has_records(source: Source) -> bool:
    """Whether even one record of a file can be read. The cache remembers a yes."""
    mark = _cached(source).with_suffix(".readable")
    if not mark.exists():
        with closing(records(source.path, on_fault=lambda fault: None)) as found:
            if next(found, None):
                mark.touch()
    return mark.exists()


def _numbered(path: Path, number: int | None, prefix: bytes) -> Iterator[tuple[bytes, int]]:
    for line in _starting_with(path, prefix):
        if number is None:
            line, _, source_number = line.rpartition(b"\t")
            yield line, int(source_number)
        else:
            yield line.rstrip(), number


def _starting_with(path: Path, prefix: bytes) -> Iterator[bytes]:
    """Yields the lines of a sorted file that start with `prefix`, found by binary search."""
    with path.open("rb") as file:
        low, high = 0, path.stat().st_size
        if prefix and high:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                while low < high:  # Both are starts of lines.
                    start = data.rfind(b"\n", low, (low + high) // 2) + 1 or low
                    if data[start : start + len(prefix)] < prefix:
                        low = data.find(b"\n", start) + 1 or high
                    else:
                        high = start
        file.seek(low)
        for line in file:
            if not line.startswith(prefix):
                return
            yield line


def _indexes(sources: list[Source], runner: Runner) -> list[Path]:
    """The index of each source: the one beside it, or else one downloaded or built in the cache."""
    paths = [_beside(source) or _cached(source) for source in sources]
    missing = {
        source: path
        for source, path in zip(sources, paths, strict=True)
        if not path.exists() and not _download(source, path)
    }
    if missing:
        _build(missing, runner)
    return paths


def _faults_met_in_building(index: Path) -> list[ArchiveFault]:
    saved = index.with_suffix(".faults")
    return pickle.loads(saved.read_bytes()) if index.suffix == ".built" and saved.exists() else []


def _beside(source: Source) -> Path | None:
    """The local index next to a source, if it is usable. The cache remembers the check."""
    index = index_path(source.path)
    if not (isinstance(index, Path) and _belongs(index, source)):
        return None
    stat = index.stat()
    mark = _cached(source).with_name(f"{cache.digest(stat.st_size, stat.st_mtime_ns)}.sound")
    if not mark.exists() and _searchable(index):
        mark.touch()
    return index if mark.exists() else None


def _belongs(index: AnyPath, source: Source) -> bool:
    """Whether an index is really this source's, judging by its first line and its last byte.

    `a.cdxj` may be for `a.arc` and not `a.warc`, or have keys of another kind, or be cut short.
    """
    try:
        with index.open("rb") as lines:
            first = cdxj.parse(lines.readline(2**20))
            lines.seek(-1, 2)
            whole = lines.read(1) == b"\n"
    except (OSError, ValueError):
        return False
    has_our_keys = first.key == surt(first.url) or first.method != "GET"
    return whole and has_our_keys and first.filename == source.path.name


def _searchable(index: Path) -> bool:
    """Whether an index is sorted, which cdxj-indexer does only on request."""
    with index.open("rb") as lines:
        return all(a <= b for a, b in pairwise(lines))


def _cached(source: Source) -> Path:
    return cache.folder_for("indexes", str(source.path)) / f"{source.version}.built"


def _download(source: Source, path: Path) -> bool:
    """Copies a usable remote index to `path`, since each search of it takes some twenty reads."""
    remote = index_path(source.path)
    if isinstance(remote, Path) or not _belongs(remote, source):
        return False
    with remote.open() as lines, tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        copy = Path(scratch, "index")
        with new_file(copy) as file:
            shutil.copyfileobj(lines, file)
        if _searchable(copy):
            copy.replace(path)
    return path.exists()


def _facts(document: Document) -> tuple[str, cdxj.RecordFacts] | None:
    facts = cdxj.facts_of(document.record)
    matters = facts.is_capture or facts.query
    return (_stable_name(document.record.path), facts) if matters else None


def _stable_name(path: AnyPath) -> str:
    """A name for a file that stays the same if it is sealed while we read it."""
    return str(path).removesuffix(OPEN)


def _build(missing: dict[Source, Path], runner: Runner) -> None:
    """Indexes the sources in one job, and saves each index at the path that `missing` gives."""
    faults: dict[str, list[ArchiveFault]] = {}
    paths = {_stable_name(source.path): path for source, path in missing.items()}

    def keep(fault: ArchiveFault) -> None:
        faults.setdefault(_stable_name(fault.file), []).append(fault)

    def save(name: str, lines: Iterable[bytes]) -> None:
        path = paths.pop(name)
        _drop_other_versions(path)
        with new_file(path) as index:
            index.writelines(sorted_lines(lines, path.parent))
            if name in faults:  # Kept, so that every use of the index can say what it lacks.
                path.with_suffix(".faults").write_bytes(pickle.dumps(faults.pop(name)))

    job = replace(runner, on_fault=keep).map(_facts, list(missing), every_record=True)
    with closing(job):
        for name, group in groupby(job, itemgetter(0)):
            joined = cdxj.with_requests(map(itemgetter(1), group))
            save(name, (facts.line() for facts in joined if facts.is_capture))
    for name in list(paths):
        save(name, ())


def _merged(sources: list[Source], paths: list[Path], numbers: list[int]) -> Path:
    """One cached index of the sources with these numbers."""
    folder = cache.folder_for("merged", str(sources[0].path))
    versions = [(n, sources[n].version, paths[n].stat().st_mtime_ns) for n in numbers]
    path = folder / f"{cache.digest(versions)}.merged"
    if not path.exists():
        _drop_other_versions(path)
        lines = (
            line.rstrip() + _SOURCE_NUMBER % n
            for n in numbers
            for line in _starting_with(paths[n], b"")
        )
        with new_file(path) as index:
            index.writelines(sorted_lines(lines, folder))
    return path


def _drop_other_versions(path: Path) -> None:
    """Removes older versions of a cached index, but for the latest, which may be in use."""
    others = sorted(path.parent.glob(f"*{path.suffix}"), key=lambda old: old.stat().st_mtime)
    for old in others[:-1]:
        old.unlink(missing_ok=True)
        old.with_suffix(".faults").unlink(missing_ok=True)
