"""Any number of archive files, read as one."""

import copy
from collections.abc import Callable, Generator, Iterator
from datetime import date
from typing import Self, Unpack

from swarm.archive.catalog import (
    CaptureListing,
    Catalog,
    is_whole,
    normal,
    read_record,
    spellings,
)
from swarm.archive.document import Document
from swarm.archive.jobs.runner import Options, Runner, Value
from swarm.archive.selection import NOW, Chosen, IndexGuide, Selection, choose, missing_original
from swarm.archive.storage.sources import Paths, Source, find_sources, listed
from swarm.archive.warc import dates
from swarm.archive.warc.reader import records
from swarm.archive.warc.record import DOM_URI, WarcRecord
from swarm.archive.warc.surt import surt
from swarm.errors import SwarmError, UsageError


class NotArchived(SwarmError, LookupError):
    """The collection has no capture of the URL, or lacks the one that a revisit refers to."""


class Collection:
    """A set of archive files, in which captures are looked up by URL or read in order.

    It sees the files as they were when it was made, and holds none of them open.
    """

    def __init__(self, paths: Paths, runner: Runner) -> None:
        self.paths = listed(paths)
        self.sources = find_sources(self.paths)
        self.runner = runner
        self.selection = Selection()
        self.as_of: str | date | None = None  # As it was given to `select`.
        self._catalog: Catalog | None = None
        self._damage_is_reported = False
        self._unlinked: dict[Selection, list[str]] = {}  # Every view shares it.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def quiet_catalog(self) -> Catalog:
        """The files' indexes, for a caller that reads the files too and so meets their damage."""
        if self._catalog is None:
            self._catalog = Catalog(self.sources, self.runner)
        return self._catalog

    def catalog(self) -> Catalog:
        """The files' indexes. The first call reports the damage that indexing found."""
        catalog = self.quiet_catalog()
        if not self._damage_is_reported:
            self._damage_is_reported = True
            for fault in catalog.index.faults:
                self.runner.on_fault(fault)
        return catalog

    def select(self, url: str | None = None, as_of: str | date | None = None) -> Self:
        """A view of which iteration, `map`, exports and searches see only a part.

        `url` is a pattern, as for `captures`. `as_of` is a date or "now", and leaves one version of
        each URL, as it stood at the end of that period; "all" leaves every capture.
        """
        view = copy.copy(self)
        view.as_of = as_of or self.as_of
        view.selection = Selection.of(url or self.selection.url, view.as_of)
        return view

    def available(self) -> Self:
        """A view in which, as of the selected date, forbidden and barred pages count as gone."""
        view = copy.copy(self)
        view.selection = self.selection._replace(available_only=True)
        return view

    def unlinked(self) -> list[str]:
        """The URLs that still answer, but that a fresh crawl would no longer come to.

        They are those of the selected date, or else of now. The first call reads every file.
        """
        from swarm.archive.unlinked import unlinked  # Slow to import, and `get` can do without.

        selection = self.selection if self.selection.until else self.select(as_of=NOW).selection
        if selection not in self._unlinked:
            found = unlinked(self.quiet_catalog(), self.sources, self.runner, selection)
            self._unlinked[selection] = found
        return self._unlinked[selection]

    def unselected(self) -> Self:
        """A view of every capture, whatever has been selected."""
        view = copy.copy(self)
        view.as_of = None
        view.selection = Selection()
        return view

    def chosen(self) -> Iterator[Chosen]:
        """The selected captures with their originals, from the index."""
        return choose(self.quiet_catalog(), self.selection, self.runner.on_fault)

    def __iter__(self) -> Iterator[Document]:
        """Each capture, with revisits resolved where they can be.

        The order is that of the files, or that of the URLs after `select`.
        """
        if not self.selection.is_everything:
            self.catalog()
            for capture, original in self.chosen():
                body = read_record(original) if original and capture.is_revisit else None
                record = read_record(capture)
                if record.is_document:
                    yield Document(record, body, rendering=self._rendering_of(record))
            return
        for source in self.sources:
            for record in records(source.path, 0, source.size, self.runner.on_fault):
                if record.is_document:
                    yield self._resolved(record)

    def map(self, function: Callable[[Document], Value | None]) -> Iterator[Value]:
        """Runs a function over every capture, as `swarm.archive.map` does."""
        return self.map_over(function, self.sources)

    def map_over(
        self,
        function: Callable[[Document], Value | None],
        sources: list[Source],
        every_record: bool = False,
    ) -> Generator[Value, None, None]:
        """Like `map`, for some of the files. A revisit's original may be in any of them all."""
        guide = IndexGuide(self.sources, self.quiet_catalog, self.selection, self.runner.on_fault)
        return self.runner.map(function, sources, every_record=every_record, guide=guide)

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
            for listing in self.catalog().listings(url)
            if period is None or not period.distance(listing.timestamp)
        )

    def get(self, url: str, at: str | date | None = None) -> Document:
        """The latest capture of `url`, or the nearest to `at`. Raises `NotArchived`.

        A capture that was cut short gives way to a whole one, unless it is the nearer to `at`.
        """
        period = None if at is None else dates.period(at)
        candidates = self._captures_of(url)[::-1]
        if period is not None:
            nearest = min(period.distance(each.timestamp) for each in candidates)
            candidates = [each for each in candidates if period.distance(each.timestamp) == nearest]
        latest = self.read(candidates[0])
        if latest.truncated:
            for each in candidates[1:]:
                may_be_whole = each.is_revisit or (each.status == 200 and is_whole(each))
                document = self._resolved(read_record(each)) if may_be_whole else latest
                if document.succeeded and not document.truncated:
                    return document
        return latest

    def read(self, listing: CaptureListing) -> Document:
        """Reads a listed capture. A revisit gets the body of the capture that it refers to."""
        document = self._resolved(read_record(listing))
        if not document.has_body:
            raise NotArchived(missing_original(listing).what)
        return document

    def _captures_of(self, url: str) -> list[CaptureListing]:
        """The captures of exactly this URL, oldest first."""
        meant = spellings(url)
        if "#" in url:
            uris = [f"{DOM_URI}{each}#{url.strip().partition('#')[2]}" for each in meant]
            found = (each for uri in uris for each in self.catalog().history(uri).captures)
            if routes := [each for each in found if each.url in uris]:
                return routes
        by_key = {surt(each): each for each in meant}
        near = [each for one in by_key.values() for each in self.catalog().history(one).captures]
        # A key is shared by URLs that differ in case, say, and those may be other pages.
        exact = [each for each in near if each.url == url] or [
            each for each in near if normal(each.url) in meant
        ]
        if not exact:
            hint = f"did you mean {near[0].url!r}?" if near else "`swarm ls` shows what is."
            raise NotArchived(f"{url!r} is not in the archive: {hint}")
        return exact

    def _resolved(self, record: WarcRecord) -> Document:
        original = self.quiet_catalog().original_of(record) if record.kind == "revisit" else None
        body = read_record(original) if original else None
        return Document(record, body, rendering=self._rendering_of(record))

    def _rendering_of(self, record: WarcRecord) -> WarcRecord | None:
        if not record.expects_rendering:
            return None
        dom = self.quiet_catalog().rendering_of(record.url, record.timestamp)
        return read_record(dom) if dom else None


def open(paths: Paths = "crawl", **options: Unpack[Options]) -> Collection:
    """Opens crawl folders, WARC, ARC and WACZ files, or `s3://` URLs, with the options of `map`."""
    return Collection(paths, Runner(**options))


def map(
    function: Callable[[Document], Value | None], paths: Paths, **options: Unpack[Options]
) -> Iterator[Value]:
    """Yields `function(capture)` for each capture, in the order of the files, less any None.

    The function runs in other processes. A record on which it raises, crashes or hangs is
    reported and skipped. After a kill, the same call gives the saved results and then the rest.
    """
    if not callable(function):
        raise UsageError("The function comes first: map(function, paths).")
    return open(paths, **options).map(function)
