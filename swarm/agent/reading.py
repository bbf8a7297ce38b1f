"""Reads a response for its links and passes them on, without holding up the loop.

What a response is decides how it is read, more than why it was fetched: a URL is fetched once, and
a link and robots.txt may both name it. Links may be committed ahead of their page's mark, never
behind it.
"""

from itertools import islice
from typing import NamedTuple

from swarm.agent.allowances import Allowances
from swarm.agent.charter import Charter
from swarm.agent.commits import Commits
from swarm.agent.discovery import Discovery
from swarm.agent.recorder import Recorder
from swarm.agent.records import GUESSED, PAGE, REQUISITE, SITEMAP, Record
from swarm.web import sitemaps
from swarm.web.fields import says_nofollow
from swarm.web.links import Links, extract, is_parsed
from swarm.web.response import Response
from swarm.web.robots import product_token
from swarm.web.text import is_html
from swarm.web.traps import fingerprint

# Links routed between two pauses: about 10 ms of work.
LINKS_AT_ONCE = 1000


class Reading(NamedTuple):
    page: bool = False
    dull: bool = False
    target: str = ""  # Of a redirect.
    cut: str = ""  # The limit that left some of it unread.


class Reader:
    def __init__(
        self,
        charter: Charter,
        commits: Commits,
        discovery: Discovery,
        allowances: Allowances,
        recorder: Recorder,
    ) -> None:
        self._token = product_token(charter.settings.user_agent)
        self._commits, self._discovery = commits, discovery
        self._allowances, self._recorder = allowances, recorder

    async def read(self, record: Record, response: Response, key: bytes | None = None) -> Reading:
        """With the record's `key`, this is a first reading, which also looks for traps."""
        if not 200 <= response.status < 300:
            links = extract(response)
            await self._follow(record, links, dull=False)
            return Reading(target=next(iter(links), ""))
        if self._may_list(record, response) and sitemaps.is_sitemap(response):
            return Reading(record.role == PAGE, cut=await self._read_sitemap(record, response))
        page = record.role <= PAGE
        if record.role == SITEMAP:
            in_scope = self._discovery.scope.admit(record.url, record.grant) is not None
            if record.flags & GUESSED or not (in_scope and is_html(response)):
                return Reading()
            page = True  # A map for people to read.
        if not is_parsed(response):  # Only its headers can have links, however large it is.
            await self._follow(record, extract(response, self._token), dull=False)
            return Reading(page)
        links = await self._recorder.parse(response, lambda: extract(response, self._token))
        dull = False
        if page and key and self._allowances.suspects(key, record) and is_html(response):
            mark = await self._recorder.parse(response, lambda: fingerprint(response, links))
            dull = self._allowances.is_dull(key, mark)
        await self._follow(record, links, dull)
        return Reading(page, dull, cut=links.cut)

    def _may_list(self, record: Record, response: Response) -> bool:
        if record.role != PAGE:
            return record.role != REQUISITE
        return (
            not is_html(response)
            and self._discovery.seeks_sitemaps
            and not any(says_nofollow(v, self._token) for v in response.header_list("x-robots-tag"))
        )

    async def _follow(self, record: Record, links: Links, dull: bool) -> None:
        rest, shares = iter(links.items()), self._discovery.shares(record, links)
        for start in range(0, len(links), LINKS_AT_ONCE):
            if start:
                await self._commits.breathe()
            with self._recorder.timing("route"):
                self._discovery.follow(record, islice(rest, LINKS_AT_ONCE), shares, dull)

    async def _read_sitemap(self, record: Record, response: Response) -> str:
        listing = sitemaps.Listing(response)
        for batch in listing:
            with self._recorder.timing("route"):
                self._discovery.listed(record, batch)
            await self._commits.breathe()
        return listing.cut
