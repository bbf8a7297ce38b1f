"""A capture as its reader wants it: its text, links and selectors, each worked out when asked for.

As in `fetched`, the parsers are imported where they are used.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgpack

from swarm.archive.page.fetched import Fetched, well_formed
from swarm.archive.warc.record import LOCATION_FIELD, WarcRecord, dom_response, route_in
from swarm.errors import UsageError
from swarm.web.http.response import Response

if TYPE_CHECKING:
    from parsel import Selector, SelectorList

    from swarm.archive.page.links import PageLinks
    from swarm.web.extract.anchors import Link
    from swarm.web.extract.references import Links
    from swarm.web.http.request import Form

# Search engines show a tenth of this.
MAX_TITLE_CHARS = 1000

_TEXT_TYPES = ("text/plain", "text/markdown")


class Page(Fetched):
    """One response, from a running crawl or from an archive, with its content, text and links.

    It stays usable after the crawl, and it pickles. `rendering` is the record of the DOM that a
    browser made of it, if any.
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
        # All that an archive has of a route, such as `#/about`, is its DOM.
        self.rendering = record if route_in(record.url) else rendering
        url = (self.rendering and route_in(self.rendering.url)) or record.url
        super().__init__(url, record, original)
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

    @property
    def rendered(self) -> bool:
        """Whether what follows reads the browser's DOM. `content` and `text` stay as fetched."""
        return self.rendering is not None

    @cached_property
    def _shown(self) -> Response:
        """The response whose HTML is read. Everything below reads this one, and no other."""
        from swarm.web.urls import normalise

        if self.rendering is None:
            return self.as_response
        location = normalise(self.rendering.headers.get(LOCATION_FIELD.lower(), ""))
        return dom_response(location or self.as_response.url, self.rendering.body)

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
