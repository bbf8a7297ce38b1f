"""Importance as cash (OPIC): a seed starts with some, and a page shares its own among its links.

No page gives more than it has, so a link farm holds only what the rest of the web paid into it. A
record keeps its cash as a *level*, the amount's length in bits, and so changes only on a doubling.
"""

from typing import NamedTuple

from swarm.web.domains import domain_of
from swarm.web.links import Kind, Links
from swarm.web.urls import split

# The best seed's. A link costs about six levels, so cash lasts for some fifteen links.
TOP_LEVEL = 100
# A link from another domain says more than one from the site's own menu.
ABROAD_WEIGHT = 4
# Each sitemap of a site gets a sixteenth of its first page's cash,
SITEMAP_LEVELS = 4
# and each entry what it would if the sitemap were full.
ENTRY_LEVELS = 16
# From here on, a site's cash counts half with each doubling of its fetched pages.
SITE_PAGES = 256


class Shares(NamedTuple):
    """What a page gives each link, and the links that get `ABROAD_WEIGHT` times that."""

    each: int = 0
    abroad: frozenset[str] = frozenset()


def amount_of(level: int) -> int:
    return 1 << level >> 1


def seed_level(rank: int | None) -> int:
    """Traffic falls about as one over the rank. A seed without one is as good as the first."""
    return TOP_LEVEL + 1 - max(rank or 1, 1).bit_length()


def shares_of(url: str, level: int, links: Links) -> Shares:
    origin, host, _ = split(url)
    home, domain = origin + "/", domain_of(host)
    abroad = frozenset(
        link
        for link in [link for link in links if not link.startswith(home)]
        if links[link] is Kind.PAGE and domain_of(split(link)[1]) != domain
    )
    count = len(links) - [*links.values()].count(Kind.REQUISITE)
    # The one more is kept back, so that even a chain of single links runs out.
    return Shares(amount_of(level) // (count + (ABROAD_WEIGHT - 1) * len(abroad) + 1), abroad)


def handicap(pages: int) -> int:
    """The levels that a site has lost by having so many pages fetched."""
    return (pages // SITE_PAGES).bit_length()
