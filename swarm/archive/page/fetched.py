"""A capture as it was fetched: its head, status and content, each worked out when asked for.

The parsers take a tenth of a second to import, which `get` and `profile` can do without, so they
are imported where they are used.
"""

import json
import re
from base64 import b32encode
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha1
from typing import Any

from swarm.archive.page.headers import Headers
from swarm.archive.warc.reader import record_at
from swarm.archive.warc.record import REFERRER_FIELD, ROLE_FIELD, RecordPlace, WarcRecord
from swarm.archive.warc.record_builder import revisit_head
from swarm.errors import SwarmError
from swarm.web.http.head import Head
from swarm.web.http.response import Response

# Counted after decoding, since a small compressed body can expand a millionfold.
MAX_CONTENT_BYTES = 2**30

_FROM_THE_START = re.compile(r"bytes 0-([0-9]{1,18})/([0-9]{1,18})")


class Fetched:
    """The part of a `Page` that is the server's answer, before any of it is parsed as HTML.

    `record` is the capture's own WARC record, and `original` is the one that holds its body. They
    differ for a revisit that has been resolved.
    """

    def __init__(self, url: str, record: WarcRecord, original: WarcRecord | None) -> None:
        self.url = url
        self.record = record
        self.original = original or record
        self.timestamp = record.timestamp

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
        return self.original.kind not in ("revisit", "metadata")

    @property
    def succeeded(self) -> bool:
        """Whether the content is the thing at a web URL, and no error or redirect."""
        on_web = self.url[:6].lower().startswith(("http:", "https:", "ftp:"))
        return on_web and self.has_body and (not self.status or 200 <= self.status < 300)

    @property
    def is_page(self) -> bool:
        return self.succeeded and self.url.split("/", 3)[-1] != "robots.txt"

    @property
    def is_visited_page(self) -> bool:
        """Whether a visitor would open it: a seed, or HTML that a link led to."""
        # Some servers answer with a page when asked for an image, a sitemap or robots.txt.
        is_sitemap = self.url.split("/", 3)[-1] == "sitemap.xml"
        was_linked = self.role == "page" or (self.role is None and not is_sitemap)
        return self.is_page and (self.role == "seed" or (was_linked and self.is_html))

    @cached_property
    def headers(self) -> Headers:
        """The HTTP headers that go with the content."""
        return Headers(self.original.response.parsed.fields)

    def chunks(self) -> Iterator[bytes]:
        """The content, less chunk framing and compression, in bounded pieces."""
        return self.original.response.decoded(None)

    @cached_property
    def content(self) -> bytes:
        """The body, decompressed."""
        content = self.original.response.content(MAX_CONTENT_BYTES + 1)
        if len(content) > MAX_CONTENT_BYTES:
            raise SwarmError(f"{self.url} is over 1 GiB: read it with page.chunks()")
        return content

    @cached_property
    def digest(self) -> str:
        """The SHA-1 of `content` as WARC writes one. It does not depend on the compression."""
        digest = sha1()
        for piece in self.chunks():
            digest.update(piece)
        return f"sha1:{b32encode(digest.digest()).decode()}"

    @cached_property
    def is_html(self) -> bool:
        from swarm.web.extract.text import is_html

        return is_html(self.as_response)

    @cached_property
    def text(self) -> str:
        """The source, decoded as a browser would. At most its first 16 MiB."""
        from swarm.web.extract.text import text_of

        return well_formed(text_of(self.as_response))

    def json(self) -> Any:
        """The content, read as JSON, which is always Unicode. Raises `ValueError` if it is none."""
        return json.loads(self.content)

    @cached_property
    def as_response(self) -> Response:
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
