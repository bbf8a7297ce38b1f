"""Any number of archive files, read as one."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import date
from functools import cached_property
from typing import NamedTuple, Self, Unpack

from swarm.archive.document import Document
from swarm.archive.indexes import Index
from swarm.archive.jobs.runner import Options, Runner, Value
from swarm.archive.storage.layout import AnyPath, index_path
from swarm.archive.storage.sources import Paths, find_sources, listed
from swarm.archive.warc import cdxj, dates
from swarm.archive.warc.reader import ReadPosition, WarcReader, records
from swarm.archive.warc.record import WarcRecord
from swarm.archive.warc.record_builder import revisit_head
from swarm.archive.warc.surt import surt
from swarm.errors import SwarmError
from swarm.web.urls import normalise

_HAS_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?![0-9]+(?:[/?#]|$))", re.IGNORECASE)


class NotArchived(SwarmError, LookupError):
    """The collection has no capture of the URL, or lacks the one that a revisit refers to."""


class CaptureListing(NamedTuple):
    """A capture as the index knows it."""

    url: str
    timestamp: str
    status: int | None
    media_type: str
    digest: str
    file: AnyPath
    offset: int
    length: int | None
    skip: int

    @property
    def is_revisit(self) -> bool:
        return self.media_type == cdxj.REVISIT_TYPE


class Collection:
    """A set of archive files, in which captures are looked up by URL or read in order.

    It sees the files as they were when it was made, and holds none of them open.
    """

    def __init__(self, paths: Paths, runner: Runner) -> None:
        self.paths = listed(paths)
        self.sources = find_sources(self.paths)
        self.runner = runner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    @cached_property
    def index(self) -> Index:
        return Index(self.sources, self.runner)

    def __iter__(self) -> Iterator[Document]:
        """Every capture, in the order of the files, with revisits resolved where they can be."""
        for source in self.sources:
            for record in records(source.path, 0, source.size, self.runner.on_fault):
                if record.kind == "revisit" and record.is_capture:
                    yield Document(record, self._original(record), _revisit_head(record))
                elif record.is_capture:
                    yield Document(record)

    def map(self, function: Callable[[Document], Value | None]) -> Iterator[Value]:
        """Runs a function over every capture, as `swarm.archive.map` does."""
        return self.runner.map(function, self.sources)

    def captures(
        self, url: str | None = None, at: str | date | None = None
    ) -> Iterator[CaptureListing]:
        """Lists captures from the index, in the order of their SURT keys and then by time.

        `url` may end in `*` for all that start so, or be `*.example.org` for a whole domain.
        With `at`, only captures from that year, month, day and so on are listed.
        """
        period = None if at is None else dates.period(at)
        return (
            listing
            for prefix in _prefixes(url)
            for listing in self._listings(prefix)
            if period is None or not period.distance(listing.timestamp)
        )

    def get(self, url: str, at: str | date | None = None) -> Document:
        """The latest capture of `url`, or the nearest to `at`. Raises `NotArchived`."""
        period = None if at is None else dates.period(at)
        spellings = _spellings(url)
        near = self._same_key(spellings[0])
        if surt(spellings[0]) != surt(spellings[-1]):
            near += self._same_key(spellings[-1])
        # A key is shared by URLs that differ in case, say, and those may be other pages.
        exact = [each for each in near if each.url == url] or [
            each for each in near if _normal(each.url) in spellings
        ]
        if not exact:
            hint = f"did you mean {near[0].url!r}?" if near else "`swarm ls` shows what is."
            raise NotArchived(f"{url!r} is not in the archive: {hint}")
        if period is None:
            return self.read(exact[-1])
        # `min` takes the first of equally near captures, which should be the latest.
        return self.read(min(reversed(exact), key=lambda each: period.distance(each.timestamp)))

    def read(self, listing: CaptureListing) -> Document:
        """Reads a listed capture. A revisit gets the body of the capture that it refers to."""
        record = _record(listing)
        if record.kind != "revisit":
            return Document(record)
        original = self._original(record)
        if original is None:
            raise NotArchived(
                f"The capture of {record.url!r} at {record.timestamp} repeats an earlier one that "
                "is not here: name the earlier crawl's files too."
            )
        return Document(record, original, _revisit_head(record))

    def _listings(self, prefix: str) -> Iterator[CaptureListing]:
        for line, number in self.index.lines(prefix.encode()):
            path = self.sources[number].path
            entry = parse_line(line, path)
            status = int(entry.status) if re.fullmatch("[0-9]{3}", entry.status) else None
            media_type = "" if entry.mime == "unk" else entry.mime
            yield CaptureListing(
                entry.url,
                entry.timestamp,
                status,
                media_type,
                entry.digest,
                path,
                entry.offset,
                entry.length,
                entry.skip,
            )

    def _same_key(self, url: str) -> list[CaptureListing]:
        """The captures with this URL's SURT key, by time and then in the order of writing."""
        found = self._listings(surt(url) + " ")
        return sorted(
            found, key=lambda each: (each.timestamp, str(each.file), each.offset, each.skip)
        )

    def _original(self, revisit: WarcRecord) -> WarcRecord | None:
        """Finds the record that holds a revisit's body: by its digest, or else by URL and date."""
        url = revisit.headers.get("warc-refers-to-target-uri", "").strip("<>") or revisit.url
        when = re.sub("[^0-9]", "", revisit.headers.get("warc-refers-to-date", ""))[:14]
        digest = _bare(revisit.headers.get("warc-payload-digest", ""))
        full = [each for each in self._same_key(url) if not each.is_revisit]
        same = [each for each in full if digest and _bare(each.digest) == digest]
        # "Not modified" need not give the body's digest, and some tools give that of no body.
        if not same and (not digest or "not-modified" in revisit.headers.get("warc-profile", "")):
            same = [
                each
                for each in full
                if each.url == url
                and each.status == 200
                and (each.timestamp == when if when else each.timestamp <= revisit.timestamp)
            ]
        same.sort(key=lambda each: (each.url == url, each.timestamp == when))
        return _record(same[-1]) if same else None


