"""The URLs in a sitemap: XML, an index of others, a text list, RSS or Atom, gzipped or not."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from itertools import chain
from typing import NamedTuple

import webencodings
from frostwork import resolve_label
from w3lib.encoding import html_body_declared_encoding, http_content_type_encoding

from swarm.web.extract.html import parse_attributes
from swarm.web.extract.links import Kind
from swarm.web.extract.xml import OVERFLOW, PAUSE, UNKNOWN, scan
from swarm.web.http import codings
from swarm.web.http.response import Response
from swarm.web.urls import MAX_URL_CHARS, normalise

# The protocol allows 50 MB unpacked and 50,000 URLs a file, and real files overshoot both.
MAX_SITEMAP_BYTES = 100 * 2**20
MAX_SITEMAP_ENTRIES = 500_000
MAX_CHILD_SITEMAPS = 50_000

# About 2 ms of work. Another host's request needs many passes of the event loop, and is held up by
# one batch on each.
BATCH_ENTRIES = 100
_BLOCK_BYTES = 2**16
# Enough for a declaration, a style sheet and a generator's comment before the root.
_SNIFFED_BYTES = 4096
# The longest URL, with room for the indentation around it.
_MAX_FIELD_CHARS = 2 * MAX_URL_CHARS

_FEED_ROOTS = frozenset({"rss", "feed", "RDF"})
_ROOTS = _FEED_ROOTS | {"urlset", "sitemapindex"}
_RECORDS = {"url": Kind.PAGE, "sitemap": Kind.SITEMAP, "item": Kind.PAGE, "entry": Kind.PAGE}
_DATES = ("lastmod", "updated", "pubDate", "published")
_FIELDS = frozenset({"", "loc", "link", "guid", *_DATES})
_ABSOLUTE = re.compile(r"\s*+https?://", re.IGNORECASE)
# PHP prints its warnings ahead of the XML that it generates. A page that shows XML is no sitemap.
_XML_START = re.compile(r"<\?xml\s|<(?:\w+:)?(?:urlset|sitemapindex)[\s>]")
_DOCUMENT = re.compile(r"<(?:[!?]|html|head|body|script|textarea|pre|code|xmp)", re.IGNORECASE)
_LINE_END = re.compile(r"[\r\n]+")


class SitemapEntry(NamedTuple):
    """A page or a further sitemap, with when it last changed (Unix time) if the file says."""

    url: str
    kind: Kind
    modified: float | None


class Listing:
    """The entries of one sitemap, streamed in batches. A faulty file gives what can be read.

    Each batch, which may be empty, took little work, so a caller can pause between them. After the
    last, `cut` names the limit that left some entries out, if any.
    """

    def __init__(self, response: Response) -> None:
        self.cut = ""
        self._response = response

    def __iter__(self) -> Iterator[list[SitemapEntry]]:
        batch: list[SitemapEntry] = []
        children = {hash(self._response.url)}  # The sitemaps met so far, hashed to save memory.
        count = 0
        for entry in self._entries():
            if entry is None or len(batch) == BATCH_ENTRIES:
                yield batch
                batch = []
            if entry is None:
                continue
            if (count := count + 1) > MAX_SITEMAP_ENTRIES:
                self.cut = f"over {MAX_SITEMAP_ENTRIES:,} entries"
                break
            if entry.kind is Kind.SITEMAP:
                if hash(entry.url) in children:
                    continue
                if len(children) > MAX_CHILD_SITEMAPS:
                    self.cut = f"over {MAX_CHILD_SITEMAPS:,} sitemaps"
                    continue
                children.add(hash(entry.url))
            batch.append(entry)
        yield batch

    def _entries(self) -> Iterator[SitemapEntry | None]:
        """None marks a moment to pause at."""
        pieces = _unpacked(self._response, MAX_SITEMAP_BYTES + 1)
        start, chunks = _text(self._note_size_limit(pieces), self._response.header("content-type"))
        if not start.startswith("<"):
            yield from _text_entries(chunks)
            return
        for record in _records(self._note_scan_limits(scan(chunks))):
            if record is None:
                yield None
            elif entry := _entry(*record, self._response.url):
                yield entry

    def _note_size_limit(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        size = 0
        for piece in pieces:
            if (size := size + len(piece)) > MAX_SITEMAP_BYTES:
                self.cut = f"over {MAX_SITEMAP_BYTES >> 20} MB of text"
            yield piece

    def _note_scan_limits(self, events: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        for name, value in events:
            if name is OVERFLOW:
                self.cut = value
            else:
                yield name, value


def is_sitemap(response: Response) -> bool:
    """Judges by the first bytes, since servers give sitemaps all sorts of media types."""
    start, _ = _text(_unpacked(response, _SNIFFED_BYTES))
    if start.startswith("<"):
        return _root(start) in _ROOTS
    # A text sitemap has only URLs. The last word is not judged, since the sample may end inside it.
    words = start.split()
    return bool(words) and all(map(_ABSOLUTE.match, words[:-1] or words))


def is_feed(response: Response) -> bool:
    """Whether it is RSS or Atom, which lists pages as a sitemap does, and has content as well."""
    start, _ = _text(_unpacked(response, _SNIFFED_BYTES))
    return _root(start) in _FEED_ROOTS


def _root(start: str) -> str:
    """The name of the first element, without its prefix."""
    return next((name for name, _ in scan([start]) if name), "").rpartition(":")[2]


def _unpacked(response: Response, limit: int) -> Iterator[bytes]:
    """The content, unpacked if it is a .gz file. An error page has none."""
    if not 200 <= response.status < 300:
        return iter(())
    # A body that is not gzip passes through as it is.
    packed = partial(response.decoded, codings.input_limit(limit))
    return codings.decode(packed, ["gzip"], limit)


def _text(pieces: Iterable[bytes], content_type: str | None = None) -> tuple[str, Iterator[str]]:
    """The first text that is neither blank nor a server's warning, and all from there on."""
    blocks = _blocks(pieces)
    first = next(blocks)
    # Servers add a default charset to any file, so the document's own word comes first.
    label = html_body_declared_encoding(first) or http_content_type_encoding(content_type)
    encoding = webencodings.lookup(resolve_label(label or "utf-8") or "") or webencodings.UTF8
    chunks, _ = webencodings.iter_decode(chain([first], blocks), encoding)
    start = next(filter(None, (chunk.lstrip("\ufeff \t\r\n") for chunk in chunks)), "")
    xml = _XML_START.search(start, 0, _SNIFFED_BYTES)
    if xml and not _DOCUMENT.search(start, 0, xml.start()):
        start = start[xml.start() :]
    return start, chain([start], chunks)


