"""Leaves out of a page's links those that the site's last pages had too: its menus and styles.

Such a link is in the crawl already. All that another page adds to it is cash (OPIC's measure of
importance), and every link in a template is owed the same. So one sum is kept for them all. It is
paid to a link when a page lacks it, and to all of them when it passes what they have been paid.

The invariant: a link has always been paid at least half of its cash. A record keeps no more than
the power of two in any case.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import filterfalse
from typing import NamedTuple

from swarm.agent.model.opic import Shares
from swarm.agent.model.records import Record
from swarm.lru import LruCache
from swarm.web.extract.references import Kind
from swarm.web.urls import split

# A template only shrinks, so it is taken afresh from every so many pages.
PAGES_PER_TEMPLATE = 32
# The templates of all sites, in characters of their URLs: about 50,000 links.
MAX_TEMPLATE_CHARS = 2**22

# What a template takes beside its URLs, counted in characters.
_OVERHEAD_CHARS = 1000
_REQUISITES = (Kind.REQUISITE, Kind.GUESSED_REQUISITE)
_PAGE = Kind.PAGE


class Batch(NamedTuple):
    """Links to be added to the crawl as coming from one page."""

    page: Record
    links: Iterable[tuple[str, Kind]]
    shares: Shares


@dataclass(slots=True)
class _Template:
    """The links that one origin's recent pages share, and the cash that each is paid and owed."""

    page: Record  # The first page that had it, from which all its links were added.
    links: dict[str, Kind]  # Those that every page since has had too.
    off_domain: frozenset[str]
    chars: int
    paid: int
    owed: int = 0
    pages: int = 1

    def covers(self, page: Record) -> bool:
        """Whether the same links on `page` would get the same records, or worse ones."""
        first = self.page
        return (
            self.pages < PAGES_PER_TEMPLATE
            and page.scope_extension == first.scope_extension
            and (page.depth, page.hops) >= (first.depth, first.hops)
        )

    def payment(self, links: Iterable[tuple[str, Kind]]) -> list[Batch]:
        if not self.owed:
            return []
        payees = [link for link in links if link[1] is _PAGE]
        return [Batch(self.page, payees, Shares(self.owed, self.off_domain))]


class Templates:
    """A bounded memory of the links that each site's recent pages have in common."""

    def __init__(self, is_known: Callable[[str], bool]) -> None:
        """`is_known` says whether a link has been added. One that is dropped counts each time."""
        self._is_known = is_known
        self._by_origin: LruCache[str, _Template] = LruCache(
            MAX_TEMPLATE_CHARS // _OVERHEAD_CHARS,
            max_weight=MAX_TEMPLATE_CHARS,
            weigh=lambda template: template.chars,
        )

    def batches(self, page: Record, links: dict[str, Kind], shares: Shares) -> list[Batch]:
        """What to add for this page. The caller adds it all before it asks about another."""
        origin, _, _ = split(page.url)
        template = self._by_origin.get(origin)
        if template is None or not template.covers(page):
            self._by_origin[origin] = self._template_of(page, links, shares)
            debts = template.payment(template.links.items()) if template else []
            return [*debts, Batch(page, links.items(), shares)]
        common = template.links.items()
        missing = list(filterfalse(links.items().__contains__, common))
        batches = template.payment(missing)
        for url, _ in missing:
            del template.links[url]
        template.pages += 1
        template.owed += shares.each
        if template.owed > template.paid:
            batches += template.payment(common)
            template.paid += template.owed
            template.owed = 0
        return [
            *batches,
            Batch(page, list(filterfalse(common.__contains__, links.items())), shares),
        ]

    def _template_of(self, page: Record, links: dict[str, Kind], shares: Shares) -> _Template:
        kept = {
            url: kind
            for url, kind in links.items()
            if (self._is_known(url) if kind is _PAGE else kind in _REQUISITES)
        }
        chars = sum(map(len, kept)) + _OVERHEAD_CHARS
        return _Template(page, kept, shares.off_domain.intersection(kept), chars, paid=shares.each)
