"""Undecided links: those that no seed admits yet, found while a seed list is still being read.

A seed further down the list may put such a link in scope, so it cannot be dropped. Nor can it have
a record, which would merge with what is known of the same URL by a way that is in scope. So a
page's undecided links are kept in rows of their own, with all that is needed to judge them later.
The rows lie in the page's partition, and are replicated and handed over as records are.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from swarm.agent.model.records import Record, UndecidedLinks
from swarm.codec import ProtocolError, convert, pack, unpack

# With the longest URLs, a row still fits in a message.
LINKS_IN_ROW = 100


class Found(IntEnum):
    """How a page led to a URL. The numbers are stored."""

    LINK = 0  # By a link, a route or a sitemap's entry.
    FRAME = 1
    REDIRECT = 2
    # It is the page's own URL. A peer had a seed for it that we lacked, and so we parked it.
    PARKED = 3


class UndecidedLink(NamedTuple):
    """One URL that a page led to, with what its record would have been given."""

    url: str
    found: Found
    flags: int = 0
    cash: bytes = b""  # As in a record.
    modified: int = 0
    request: bytes = b""
    status: int = 0  # Of a redirect.


def packed(page: Record, links: Sequence[UndecidedLink]) -> UndecidedLinks:
    return UndecidedLinks(pack(page._replace(history=b"", makers=b"")), pack(links))


def unpacked(row: UndecidedLinks) -> tuple[Record, tuple[UndecidedLink, ...]]:
    """The page and its links. Raises `ProtocolError` if `packed` cannot have made the row."""
    fields = unpack(tuple[Any, ...], row.page)
    if not 0 < len(fields) <= len(Record._fields):
        raise ProtocolError("an invalid record")
    # Building the record first fills in the fields that an earlier release did not have.
    return convert(Record, Record(*fields)), unpack(tuple[UndecidedLink, ...], row.links)
