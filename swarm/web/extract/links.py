"""Every URL that a response leads to: in its headers, its HTML and its CSS."""

import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import islice
from urllib.parse import quote

from swarm.web.extract import headers
from swarm.web.extract.css import css_references
from swarm.web.extract.html import Tag, TagFinder
from swarm.web.extract.text import MAX_PARSED_BYTES, decode, is_html
from swarm.web.http.response import Response
from swarm.web.urls import normalise, resolver

__all__ = ["MAX_LINKS", "MAX_PARSED_BYTES", "Kind", "Links", "extract", "is_parsed"]

# Distinct references on one page. A listing of a huge folder has about this many in 16 MB.
MAX_LINKS = 200_000
# Tags that may hold a link, repeats included. They take about a second to read.
MAX_TAGS = 500_000
# Each relative link repeats the base URL, so a long base lowers the count, to keep to this total.
MAX_BASE_CHARS_IN_ALL = 32 * 2**20


class Kind(StrEnum):
    """Why a URL is wanted."""

    PAGE = "page"
    REQUISITE = "requisite"  # Needed to show the page: an image, style, script or font.
    EMBEDDED_PAGE = "embedded page"  # Both at once: a frame, or a requisite that is also linked.
    REDIRECT = "redirect"
    SITEMAP = "sitemap"


class Links(dict[str, Kind]):
    """The normalised URLs that a response leads to, in order, each with its kind.

    `cut` names the limit that may have left some out, if any.
    """

    cut = ""


# Looking a member up on its enum is slow.
_PAGE, _REQUISITE, _BOTH = Kind.PAGE, Kind.REQUISITE, Kind.EMBEDDED_PAGE

# The data- attributes are where scripts that load images lazily look.
_IMAGE = ("src", "srcset", "data-src", "data-srcset")
_SVG = ("href", "xlink:href")
_URL_ATTRIBUTES: dict[str, tuple[Kind, tuple[str, ...]]] = {
    "a": (_PAGE, _SVG),
    "area": (_PAGE, ("href",)),
    "img": (_REQUISITE, (*_IMAGE, "lowsrc")),
    "source": (_REQUISITE, _IMAGE),
    "video": (_REQUISITE, ("src", "poster")),
    "object": (_REQUISITE, ("data",)),
    "link": (_REQUISITE, ("imagesrcset",)),
    **dict.fromkeys(["script", "image", "use", "feimage"], (_REQUISITE, ("src", *_SVG))),
    **dict.fromkeys(["audio", "bgsound", "embed", "input", "track"], (_REQUISITE, ("src",))),
    **dict.fromkeys(["frame", "iframe"], (_BOTH, ("src",))),
}
_TAGS = TagFinder([*_URL_ATTRIBUTES, "base", "meta", "style"], ["style", "background"])

_REQUISITE_RELS = re.compile(
    r"stylesheet|(?:\S+-)?icon|apple-touch-\S+|manifest|(?:module)?preload|image_src"
)
# These name a server or an endpoint, and no document.
_IGNORED_RELS = frozenset({"dns-prefetch", "preconnect", "pingback", "webmention"})
# A query is UTF-8 on pages in these codecs, and in the page's own codec on all others.
_UTF8_QUERY_CODECS = ("utf-", "replacement")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")


def extract(response: Response, token: str = "swarm") -> Links:
    """The URLs that `response` leads to, each with its kind.

    `nofollow` for all robots, or for the one named `token`, leaves only what the page embeds.
    """
    if not 200 <= response.status < 300:
        return _redirect(response)
    head = _References(response.url, token)
    head.read_headers(response)
    body = _References(response.url, token)
    too_large = False
    if response.media_type == "text/css":
        _, sheet, too_large = decode(response)
        body.add_all(css_references(sheet))
    elif is_parsed(response):
        body.codec, page, too_large = decode(response)
        body.read_html(page)
    links = Links()
    head.resolve_into(links)
    body.resolve_into(links)
    if head.nofollow or body.nofollow:
        links = Links((url, kind) for url, kind in links.items() if kind in (_REQUISITE, _BOTH))
    links.cut = body.cut or (f"over {MAX_PARSED_BYTES >> 20} MB of text" if too_large else "")
    return links


def is_parsed(response: Response) -> bool:
    """Whether `extract` reads the body."""
    return is_html(response) or response.media_type in ("text/css", "image/svg+xml")


def _redirect(response: Response) -> Links:
    location = response.header("location")
    if location and 300 <= response.status < 400 and response.status != 304:
        url = normalise(headers.escape_header(location), response.url)
        return Links({url: Kind.REDIRECT} if url else {})
    return Links()


