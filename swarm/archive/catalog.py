"""What the indexes say of an archive: its captures by URL, and the original of each revisit."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from typing import NamedTuple

from swarm.archive.indexes import Index
from swarm.archive.jobs.runner import Runner
from swarm.archive.page.fetched import cut_short
from swarm.archive.storage.layout import AnyPath, index_path
from swarm.archive.storage.sources import Source
from swarm.archive.warc import cdxj
from swarm.archive.warc.methods import METHOD_ARGUMENT
from swarm.archive.warc.reader import WarcReader, record_at
from swarm.archive.warc.record import DOM_URI, RecordPlace, WarcRecord, route_in
from swarm.archive.warc.surt import surt
from swarm.errors import SwarmError
from swarm.web.urls import normalise

_HAS_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?![0-9]+(?:[/?#]|$))", re.IGNORECASE)
_ESCAPE = re.compile("%[0-9a-fA-F]{2}")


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
    method: str = "GET"

    @property
    def is_revisit(self) -> bool:
        return self.media_type == cdxj.REVISIT_TYPE

    @property
    def order(self) -> tuple[str, str, int, int]:
        """Sorts captures by time, and then in the order of writing."""
        return self.timestamp, str(self.file), self.offset, self.skip

    @property
    def place(self) -> RecordPlace:
        return RecordPlace(self.file, self.offset, self.skip)


class History:
    """The captures that share one index key, oldest first and then in the order of writing."""

    def __init__(self, captures: Iterator[CaptureListing]) -> None:
        self.captures = sorted(captures, key=lambda each: each.order)
        # For each revisit, the latest full capture before it with the same URL and digest.
        self.originals: dict[CaptureListing, CaptureListing] = {}
        latest: dict[tuple[str, str], CaptureListing] = {}
        for each in self.captures:
            body = each.url, _bare(each.digest)
            if each.digest and not each.is_revisit and each.status == 200:
                latest[body] = each
            elif each.is_revisit and body in latest:
                self.originals[each] = latest[body]


class Catalog:
    """The indexes of a set of files, read as listings."""

    def __init__(self, sources: list[Source], runner: Runner) -> None:
        self._sources = sources
        self.index = Index(sources, runner)

    def listings(self, pattern: str | None) -> Iterator[CaptureListing]:
        """The captures that a pattern asks for, in the order of their keys and then by time."""
        return (self._listing(*line) for line in self._lines(pattern))

    def keyed(self, prefix: str) -> Iterator[tuple[str, CaptureListing]]:
        """The captures whose index lines begin so, each with its key. A space ends a key."""
        for line, number in self.index.lines(prefix.encode()):
            yield line.partition(b" ")[0].decode(errors="replace"), self._listing(line, number)

    def histories(self, pattern: str | None) -> Iterator[History]:
        for _, lines in groupby(self._lines(pattern), lambda line: line[0].partition(b" ")[0]):
            yield History(self._listing(*line) for line in lines)

    def history(self, url: str) -> History:
        """The captures with this URL's key or, if there is none, its POSTs and the like."""
        key = surt(url)
        lines = list(self.index.lines(f"{key} ".encode())) or self._other_methods(key)
        return History(self._listing(*line) for line in lines)

    def routes(self, pattern: str | None) -> Iterator[History]:
        """The renderings of each route, such as `#/about`, of the URLs that a pattern asks for."""
        for _, group in groupby(self.keyed(DOM_URI), lambda pair: pair[0]):
            listings = (each for _, each in group if route_in(each.url))
            history = History(each for each in listings if matches(pattern, route_in(each.url)))
            if history.captures:
                yield history

    def rendering_of(self, url: str, timestamp: str) -> CaptureListing | None:
        """The DOM that was made from the capture of `url` at that time, if there is one."""
        uri = DOM_URI + url
        found = (each for each in self.history(uri).captures if each.url == uri)
        renderings = [each for each in found if each.timestamp >= timestamp]
        if not renderings:
            return None
        times = (each.timestamp for each in self.history(url).captures if each.url == url)
        end = min((each for each in times if each > timestamp), default=None)
        own = [each for each in renderings if end is None or each.timestamp < end]
        return own[-1] if own else None

    def rendered(self) -> Iterator[tuple[CaptureListing, CaptureListing]]:
        """Each capture that has been rendered, with its DOM."""
        for _, group in groupby(self.keyed(DOM_URI), lambda pair: pair[0]):
            for url in dict.fromkeys(each.url.removeprefix(DOM_URI) for _, each in group):
                for capture in self.history(url).captures:
                    if capture.url == url and (dom := self.rendering_of(url, capture.timestamp)):
                        yield capture, dom

    def original(self, capture: CaptureListing, history: History) -> CaptureListing | None:
        """The capture that has this one's body, if it is here: itself, unless it is a revisit."""
        if not capture.is_revisit:
            return capture
        return history.originals.get(capture) or self.original_of(read_record(capture))

    def original_of(self, revisit: WarcRecord) -> CaptureListing | None:
        """Finds the capture that has a revisit's body: by its digest, or else by URL and date."""
        url = revisit.headers.get("warc-refers-to-target-uri", "").strip("<>") or revisit.url
        when = re.sub("[^0-9]", "", revisit.headers.get("warc-refers-to-date", ""))[:14]
        digest = _bare(revisit.headers.get("warc-payload-digest", ""))
        full = [each for each in self.history(url).captures if not each.is_revisit]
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
        return same[-1] if same else None

    def _lines(self, pattern: str | None) -> Iterator[tuple[bytes, int]]:
        prefixes = _prefixes(pattern)
        for prefix in prefixes:
            yield from self.index.lines(prefix.encode())
        if len(prefixes) == 1 and prefixes[0].endswith(" "):  # The pattern is one URL.
            yield from self._other_methods(prefixes[0].rstrip())

    def _other_methods(self, key: str) -> Iterator[tuple[bytes, int]]:
        """The lines of the URL's captures by other methods than GET, which have longer keys."""
        for line, number in self.index.lines(f"{key.partition('?')[0]}?".encode()):
            if METHOD_ARGUMENT.encode() in line and not line.startswith(f"{key} ".encode()):
                listing = self._listing(line, number)
                if surt(listing.url) == key:
                    yield line, number

    def _listing(self, line: bytes, number: int) -> CaptureListing:
        path = self._sources[number].path
        entry = parse_line(line, path)
        return CaptureListing(
            url=entry.url,
            timestamp=entry.timestamp,
            status=int(entry.status) if re.fullmatch("[0-9]{3}", entry.status) else None,
            media_type="" if entry.mime == "unk" else entry.mime,
            digest=entry.digest,
            file=path,
            offset=entry.offset,
            length=entry.length,
            skip=entry.skip,
            method=entry.method,
        )


