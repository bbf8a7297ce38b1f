"""Reads a response for its links and passes them on, without holding up the loop.

What a response is decides how it is read, more than why it was fetched: a URL is fetched once, and
a link and robots.txt may both name it. Links may be committed ahead of their page's mark, never
behind it.
"""

from itertools import islice
from typing import NamedTuple

from swarm.agent.frontier.discovery import Discovery
from swarm.agent.frontier.domain_budget import DomainBudget
from swarm.agent.model.records import GUESSED, PAGE, REQUISITE, SITEMAP, Record
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.capture import Recorder
from swarm.web.extract import sitemaps
from swarm.web.extract.headers import says_nofollow
from swarm.web.extract.links import Links, extract, is_parsed
from swarm.web.extract.robots import product_token
from swarm.web.extract.text import is_html
from swarm.web.extract.traps import fingerprint
from swarm.web.http.response import Response

# Links routed between two pauses: about 10 ms of work.
LINKS_AT_ONCE = 1000


class Reading(NamedTuple):
    page: bool = False
    near_duplicate: bool = False
    target: str = ""  # Of a redirect.
    cut: str = ""  # The limit that left some of it unread.


class Reader:
    def __init__(
        self,
        shared: SharedState,
        commits: GroupCommit,
        discovery: Discovery,
        domain_budget: DomainBudget,
        recorder: Recorder,
    ) -> None:
        self._token = product_token(shared.settings.user_agent)
        self._commits, self._discovery = commits, discovery
        self._domain_budget, self._recorder = domain_budget, recorder

    async def read(self, record: Record, response: Response, key: bytes | None = None) -> Reading:
        """With the record's `key`, this is a first reading, which also looks for traps."""
        if not 200 <= response.status < 300:
            links = extract(response)
            await self._follow(record, links, near_duplicate=False)
            return Reading(target=next(iter(links), ""))
        if self._may_list(record, response) and sitemaps.is_sitemap(response):
            return Reading(record.role == PAGE, cut=await self._read_sitemap(record, response))
        page = record.role <= PAGE
        if record.role == SITEMAP:
            in_scope = self._discovery.scope.admit(record.url, record.scope_extension) is not None
            if record.flags & GUESSED or not (in_scope and is_html(response)):
                return Reading()
            page = True  # A map for people to read.
        if not is_parsed(response):  # Only its headers can have links, however large it is.
            await self._follow(record, extract(response, self._token), near_duplicate=False)
            return Reading(page)
        links = await self._recorder.parse(response, lambda: extract(response, self._token))
        near_duplicate = False
        if page and key and self._domain_budget.suspects(key, record) and is_html(response):
            mark = await self._recorder.parse(response, lambda: fingerprint(response, links))
            near_duplicate = self._domain_budget.is_near_duplicate(key, mark)
        await self._follow(record, links, near_duplicate)
        return Reading(page, near_duplicate, cut=links.cut)

    def _may_list(self, record: Record, response: Response) -> bool:
        if record.role != PAGE:
            return record.role != REQUISITE
        return (
            not is_html(response)
            and self._discovery.seeks_sitemaps
            and not any(says_nofollow(v, self._token) for v in response.header_list("x-robots-tag"))
        )

    async def _follow(self, record: Record, links: Links, near_duplicate: bool) -> None:
        rest, shares = iter(links.items()), self._discovery.shares(record, links)
        for start in range(0, len(links), LINKS_AT_ONCE):
            if start:
                await self._commits.pace()
            with self._recorder.timing("route"):
                self._discovery.follow(record, islice(rest, LINKS_AT_ONCE), shares, near_duplicate)

    async def _read_sitemap(self, record: Record, response: Response) -> str:
        listing = sitemaps.Listing(response)
        for batch in listing:
            with self._recorder.timing("route"):
                self._discovery.listed(record, batch)
            await self._commits.pace()
        return listing.cut
