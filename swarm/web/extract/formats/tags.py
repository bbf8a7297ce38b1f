"""The tags whose meaning depends on several attributes, or on attributes with no fixed name."""

import re
from functools import lru_cache
from typing import NamedTuple

import frostwork
from w3lib.encoding import to_unicode

from swarm.web.extract import headers
from swarm.web.extract.formats.guesses import IMAGE_TYPES, is_file, is_path
from swarm.web.extract.html import parse_attributes, unescape_attribute
from swarm.web.extract.references import Kind, Reference

_REQUISITE = Kind.REQUISITE  # Looking up an enum's member is slow.
_TAG_NAME = re.compile(r"<([a-zA-Z]*+)")
# Few pages have many of these elements, so a second scan of each costs less than asking the first.
_FRAME_SCANNER = (
    frostwork.Page()
    .field_all("sources", ":is(frame, iframe)::attr(src)")
    # Browsers hide what these elements hold, which is meant for clients like us.
    .field_all("inner_pages", "iframe::attr(srcdoc), :is(iframe, noframes)::text")
)
_REQUISITE_RELS = re.compile(
    r"stylesheet|(?:\S+-)?icon|apple-touch-\S+|manifest|(?:module)?preload|image_src"
)
# These name a server or an endpoint, and no document.
_IGNORED_RELS = frozenset({"dns-prefetch", "preconnect", "pingback", "webmention"})
# A page may have a `rel` of megabytes, which the cache must not keep.
_MAX_CACHED_REL_CHARS = 100
# The pictures and media that stand for a page in Open Graph, in Twitter's cards and on Windows.
_MEDIA_META = re.compile(
    r"(?:og|twitter):(?:image|video|audio)(?::(?:url|secure_url|src))?"
    r"|msapplication-(?:tileimage|\w+logo)"
)
# Most `meta` tags have none of these words, and are not worth taking apart.
_TELLING_META = re.compile("image|video|audio|logo|refresh|nofollow|none")
_MEDIA_PARAMETERS = frozenset({"movie", "src", "url", "filename"})
# An image's other attributes are read by a rule, since each lazy loader has its own names.
_PLAIN_ATTRIBUTES = frozenset({"src", "alt", "title", "class", "id", "name", "style", "longdesc"})
_SOURCE_WORDS = re.compile(r"src|lazy|original|image|img|url")
_NAME_WORDS = re.compile(r"name|title|caption|description")
_LAZY_BACKGROUND = re.compile(
    rb"""data-(?:[a-z]++-){0,3}?(?:bg|background|image|img|src|poster|thumb)[a-z-]{0,30}+="""
    rb"""["']?+(?:url\(['"]?+)?+([^"'\s<>()]{1,2000}+)"""
)
_IMAGE = re.compile(rf"\.(?:{IMAGE_TYPES})(?:\?|\Z)".encode(), re.IGNORECASE)


class TagReading(NamedTuple):
    """What one tag says."""

    references: tuple[Reference, ...] = ()
    guesses: tuple[str, ...] = ()  # Requisites, if they are URLs at all.
    area: str | None = None  # The link of an image map's area.
    inner_pages: tuple[str, ...] = ()  # Markup that a frame holds.
    base: str | None = None
    refresh: str | None = None
    # A `meta` tag that may forbid following links: its name, which says to whom, and its content.
    addressee: str = ""
    directives: str = ""


def read_tag(tag: str) -> TagReading | None:
    """Reads the source of an `img`, `source`, `link`, `meta`, `base`, `param`, `area` or frame."""
    start = _TAG_NAME.match(tag)
    if start is None:
        return None
    name = start[1].lower()
    if name == "meta" and not _TELLING_META.search(tag.lower()):
        return None
    if name in ("frame", "iframe", "noframes"):
        return _read_frame(tag)
    attributes = parse_attributes(tag[start.end() :].removesuffix(">"))
    if name == "area":
        return TagReading(area=attributes.get("href"))
    if name == "base":
        return TagReading(base=attributes.get("href"))
    if name == "meta":
        return _read_meta(attributes)
    if name == "link":
        references = _srcset(attributes["imagesrcset"]) if "imagesrcset" in attributes else []
        if "href" in attributes and (kind := kind_of_rel(attributes.get("rel", ""))):
            references.append((attributes["href"], kind))
        return TagReading(tuple(references))
    if name == "param":
        value = attributes.get("value", "")
        if attributes.get("name", "").lower() in _MEDIA_PARAMETERS:
            return TagReading(((value, Kind.REQUISITE),))
        return TagReading(guesses=(value,)) if is_file(value) else None
    return _read_image(attributes)


def kind_of_rel(rel: str) -> Kind | None:
    """Why the target of a `link` tag or a `Link` header is wanted, if it is."""
    return (_kind_of_rel if len(rel) <= _MAX_CACHED_REL_CHARS else _kind_of_rel.__wrapped__)(rel)


@lru_cache(maxsize=256)
def _kind_of_rel(rel: str) -> Kind | None:
    words = rel.lower().split()
    if any(map(_REQUISITE_RELS.fullmatch, words)):
        return Kind.REQUISITE
    if "sitemap" in words:
        return Kind.SITEMAP
    return Kind.PAGE if _IGNORED_RELS.isdisjoint(words) else None


def lazy_backgrounds(page: bytes, encoding: str) -> list[str]:
    """The pictures in attributes such as `data-bg`, on any element. No selector can find those."""
    values = _LAZY_BACKGROUND.findall(page)
    if not values:
        return []
    images = filter(_IMAGE.search, dict.fromkeys(values))
    return list(
        filter(is_file, (unescape_attribute(to_unicode(each, encoding)) for each in images))
    )


def _read_frame(element: str) -> TagReading:
    columns = _FRAME_SCANNER.extract(element).to_dict()
    return TagReading(
        tuple((source, Kind.EMBEDDED_PAGE) for source in columns["sources"]),
        inner_pages=tuple(inner for inner in columns["inner_pages"] if "<" in inner),
    )


def _read_meta(attributes: dict[str, str]) -> TagReading | None:
    content = attributes.get("content", "")
    if attributes.get("http-equiv", "").strip().lower() == "refresh":
        target = headers.refresh_reference(content)
        return None if target is None else TagReading(refresh=target)
    name = attributes.get("name", "").strip().lower()
    if _MEDIA_META.fullmatch(attributes.get("property", name).lower()):
        is_url = is_path(content.strip()) or is_file(content.strip())
        return TagReading(((content, Kind.REQUISITE),)) if is_url else None
    if name and "no" in content.lower():
        return TagReading(addressee=name, directives=content)
    return None


def _srcset(value: str) -> list[Reference]:
    return [(reference, _REQUISITE) for reference in headers.srcset_references(value)]


def _read_image(attributes: dict[str, str]) -> TagReading | None:
    """What an image names beside its `src`.

    Its guesses are the values that name a file, and the paths in attributes named like a source.
    """
    references: list[Reference] = []
    guesses: list[str] = []
    for key, value in attributes.items():
        if key in _PLAIN_ATTRIBUTES:
            continue
        if key.endswith("srcset"):
            if "{" not in value:
                references += _srcset(value)
            continue
        if key in ("lowsrc", "data-src") and "{" not in value:
            references.append((value, _REQUISITE))
        if ("." not in value and "/" not in value) or _NAME_WORDS.search(key):
            continue
        if is_file(value) or (is_path(value) and _SOURCE_WORDS.search(key)):
            guesses.append(value)
        elif key.endswith("set"):
            guesses += filter(is_file, headers.srcset_references(value))
    return TagReading(tuple(references), tuple(guesses)) if references or guesses else None
