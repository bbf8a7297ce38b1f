"""Adds what a rendering has found to the crawl, and tells how much of that the plain page lacked.

A *rendering* is one load of a page in the browser, and the *plain* page is the response as it was
fetched. A *route* is a view of a page that differs only after `#/` or `#!`.

A rendering has *paid* if it found something new. A script that puts the same menu or the same
cookie notice on every page has paid once.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from swarm.agent.frontier.discovery import Discovery
from swarm.agent.frontier.domain_budget import DomainBudget
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import NEAR_DUPLICATE, NO_LINKS, Record
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.extract import Reader
from swarm.archive.warc.record import dom_response
from swarm.browser.page_load import Rendering
from swarm.lru import LruCache
from swarm.web.extract.links import Kind, Links
from swarm.web.extract.references import GUESSES
from swarm.web.extract.scripted import route_as_path, routes_in
from swarm.web.extract.text import plain_text_of
from swarm.web.http.request import Request
from swarm.web.http.response import Response
from swarm.web.urls import normalise, route_at, split

# URLs and texts that renderings have found lately. One that is forgotten counts as new once more.
MAX_REMEMBERED = 100_000

_WORD = re.compile(r"\w+")


class Found(NamedTuple):
    """What one rendering has added."""

    links: int  # To pages and routes in scope that were not known.
    requisites: int
    has_text: bool  # It shows words that the plain page does not.
    text_digest: int  # Of all its words. It is never 0.

    @property
    def has_paid(self) -> bool:
        return bool(self.links or self.requisites or self.has_text)


class Findings:
    """The reader of renderings, which queues their links and remembers what they found lately."""

    def __init__(
        self,
        placement: Placement,
        crawldb: CrawlDb,
        discovery: Discovery,
        domain_budget: DomainBudget,
        reader: Reader,
        recorder: Recorder,
    ) -> None:
        self._placement = placement
        self._crawldb = crawldb
        self._discovery = discovery
        self._domain_budget = domain_budget
        self._reader = reader
        self._recorder = recorder
        self._remembered = LruCache[int, None](MAX_REMEMBERED)

    async def add(
        self,
        key: bytes,
        page: Record,
        plain: Response,
        plain_links: Links,
        rendering: Rendering,
        loaded: Iterable[str],
    ) -> Found:
        """Queues the links of a rendering of `page`, and returns what was new in it.

        `loaded` has the URLs that the page loaded, and that the crawl had not known.
        """
        parse = self._recorder.parse
        base = normalise(rendering.page.url) or page.url
        dom = dom_response(base, rendering.page.html.encode())
        before = await parse(plain, lambda: _words(plain))
        after = await parse(dom, lambda: _words(dom))
        added = sorted(set(after).difference(before))
        # A page that is mostly made by its scripts needs them, even if others show the same.
        has_text = bool(added) and (
            self._note((split(page.url)[1], *added)) or len(after) > 2 * len(before)
        )
        # A tracking pixel has a new query each time, so requisites are compared without theirs.
        requisites = sum(
            self._note(url.partition("?")[0]) for url in loaded if url not in plain_links
        )
        links = 0
        if not page.flags & NO_LINKS:
            links = await self._add_links(key, page, plain_links, rendering, dom, has_text)
        # The low bit is set because 0, in a record, means that there is no earlier rendering.
        digest = xxh3_64_intdigest(" ".join(after).encode()) >> 16 | 1
        return Found(links, requisites, has_text, digest)

    async def _add_links(
        self,
        key: bytes,
        page: Record,
        plain_links: Links,
        rendering: Rendering,
        dom: Response,
        has_text: bool,
    ) -> int:
        """Queues the links of the DOM and its frames. Returns how many pages and routes are new."""
        links = await self._reader.extract(page, dom)
        routes = await self._recorder.parse(dom, lambda: routes_in(rendering.page.html, dom.url))
        flags = 0
        if route := Request.unpacked(page.url, page.request).route:
            flags = await self._find_traps_in_route(key, page, route, rendering, links, routes)
        elif has_text:  # The trap rules have already seen a page whose text is all in its source.
            flags = await self._reader.find_traps(key, page, dom, links)
        for frame in rendering.frames:
            if url := normalise(frame.url):
                shown = await self._reader.extract(page, dom_response(url, frame.html.encode()))
                links.update({each: kind for each, kind in shown.items() if each not in links})
        for target in rendering.navigations:
            if url := normalise(target):
                links.setdefault(url, Kind.PAGE)
                routes += filter(None, [route_at(target, url)])
        # The plain page's links are queued already. One stays only if the DOM shows a new use.
        for url, kind in plain_links.items():
            if links.get(url) is kind or links.get(url) in GUESSES:
                del links[url]
        links.nofollow |= plain_links.nofollow

        pages = [Request(url) for url, kind in links.items() if kind is Kind.PAGE]
        pages += [Request(url, route=route) for url, route in routes]
        new = sum(self._note_page(page, each) for each in pages)
        await self._reader.add_links(page, links, flags)
        self._discovery.add_routes(page, routes, flags, links.nofollow)
        return new

    async def _find_traps_in_route(
        self,
        key: bytes,
        page: Record,
        route: str,
        rendering: Rendering,
        links: Links,
        routes: Iterable[tuple[str, str]],
    ) -> int:
        """Applies the trap rules to a route as if it were a path. No fetch has done so for it."""
        shown = dom_response(route_as_path(page.url, route), rendering.page.html.encode())
        onward = Links()
        onward.update({route_as_path(*each): Kind.PAGE for each in routes} | links)
        flags = await self._reader.find_traps(key, page, shown, onward)
        if flags & NEAR_DUPLICATE:
            self._domain_budget.count_near_duplicate(key)
        return flags

    def _note_page(self, parent: Record, request: Request) -> bool:
        """Remembers a linked page. Returns True if it is in scope, and new to the crawl."""
        if self._discovery.scope.admit(request.url, parent.scope_extension) is None:
            return False
        key = self._placement.key(request.url, request.packed())
        return not self._crawldb.knows(key) and self._note(key)

    def _note(self, finding: object) -> bool:
        """Remembers a finding. Returns True if no rendering has had it lately."""
        is_new = hash(finding) not in self._remembered
        self._remembered[hash(finding)] = None
        return is_new


def _words(response: Response) -> list[str]:
    return _WORD.findall(plain_text_of(response))
