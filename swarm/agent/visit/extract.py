"""Reads a response for its links and adds them to the crawl, without holding up the event loop.

What a response is decides how it is read, more than why it was fetched: a URL is fetched once, and
both a link and robots.txt may name it. Links may be committed ahead of their page's done record,
and never behind it.
"""

from collections.abc import Callable
from functools import partial
from itertools import islice

from swarm.agent.frontier.discovery import Discovery
from swarm.agent.frontier.traps import TrapDefence
from swarm.agent.frontier.traps.calendars import without_dates
from swarm.agent.model.records import (
    EMBEDDED_ENDLESSLY,
    GUESSED,
    LINKED_FILE,
    NEAR_DUPLICATE,
    NO_LINKS,
    NOFOLLOW,
    PAGE,
    REQUISITE,
    SEED,
    SITEMAP,
    SOFT_404,
    Record,
)
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SharedState
from swarm.agent.timers import Timers
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.visit import Reading
from swarm.web.extract import sitemaps
from swarm.web.extract.headers import says_nofollow
from swarm.web.extract.links import Kind, Links, Purpose, extract, is_parsed
from swarm.web.extract.robots import product_token
from swarm.web.extract.scripted import outline_of
from swarm.web.extract.text import MAX_PARSED_BYTES, is_html
from swarm.web.extract.traps import (
    dateless_fingerprint,
    feeds_itself,
    fingerprint,
    placeless_fingerprint,
)
from swarm.web.http.response import Response

# Links that are added between two pauses: about 10 ms of work.
LINKS_AT_ONCE = 1000
# Nothing is guessed this many embeddings away from a page. An application's chunks, which import
# one another, go about five deep.
MAX_GUESS_HOPS = 8


