"""The links and requisites of an HTML page or an SVG image.

frostwork, a compiled selector engine, scans the bytes once and gives a column of values for each
selector. Plain URLs go on in bulk. Tags, styles and scripts that need a closer look are read in
Python, and remembered, so a site's template is read once.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from operator import attrgetter

import frostwork
from w3lib.encoding import http_content_type_encoding
from webencodings import lookup

from swarm.web.extract import headers
from swarm.web.extract.css import css_references
from swarm.web.extract.formats import feed, script, tags
from swarm.web.extract.formats.source import Source
from swarm.web.extract.html import split_markup
from swarm.web.extract.memo import Memo
from swarm.web.extract.references import Kind, Reference, References
from swarm.web.urls import normalise

# URLs and tags that may hold one, repeats included. They take a few seconds to read at most.
MAX_TAGS = 500_000
# frostwork looks through all open elements at each stray end tag, so its time can grow with the
# square of the tags. A page with more than this is scanned in parts, of 40 ms each at worst.
MAX_TAGS_AT_ONCE = 10_000
# Guesses from the scripts in one page. Its data may name every size of every picture on the site.
MAX_INLINE_GUESSES = 100


def _scanner(**selectors: str) -> frostwork.Page:
    scanner = frostwork.Page()
    for name, selector in selectors.items():
        scanner.field_all(name, selector)
    return scanner


# Each member of a selector costs time at every element, so one attribute is asked of all elements
# where that does no harm.
_SCANNER = _scanner(
    links=r"a::attr(href), a::attr(xlink\:href)",
    sources="::attr(src), ::attr(poster), ::attr(background), object::attr(data), "
    r"[href]:is(use, image, feimage, script)::attr(href), :not(a)::attr(xlink\:href)",
    # The source of each whole element. None of these can hold another element.
    tags=":is(img, source, link, meta, base, param, area, frame, iframe, noframes)",
    styles='[style*="("]::attr(style), style::text',
    scripts="script::text",
)

_BYTES_PER_TAG = 16  # Few pages are denser.
_PROBE = "swarm:end-of-part"
_FRAGMENT = re.compile(r"#[^\0]*+")
_REFERENCES = attrgetter("references")
_ROUTE = re.compile(r"#[/!]")
_STYLES = Memo(lambda css: tuple(css_references(css)))
_SCRIPTS = Memo(lambda code: script.inline_guesses(code, MAX_INLINE_GUESSES))
_TAGS = Memo(tags.read_tag)
_DECLARED_ENCODINGS = Memo(http_content_type_encoding)


def read(source: Source, found: References) -> None:
    declared = _DECLARED_ENCODINGS[source.content_type or ""]
    encoding = frostwork.detect_encoding(source.content, declared, url=source.url)
    found.codec = _codec_of(encoding)
    content = source.content
    if sheets := feed.style_sheets(content):
        found.add_all(sheets, Kind.REQUISITE)
    if len(content) <= MAX_TAGS_AT_ONCE * len("<a>") or content.count(b"<") <= MAX_TAGS_AT_ONCE:
        columns = _SCANNER.extract(content, encoding=encoding).to_dict()
    else:
        in_utf8 = content if encoding == "UTF-8" else source.decode()[1].encode()
        columns = _scan_in_parts(in_utf8, found)
    if readings := _add_columns(columns, source, found):
        _read_directives(readings, source, found)
        # A frame's own document does not speak for the page, or nest further.
        inner_pages = (inner for reading in readings for inner in reading.inner_pages)
        for inner in dict.fromkeys(islice(inner_pages, MAX_TAGS_AT_ONCE)):
            _add_columns(_scan_in_parts(inner.encode(), found), source, found)
    if source.purpose.guesses and (pictures := tags.lazy_backgrounds(content, encoding)):
        found.add_all(pictures, Kind.GUESSED_REQUISITE)


@cache
def _codec_of(encoding: str) -> str:
    """Python's name for one of the web's forty encodings."""
    return known.codec_info.name if (known := lookup(encoding)) else "utf-8"


def _scan_in_parts(page: bytes, found: References) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = defaultdict(list)
    for part in _scanned_parts(page):
        for name, values in part.items():
            columns[name] += values
        if sum(map(len, columns.values())) > MAX_TAGS:
            found.cut = f"over {MAX_TAGS:,} tags"
            break
    return columns


def _scanned_parts(page: bytes) -> Iterator[dict[str, list[str]]]:
    """The columns of each part of a page, which is in UTF-8.

    A part may not end within a tag, a comment or a script. Most places are none of these, so we cut
    at any ">", and add a link that the scanner finds only if the cut was sound. After an unsound
    one, our own tokenizer finds the places, which doubles the cost.
    """
    start = 0
    while start < len(page):
        size = MAX_TAGS_AT_ONCE * _BYTES_PER_TAG
        while page.count(b"<", start, start + size) > MAX_TAGS_AT_ONCE:
            size //= 2
        end = page.rfind(b">", start, start + size) + 1
        part = page[start:end] + f"<a href={_PROBE}>".encode()
        columns = _SCANNER.extract(part, encoding="UTF-8").to_dict()
        if not end or columns["links"][-1:] != [_PROBE]:
            break
        columns["links"].pop()
        yield columns
        start = end
    for markup in split_markup(page[start:].decode(errors="replace"), MAX_TAGS_AT_ONCE):
        yield _SCANNER.extract(markup).to_dict()


def _add_columns(
    columns: dict[str, list[str]], source: Source, found: References
) -> list[tags.TagReading]:
    """Adds the references in one document. Returns what its tags say."""
    if links := columns["links"]:
        _add_links(links, found)
    if columns["sources"]:
        found.add_all(columns["sources"], Kind.REQUISITE)
    if columns["styles"]:
        found.add_all(
            chain.from_iterable(map(_STYLES.__getitem__, columns["styles"])), Kind.REQUISITE
        )
    readings = list(filter(None, map(_TAGS.__getitem__, columns["tags"])))
    found.add(chain.from_iterable(map(_REFERENCES, readings)))
    if areas := [reading.area for reading in readings if reading.area is not None]:
        _add_links(areas, found)
    if source.purpose.guesses:
        if lazy_images := [guess for reading in readings for guess in reading.guesses]:
            found.add_all(lazy_images, Kind.GUESSED_REQUISITE)
        if columns["scripts"]:
            _add_guesses(columns["scripts"], found, has_links=bool(links or areas))
    return readings


def _add_links(links: list[str], found: References) -> None:
    # A manual links to many places in one page. frostwork gives no value with a NUL in it.
    joined = "\0".join(links)
    if "#" in joined:
        if _ROUTE.search(joined):
            found.routes += filter(_ROUTE.search, links)
        links = _FRAGMENT.sub("#", joined).split("\0")
    found.add_all(links, Kind.PAGE)


def _add_guesses(scripts: list[str], found: References, has_links: bool) -> None:
    guesses: dict[Reference, None] = {}
    for in_script in filter(None, map(_SCRIPTS.__getitem__, scripts)):
        guesses.update(dict.fromkeys(in_script))
        if len(guesses) >= MAX_INLINE_GUESSES:
            break
    if has_links:
        found.add(islice(guesses, MAX_INLINE_GUESSES))
        return
    for reference, kind in islice(guesses, MAX_INLINE_GUESSES):
        if kind is Kind.GUESSED_PAGE:
            found.add_move(reference)  # The script is all that the page has to show.
        else:
            found.add([(reference, kind)])


def _read_directives(readings: list[tags.TagReading], source: Source, found: References) -> None:
    """Takes the page's first base URL, its refresh, and what it says to robots."""
    our_names = ("robots", source.token.lower())
    has_base = False
    for reading in readings:
        if reading.base is not None and not has_base:
            found.base = normalise(reading.base, source.url) or source.url
            has_base = True
        elif reading.refresh is not None:
            found.add_move(reading.refresh)
        elif reading.addressee in our_names:
            found.nofollow |= headers.says_nofollow(reading.directives, source.token)