class _References:
    """A collector of the references in one response's headers or body, as they are written.

    They are resolved last, since `<base>` also governs those that come before it.
    """

    def __init__(self, url: str, token: str) -> None:
        self.codec = "utf-8"
        self.nofollow = False
        self.cut = ""
        self._url = url
        self._token = token
        self._base: str | None = None
        self._kinds: dict[str, Kind] = {}

    def add(self, reference: str | None, kind: Kind | None) -> None:
        if reference is None or kind is None or len(self._kinds) > MAX_LINKS:
            return
        # Browsers fetch nothing for an empty source, nor for url(#shape).
        if kind is _PAGE or reference.lstrip()[:1] not in ("", "#"):
            self._kinds[reference] = _either(self._kinds.get(reference, kind), kind)

    def add_all(self, requisites: Iterable[str]) -> None:
        for reference in requisites:
            self.add(reference, _REQUISITE)

    def read_headers(self, response: Response) -> None:
        for value in response.header_list("link"):
            for reference, rel in headers.link_header_references(headers.escape_header(value)):
                self.add(reference, _kind_of_rel(rel))
        for value in response.header_list("refresh"):
            self.add(headers.refresh_reference(headers.escape_header(value)), _PAGE)
        for value in response.header_list("x-robots-tag"):
            self.nofollow |= headers.says_nofollow(value, self._token)

    def read_html(self, page: str, *, inner: bool = False) -> None:
        kinds, tags = self._kinds, _TAGS.find(page)
        for tag in islice(tags, MAX_TAGS):
            if len(kinds) > MAX_LINKS:
                return
            if isinstance(tag, str):
                if kinds.setdefault(tag, _PAGE) is _REQUISITE:
                    kinds[tag] = _BOTH
                continue
            self._read_urls(tag)
            if inner:
                continue  # A frame's own document does not speak for the page, or nest further.
            if tag.name == "meta":
                self._read_meta(tag.attributes)
            elif tag.name == "base" and self._base is None and "href" in tag.attributes:
                self._base = normalise(tag.attributes["href"], self._url) or self._url
            elif tag.name == "iframe" and "srcdoc" in tag.attributes:
                self.read_html(tag.attributes["srcdoc"], inner=True)
        if next(tags, None) is not None:
            self.cut = f"over {MAX_TAGS:,} tags"

    def _read_urls(self, tag: Tag) -> None:
        if tag.name == "link":
            self.add(tag.attributes.get("href"), _kind_of_rel(tag.attributes.get("rel", "")))
        elif tag.name == "style":
            self.add_all(css_references(tag.text))
        kind, url_keys = _URL_ATTRIBUTES.get(tag.name, (None, ()))
        for key, value in tag.attributes.items():
            if key in url_keys:
                if key.endswith("srcset"):
                    self.add_all(headers.srcset_references(value))
                else:
                    self.add(value, kind)
            elif key == "style" and "(" in value:
                self.add_all(css_references(value))
            elif key == "background":
                self.add(value, _REQUISITE)

    def _read_meta(self, attributes: dict[str, str]) -> None:
        content = attributes.get("content", "")
        if attributes.get("http-equiv", "").strip().lower() == "refresh":
            self.add(headers.refresh_reference(content), _PAGE)
        elif attributes.get("name", "").strip().lower() in ("robots", self._token.lower()):
            self.nofollow |= headers.says_nofollow(content, self._token)

    def resolve_into(self, links: dict[str, Kind]) -> None:
        if not self._kinds:
            return
        base = self._base or self._url
        resolve = resolver(base)
        most = min(MAX_LINKS, MAX_BASE_CHARS_IN_ALL // len(base))
        if len(self._kinds) > most:
            self.cut = f"over {most:,} links"
        references: Iterator[tuple[str, Kind]] = islice(self._kinds.items(), most)
        if not self.codec.startswith(_UTF8_QUERY_CODECS):
            references = ((_encode_query(text, self.codec), kind) for text, kind in references)
        for reference, kind in references:
            url = resolve(reference)
            if url is not None and links.setdefault(url, kind) is not kind:
                links[url] = _either(links[url], kind)


def _either(one: Kind, other: Kind) -> Kind:
    """The kind of a URL that a page names twice."""
    if one is other:
        return one
    return Kind.SITEMAP if Kind.SITEMAP in (one, other) else _BOTH


def _kind_of_rel(rel: str) -> Kind | None:
    words = rel.lower().split()
    if any(map(_REQUISITE_RELS.fullmatch, words)):
        return _REQUISITE
    if "sitemap" in words:
        return Kind.SITEMAP
    return _PAGE if _IGNORED_RELS.isdisjoint(words) else None


def _encode_query(reference: str, codec: str) -> str:
    """Escapes a query in the page's own charset, as browsers do. A path is always UTF-8."""
    if reference.isascii():
        return reference

    def escape(run: re.Match[str]) -> str:
        return quote(run[0], safe="", encoding=codec, errors="xmlcharrefreplace")

    path, mark, query = reference.partition("?")
    return path + mark + _NOT_ASCII.sub(escape, query)