class Reader:
    """The link extractor, for a fresh response or for one that is read again from the archive."""

    def __init__(
        self,
        *,
        shared: SharedState,
        commits: GroupCommit,
        discovery: Discovery,
        traps: TrapDefence,
        recorder: Recorder,
        timers: Timers,
        can_render: Callable[[], bool],
    ) -> None:
        self._token = product_token(shared.settings.user_agent)
        self._shared = shared
        self._commits = commits
        self._discovery = discovery
        self._traps = traps
        self._recorder = recorder
        self._timers = timers
        self._can_render = can_render

    async def read(self, record: Record, response: Response, key: bytes | None = None) -> Reading:
        """Adds the response's links. Give the record's `key` on a first reading, to find traps."""
        if record.flags & NO_LINKS and not 300 <= response.status < 400:
            return Reading(is_page=200 <= response.status < 300)
        if record.role == SEED and response.status == 404 and is_html(response):
            # Some sites serve their real home page so, and a true error page has the site's menu.
            job = partial(extract, response, self._token, error_page=True)
            await self.add_links(record, await self._recorder.parse(response, job))
            return Reading()
        if not 200 <= response.status < 300:
            links = extract(response)  # Its only link is its redirect's target, if it has one.
            target = next(iter(links), "")
            if target:
                self._discovery.add_redirect(record, target, response.status)
            return Reading(redirect_target=target)
        if self._may_be_sitemap(record, response) and sitemaps.is_sitemap(response):
            limit_reached = await self._read_sitemap(record, response)
            is_feed = sitemaps.is_feed(response)
            if is_feed or record.role != SITEMAP:
                links = await self.extract(record, response)
                await self.add_links(record, links)
                limit_reached = limit_reached or links.cut
            # A feed that the user names is content, and a sitemap only a way to it.
            is_page = record.role == PAGE or (record.role == SEED and is_feed)
            return Reading(is_page, limit_reached=limit_reached)
        if record.role == SITEMAP and not self._is_sitemap_for_people(record, response):
            return Reading()
        is_page = record.role != REQUISITE
        if not is_page and record.flags & GUESSED and is_html(response):
            return Reading()  # Many sites answer every unknown path with a page.
        links = await self.extract(record, response)
        trap_flags = await self.find_traps(key, record, response, links) if key else 0
        is_near_duplicate = bool(trap_flags & NEAR_DUPLICATE)
        # Such a page has an allowance of its own, and does not count against the domain's.
        if key and is_page and await self._is_empty_calendar_page(record, response, links):
            trap_flags |= NEAR_DUPLICATE
        if record.role == SEED and links.moves_to not in ("", record.url):
            links[links.moves_to] = Kind.REDIRECT  # It takes the scope along, as a redirect does.
        await self.add_links(record, links, trap_flags)
        if links.routes and is_page and not record.flags & LINKED_FILE and self._can_render():
            await self._add_routes(record, response, links, trap_flags)
        return Reading(
            is_page, is_near_duplicate, limit_reached=links.cut, rendition=links.rendition
        )

    async def extract(self, record: Record, response: Response) -> Links:
        # A plain link has no hops. What a guess leads to, such as an API's next page, is used too.
        is_used = record.role != PAGE or record.hops > 0 or bool(record.flags & GUESSED)
        purpose = Purpose(record.hops < MAX_GUESS_HOPS, is_used, record.source)
        if not is_parsed(response, purpose):  # Only its headers can have links, however large.
            return extract(response, self._token)
        return await self._recorder.parse(response, lambda: extract(response, self._token, purpose))

    async def find_traps(self, key: bytes, record: Record, response: Response, links: Links) -> int:
        """The flags for the response's links, by which the trap rules know where they are from."""
        traps = self._traps
        parse = self._recorder.parse
        flags = 0
        if record.role == REQUISITE:
            embedded = [url for url, kind in links.items() if kind is not Kind.PAGE]
            if embedded and traps.add_nested(record, is_html(response), embedded):
                flags |= EMBEDDED_ENDLESSLY
        elif traps.wants_fingerprint(key, record) and is_html(response):
            found = await parse(response, lambda: fingerprint(response, links))
            if traps.add_fingerprint(key, found):
                flags |= NEAR_DUPLICATE
        traps.credit_new_items(key, record.url, (u for u in links if links[u] is Kind.PAGE))
        if feeds_itself(record.url, links) and is_html(response):
            placeless = await parse(response, lambda: placeless_fingerprint(response, links))
            if traps.add_self_feeding(key, record.url, placeless):
                flags |= SOFT_404
        return flags

    async def _add_routes(self, page: Record, response: Response, links: Links, flags: int) -> None:
        """Adds the routes that a page's source links to. With no scripts it has none of its own."""
        parse = self._recorder.parse
        outline = await parse(response, lambda: outline_of(response.content(MAX_PARSED_BYTES)))
        routes = [(url, route) for url, route in links.routes if outline or url != page.url]
        self._discovery.add_routes(page, routes, flags, links.nofollow)

    async def _is_empty_calendar_page(
        self, record: Record, response: Response, links: Links
    ) -> bool:
        if not (self._traps.is_calendar_page(record) and is_html(response)):
            return False
        found = await self._recorder.parse(
            response, lambda: dateless_fingerprint(response, without_dates(links))
        )
        return self._traps.calendars.add_page(record.url, record.source, found)

    def _may_be_sitemap(self, record: Record, response: Response) -> bool:
        """Whether we would follow the response's entries, should it turn out to be a sitemap."""
        if record.role != PAGE:
            return record.role != REQUISITE
        if is_html(response) or not self._discovery.seeks_sitemaps(record):
            return False
        if not self._shared.settings.obeys_nofollow:
            return True
        directives = response.header_list("x-robots-tag")
        return not any(says_nofollow(each, self._token) for each in directives)

    def _is_sitemap_for_people(self, record: Record, response: Response) -> bool:
        """Whether what a site named as its sitemap is an HTML page, to be read like any other."""
        if record.flags & GUESSED or not is_html(response):
            return False
        return self._discovery.scope.admit(record.url, record.scope_extension) is not None

    async def add_links(self, record: Record, links: Links, flags: int = 0) -> None:
        if links.nofollow:
            flags |= NOFOLLOW
        shares = self._discovery.shares(record, links)
        if len(links) <= LINKS_AT_ONCE:
            with self._timers.timing("route"):
                self._discovery.add_links(record, links.items(), shares, flags)
            return
        remaining = iter(links.items())
        for start in range(0, len(links), LINKS_AT_ONCE):
            if start:
                await self._commits.pace()
            with self._timers.timing("route"):
                batch = islice(remaining, LINKS_AT_ONCE)
                self._discovery.add_links(record, batch, shares, flags)

    async def _read_sitemap(self, record: Record, response: Response) -> str:
        """Adds a sitemap's entries. Returns the limit that left some unread, if any."""
        listing = sitemaps.Listing(response)
        for batch in listing:
            with self._timers.timing("route"):
                self._discovery.add_sitemap_entries(record, batch)
            await self._commits.pace()
        return listing.cut
