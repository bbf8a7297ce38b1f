"""What reading an archive gives: records, and faults."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from swarm.archive.storage.layout import AnyPath
from swarm.web.http.response import Response
from swarm.web.http.spool import Spool

# These extension fields of a capture's WARC header say why the crawl fetched it.
ROLE_FIELD = "Swarm-Role"
REFERRER_FIELD = "Swarm-Referrer"
# This one is there if a program asked for the URL, so that it needs no link.
REQUESTED_FIELD = "Swarm-Requested"
# This one is there if the request was no plain GET, so the answer is not the page at that URL.
VARIANT_FIELD = "Swarm-Variant"
# This one says "unverified" if the capture came over TLS from a server that was not authenticated.
TLS_FIELD = "Swarm-TLS"

# What a browser made of a page is kept in `resource` records, under the page's URL with one of
# these before it, much as Browsertrix does. No player is asked for such a URI, so none shows the
# record in place of the page. It has the date of the capture that it was made from.
DOM_URI = "urn:rendered:"
SCREENSHOT_URI = "urn:screenshot:"
RENDERING_TYPES = {DOM_URI: "text/html; charset=utf-8", SCREENSHOT_URI: "image/png"}
# On a capture, this field says that a rendering may follow, so only then need a reader look.
RENDERING_FIELD = "Swarm-Rendering"
# On a rendering, this is the address that its scripts left the page at, which its links start from.
LOCATION_FIELD = "Swarm-Location"

_DOM_HEAD = f"HTTP/1.1 200 OK\r\nContent-Type: {RENDERING_TYPES[DOM_URI]}\r\n\r\n".encode()


class RecordPlace(NamedTuple):
    """Where a record lies. `skip` is as in `WarcRecord`."""

    file: AnyPath
    offset: int
    skip: int


class ArchiveFault(NamedTuple):
    """A problem at one place in an archive file: damage, or a record that a job skipped."""

    file: AnyPath
    offset: int
    what: str

    def __str__(self) -> str:
        return f"{self.file} at offset {self.offset}: {self.what}"


@dataclass(frozen=True)
class WarcRecord:
    """One whole record. An ARC record is given the headers that it would have in WARC."""

    path: AnyPath
    offset: int
    skip: int  # Inflated bytes between `offset` and the record: 0 unless it shares a gzip member.
    length: int | None  # Its size in the file, or None if it shares a gzip member.
    headers: dict[str, str]  # WARC headers by lower-case name. Of repeats, the first counts.
    head: bytes  # The HTTP head as stored, blank line included. Empty if the block has none.
    body: Spool  # The rest of the block.

    @property
    def kind(self) -> str:
        return self.headers.get("warc-type", "").lower()

    @property
    def is_capture(self) -> bool:
        return self.kind in ("response", "revisit", "resource") and bool(self.url)

    @property
    def is_document(self) -> bool:
        """Whether it is a capture by itself. A page's DOM and screenshot belong to the page."""
        is_part = self.url.startswith((DOM_URI, SCREENSHOT_URI)) and not route_in(self.url)
        return self.is_capture and not is_part

    @property
    def expects_rendering(self) -> bool:
        return RENDERING_FIELD.lower() in self.headers

    @property
    def url(self) -> str:
        url = self.headers.get("warc-target-uri", "").strip()
        return url[1:-1] if url.startswith("<") and url.endswith(">") else url

    @property
    def timestamp(self) -> str:
        """Fourteen digits, from the year to the second, in UTC."""
        return re.sub("[^0-9]", "", self.headers.get("warc-date", ""))[:14].ljust(14, "0")

    @property
    def media_type(self) -> str:
        """The type that the server declared, or the record's own if it has no HTTP head."""
        if self.head:
            return self.response.media_type
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @cached_property
    def response(self) -> Response:
        """The block as HTTP, for its headers, payload and content. With no head, status is 0."""
        return Response.from_wire(
            self.url,
            self.head,
            self.body,
            truncated=self.headers.get("warc-truncated"),
            address=self.headers.get("warc-ip-address"),
        )

    def block(self) -> Iterator[bytes]:
        yield self.head
        yield from self.body.chunks()


def dom_response(url: str, dom: bytes | Spool) -> Response:
    """A rendered DOM as the parsers need it. `url` is normalised."""
    return Response.from_wire(url, _DOM_HEAD, dom)


def route_in(uri: str) -> str:
    """A URL such as `https://a.example/#/about`, if the URI is a route's DOM. Otherwise ""."""
    return uri.removeprefix(DOM_URI) if uri.startswith(DOM_URI) and "#" in uri else ""
