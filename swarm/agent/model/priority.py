"""The order of fetching, as one number: the lowest *rank* goes first, in a host and among hosts.

A rank is made of these bit fields, the most significant first:

    level      Under `--max-depth` the crawl goes one depth at a time, and this is the URL's.
    guest      Whether the URL is our own or a peer's: a `Standing`.
    token      Whether fetching it takes a page token from the crawl budget.
    attempts   How many have failed.
    tier       Whether it is an overdue revisit, a first visit, or another revisit.
    priority   The caller's, negated.
    place      Its importance or its depth, as `--order` says. For a revisit, what that would gain.

The fields that a limit looks at come first. So whatever a limit holds back sorts after all that it
lets through, and the best rank alone tells whether there is work to do.
"""

import math
import struct
from enum import IntEnum
from numbers import Real
from typing import NamedTuple, cast

from swarm.agent.model.opic import TOP_MAGNITUDE, amount_of
from swarm.agent.model.records import MAX_PRIORITY, NO_LIMIT, REQUISITE, Record
from swarm.errors import UsageError

# The lowest bit of each field. The place starts at bit 0. Ranks are stored, so these are format.
_PRIORITY_SHIFT = 12
_TIER_SHIFT = 34
_ATTEMPTS_SHIFT = 36
_TOKEN_SHIFT = 39
_GUEST_SHIFT = 40
_LEVEL_SHIFT = 42

_LAST_PLACE = 2**_PRIORITY_SHIFT - 1
_MAX_ATTEMPTS = 7
_MAX_LEVEL = 2**20 - 1
_TWO_BITS = 0b11

# The tiers. A copy that may be stale is better than none, so first visits go before most revisits.
_OVERDUE, _FIRST_VISIT, _REVISIT = range(3)


class Standing(IntEnum):
    """Whose URL it is. In cross-over, an agent fetches its peers' URLs as their *guest*."""

    OWNER = 0
    GUEST_AT_NEW_HOST = 1  # The owner is unlikely to know the host, so we repeat none of its work.
    GUEST_AT_KNOWN_HOST = 2


class Order(NamedTuple):
    """The settings that ranks depend on."""

    by_cash: bool  # By importance, and otherwise breadth first.
    max_depth: int | None
    counts_pages: bool  # Whether `--max-pages` is set.


def rank_of(record: Record, order: Order, standing: Standing, gain: float) -> int:
    """The rank of a queued URL. It is never 0, which in a record means "not in the queue".

    `gain` is that of the revisit schedule's `Plan`, and 0 for a visit that it has not called for.
    """
    level = 0 if order.max_depth is None else record.depth
    if order.max_depth is not None and record.links_left != NO_LIMIT:
        level = min(level, order.max_depth)  # Its seed's own depth overrides the crawl's.
    if gain:
        takes_token = True
        last_level = order.max_depth or 0
        if gain == math.inf:
            tier, place = _OVERDUE, 0
            if level <= last_level:
                level = 0
        else:
            tier, place = _REVISIT, _LAST_PLACE // 2 - int(16 * math.log2(gain))
            # On any earlier level, revisits would keep the crawl from ever reaching the last.
            level = max(level, last_level)
    else:
        # A requisite takes no token, and so goes before the pages. But those of earlier rounds pile
        # up and would leave pages no time, so they rank as pages do. The exception is under
        # `--max-pages`, where behind the pages they would never get a token.
        takes_token = record.role != REQUISITE or bool(record.history and not order.counts_pages)
        tier = _FIRST_VISIT
        if not order.by_cash:
            place = record.depth
        elif magnitude := amount_of(record.cash).bit_length():
            place = max(TOP_MAGNITUDE - magnitude, 0)
        else:  # URLs that no cash has reached go last, breadth first.
            place = TOP_MAGNITUDE + record.depth
    return (
        min(level, _MAX_LEVEL) << _LEVEL_SHIFT
        | standing << _GUEST_SHIFT
        | (1 << _TOKEN_SHIFT if takes_token else 0)
        | min(record.attempts, _MAX_ATTEMPTS) << _ATTEMPTS_SHIFT
        | tier << _TIER_SHIFT
        | (MAX_PRIORITY - record.priority) << _PRIORITY_SHIFT
        | min(max(place + 1, 1), _LAST_PLACE)
    )


def priority_of(number: object) -> int:
    """A caller's number as a small integer that sorts the same, to four significant digits."""
    if not isinstance(number, Real) or number != number:  # Only NaN differs from itself.
        raise UsageError(f"priority= must give a number, not {number!r:.40}")
    # Positive floats sort as their bits do. We keep the top 21 bits of the 31.
    bits = int.from_bytes(struct.pack(">f", min(abs(cast(float, number)), 1e38)))
    size = bits >> 10
    return -size if number < 0 else size


def demoted(rank: int, places: int) -> int:
    """The rank of a first visit, so many places later. A revisit keeps its rank."""
    if (rank >> _TIER_SHIFT) & _TWO_BITS != _FIRST_VISIT:
        return rank
    return min(rank + places, rank | _LAST_PLACE)


def foremost(rank: int) -> int:
    """A rank ahead of all the others that the same limits hold back."""
    return rank >> _ATTEMPTS_SHIFT << _ATTEMPTS_SHIFT


def level_in(rank: int) -> int:
    return rank >> _LEVEL_SHIFT


def is_guest_rank(rank: int) -> bool:
    """Whether this is the rank of a peer's URL."""
    return bool((rank >> _GUEST_SHIFT) & _TWO_BITS)


def needs_token(rank: int) -> bool:
    return bool((rank >> _TOKEN_SHIFT) & 1)