def parse_line(line: bytes, archive: AnyPath) -> cdxj.IndexEntry:
    try:
        return cdxj.parse(line)
    except ValueError:
        raise _bad_index(archive) from None


def read_record(listing: CaptureListing) -> WarcRecord:
    """Reads the record that a listing points to, and checks that it is the one listed."""
    record = record_at(listing.place)
    if (
        record is None
        or surt(record.url) != surt(listing.url)
        or record.timestamp != listing.timestamp[:14]
    ):
        raise _bad_index(listing.file)
    return record


def is_whole(listing: CaptureListing) -> bool:
    """Whether a full capture has all of its body. Only the start of its record is read."""
    with closing(WarcReader(listing.file)) as reader:
        return not cut_short(*reader.outline(listing.offset, listing.skip))


def normal(url: str) -> str:
    """One spelling for URLs that mean the same, whatever the case of their percent escapes."""
    return _ESCAPE.sub(lambda escape: escape[0].upper(), normalise(url) or url)


def spellings(typed: str) -> list[str]:
    """The URLs that a user may mean: both https and http, if no scheme was typed."""
    url = typed.strip()
    schemes = [""] if _HAS_SCHEME.match(url) else ["https://", "http://"]
    return [normal(scheme + url) for scheme in schemes]


def matches(pattern: str | None, url: str) -> bool:
    """Whether a URL is among those that a pattern asks for."""
    return f"{surt(url)} ".startswith(tuple(_prefixes(pattern)))


def _bad_index(archive: AnyPath) -> SwarmError:
    return SwarmError(
        f"{archive} does not match its index: run `swarm verify`, "
        f"or delete {index_path(archive).name} to have it rebuilt."
    )


def _bare(digest: str) -> str:
    """A digest without the name of its algorithm."""
    return digest.rpartition(":")[2].upper()


def _prefixes(pattern: str | None) -> list[str]:
    """How the index lines that a pattern asks for begin."""
    pattern = "*" if pattern is None else pattern.strip()
    if pattern == "*":
        return [""]
    key = surt(spellings(pattern.removeprefix("*.").removesuffix("*"))[0])
    if pattern.startswith("*."):
        # In a SURT key, the domain is followed by its end, by a subdomain or by a port.
        return [key.partition(")")[0] + after for after in (")", ",", ":")]
    if pattern.endswith(("/*", "?*")) and not key.endswith(pattern[-2]):
        # A key drops a folder's last slash, and `/a/*` must not take in `/ab`.
        return [key + after for after in (" /?" if pattern[-2] == "/" else "?")]
    return [key if pattern.endswith("*") else key + " "]
