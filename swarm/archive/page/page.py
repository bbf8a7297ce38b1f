"""A capture as its reader wants it: content, text and links, each worked out when asked for.

The parsers take a tenth of a second to import, which `get` and `profile` can do without, so they
are imported where they are used.
"""

import json
import re
from base64 import b32encode
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from hashlib import sha1
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgpack

from swarm.archive.page.headers import Headers
from swarm.archive.warc.reader import record_at
from swarm.archive.warc.record import (
    LOCATION_FIELD,
    REFERRER_FIELD,
    ROLE_FIELD,
    RecordPlace,
    WarcRecord,
    dom_response,
    route_in,
)
from swarm.archive.warc.record_builder import revisit_head
from swarm.errors import SwarmError, UsageError
from swarm.web.http.head import Head
from swarm.web.http.response import Response

if TYPE_CHECKING:
    from parsel import Selector, SelectorList

    from swarm.archive.page.links import PageLinks
    from swarm.web.extract.anchors import Link
    from swarm.web.extract.references import Links
    from swarm.web.http.request import Form

# Counted after decoding, since a small compressed body can expand a millionfold.
MAX_CONTENT_BYTES = 2**30
# Search engines show a tenth of this.
MAX_TITLE_CHARS = 1000

_FROM_THE_START = re.compile(r"bytes 0-([0-9]{1,18})/([0-9]{1,18})")
_TEXT_TYPES = ("text/plain", "text/markdown")