def _blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes in blocks of one size, however they came."""
    held = bytearray()
    for piece in pieces:
        held += piece
        while len(held) >= _BLOCK_BYTES:
            yield bytes(held[:_BLOCK_BYTES])
            del held[:_BLOCK_BYTES]
    yield bytes(held)


def _text_entries(chunks: Iterable[str]) -> Iterator[SitemapEntry | None]:
    """The entries of a text sitemap, which has one URL a line. None marks a moment to pause at."""
    rest = ""
    for chunk in chain(chunks, "\n"):
        *lines, rest = _LINE_END.split(rest + chunk)
        rest = rest[:_MAX_FIELD_CHARS]
        for line in lines:
            if _ABSOLUTE.match(line) and (url := normalise(line)):
                yield SitemapEntry(url, Kind.PAGE, None)
        yield None


def _entry(kind: Kind, fields: dict[str, str], base: str) -> SitemapEntry | None:
    reference = (fields.get("loc") or fields.get("link", "")).strip()
    if not reference:
        # An RSS item may have only a permalink, and a careless index a URL with no <loc>.
        other = fields.get("" if kind is Kind.SITEMAP else "guid", "")
        reference = other if _ABSOLUTE.match(other) else ""
    if not reference or UNKNOWN in reference or not (url := normalise(reference, base)):
        return None
    date = next(filter(None, map(fields.get, _DATES)), None)
    return SitemapEntry(url, kind, _timestamp(date.strip()) if date else None)


def _records(events: Iterable[tuple[str, str]]) -> Iterator[tuple[Kind, dict[str, str]] | None]:
    """The kind and fields of each <url>, <sitemap>, <item> or <entry>, from the events of `scan`.

    The field named "" is the text that stands in the record itself. None marks a pause.
    """
    record = ""  # The tag of the open record, if any.
    prefix = ""  # Its namespace prefix, such as "sm:".
    field: str | None = None  # The field that text now belongs to.
    fields: dict[str, str] = {}
    for name, value in events:
        if not name:
            if field is not None and len(fields[field]) <= _MAX_FIELD_CHARS:
                fields[field] += value
        elif name is PAUSE:
            yield None
        elif record and name[0] == "/":
            field = None
            if name[1:] == record:
                yield _RECORDS[record.removeprefix(prefix)], fields
                record = ""
        elif (not record or name == record) and (local := name.rpartition(":")[2]) in _RECORDS:
            if record:  # The last one was never closed.
                yield _RECORDS[local], fields
            record = name
            prefix = name.removesuffix(local)
            field = ""
            fields = {"": ""}
        elif record:
            # Only a name with the record's own prefix counts: <image:loc> is not <loc>.
            field = name.removeprefix(prefix)
            if field not in _FIELDS or field in fields:
                field = None
            elif field == "link" and "href" in (attributes := parse_attributes(value)):
                if attributes.get("rel", "alternate") == "alternate":
                    fields[field] = attributes["href"]
                field = None
            else:
                fields[field] = ""


def _timestamp(text: str) -> float | None:
    """Reads the W3C dates of sitemaps and Atom, which may stop at the year or month, and RSS's."""
    try:
        if text[:4].isdigit():
            missing = "-01-01"[len(text) - 4 :]  # Completes "2030" or "2030-05".
            moment = datetime.fromisoformat(text + missing)
        else:
            moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
