"""Finds the URLs that a recrawl still fetches, though nothing leads to them any more.

This is mark-and-sweep over the archive's own links. A URL is left out only on evidence, so the
rules all err towards keeping it.

The *roots* are the URLs that the crawl did not come to by a link which the archive shows: seeds,
what a program asked for, what a script opened, and the captures of other tools. Swarm 0.1.0 did not
say how it came to a URL, so its captures are roots until their crawl captures them again.

A link is *live* until a later answer from its page replaces it. That answer must be whole and no
passing error, and its round must have run to its end on every agent. In a round that was cut short,
the link may have moved to a page that was not fetched. The same goes for another crawl, whose scope
may be narrower, so an answer replaces only those of its own crawl.
"""

import logging
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from swarm.archive import notes
from swarm.archive.catalog import Catalog
from swarm.archive.document import Document
from swarm.archive.jobs.runner import Runner
from swarm.archive.selection import FORBIDDEN, GONE, Chosen, Selection, choose
from swarm.archive.storage.sources import Source
from swarm.archive.warc.record import (
    DOM_URI,
    LOCATION_FIELD,
    REQUESTED_FIELD,
    VARIANT_FIELD,
    ArchiveFault,
    dom_response,
    route_in,
)
from swarm.web.extract import sitemaps
from swarm.web.extract.links import Purpose, extract
from swarm.web.extract.robots import MAX_ROBOTS_BYTES, Robots
from swarm.web.urls import duplicate_key, normalise, split, without_tracking

log = logging.getLogger(__name__)

_AGENT_AND_SERIAL = re.compile(r"([^-]+)-([0-9]{5,})\.warc\.gz(?:\.open)?$")

# A node is the hash of a URL without its tracking parameters, and a spelling that of the URL with
# them. A crawl may fetch several spellings, and each answers for itself. A body is the hash of what
# a capture's links were read from, so the links of an unchanged page are stored once.
_TABLES = """
CREATE TABLE answers (
    node INT, spelling INT, timestamp TEXT, agent TEXT, serial INT, at INT, body INT, replaces INT,
    role TEXT
);
CREATE TABLE crawls (agent TEXT PRIMARY KEY, crawl TEXT);
CREATE TABLE bodies (body INT PRIMARY KEY, node INT);
CREATE TABLE links (body INT, target INT);
CREATE TABLE doms (node INT, timestamp TEXT, body INT);
CREATE TABLE referrals (node INT, referrer INT, robots INT);
CREATE TABLE roots (node INT PRIMARY KEY);
CREATE TABLE live (node INT, body INT, PRIMARY KEY (node, body)) WITHOUT ROWID;
CREATE TABLE reached (node INT PRIMARY KEY);
"""
# A DOM may outlast the source that it was made from, so it keeps only the links that scripts made.
_DROP_SOURCES_LINKS_FROM_DOMS = """
DELETE FROM links WHERE (body, target) IN (
    SELECT doms.body, target FROM doms
    CROSS JOIN answers USING (node, timestamp) CROSS JOIN links ON links.body = answers.body
)
"""
_ADD_UNEXPLAINED_ROOTS = """
INSERT OR IGNORE INTO roots SELECT DISTINCT node FROM referrals WHERE NOT EXISTS (
    SELECT 1 FROM ever_linked WHERE target = referrals.node AND source IN (referrer, robots)
)
"""
_ADD_ROOTS_WITH_NO_ROLE = """
INSERT OR IGNORE INTO roots SELECT node FROM answers AS old LEFT JOIN crawls AS own USING (agent)
WHERE role = '' AND NOT EXISTS (
    SELECT 1 FROM answers AS new CROSS JOIN crawls USING (agent)
    WHERE new.node = old.node AND new.role != '' AND crawls.crawl = own.crawl
)
"""
_MARK = """
WITH RECURSIVE marked (node) AS (
    SELECT node FROM roots
    UNION
    SELECT target FROM marked CROSS JOIN live USING (node) CROSS JOIN links USING (body)
)
INSERT INTO reached SELECT node FROM marked
"""
_LACKS_A_BODY = """
SELECT 1 FROM reached CROSS JOIN live USING (node) WHERE body NOT IN (SELECT body FROM bodies)
"""


class _Answer(NamedTuple):
    """What one record says of its URL's links."""

    node: int
    spelling: int
    body: int
    targets: list[int] | None  # None for a revisit, whose links are those of its body.
    replaces: bool  # Whether it stands in for the earlier answers, and does not just add to them.
    shown_by: int  # The node of the page whose links these are. A DOM is a node apart from it.
    referrer: str = ""
    is_root: bool = False
    role: str | None = None  # Empty for a capture that does not say, and None for no capture.


class _Entry(NamedTuple):
    """A record's place and date, with what it says."""

    file: str
    offset: int
    timestamp: str
    says: _Answer | notes.RoundEnd | notes.Named


