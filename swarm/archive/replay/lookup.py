"""Answers a page's requests from an archive as a replay tool would, or says why it cannot.

A request is looked up by its index key, which for a POST includes its body. Of several captures,
the one nearest in time to the page is taken, unless it is an error or a part and another is not.
"""

import time
from collections.abc import Iterable, Iterator
from enum import StrEnum
from heapq import nsmallest
from itertools import islice
from typing import NamedTuple
from urllib.parse import urljoin

from swarm.archive.catalog import CaptureListing, normal
from swarm.archive.collection import Collection, NotArchived
from swarm.archive.document import Document, TooLarge
from swarm.archive.replay.busters import without_busters
from swarm.archive.warc import dates
from swarm.archive.warc.methods import request_query
from swarm.archive.warc.reader import warcinfo_of
from swarm.archive.warc.record import RecordPlace
from swarm.archive.warc.surt import surt
from swarm.browser.requests import MAX_RESOURCE_BYTES, PageRequest, Resource
from swarm.lru import LruCache
from swarm.web.extract.robots import ALLOW_ALL, Robots, product_token
from swarm.web.urls import normalise

# So many captures of one path are compared with a request that has a cache buster.
MAX_VARIANTS = 10_000
# Of the captures of one request, only the nearest in time are read in search of a good one.
_MAX_TRIED = 10
# RFC 9309 has a crawler follow this many.
_MAX_ROBOTS_REDIRECTS = 5
_ROBOTS_CACHE_BYTES = 64 * 2**20


class Cause(StrEnum):
    """Why a request does not get exactly what it asks for."""

    CACHE_BUSTER = "cache buster"
    NOT_ON_SITE = "not on the site"
    BARRED = "barred by robots.txt"
    CUT_SHORT = "cut short"
    SERVER_ERROR = "server error"
    NO_ORIGINAL = "revisit without its original"
    NOT_ARCHIVED = "not archived"

    @property
    def is_missing(self) -> bool:
        """Whether the archive is at fault: a better crawl could have had it."""
        return self not in (Cause.CACHE_BUSTER, Cause.NOT_ON_SITE, Cause.BARRED)


class Answer(NamedTuple):
    """What the archive has for a request. With no `cause`, it has just what was asked for."""

    document: Document | None
    cause: Cause | None

    def resource(self) -> Resource | None:
        """The answer for the browser. A body that is too large for it, such as a film, has none."""
        if self.document is None:
            return None
        body = bytearray()
        try:
            for piece in self.document.chunks():
                body += piece
                if len(body) > MAX_RESOURCE_BYTES:
                    return None
        except TooLarge:
            return None
        record = self.document.original
        fields = record.response.parsed.fields
        headers = [(name, value) for name, values in fields.items() for value in values]
        # A resource record has no HTTP head, and a page asks for the whole and not for a range.
        status = 200 if self.document.status in (0, 206) else self.document.status
        return Resource(status, headers or [("Content-Type", record.media_type)], bytes(body))


class Lookup:
    """An archive, as the source of all that pages ask for."""

    def __init__(self, archive: Collection) -> None:
        self._archive = archive
        self._catalog = archive.catalog()
        self._robots: LruCache[RecordPlace, Robots] = LruCache(
            max_weight=_ROBOTS_CACHE_BYTES, weigh=lambda robots: robots.size
        )

    def answer(self, request: PageRequest, page: CaptureListing) -> Answer:
        """Looks up something that this archived page asks for."""
        key = _key_of(request)
        if answer := self._best(self._captures(key), request.url, page):
            return answer
        if answer := self._best(self._variants(key), request.url, page):
            return answer._replace(cause=answer.cause or Cause.CACHE_BUSTER)
        is_allowed = self._robots_for(request.url, page).allows(normal(request.url))
        return Answer(None, Cause.NOT_ARCHIVED if is_allowed else Cause.BARRED)

    def _captures(self, key: str) -> Iterator[CaptureListing]:
        return (capture for _, capture in self._catalog.keyed(f"{key} "))

    def _variants(self, key: str) -> Iterator[CaptureListing]:
        """The captures whose keys differ from this one only by cache busters."""
        wanted = without_busters(key, time.time())
        if wanted == key:
            return
        yield from self._captures(wanted)
        for other, capture in islice(self._catalog.keyed(key.split("?")[0] + "?"), MAX_VARIANTS):
            moment = dates.moment(capture.timestamp)
            if moment and without_busters(other, moment.timestamp()) == wanted:
                yield capture

    def _best(
        self, captures: Iterable[CaptureListing], url: str, page: CaptureListing
    ) -> Answer | None:
        url = normal(url)
        when = dates.moment(page.timestamp)

        def distance(capture: CaptureListing) -> tuple[bool, float]:
            distance = dates.Period(when, when).distance(capture.timestamp) if when else 0
            return normal(capture.url) != url, distance

        nearest = None
        for capture in nsmallest(_MAX_TRIED, captures, key=distance):
            answer = self._read(capture)
            # `/docs` and `/docs/` share a key, and the redirect of one is no answer for the other.
            if normal(capture.url) != url and _target_of(answer.document) == url:
                continue
            # After any other error, a second try or one with the page's headers may have done well.
            if not answer.cause or (answer.document and answer.document.status in (404, 410)):
                return answer
            nearest = nearest or answer
        return nearest

    def _read(self, capture: CaptureListing) -> Answer:
        try:
            document = self._archive.read(capture)
        except NotArchived:
            return Answer(None, Cause.NO_ORIGINAL)
        if document.status == 304:
            return Answer(None, Cause.NO_ORIGINAL)
        if document.status in (408, 429) or document.status >= 500:
            return Answer(document, Cause.SERVER_ERROR)
        if document.status >= 400:
            return Answer(document, Cause.NOT_ON_SITE)
        return Answer(document, Cause.CUT_SHORT if document.truncated else None)

    def _robots_for(self, url: str, page: CaptureListing) -> Robots:
        """The rules that the crawl obeyed at this URL's origin, as far as the archive shows."""
        location = urljoin(url, "/robots.txt")
        for _ in range(_MAX_ROBOTS_REDIRECTS + 1):
            # Each origin has rules of its own, though http, https and `www.` share a key.
            captures = [c for c in self._captures(surt(location)) if normal(c.url) == location]
            answer = self._best(captures, location, page)
            if answer is None or answer.document is None or answer.cause:
                break
            if not (target := _target_of(answer.document)):
                return self._parsed(answer.document)
            location = target
        return ALLOW_ALL

    def _parsed(self, robots_file: Document) -> Robots:
        record = robots_file.record
        place = RecordPlace(record.path, record.offset, record.skip)
        if (robots := self._robots.get(place)) is None:
            info = warcinfo_of(record.path)
            resource = Answer(robots_file, None).resource()
            robots = ALLOW_ALL
            if resource and info.get("robots") not in ("ignore", "off"):
                token = product_token(info.get("http-header-user-agent", ""))
                robots = Robots.parse(resource.body, token, robots_file.url)
            self._robots[place] = robots
        return robots


def _key_of(request: PageRequest) -> str:
    content_type = request.headers.get("content-type", "")
    head = f"{request.method} / HTTP/1.1\r\nContent-Type: {content_type}\r\n\r\n"
    query = request_query(head.encode(errors="replace"), request.body)
    return surt(query.added_to(request.url) if query else request.url)


def _target_of(document: Document | None) -> str | None:
    """Where a redirect leads."""
    if document is None or not 300 <= document.status < 400:
        return None
    return normalise(document.headers.get("location", ""), document.url)
