"""Importance as cash (OPIC): a seed starts with some, and a page shares its own among its links.

No page gives more than it has, so a link farm holds only what the rest of the web paid into it.

Sums cannot be merged twice, so each agent adds up what it gives a URL, and the record keeps these
totals apart: one *lane* an agent, and in it one byte, the *level*, which is the total's length in
bits. So a record changes only on a doubling, and in each lane the greater level wins.
"""

import math
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from swarm.web.domains import domain_of
from swarm.web.extract.links import Kind, Links
from swarm.web.urls import split

# The best seed's. A link costs about six levels, so cash lasts for some fifteen links.
TOP_LEVEL = 100
# The first is the owner's own. In a larger swarm agents share the rest, and the sum falls short.
LANES = 16
# A link from another domain says more than one from the site's own menu.
OFF_DOMAIN_WEIGHT = 4
# But a page that only links elsewhere, as those of a farm on many domains do, gives just this part.
MOST_OFF_DOMAIN = 2 / 3
# Each sitemap of a site gets a sixteenth of its first page's cash,
SITEMAP_LEVELS = 4
# and each entry what it would if the sitemap were full.
ENTRY_LEVELS = 16
# From here on, a site's cash counts half with each doubling of its fetched pages.
SITE_PAGES = 256


class Shares(NamedTuple):
    """What a page gives each link, and the links that get `ABROAD_WEIGHT` times that."""

    each: int
    off_domain: frozenset[str]


def in_lane(lane: int, amount: int) -> bytes:
    return bytes([0] * lane + [min(amount.bit_length(), TOP_LEVEL)]) if amount else b""


def pooled(one: bytes, other: bytes) -> bytes:
    if len(one) <= 1 >= len(other):
        return max(one, other)
    return bytes(map(max, zip_longest(one, other, fillvalue=0)))


@lru_cache(maxsize=1024)
def amount_of(lanes: bytes) -> int:
    return sum(1 << level >> 1 for level in lanes)


def seed_cash(rank: int | None) -> bytes:
    """Traffic falls about as one over the rank. A seed without one is as good as the first."""
    return in_lane(0, 2 ** (TOP_LEVEL - 1) // max(rank or 1, 1))


def shares_of(url: str, amount: int, links: Links) -> Shares:
    origin, host, _ = split(url)
    home, domain = origin + "/", domain_of(host)
    off_domain = frozenset(
        link
        for link in [link for link in links if not link.startswith(home)]
        if links[link] is Kind.PAGE and domain_of(split(link)[1]) != domain
    )
    count = len(links) - [*links.values()].count(Kind.REQUISITE)
    given = amount - amount // 32  # So that even a chain of single links runs out.
    away = OFF_DOMAIN_WEIGHT * len(off_domain)
    parts = max(1, count - len(off_domain) + away, math.ceil(away / MOST_OFF_DOMAIN))
    return Shares(given // parts, off_domain)


def site_penalty(pages: int) -> int:
    """The levels that a site has lost by having so many pages fetched."""
    return (pages // SITE_PAGES).bit_length()