def unlinked(
    catalog: Catalog, sources: list[Source], runner: Runner, selection: Selection
) -> list[str]:
    """The selected pages that have a version, and that no live link leads to from a root."""
    assert selection.until
    if not _may_hold_recrawl(catalog, sources):
        return []
    faults: list[ArchiveFault] = []
    entries = replace(runner, on_fault=faults.append).map(_entry, sources, every_record=True)
    with closing(sqlite3.connect("")) as database:  # On disk once it outgrows its cache.
        graph = _Graph(database)
        graph.read(each for each in entries if each.timestamp <= selection.until)
        if not graph.finished_at:
            return []
        graph.mark()
        if faults or graph.lacks_a_body():
            log.warning("Some pages cannot be read for their links, so none counts as unlinked.")
            return []
        chosen = choose(catalog, selection._replace(available_only=True), lambda fault: None)
        uris = (each.capture.url for each in chosen if _is_content(each))
        return [route_in(uri) or uri for uri in uris if graph.is_swept(uri)]


def _is_content(chosen: Chosen) -> bool:
    """Whether it is a success by itself, and no redirect or part of a rendering."""
    capture, original = chosen
    is_on_web = bool(route_in(capture.url) or normalise(capture.url))
    return is_on_web and original is not None and (original.status or 200) < 300


def _may_hold_recrawl(catalog: Catalog, sources: list[Source]) -> bool:
    """A quick test, which spares most first crawls and other tools' files a reading in full."""
    urls = ([each.url for each in history.captures] for history in catalog.histories(None))
    has_repeat = any(len(set(each)) < len(each) for each in urls)
    return has_repeat and any(_AGENT_AND_SERIAL.search(source.path.name) for source in sources)


