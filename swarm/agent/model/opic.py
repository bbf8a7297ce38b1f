"""How important a page is: OPIC, On-line Page Importance Computation (Abiteboul et al., 2003).

A seed starts with some *cash*, and each fetched page shares its cash among its links. The URL that
has collected the most is fetched first. No page gives more than it has, so a link farm holds only
what the rest of the web has paid into it.

Records are merged any number of times, and a sum would grow with each merge. So, as in a grow-only
counter, each agent adds up what it has given a URL, and the record keeps these totals apart, in one
*lane* for each agent. A lane is one byte: the total's *magnitude*, which is its length in bits. So
a record changes only when a total doubles, and a merge takes the greater magnitude in each lane.
"""

import math
from functools import lru_cache
from itertools import zip_longest
from operator import countOf
from typing import NamedTuple

from swarm.web.domains import domain_of
from swarm.web.extract.links import Kind, Links
from swarm.web.urls import split

# The magnitude of the best seed's cash. Following a link costs about six, so cash lasts for some
# fifteen links.
TOP_MAGNITUDE = 100
# The first lane is that of the URL's owner. In a larger swarm, agents share the other lanes, and
# the sum falls short.
LANES = 16
# A link from another domain says more than one from the site's own menu, and gets this many shares.
OFF_DOMAIN_WEIGHT = 4
# A page gives other domains at most this part of its cash. That slows a farm on many domains, whose
# pages link only elsewhere.
MOST_OFF_DOMAIN = 2 / 3
# Each sitemap of a site gets the cash of the site's first page, halved this many times.
SITEMAP_HALVINGS = 4
# Each entry gets the sitemap's cash halved this many times: about its share of a full sitemap.
ENTRY_HALVINGS = 16
# From this many fetched pages on, a site's cash counts half with each doubling of their number.
SITE_PAGES = 256

# Looking up an enum's member is slow, and these are needed for every page.
_PAGE = Kind.PAGE
_REQUISITE = Kind.REQUISITE


class Shares(NamedTuple):
    """How a page divides its cash among its links."""

    each: int
    off_domain: frozenset[str]  # These links get `OFF_DOMAIN_WEIGHT` times as much.


def in_lane(lane: int, amount: int) -> bytes:
    """A record's `cash`, with this amount in one lane and nothing in the others."""
    if not amount:
        return b""
    return bytes(lane) + min(amount.bit_length(), TOP_MAGNITUDE).to_bytes()


def merge_cash(one: bytes, other: bytes) -> bytes:
    if len(one) <= 1 and len(other) <= 1:  # The usual case, and far quicker.
        return max(one, other)
    return bytes(map(max, zip_longest(one, other, fillvalue=0)))


@lru_cache(maxsize=1024)
def amount_of(cash: bytes) -> int:
    """The sum of the lanes, each taken as the least amount that has its magnitude."""
    return sum(2 ** (magnitude - 1) for magnitude in cash if magnitude)


def seed_cash(rank: int | None) -> bytes:
    """`rank` is the seed's place in a list of top sites. A seed with none is as good as the first.

    A site's traffic falls about as one over its rank, and so does its cash.
    """
    return in_lane(0, 2 ** (TOP_MAGNITUDE - 1) // max(rank or 1, 1))


def shares_of(url: str, amount: int, links: Links) -> Shares:
    """Divides the cash of the page at `url`. Requisites are not counted among its links."""
    origin, host, _ = split(url)
    # The URLs of the page's own origin sort between these two. Comparing is quicker than a call.
    first, last = origin + "/", origin + "0"
    domain = domain_of(host)
    off_domain = frozenset(
        [
            link
            for link, kind in links.items()
            if not first <= link < last
            and kind is _PAGE
            and _domain_at(link.split("/", 3)[2]) != domain
        ]
    )
    count = len(links) - countOf(links.values(), _REQUISITE)
    given = amount - amount // 32  # Some is lost, so that even a chain of single links runs out.
    off_domain_shares = OFF_DOMAIN_WEIGHT * len(off_domain)
    shares = count - len(off_domain) + off_domain_shares
    shares = max(1, shares, math.ceil(off_domain_shares / MOST_OFF_DOMAIN))
    return Shares(given // shares, off_domain)


@lru_cache(maxsize=4096)
def _domain_at(host_and_port: str) -> str:
    return domain_of(split(f"http://{host_and_port}/")[1])


def site_penalty(pages: int) -> int:
    """How many times a site's cash is halved, for having had so many pages fetched."""
    return (pages // SITE_PAGES).bit_length()
