"""Checks archive files: that records are whole, digests right, and indexes true."""

import fnmatch
import hashlib
from base64 import b32encode, b64encode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from heapq import merge
from itertools import groupby
from pathlib import Path

from swarm.archive.storage.layout import OPEN, AnyPath, PathName, find_archives, index_path, locate
from swarm.archive.storage.sorting import sorted_lines
from swarm.archive.warc import cdxj
from swarm.archive.warc.manifest import Manifest
from swarm.archive.warc.reader import records
from swarm.archive.warc.record import ArchiveFault, WarcRecord
from swarm.archive.warc.surt import surt

# More than anyone reads. The rest are counted, so that memory stays flat.
MAX_LISTED_FAULTS = 10_000

_ALGORITHMS = {"md5", "sha1", "sha224", "sha256", "sha384", "sha512"}
# Where a claim about a record comes from. Some tools index records that are no captures.
_CAPTURE, _OTHER_RECORD, _INDEX = b"capture", b"record", b"index"
# A claim begins with an offset and a skip, padded with zeros so that they sort as numbers.
_NUMBER_DIGITS = 20
_POSITION_DIGITS = 2 * _NUMBER_DIGITS


@dataclass
class VerifyReport:
    """What `verify` has counted, and the faults that it has found."""

    files: int = 0
    records: int = 0
    captures: int = 0
    digests: int = 0  # How many digests were checked.
    open_files: int = 0  # Still being written, or left by a crash for the next start to mend.
    unindexed_files: int = 0  # Finished, with no index beside them.
    fault_count: int = 0
    faults: list[ArchiveFault] = field(default_factory=list)

    @property
    def clean(self) -> bool:
        return not self.fault_count

    def add(self, fault: ArchiveFault) -> None:
        self.fault_count += 1
        if len(self.faults) < MAX_LISTED_FAULTS:
            self.faults.append(fault)


def verify(paths: Iterable[PathName]) -> VerifyReport:
    """Reads every archive file at or below `paths`."""
    report = VerifyReport()
    given = [locate(path) for path in paths]
    found = find_archives(given)
    for path in found:
        report.files += 1
        checked = _checked(path, report)
        if path.suffix != OPEN and index_path(path).exists():
            _compare_with_index(path, checked, report)
            continue
        if path.suffix == OPEN:
            report.open_files += 1
        else:
            report.unindexed_files += 1
        for _ in checked:
            pass
    for index in sorted({index for path in given for index in path.rglob("*.cdxj")}, key=str):
        _check_not_orphaned(index, report)
    _check_manifests(given, {path.name.removesuffix(OPEN) for path in found}, report)
    return report


def _check_manifests(given: list[AnyPath], found: set[str], report: VerifyReport) -> None:
    """Reports each file that an agent has sealed, and whose name was `found` in no given path."""
    folders = [path for path in given if isinstance(path, Path) and path.is_dir()]
    manifests = (each for folder in folders for each in Manifest.all_below(folder))
    missing = {each.folder / name for each in manifests for name in each.missing().values()}
    for path in sorted(missing):
        # A name has a `*` for its label if the file went before the manifest was first written.
        is_elsewhere = path.name in found or ("*" in path.name and fnmatch.filter(found, path.name))
        if not (is_elsewhere or index_path(path).exists()):
            remedy = "verify its new folder too, or resume the crawl with --refetch-lost"
            report.add(ArchiveFault(path, 0, f"the file is missing: {remedy}"))


def _check_not_orphaned(index: AnyPath, report: VerifyReport) -> None:
    """Reports an index whose WARC file is gone."""
    try:
        with index.open("rb") as lines:
            path = index.with_name(cdxj.parse(lines.readline()).filename.rpartition("/")[2])
    except (OSError, ValueError):
        return
    still_open = path.with_name(path.name + OPEN)
    if index_path(path) == index and not still_open.exists() and not path.exists():
        report.add(ArchiveFault(path, 0, "the file is missing, though its index is here"))


def _checked(path: AnyPath, report: VerifyReport) -> Iterator[WarcRecord]:
    """Yields the file's records, counting each and checking its digests on the way."""
    try:
        if path.suffix != OPEN and not path.stat().st_size:
            report.add(ArchiveFault(path, 0, "the file is empty"))
        for record in records(path, on_fault=report.add):
            report.records += 1
            if record.is_capture:
                report.captures += 1
            _check_digests(record, report)
            yield record
    except OSError as error:
        report.add(ArchiveFault(path, 0, f"the file cannot be read: {error.strerror}"))


