"""The links and requisites of an HTML page or an SVG image.

frostwork, a compiled selector engine, scans the bytes once and gives a column of values for each
selector. Plain URLs go on in bulk. Tags, styles and scripts that need a closer look are read in
Python, and remembered, so a site's template is read once.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice

import frostwork
from w3lib.encoding import http_content_type_encoding
from webencodings import lookup

from swarm.web.extract import headers
from swarm.web.extract.css import css_references
from swarm.web.extract.formats import feed, script, tags
from swarm.web.extract.formats.source import Source
from swarm.web.extract.html import split_markup
from swarm.web.extract.memo import Memo
from swarm.web.extract.references import Kind, References
from swarm.web.urls import normalise

# URLs and tags that may hold one, repeats included. They take a few seconds to read at most.
MAX_TAGS = 500_000
# frostwork looks through all open elements at each stray end tag, so its time can grow with the
# square of the tags. A page with more than this is scanned in parts, of 40 ms each at worst.
MAX_TAGS_AT_ONCE = 10_000
# Guesses from the scripts in one page. Its data may name every size of every picture on the site.
MAX_INLINE_GUESSES = 100

# Each member of a selector costs time at every element, so one attribute is asked of all elements
# where that does no harm.
_SELECTORS = {
    "links": r":is(a, area)::attr(href), a::attr(xlink\:href)",
    "sources": "::attr(src), ::attr(poster), ::attr(background), object::attr(data)",
    "svg_sources": r":is(use, image, feimage, script)::attr(href), :not(a)::attr(xlink\:href)",
    "frames": ":is(frame, iframe)::attr(src)",
    # These have no content, so an element's source is its start tag.
    "tags": ":is(img, source, link, meta, base, param)",
    "styles": '[style*="("]::attr(style), style::text',
    "scripts": "script::text",
    # Browsers hide what these elements hold, which is meant for clients like us.
    "inner_pages": "iframe::attr(srcdoc), :is(iframe, noframes)::text",
}
_SCANNER = frostwork.Page()
for _name, _selector in _SELECTORS.items():
    _SCANNER.field_all(_name, _selector)

_CHARS_PER_TAG = 16  # Few pages are denser.
_PROBE = "swarm:end-of-part"
_FRAGMENT = re.compile(r"#[^\0]*+")
_ROUTE = re.compile(r"#[/!]")
_STYLES = Memo(lambda css: tuple(css_references(css)))
_SCRIPTS = Memo(lambda code: script.inline_guesses(code, MAX_INLINE_GUESSES))
_TAGS = Memo(tags.read_tag)
_DECLARED_ENCODINGS = Memo(http_content_type_encoding)


def read(source: Source, found: References) -> None:
    declared = _DECLARED_ENCODINGS[source.content_type or ""]
    encoding = frostwork.detect_encoding(source.content, declared, url=source.url)
    found.codec = _codec_of(encoding)
    found.add_all(feed.style_sheets(source.content), Kind.REQUISITE)
    is_short = len(source.content) <= MAX_TAGS_AT_ONCE * len("<a>")
    if is_short or source.content.count(b"<") <= MAX_TAGS_AT_ONCE:
        columns = _SCANNER.extract(source.content, encoding=encoding).to_dict()
    else:
        columns = _scan_in_parts(source.decode()[1], found)
    _read_directives(_add_columns(columns, source, found), source, found)
    # A frame's own document does not speak for the page, or nest further.
    for inner in dict.fromkeys(columns["inner_pages"][:MAX_TAGS_AT_ONCE]):
        if "<" in inner:
            _add_columns(_scan_in_parts(inner, found), source, found)
    if source.purpose.guesses:
        found.add_all(tags.lazy_backgrounds(source.content, encoding), Kind.GUESSED_REQUISITE)


@cache
def _codec_of(encoding: str) -> str:
    """Python's name for one of the web's forty encodings."""
    return known.codec_info.name if (known := lookup(encoding)) else "utf-8"


def _scan_in_parts(page: str, found: References) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {name: [] for name in _SELECTORS}
    for part in _scanned_parts(page):
        for name, values in part.items():
            columns[name] += values
        if sum(map(len, columns.values())) > MAX_TAGS:
            found.cut = f"over {MAX_TAGS:,} tags"
            break
    return columns


def _scanned_parts(page: str) -> Iterator[dict[str, list[str]]]:
    """The columns of each part of a page.

    A part may not end within a tag, a comment or a script. Most places are none of these, so we cut
    at any ">", and add a link that the scanner finds only if the cut was sound. After an unsound
    one, our own tokenizer finds the places, which doubles the cost.
    """
    start = 0
    while start < len(page):
        size = MAX_TAGS_AT_ONCE * _CHARS_PER_TAG
        while page.count("<", start, start + size) > MAX_TAGS_AT_ONCE:
            size //= 2
        end = page.rfind(">", start, start + size) + 1
        columns = _SCANNER.extract(f"{page[start:end]}<a href={_PROBE}>").to_dict()
        if not end or columns["links"][-1:] != [_PROBE]:
            break
        columns["links"].pop()
        yield columns
        start = end
    for part in split_markup(page[start:], MAX_TAGS_AT_ONCE):
        yield _SCANNER.extract(part).to_dict()


def _add_columns(
    columns: dict[str, list[str]], source: Source, found: References
) -> list[tags.TagReading]:
    """Adds the references in one document. Returns what its tags say."""
    if columns["links"]:
        # A manual links to many places in one page. frostwork gives no value with a NUL in it.
        joined = "\0".join(columns["links"])
        links = columns["links"]
        if "#" in joined:
            if _ROUTE.search(joined):
                found.routes += filter(_ROUTE.search, links)
            links = _FRAGMENT.sub("#", joined).split("\0")
        found.add_all(links, Kind.PAGE)
    found.add_all(columns["sources"] + columns["svg_sources"], Kind.REQUISITE)
    found.add_all(columns["frames"], Kind.EMBEDDED_PAGE)
    for references in filter(None, map(_STYLES.__getitem__, columns["styles"])):
        found.add_all(references, Kind.REQUISITE)
    readings = list(filter(None, map(_TAGS.__getitem__, columns["tags"])))
    found.add([reference for reading in readings for reference in reading.references])
    if source.purpose.guesses:
        lazy_images = [guess for reading in readings for guess in reading.guesses]
        found.add_all(lazy_images, Kind.GUESSED_REQUISITE)
        guesses = dict.fromkeys(chain.from_iterable(map(_SCRIPTS.__getitem__, columns["scripts"])))
        for reference, kind in islice(guesses, MAX_INLINE_GUESSES):
            if kind is Kind.GUESSED_PAGE and not columns["links"]:
                found.add_move(reference)  # The script is all that the page has to show.
            else:
                found.add([(reference, kind)])
    return readings


def _read_directives(readings: list[tags.TagReading], source: Source, found: References) -> None:
    """Takes the page's first base URL, its refresh, and what it says to robots."""
    base = next((reading.base for reading in readings if reading.base is not None), None)
    if base is not None:
        found.base = normalise(base, source.url) or source.url
    our_names = ("robots", source.token.lower())
    for reading in readings:
        if reading.refresh is not None:
            found.add_move(reading.refresh)
        elif reading.addressee in our_names:
            found.nofollow |= headers.says_nofollow(reading.directives, source.token)
