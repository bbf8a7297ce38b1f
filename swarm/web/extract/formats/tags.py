"""The tags whose meaning depends on several attributes, or on attributes with no fixed name."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from w3lib.encoding import to_unicode

from swarm.web.extract import headers
from swarm.web.extract.formats.guesses import IMAGE_TYPES, is_file, is_path
from swarm.web.extract.html import parse_attributes, unescape_attribute
from swarm.web.extract.references import Kind, Reference

_TAG_NAME = re.compile(r"<([a-zA-Z]*+)")
_REQUISITE_RELS = re.compile(
    r"stylesheet|(?:\S+-)?icon|apple-touch-\S+|manifest|(?:module)?preload|image_src"
)
# These name a server or an endpoint, and no document.
_IGNORED_RELS = frozenset({"dns-prefetch", "preconnect", "pingback", "webmention"})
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
    base: str | None = None
    refresh: str | None = None
    # A `meta` tag that may forbid following links: its name, which says to whom, and its content.
    addressee: str = ""
    directives: str = ""


def read_tag(tag: str) -> TagReading | None:
    """Reads the source of an `img`, `source`, `link`, `meta`, `base` or `param` tag."""
    start = _TAG_NAME.match(tag)
    if start is None:
        return None
    name = start[1].lower()
    if name == "meta" and not _TELLING_META.search(tag.lower()):
        return None
    attributes = parse_attributes(tag[start.end() :].removesuffix(">"))
    if name == "base":
        return TagReading(base=attributes.get("href"))
    if name == "meta":
        return _read_meta(attributes)
    if name == "link":
        references = [*_srcset(attributes.get("imagesrcset", ""))]
        if "href" in attributes and (kind := kind_of_rel(attributes.get("rel", ""))):
            references.append((attributes["href"], kind))
        return TagReading(tuple(references))
    if name == "param":
        value = attributes.get("value", "")
        if attributes.get("name", "").lower() in _MEDIA_PARAMETERS:
            return TagReading(((value, Kind.REQUISITE),))
        return TagReading(guesses=(value,)) if is_file(value) else None
    return TagReading(tuple(_image_references(attributes)), tuple(_lazy_sources(attributes)))


def kind_of_rel(rel: str) -> Kind | None:
    """Why the target of a `link` tag or a `Link` header is wanted, if it is."""
    words = rel.lower().split()
    if any(map(_REQUISITE_RELS.fullmatch, words)):
        return Kind.REQUISITE
    if "sitemap" in words:
        return Kind.SITEMAP
    return Kind.PAGE if _IGNORED_RELS.isdisjoint(words) else None


def lazy_backgrounds(page: bytes, encoding: str) -> Iterator[str]:
    """The pictures in attributes such as `data-bg`, on any element. No selector can find those."""
    for value in filter(_IMAGE.search, dict.fromkeys(_LAZY_BACKGROUND.findall(page))):
        reference = unescape_attribute(to_unicode(value, encoding))
        if is_file(reference):
            yield reference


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


def _srcset(value: str) -> Iterator[Reference]:
    return ((reference, Kind.REQUISITE) for reference in headers.srcset_references(value))


def _image_references(attributes: dict[str, str]) -> Iterator[Reference]:
    for key, value in attributes.items():
        if key.endswith("srcset"):
            if "{" not in value:
                yield from _srcset(value)
        elif key in ("lowsrc", "data-src") and "{" not in value:
            yield value, Kind.REQUISITE


def _lazy_sources(attributes: dict[str, str]) -> Iterator[str]:
    """The values that name a file, and the paths in attributes that are named like a source."""
    for key, value in attributes.items():
        if key in _PLAIN_ATTRIBUTES or ("." not in value and "/" not in value):
            continue
        if key.endswith("srcset") or _NAME_WORDS.search(key):
            continue
        if is_file(value) or (is_path(value) and _SOURCE_WORDS.search(key)):
            yield value
        elif key.endswith("set"):
            yield from filter(is_file, headers.srcset_references(value))
