"""The order of fetching, as a number: the lowest rank goes first, within a host and among hosts.

From the top, a rank holds the level (under `--max-depth`), whether we are a guest, whether it needs
a token, the failed attempts, the tier, the caller's priority and the place in the order. So
whatever a limit holds back sorts after all that it lets through, and the best rank alone tells
whether there is work to do.
"""

import math
import struct
from numbers import Real
from typing import NamedTuple, cast

from swarm.agent.model.opic import TOP_LEVEL, amount_of
from swarm.agent.model.records import HOST_KEY, MAX_PRIORITY, REQUISITE, Record
from swarm.errors import UsageError

RANK_BYTES = 8
HOST_ID_BYTES = HOST_KEY - 2
REMINDER_BYTES = 8

_PRIORITY, _TIER, _ATTEMPTS, _PAGE, _GUEST, _LEVEL = 12, 34, 36, 39, 40, 42
_MAX_LEVEL = 2**20 - 1
_LAST_PLACE = 2**_PRIORITY - 1
# Tiers. A copy that may be stale is better than none, so first visits go before most revisits.
_PRESSING, _FIRST, _REVISIT = range(3)


class Order(NamedTuple):
    """What the settings say of ranks."""

    by_cash: bool
    max_depth: int | None
    counts_pages: bool  # Under `--max-pages`.


def rank_of(record: Record, order: Order, guest: int, gain: float) -> int:
    """Never 0.

    `guest` is 0 at home, 1 for a host that its owner is unlikely to know, and else 2. `gain` is
    what the schedule says of a revisit, and 0 for any other visit.
    """
    by_cash, max_depth, counts_pages = order
    level, tier = 0 if max_depth is None else record.depth, _FIRST
    # The requisites of earlier rounds pile up, and if they went first would leave pages no time.
    # But behind the pages, they would never get a token.
    page = record.role != REQUISITE or bool(record.history and not counts_pages)
    if gain == math.inf:
        level, page, tier, place = level * (level > (max_depth or 0)), True, _PRESSING, 0
    elif gain:  # On the last level, or revisits would keep the crawl from ever reaching that.
        level, page, tier = max(level, max_depth or 0), True, _REVISIT
        place = _LAST_PLACE // 2 - int(16 * math.log2(gain))
    elif not by_cash:
        place = record.depth
    else:
        cash = min(amount_of(record.cash).bit_length(), TOP_LEVEL)
        place = TOP_LEVEL - cash if cash else TOP_LEVEL + record.depth
    return (
        min(level, _MAX_LEVEL) << _LEVEL
        | guest << _GUEST
        | page << _PAGE
        | min(record.attempts, 7) << _ATTEMPTS
        | tier << _TIER
        | MAX_PRIORITY - record.priority << _PRIORITY
        | min(max(place + 1, 1), _LAST_PLACE)
    )


def priority_of(number: object) -> int:
    """A caller's number as a small integer that sorts the same, to four significant digits."""
    if not isinstance(number, Real) or number != number:
        raise UsageError(f"priority= must give a number, not {number!r:.40}")
    size = int.from_bytes(struct.pack(">f", min(abs(cast(float, number)), 1e38))) >> 10
    return -size if number < 0 else size


def demoted(rank: int, places: int) -> int:
    """A first visit, so many places later."""
    if rank >> _TIER & 3 != _FIRST:
        return rank
    return min(rank + places, rank | _LAST_PLACE)


def foremost(rank: int) -> int:
    """Ahead of every rank that the same limits hold back."""
    return rank >> _ATTEMPTS << _ATTEMPTS


def level_in(rank: int) -> int:
    return rank >> _LEVEL


def is_guests(rank: int) -> bool:
    return bool(rank >> _GUEST & 3)


def needs_token(rank: int) -> bool:
    return bool(rank >> _PAGE & 1)


def entry_of(key: bytes, rank: int) -> bytes:
    """A record's key in the queue: the host's slot, the rank, the partition and the URL's hash."""
    return key[2:HOST_KEY] + rank.to_bytes(RANK_BYTES, "big") + key[:2] + key[HOST_KEY:]


def rank_in(entry: bytes) -> int:
    return int.from_bytes(entry[HOST_ID_BYTES : HOST_ID_BYTES + RANK_BYTES], "big")


def key_in(entry: bytes) -> bytes:
    rest = HOST_ID_BYTES + RANK_BYTES
    return entry[rest : rest + 2] + entry[:HOST_ID_BYTES] + entry[rest + 2 :]


def reminder_of(key: bytes, when: float) -> bytes:
    """A record's key in the calendar: the wall time in milliseconds, and its own key."""
    return math.ceil(when * 1000).to_bytes(REMINDER_BYTES, "big") + key