def open(paths: Paths = "crawl", **options: Unpack[Options]) -> Collection:
    """Opens crawl folders, WARC and ARC files, or `s3://` URLs. The options are those of `map`."""
    return Collection(paths, Runner(**options))


def parse_line(line: bytes, archive: AnyPath) -> cdxj.IndexEntry:
    try:
        return cdxj.parse(line)
    except ValueError:
        raise _bad_index(archive) from None


def _bad_index(archive: AnyPath) -> SwarmError:
    return SwarmError(
        f"{archive} does not match its index: run `swarm verify`, "
        f"or delete {index_path(archive).name} to have it rebuilt."
    )


def _record(listing: CaptureListing) -> WarcRecord:
    """Reads the record that a listing points to, and checks that it is the one listed."""

    def refuse(fault: object) -> None:
        raise _bad_index(listing.file)

    with closing(WarcReader(listing.file)) as reader:
        record = next(
            reader.records(ReadPosition(listing.offset, listing.skip), None, refuse), None
        )
    if (
        record is None
        or surt(record.url) != surt(listing.url)
        or record.timestamp != listing.timestamp[:14]
    ):
        raise _bad_index(listing.file)
    return record


def _revisit_head(revisit: WarcRecord) -> bytes | None:
    """The HTTP head received for one of our revisits, from the metadata record after it."""
    if revisit.head or revisit.length is None:
        return None
    start = revisit.offset + revisit.length
    with closing(records(revisit.path, start, start + 1, lambda fault: None)) as found:
        after = next(found, None)
    if after is None or after.kind != "metadata":
        return None
    belongs = after.headers.get("warc-concurrent-to") == revisit.headers.get("warc-record-id")
    return revisit_head(after) if belongs else None


def _bare(digest: str) -> str:
    """A digest without the name of its algorithm."""
    return digest.rpartition(":")[2].upper()


def _normal(url: str) -> str:
    return normalise(url) or url


def _spellings(typed: str) -> list[str]:
    """The URLs that a user may mean: both https and http, if no scheme was typed."""
    url = typed.strip()
    schemes = [""] if _HAS_SCHEME.match(url) else ["https://", "http://"]
    return [_normal(scheme + url) for scheme in schemes]


def _prefixes(pattern: str | None) -> list[str]:
    """How the index lines that a pattern asks for begin."""
    pattern = "*" if pattern is None else pattern.strip()
    if pattern == "*":
        return [""]
    key = surt(_spellings(pattern.removeprefix("*.").removesuffix("*"))[0])
    if pattern.startswith("*."):
        # In a SURT key, the domain is followed by its end, by a subdomain or by a port.
        return [key.partition(")")[0] + after for after in (")", ",", ":")]
    if pattern.endswith(("/*", "?*")) and not key.endswith(pattern[-2]):
        # A key drops a folder's last slash, and `/a/*` must not take in `/ab`.
        return [key + after for after in (" /?" if pattern[-2] == "/" else "?")]
    return [key if pattern.endswith("*") else key + " "]
