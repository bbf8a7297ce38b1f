"""A response as a program sees it, read back from the archive."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from swarm.agent.launch import Hyperlink as Link
from swarm.errors import SwarmError
from swarm.web.extract.links import Kind, extract
from swarm.web.extract.robots import product_token
from swarm.web.extract.text import plain_text_of, text_of
from swarm.web.http.response import Response

if TYPE_CHECKING:
    import httpx
    import parsel

__all__ = ["Link", "Page"]

# Counted after decoding, since a small compressed body can expand a millionfold.
MAX_CONTENT_BYTES = 2**30


class Page:
    """One fetched response, with its content, text and links.

    It stays usable after the crawl. What is costly is worked out when it is first asked for.
    """

    def __init__(self, response: Response, depth: int, change: str, user_agent: str) -> None:
        self.url = response.url
        self.status = response.status
        self.depth = depth
        """Links followed from a seed."""
        self.change = change
        """Since the last visit: "new", "changed", "unchanged" or "gone"."""
        self.truncated = response.truncated
        """Why the body is not whole: "length", "time" or "disconnect". Otherwise None."""
        self._response = response
        self._user_agent = user_agent

    def __repr__(self) -> str:
        return f"<Page {self.status} {self.url}>"

    @cached_property
    def headers(self) -> "httpx.Headers":
        return self._response.headers

    @property
    def media_type(self) -> str:
        """As the server declared it, in lower case, or ""."""
        return self._response.media_type

    @cached_property
    def links(self) -> list[Link]:
        """Each URL that it leads to, once, in scope or not."""
        found = extract(self._response, product_token(self._user_agent))
        links = []
        for url, kind in found.followed().items():
            # Only a link to a page leads deeper. What is embedded, even a frame, keeps our depth.
            depth = self.depth + 1 if kind is Kind.PAGE else self.depth
            name = "page" if kind in (Kind.PAGE, Kind.EMBEDDED_PAGE) else kind.value
            links.append(Link(url, self.url, name, depth))
        return links

    @cached_property
    def content(self) -> bytes:
        """The body, decompressed."""
        content = self._response.content(MAX_CONTENT_BYTES + 1)
        if len(content) > MAX_CONTENT_BYTES:
            raise SwarmError(f"{self.url} is over 1 GiB: read it with page.chunks()")
        return content

    def chunks(self) -> Iterator[bytes]:
        """The content in pieces, however large it is."""
        return self._response.decoded(None)

    @cached_property
    def text(self) -> str:
        """The source, decoded as a browser would. At most its first 16 MiB."""
        return text_of(self._response)

    @cached_property
    def plain_text(self) -> str:
        """What a reader would see, a line for each block. "" for what is not text."""
        return plain_text_of(self._response)

    def css(self, selector: str) -> "parsel.SelectorList[parsel.Selector]":
        """As in parsel and Scrapy: `page.css("title::text").get()`."""
        return self._selector.css(selector)

    @cached_property
    def _selector(self) -> "parsel.Selector":
        from parsel import Selector

        return Selector(self.text, type="html", base_url=self.url)