class Page:
    """One response, from a running crawl or from an archive, with its content, text and links.

    It stays usable after the crawl, and it pickles. `record` is the capture's own WARC record, and
    `original` is the one that holds its body. They differ for a revisit that has been resolved.
    `rendering` is the record of the DOM that a browser made of it, if any.
    """

    def __init__(
        self,
        record: WarcRecord,
        original: WarcRecord | None = None,
        *,
        rendering: WarcRecord | None = None,
        depth: int = 0,
        change: str = "new",
    ) -> None:
        self.record = record
        self.original = original or record
        # All that an archive has of a route, such as `#/about`, is its DOM.
        self.rendering = record if route_in(record.url) else rendering
        self.url = (self.rendering and route_in(self.rendering.url)) or record.url
        self.timestamp = record.timestamp
        self.depth = depth
        """Links followed from a seed. An archive does not record it, and gives 0."""
        self.change = change
        """Since the last visit: "new", "changed", "unchanged", "gone" or "unavailable"."""
        self.data: Any = None
        """What `follow` or `Request` was given for it. An archive does not record it."""
        self.requested_url = self.url
        """Its URL before any redirect. An archive does not record it, and gives `url`."""
        self.source = self.referrer
        """The page that linked it, or None for a seed. An archive gives the `referrer`."""
        self._follow: Callable[..., None] | None = None

    @classmethod
    def of_response(cls, response: Response, depth: int) -> Self:
        """The page of a response that is in no archive yet."""
        headers = {
            "warc-type": "response",
            "warc-target-uri": response.url,
            "content-length": str(len(response.head) + len(response.body)),
        }
        if response.truncated:
            headers["warc-truncated"] = response.truncated
        return cls(
            WarcRecord(Path(), 0, 0, None, headers, response.head, response.body), depth=depth
        )

    def set_request(self, requested_url: str, source: str, data: bytes) -> None:
        """Gives the page what a running crawl knows of its request. `data` is packed."""
        self.requested_url = requested_url
        self.source = source or None
        self.data = msgpack.unpackb(data, strict_map_key=False) if data else None

    def follow(
        self,
        href: "str | Link | Selector | None",
        *,
        data: Any = None,
        method: str | None = None,
        json: Any = None,
        form: "Form | None" = None,
        headers: Mapping[str, str] | None = None,
        links: bool = True,
    ) -> None:
        """Queues a request, in scope or not, without widening the scope.

        `href` is a URL, relative or not, a link, or a selector for an `a` element. The keywords are
        those of `swarm.Request`. The request is saved when the loop moves past this page.
        """
        if self._follow is None:
            raise UsageError("only the page that a running crawl's loop is at can follow a link")
        self._follow(
            self, href, data=data, method=method, json=json, form=form, headers=headers, links=links
        )

    def follow_with(self, function: Callable[..., None] | None) -> None:
        """Has `follow` pass the page and its arguments to this function, or refuse if None."""
        self._follow = function

    def __repr__(self) -> str:
        return f"<Page {self.status} {self.url}>"

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out what is worked out from the records, such as the parsed tree."""
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        } | {"_follow": None}

    # What was fetched.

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

        return is_html(self._response)

    @cached_property
    def text(self) -> str:
        """The source, decoded as a browser would. At most its first 16 MiB."""
        from swarm.web.extract.text import text_of

        return well_formed(text_of(self._response))

    def json(self) -> Any:
        """The content, read as JSON. Raises `ValueError` if it is none."""
        try:
            return json.loads(self.content)
        except UnicodeDecodeError:
            return json.loads(self.text)  # Some servers send it in the charset that they declare.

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

    # What a reader sees.

    @property
    def rendered(self) -> bool:
        """Whether what follows reads the browser's DOM. `content` and `text` stay as fetched."""
        return self.rendering is not None

    @cached_property
    def _shown(self) -> Response:
        """The response whose HTML is read. Everything below reads this one, and no other."""
        from swarm.web.urls import normalise

        if self.rendering is None:
            return self._response
        location = normalise(self.rendering.headers.get(LOCATION_FIELD.lower(), ""))
        return dom_response(location or self._response.url, self.rendering.body)

    @cached_property
    def plain_text(self) -> str:
        """What a reader of an HTML or text page sees, a line for each block. Otherwise ""."""
        from swarm.web.extract.text import plain_text_of

        return well_formed(plain_text_of(self._shown))

    @cached_property
    def markdown(self) -> str:
        """The main content, with its headings, lists, tables and code. It needs the corpus extra.

        A text file comes as it is, and any other type as "".
        """
        from swarm.archive.page.markdown import markdown_of

        if not self.is_html:
            return self._source[1] if self.media_type in _TEXT_TYPES else ""
        markdown = markdown_of(self._source[1])
        return self.plain_text if markdown is None else markdown

    @cached_property
    def language(self) -> str | None:
        """The language of the main content, such as "en". It needs the corpus extra.

        It is None if there are too few words to tell.
        """
        from swarm.archive.page.language import language_of

        return language_of(self.markdown) or language_of(self.plain_text)

    @cached_property
    def title(self) -> str:
        from swarm.web.extract.html import text_runs

        runs = text_runs(self._source[1] if self.is_html else "")
        for _, tag in runs:
            if tag == "title":
                return " ".join(next(runs, ("", ""))[0].split())[:MAX_TITLE_CHARS]
            if tag == "svg":  # Its title is a picture's.
                break
        return ""

    def css(self, selector: str) -> "SelectorList[Selector]":
        """As in parsel and Scrapy: `page.css("title::text").get()`."""
        return self._selector.css(selector)

    def xpath(
        self, query: str, namespaces: Mapping[str, str] | None = None, **variables: Any
    ) -> "SelectorList[Selector]":
        """As in parsel and Scrapy. The names in XML have namespaces only if some are given."""
        selector = self._selector_with_namespaces if namespaces else self._selector
        return selector.xpath(query, namespaces, **variables)

    def urljoin(self, href: str) -> str:
        """The absolute URL that `href` names on this page, whose `<base>` counts."""
        from ada_url import join_url

        from swarm.web.extract.references import encode_query

        if not isinstance(href, str):
            raise TypeError(f"urljoin() takes a string, not {href!r}")
        return join_url(self._base, encode_query(href, self._source[0]))

    @cached_property
    def links(self) -> "PageLinks":
        """All that the page links or embeds, in scope or not, and `nofollow` or not."""
        from swarm.archive.page.links import page_links
        from swarm.web.extract.anchors import anchors_in
        from swarm.web.extract.references import encode_query
        from swarm.web.urls import resolver

        anchors = {}
        if self.is_html and self.found:
            resolve = resolver(self._base)
            codec = self._source[0]
            anchors = anchors_in(
                self._selector.root, lambda href: resolve(encode_query(href, codec))
            )
        return page_links(self._link_type(), self.url, self.depth, self.found, anchors)

    @cached_property
    def found(self) -> "Links":
        """The URLs of `links`, each with its kind. This is quicker, as it needs no tree."""
        from swarm.web.extract.links import Links, extract

        shown = self._shown
        return extract(shown, error_page=shown.status >= 400) if shown.url else Links()

    def _link_type(self) -> "type[Link]":
        from swarm.web.extract.anchors import Link

        return Link

    @cached_property
    def _source(self) -> tuple[str, str]:
        """The name of the codec, and the decoded source."""
        from swarm.web.extract.text import decode

        codec, text = decode(self._shown)
        return codec, well_formed(text)

    @cached_property
    def _base(self) -> str:
        from swarm.web.urls import normalise

        url = self._shown.url or self.url
        href = self.xpath("//base/@href").get() if self.is_html else None
        return (href and normalise(href, url)) or url

    @cached_property
    def _selector(self) -> "Selector":
        selector = self._parse()
        if selector.type == "xml":
            selector.remove_namespaces()
        return selector

    @cached_property
    def _selector_with_namespaces(self) -> "Selector":
        return self._parse()

    def _parse(self) -> "Selector":
        from parsel import Selector

        is_xml = self.media_type.endswith(("/xml", "+xml")) and not self.is_html
        return Selector(self._source[1], type="xml" if is_xml else "html", base_url=self.url)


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