class _Graph:
    """The links of every version of every page, in a temporary database."""

    def __init__(self, database: sqlite3.Connection) -> None:
        # By agent, the serial number and the offset at which its last finished round ends.
        self.finished_at: dict[str, tuple[int, int]] = {}
        self._database = database
        database.executescript(_TABLES)

    def read(self, entries: Iterable[_Entry]) -> None:
        ends: dict[str, dict[str, tuple[notes.RoundEnd, tuple[int, int]]]] = {}
        for entry in entries:
            name = _AGENT_AND_SERIAL.search(entry.file)
            agent, serial = (name[1], int(name[2])) if name else ("", 0)
            match entry.says:
                case notes.RoundEnd() as end:
                    ends.setdefault(end.round, {})[agent] = end, (serial, entry.offset)
                    members = ((each, end.crawl) for each in end.agents + end.former_agents)
                    self._database.executemany("REPLACE INTO crawls VALUES (?, ?)", members)
                case notes.Named(url):
                    self._add_root(_node(url))
                case _Answer() as answer:
                    self._add(entry, agent, serial, answer)
        for by_agent in ends.values():
            if all(by_agent.keys() >= set(end.agents) for end, _ in by_agent.values()):
                for agent, (_, place) in by_agent.items():
                    self.finished_at[agent] = max(place, self.finished_at.get(agent, place))

    def mark(self) -> None:
        """Works out which links are live, and follows them from the roots."""
        database = self._database
        database.execute("CREATE INDEX links_by_body ON links (body, target)")
        database.execute("CREATE INDEX answers_by_node ON answers (node, timestamp)")
        database.execute(_DROP_SOURCES_LINKS_FROM_DOMS)
        database.execute(
            "CREATE TABLE ever_linked AS "
            "SELECT DISTINCT target, node AS source FROM links JOIN bodies USING (body)"
        )
        database.execute("CREATE INDEX ever_linked_by_target ON ever_linked (target, source)")
        database.execute(_ADD_UNEXPLAINED_ROOTS)
        database.execute(_ADD_ROOTS_WITH_NO_ROLE)
        database.executemany("INSERT OR IGNORE INTO live VALUES (?, ?)", self._live_bodies())
        database.execute(_MARK)

    def lacks_a_body(self) -> bool:
        """Whether a page that is reached repeats a capture that is not here."""
        return self._has_row(_LACKS_A_BODY)

    def is_swept(self, uri: str) -> bool:
        return not self._has_row("SELECT 1 FROM reached WHERE node = ?", _node(uri))

    def _add(self, entry: _Entry, agent: str, serial: int, answer: _Answer) -> None:
        database = self._database
        when = entry.timestamp, agent, serial, entry.offset
        row = answer.node, answer.spelling, *when, answer.body, answer.replaces, answer.role
        database.execute("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        if answer.targets is not None:
            self._add_links(answer.body, answer.shown_by, answer.targets)
        if answer.is_root:
            self._add_root(answer.node)
        elif answer.referrer:
            # A sitemap that robots.txt names has a page of that site as its referrer.
            robots = _node(f"{split(answer.referrer)[0]}/robots.txt")
            referral = answer.node, _node(answer.referrer), robots
            database.execute("INSERT INTO referrals VALUES (?, ?, ?)", referral)
        elif answer.node != answer.shown_by:  # A DOM is reached whenever its page is.
            dom = answer.shown_by, entry.timestamp, answer.body
            database.execute("INSERT INTO doms VALUES (?, ?, ?)", dom)
            database.execute(
                "INSERT OR IGNORE INTO live VALUES (?, ?)", (answer.shown_by, answer.node)
            )
            self._add_links(answer.node, answer.shown_by, [answer.node])

    def _add_links(self, body: int, node: int, targets: list[int]) -> None:
        database = self._database
        if database.execute("INSERT OR IGNORE INTO bodies VALUES (?, ?)", (body, node)).rowcount:
            database.executemany("INSERT INTO links VALUES (?, ?)", ((body, x) for x in targets))

    def _add_root(self, node: int) -> None:
        self._database.execute("INSERT OR IGNORE INTO roots VALUES (?)", (node,))

    def _live_bodies(self) -> Iterator[tuple[int, int]]:
        """Each crawl's bodies for each spelling, back to the first that replaces the earlier."""
        rows = self._database.execute(
            "SELECT spelling, crawl, node, body, replaces, agent, serial, at "
            "FROM answers LEFT JOIN crawls USING (agent) "
            "ORDER BY spelling, crawl, timestamp DESC, agent, serial DESC, at DESC"
        )
        for _, answers in groupby(rows, lambda row: row[:2]):
            for _, _, node, body, replaces, agent, serial, offset in answers:
                yield node, body
                is_in_finished_round = (serial, offset) < self.finished_at.get(agent, (0, 0))
                if replaces and is_in_finished_round:
                    break

    def _has_row(self, query: str, *values: int) -> bool:
        return self._database.execute(query, values).fetchone() is not None


def _entry(document: Document) -> _Entry | None:
    """Runs in a worker, on every record."""
    record = document.record
    says: _Answer | notes.Note | None
    if record.url.startswith(DOM_URI):
        says = _rendering(document)
    elif record.is_document and normalise(record.url):
        says = _capture(document)
    else:
        says = notes.read(record)
    if isinstance(says, notes.Barred):
        node = _node(says.url)
        says = _Answer(node, _spelling(says.url), node, [], replaces=True, shown_by=node)
    return says and _Entry(record.path.name, record.offset, record.timestamp, says)


def _capture(document: Document) -> _Answer:
    record = document.record
    node = _node(record.url)
    status = document.status
    is_revisit = record.kind == "revisit"
    is_success = is_revisit or 200 <= status < 300
    is_variant = VARIANT_FIELD.lower() in record.headers
    is_requested = REQUESTED_FIELD.lower() in record.headers
    is_final = is_success or status in GONE + FORBIDDEN or (300 <= status < 400 and status != 304)
    # An error's links depend on its head. Those of a success are shared by its revisits.
    content = record.headers.get("warc-payload-digest" if is_success else "warc-record-id")
    referrer = normalise(document.referrer or "") or ""
    # The crawl looks for this sitemap whether or not anything names it.
    is_guessed = record.url.split("/", 3)[-1] == "sitemap.xml"
    is_seed = bool(document.role) and not referrer
    targets = None if is_revisit else [_node(url) for url in _targets(document)]
    # A redirect that only sets a cookie or a session id says nothing of the page.
    is_detour = not is_success and targets == [node]
    return _Answer(
        node,
        _spelling(record.url),
        body=_hash(f"{node} {content}"),
        targets=targets,
        replaces=is_final and not (document.truncated or is_variant or is_detour),
        shown_by=node,
        referrer=referrer,
        is_root=is_requested or is_guessed or is_seed or document.role == "robots",
        role=document.role or "",
    )


def _targets(document: Document) -> Iterator[str]:
    """All that any crawl might follow from a capture, whatever its options."""
    response = document.as_response
    is_seeds_404 = document.role == "seed" and response.status == 404  # It may be the home page.
    purpose = Purpose(True, True, document.referrer or "")
    yield from extract(response, purpose=purpose, error_page=is_seeds_404)
    if not 200 <= response.status < 300:
        return
    if document.role == "robots" or response.url.split("/", 3)[-1] == "robots.txt":
        yield from Robots.parse(response.content(MAX_ROBOTS_BYTES + 1), "", response.url).sitemaps
    elif sitemaps.is_sitemap(response):
        yield from (entry.url for batch in sitemaps.Listing(response) for entry in batch)


def _rendering(document: Document) -> _Answer | None:
    """A DOM's links last until the next DOM, since a page is not rendered at every visit."""
    record = document.record
    page = normalise(record.url.removeprefix(DOM_URI))
    if page is None:
        return None
    location = normalise(record.headers.get(LOCATION_FIELD.lower(), "")) or page
    links = extract(dom_response(location, record.body), purpose=Purpose(True, True, page))
    node = _node(record.url)
    body = _hash(f"{node} {record.headers.get('warc-record-id')}")
    targets = [_node(url) for url in links]
    return _Answer(node, node, body, targets, replaces=True, shown_by=_node(page))


def _node(uri: str) -> int:
    url = None if uri.startswith(DOM_URI) else normalise(uri)
    return _hash(duplicate_key(without_tracking(url)) if url else uri)


def _spelling(url: str) -> int:
    return _hash(duplicate_key(normalise(url) or url))


def _hash(text: str) -> int:
    """63 bits, which SQLite holds as an integer."""
    return xxh3_64_intdigest(text.encode(errors="surrogatepass")) >> 1