def _check_digests(record: WarcRecord, report: VerifyReport) -> None:
    readings: dict[str, list[Callable[[], Iterable[bytes]]]] = {"block": [record.block]}
    # The payload of a revisit, or the rest of a segment's, is in another record.
    if record.kind != "revisit" and "warc-segment-number" not in record.headers:
        # Against the standard, Wget and warcio digest a chunked body with its framing.
        readings["payload"] = [record.response.payload, record.body.chunks]
        if record.url.startswith("gemini:"):
            readings["payload"].append(lambda: _after_first_line(record.body.chunks()))
    for part, ways in readings.items():
        algorithm, _, stated = record.headers.get(f"warc-{part}-digest", "").partition(":")
        algorithm = algorithm.lower().replace("-", "")
        if algorithm in _ALGORITHMS:
            report.digests += 1
            if not any(_matches(stated, algorithm, way()) for way in ways):
                what = f"the {part} digest of the {record.kind!r} record of {record.url!r} is wrong"
                report.add(ArchiveFault(record.path, record.offset, what))


def _after_first_line(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The payload of a Gemini message, whose head is one line of about a kilobyte at most."""
    yield next(chunks, b"").partition(b"\n")[2]
    yield from chunks


def _matches(stated: str, algorithm: str, chunks: Iterable[bytes]) -> bool:
    """Compares a digest in base 32, hex or base 64: the standard leaves it open, and all occur."""
    hasher = hashlib.new(algorithm, usedforsecurity=False)
    for chunk in chunks:
        hasher.update(chunk)
    digest = hasher.digest()
    spelt = stated.strip().rstrip("=").encode()
    return (
        spelt.upper() == b32encode(digest).rstrip(b"=")
        or spelt.lower() == digest.hex().encode()
        or spelt in (b64encode(digest).rstrip(b"="), urlsafe_b64encode(digest).rstrip(b"="))
    )


def _compare_with_index(path: AnyPath, checked: Iterator[WarcRecord], report: VerifyReport) -> None:
    """Compares a file with its index, by a merge join on the position of each record.

    Both sides become *claims*: lines that say what is at a position, and can be sorted on disk.
    """
    found = (
        _claim(cdxj.parse(cdxj.line_of(record)), _CAPTURE if record.is_capture else _OTHER_RECORD)
        for record in checked
    )
    listed = sorted_lines(_claim(entry, _INDEX) for entry in _entries(path, report))
    for place, group in groupby(merge(found, listed), key=lambda claim: claim[:_POSITION_DIGITS]):
        offset = int(place[:_NUMBER_DIGITS])
        claims = [claim[_POSITION_DIGITS:-1].split(b" ", 1) for claim in group]
        actual = [facts for source, facts in claims if source != _INDEX]
        indexed = [facts for source, facts in claims if source == _INDEX]
        if len(indexed) > len(actual):
            report.add(ArchiveFault(path, offset, "the index lists a record that is not here"))
        elif not set(indexed) <= set(actual):
            report.add(ArchiveFault(path, offset, "the index describes this record wrongly"))
        elif len(indexed) < [source for source, _ in claims].count(_CAPTURE):
            report.add(ArchiveFault(path, offset, "the index lacks this capture"))


def _claim(entry: cdxj.IndexEntry, source: bytes) -> bytes:
    """A line with the entry's position, then its source, then the facts to be compared."""
    digest = entry.digest.rpartition(":")[2]
    name = entry.filename.rpartition("/")[2]
    # In a plain file, tools differ on whether the blank lines after a record belong to it.
    length = entry.length if name.endswith(".gz") else None
    # The key of a POST also depends on its request, which tools spell in different ways.
    key = entry.key if entry.method == "GET" else surt(entry.url)
    facts = ascii((key, entry.timestamp, entry.url, digest, name, length))
    position = f"{entry.offset:0{_NUMBER_DIGITS}}{entry.skip:0{_NUMBER_DIGITS}}"
    return b"%s%s %s\n" % (position.encode(), source, facts.encode())


def _entries(path: AnyPath, report: VerifyReport) -> Iterator[cdxj.IndexEntry]:
    """Yields the entries of a file's index, and reports lines that are malformed or unsorted."""
    index = index_path(path)
    offset = 0
    previous = b""
    with index.open("rb") as lines:
        for line in lines:
            if line < previous:
                report.add(ArchiveFault(index, offset, "the index is out of order"))
            try:
                yield cdxj.parse(line)
            except ValueError:
                report.add(ArchiveFault(index, offset, "this is no index line"))
            offset += len(line)
            previous = line
