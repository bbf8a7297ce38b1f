"""A capture as its reader wants it: content, text and links, each worked out when asked for."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from swarm.archive.warc.reader import record_at
from swarm.archive.warc.record import REFERRER_FIELD, ROLE_FIELD, RecordPlace, WarcRecord
from swarm.archive.warc.record_builder import revisit_head
from swarm.errors import SwarmError
from swarm.web.http.head import Head
from swarm.web.http.response import Response

if TYPE_CHECKING:
    from swarm.web.extract.links import Kind

# A compressed body may expand to the larger of these. Real text shrinks tenfold, a bomb by 1,000.
MAX_DECODED_BYTES = 256 * 2**20
MAX_EXPANSION = 100
# Search engines show a tenth of this.
MAX_TITLE_CHARS = 1000

_FROM_THE_START = re.compile(r"bytes 0-([0-9]{1,18})/([0-9]{1,18})")


class TooLarge(SwarmError):
    """A body that expands like a decompression bomb. A job skips the record and goes on."""


class Document:
    """One capture, with its decoded content, text and links.

    `record` is the capture's own record, and `original` is the one that holds its body. They differ
    for a revisit that has been resolved.
    """

    def __init__(self, record: WarcRecord, original: WarcRecord | None = None) -> None:
        self.record = record
        self.original = original or record
        self.url = record.url
        self.timestamp = record.timestamp

    def __repr__(self) -> str:
        return f"<Document {self.timestamp} {self.url}>"

    @cached_property
    def head(self) -> bytes:
        """The HTTP head that was received at `timestamp`, even for a revisit."""
        return self.record.head or _head_beside(self.record) or self.original.head

    @property
    def referrer(self) -> str | None:
        """The URL that led Swarm here. None for a seed, and in the files of other tools."""
        return self.record.headers.get(REFERRER_FIELD.lower())

    @property
    def role(self) -> str | None:
        """Why Swarm fetched it, such as "seed", "page" or "requisite". None if that is unknown."""
        return self.record.headers.get(ROLE_FIELD.lower())

    @property
    def truncated(self) -> str | None:
        """Why the content is only a part of the whole, if it is."""
        return cut_short(self.original.headers, self.original.head)

    @property
    def status(self) -> int:
        """0 if the capture is not HTTP, or is a revisit that has not been resolved."""
        return self.original.response.status

    @property
    def media_type(self) -> str:
        return self.original.media_type

    @property
    def has_body(self) -> bool:
        """Whether the content is at hand, be it empty."""
        return self.original.kind != "revisit"

    @property
    def succeeded(self) -> bool:
        """Whether the content is the thing at a web URL, and no error or redirect."""
        on_web = self.url[:6].lower().startswith(("http:", "https:", "ftp:"))
        return on_web and self.has_body and (not self.status or 200 <= self.status < 300)

    @property
    def is_page(self) -> bool:
        return self.succeeded and self.url.split("/", 3)[-1] != "robots.txt"

    @cached_property
    def headers(self) -> dict[str, str]:
        """The HTTP headers that go with the content, by lower-case name."""
        fields = self.original.response.parsed.fields
        return {name: ", ".join(values) for name, values in fields.items()}

    def chunks(self) -> Iterator[bytes]:
        """The content, less chunk framing and compression, in bounded pieces."""
        room = limit = max(MAX_DECODED_BYTES, MAX_EXPANSION * len(self.original.body))
        for piece in self.original.response.decoded(limit + 1):
            room -= len(piece)
            if room < 0:
                raise TooLarge(f"The body expands past {limit:,} bytes, as only a bomb does.")
            yield piece

    @cached_property
    def content(self) -> bytes:
        return b"".join(self.chunks())

    # The parsers take a tenth of a second to import, which `get` and `profile` can do without.

    @cached_property
    def is_html(self) -> bool:
        from swarm.web.extract.text import is_html

        return is_html(self._response)

    @cached_property
    def text(self) -> str:
        """The decoded source."""
        from swarm.web.extract.text import text_of

        return well_formed(text_of(self._response))

    @cached_property
    def plain_text(self) -> str:
        """What a reader of an HTML or text page sees. Empty for any other type."""
        from swarm.web.extract.text import plain_text_of

        return well_formed(plain_text_of(self._response))

    @cached_property
    def title(self) -> str:
        from swarm.web.extract.html import text_runs

        runs = text_runs(self.text if self.is_html else "")
        for _, tag in runs:
            if tag == "title":
                return " ".join(next(runs, ("", ""))[0].split())[:MAX_TITLE_CHARS]
            if tag == "svg":  # Its title is a picture's.
                break
        return ""

    @cached_property
    def links(self) -> dict[str, "Kind"]:
        """The URLs that a crawl would find here, each with its kind."""
        from swarm.web.extract.links import extract

        return extract(self._response).followed() if self._response.url else {}

    @cached_property
    def _response(self) -> Response:
        """The response as the parsers need it: with a head and a normalised URL.

        Archives from other tools may lack either.
        """
        from swarm.web.urls import normalise

        record = self.original
        declared = record.headers.get("content-type", "")
        head = record.head or f"HTTP/1.1 200 OK\r\nContent-Type: {declared}\r\n\r\n".encode()
        url = normalise(self.url) or ""
        return Response.from_wire(url, head, record.body, truncated=record.response.truncated)


def cut_short(warc_headers: dict[str, str], head: bytes) -> str | None:
    """Why a record has only a part of its body: as in WARC-Truncated, or "range" for a 206."""
    if "warc-truncated" in warc_headers:
        return warc_headers["warc-truncated"] or "unspecified"
    parsed = Head(head)
    if parsed.status == 206:
        span = _FROM_THE_START.fullmatch(parsed.fields.get("content-range", [""])[0])
        if span is None or int(span[1]) + 1 != int(span[2]):
            return "range"
    # Some tools store a coded body decoded, under the head that came with it.
    is_coded = parsed.chunked or "content-encoding" in parsed.fields
    declared = parsed.fields.get("content-length", [""])[0]
    if parsed.status in (200, 206) and not is_coded and re.fullmatch("[0-9]{1,18}", declared):
        stored = int(warc_headers["content-length"]) - len(head)
        if stored < int(declared) and warc_headers.get("warc-type") != "revisit":
            return "unspecified"
    return None


def _head_beside(revisit: WarcRecord) -> bytes:
    """The HTTP head received for one of our revisits, from the metadata record after it."""
    if revisit.kind != "revisit" or revisit.length is None:
        return b""
    after = record_at(RecordPlace(revisit.path, revisit.offset + revisit.length, 0))
    if after is None or after.kind != "metadata":
        return b""
    belongs = after.headers.get("warc-concurrent-to") == revisit.headers.get("warc-record-id")
    return revisit_head(after) if belongs else b""


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which odd charsets and file names leave and UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()
