"""Every URL that a response leads to. Chooses the extractor in `formats` that reads its body."""

import re

from swarm.web.extract import headers
from swarm.web.extract.formats import dash, data, feed, hls, page, script, stylesheet
from swarm.web.extract.formats.source import Extractor, Purpose, Source
from swarm.web.extract.formats.tags import kind_of_rel
from swarm.web.extract.references import MAX_LINKS, Kind, Links, References
from swarm.web.extract.text import MAX_PARSED_BYTES, is_html
from swarm.web.http.response import Response
from swarm.web.urls import normalise

__all__ = [
    "MAX_LINKS",
    "MAX_PARSED_BYTES",
    "Kind",
    "Links",
    "Purpose",
    "extract",
    "is_parsed",
    "is_playlist",
]

_NO_GUESSES = Purpose()
_SNIFFED_BYTES = 1024

_BY_TYPE: dict[str, Extractor] = {
    "text/css": stylesheet.read,
    "image/svg+xml": page.read,
    "application/dash+xml": dash.read,
}
_BY_TYPE_ENDING: tuple[tuple[str, Extractor], ...] = (
    ("javascript", script.read),
    ("ecmascript", script.read),
    ("json", data.read),
)
# Servers use these types for whatever they do not know, so the content decides, then the name.
_VAGUE_TYPE = re.compile(r"|text/plain|.*(?:xml|xsl|mpegurl|octet-stream|unknown)")
_BY_START: tuple[tuple[re.Pattern[bytes], Extractor], ...] = (
    (re.compile(rb"\A(?:\xef\xbb\xbf)?\s*+#EXTM3U"), hls.read),
    (re.compile(rb"<(?:\w++:)?MPD\s"), dash.read),
)
_PLAYLISTS = (hls.read, dash.read)
_XML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+<(?:\?xml|rss|feed)")
_BY_EXTENSION: dict[str, Extractor] = {
    "js": script.read,
    "mjs": script.read,
    "json": data.read,
    "webmanifest": data.read,
    "css": stylesheet.read,
}


def extract(
    response: Response,
    token: str = "swarm",
    purpose: Purpose = _NO_GUESSES,
    *,
    error_page: bool = False,
) -> Links:
    """The URLs that `response` leads to, each with its kind.

    `token` is our name in robots directives. An error's body is read only with `error_page`.
    """
    if not (200 <= response.status < 300 or error_page):
        return _redirect(response)
    links = Links()
    if not {"link", "refresh", "x-robots-tag"}.isdisjoint(response.parsed.fields):
        _read_headers(response, token).resolve_into(links)
    if extractor := _extractor_for(response, purpose):
        content = response.content(MAX_PARSED_BYTES + 1)
        declared = response.header("content-type")
        found = References(response.url)
        extractor(Source(response.url, content[:MAX_PARSED_BYTES], declared, token, purpose), found)
        found.resolve_into(links)
        links.is_playlist = extractor in _PLAYLISTS
        # Scripts and data give only guesses, so no link is known to be lost with their rest.
        if len(content) > MAX_PARSED_BYTES and extractor not in (script.read, data.read):
            links.cut = links.cut or f"over {MAX_PARSED_BYTES >> 20} MB of text"
    return links


def is_parsed(response: Response, purpose: Purpose = _NO_GUESSES) -> bool:
    """Whether `extract` reads the body."""
    return _extractor_for(response, purpose) is not None


def is_playlist(response: Response) -> bool:
    """Whether it lists the renditions or the segments of a stream."""
    return _extractor_for(response, _NO_GUESSES) in _PLAYLISTS


def _extractor_for(response: Response, purpose: Purpose) -> Extractor | None:
    if is_html(response):
        return page.read
    media_type = response.media_type
    if media_type in _BY_TYPE:
        return _BY_TYPE[media_type]
    for ending, extractor in _BY_TYPE_ENDING:
        if media_type.endswith(ending):
            return extractor
    if not _VAGUE_TYPE.fullmatch(media_type):
        return None
    start = response.content(_SNIFFED_BYTES)
    for pattern, extractor in _BY_START:
        if pattern.search(start):
            return extractor
    if media_type.endswith(("xml", "xsl")) or _XML_START.match(start):
        return feed.read
    # A repository shows scripts as plain text too, so the name counts only if a page uses the file.
    extension = response.url.partition("?")[0].rpartition(".")[2].lower()
    return _BY_EXTENSION.get(extension) if purpose.is_used else None


def _redirect(response: Response) -> Links:
    location = response.header("location")
    if location and 300 <= response.status < 400 and response.status != 304:
        url = normalise(headers.escape_header(location), response.url)
        return Links({url: Kind.REDIRECT} if url else {})
    return Links()


def _read_headers(response: Response, token: str) -> References:
    found = References(response.url)
    for value in response.header_list("link"):
        for reference, rel in headers.link_header_references(headers.escape_header(value)):
            if kind := kind_of_rel(rel):
                found.add([(reference, kind)])
    for value in response.header_list("refresh"):
        if (target := headers.refresh_reference(headers.escape_header(value))) is not None:
            found.add_move(target)
    for value in response.header_list("x-robots-tag"):
        found.nofollow |= headers.says_nofollow(value, token)
    return found
