"""Chooses captures by URL and date, and tells a job's workers what was chosen.

A URL's *version* at a date is what a visitor would have found there then, as far as the archive
knows. The captures up to that date are gone through from the latest back:

    404 or 410       the page was gone, so there is no version
    another error    it says nothing of the page, and is passed over
    a cut body       it is the version only if no whole one comes before it
    anything else    it is the version, be it a redirect

A corpus has only what a crawl could still have fetched then. So for it, a page also has no version
if it was forbidden, or if a later robots.txt barred it.
"""

import pickle
import sqlite3
from collections.abc import Callable, Iterator
from datetime import UTC, date
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from swarm.archive.catalog import CaptureListing, Catalog, History, is_whole, matches
from swarm.archive.jobs.tasks import Notes
from swarm.archive.storage.sources import Source
from swarm.archive.warc import dates
from swarm.archive.warc.record import DOM_URI, ArchiveFault, RecordPlace

NOW = "now"
ALL = "all"
# No timestamp sorts after this.
_END_OF_TIME = "9" * 17
GONE = (404, 410)
FORBIDDEN = (401, 403, 451)

OnFault = Callable[[ArchiveFault], object]


class Selection(NamedTuple):
    """The part of an archive that is wanted. By default that is all of it."""

    url: str | None = None  # A pattern, as for `Collection.captures`.
    until: str | None = None  # With a timestamp, only each URL's version at that time.
    available_only: bool = False  # Whether forbidden and barred pages count as gone.

    @classmethod
    def of(cls, url: str | None, as_of: str | date | None) -> "Selection":
        if as_of in (None, ALL):
            return cls(url)
        if as_of == NOW:
            return cls(url, _END_OF_TIME)
        assert as_of is not None
        last = dates.period(as_of).last.astimezone(UTC)
        return cls(url, f"{last.year:04d}{last:%m%d%H%M%S}")

    @property
    def is_everything(self) -> bool:
        return self.url is None and self.until is None


class Chosen(NamedTuple):
    """A selected capture, with the one that has its body. None means that that one is not here."""

    capture: CaptureListing
    original: CaptureListing | None


def choose(catalog: Catalog, selection: Selection, on_fault: OnFault) -> Iterator[Chosen]:
    """Yields the selected captures in the order of their keys."""
    from swarm.archive.barred import RobotsHistory  # Slow to import, and `get` can do without.

    robots = RobotsHistory(catalog, selection.until or _END_OF_TIME)
    gone = GONE + FORBIDDEN if selection.available_only else GONE
    histories = catalog.histories(selection.url)
    if not matches(selection.url, DOM_URI):  # Routes are indexed apart from their sites.
        histories = chain(histories, catalog.routes(selection.url))
    for history in histories:
        if selection.until is None:
            yield from (Chosen(each, catalog.original(each, history)) for each in history.captures)
            continue
        for url in dict.fromkeys(each.url for each in history.captures):
            found = version(catalog, history, url, selection.until, on_fault, gone)
            if found and not (selection.available_only and robots.has_since_barred(found.capture)):
                yield found


def version(
    catalog: Catalog,
    history: History,
    url: str,
    until: str,
    on_fault: OnFault,
    gone: tuple[int, ...] = GONE,
) -> Chosen | None:
    """The version of `url` at the timestamp `until`, by the rules above."""
    captures = [
        each for each in history.captures if each.url == url and each.timestamp[:14] <= until
    ]
    cut = None
    for capture in reversed(captures):
        original = catalog.original(capture, history)
        if original is None:
            on_fault(missing_original(capture))
            continue
        status = original.status or 200
        if status in gone:
            break
        if status == 304 or not 200 <= status < 400:
            continue
        if status >= 300:
            return cut or Chosen(capture, original)
        if (capture is captures[0] and cut is None) or is_whole(original):
            return Chosen(capture, original)
        cut = cut or Chosen(capture, original)
    return cut


def missing_original(revisit: CaptureListing) -> ArchiveFault:
    what = (
        f"The capture of {revisit.url!r} at {revisit.timestamp} repeats an earlier one that "
        "is not here: name the earlier crawl's files too."
    )
    return ArchiveFault(revisit.file, revisit.offset, what)


class IndexGuide:
    """The `Guide` of a job: it has a table of the selected captures, or else of the revisits.

    The table is made when it is first needed, so a job over files with no revisit needs no index.
    The same goes for the table of the captures that have been rendered.
    """

    def __init__(
        self,
        sources: list[Source],
        catalog: Callable[[], Catalog],
        selection: Selection,
        on_fault: OnFault,
    ) -> None:
        self.selects = not selection.is_everything
        self.identity: object = (selection, [source.version for source in sources])
        self._catalog = catalog
        self._selection = selection
        self._on_fault = on_fault

    def notes(self, source: Source, start: int, end: int) -> Notes:
        def places(table: str) -> dict[tuple[int, int], RecordPlace | None]:
            query = f"SELECT at, skip, place FROM {table} WHERE file = ? AND at >= ? AND at < ?"
            rows = self._table.execute(query, (ascii(source.path), start, end))
            return {(offset, skip): pickle.loads(place) for offset, skip, place in rows}

        return Notes(places("chosen"), self.selects, places("rendered"))

    @cached_property
    def _table(self) -> sqlite3.Connection:
        # SQLite moves the table to disk once it outgrows its cache.
        table = sqlite3.connect("", check_same_thread=False)
        rendered = (
            (ascii(capture.file), capture.offset, capture.skip, pickle.dumps(dom.place))
            for capture, dom in self._catalog().rendered()
        )
        for name, rows in (("chosen", self._rows()), ("rendered", rendered)):
            table.execute(f"CREATE TABLE {name} (file TEXT, at INTEGER, skip INTEGER, place BLOB)")
            table.executemany(f"INSERT INTO {name} VALUES (?, ?, ?, ?)", rows)
            table.execute(f"CREATE INDEX {name}_by_place ON {name} (file, at)")
        return table

    def _rows(self) -> Iterator[tuple[str, int, int, bytes]]:
        for capture, original in choose(self._catalog(), self._selection, self._on_fault):
            if capture.is_revisit or self.selects:
                place = original.place if original and capture.is_revisit else None
                yield ascii(capture.file), capture.offset, capture.skip, pickle.dumps(place)
