"""What a feed embeds: its enclosures and artwork. Also the style sheets of any XML document.

The pages that a feed lists are read by `sitemaps`, which streams them with their dates.
"""

import re

from swarm.web.extract.formats.source import Source
from swarm.web.extract.html import parse_attributes
from swarm.web.extract.references import Kind, References
from swarm.web.extract.xml import OVERFLOW, UNKNOWN, scan

# Style sheets are named before the root element, and looked for in this much.
MAX_PROLOG_BYTES = 4096

_CHUNK_CHARS = 2**16
_STYLE_SHEET = re.compile(rb"<\?xml-stylesheet\s([^<>]*+)>")
# The attribute that holds each element's file, in RSS, Media RSS, Apple's podcast tags,
# Podcasting 2.0 and XSLT. Feeds keep to these prefixes.
_FILE_ATTRIBUTES = {
    "enclosure": "url",
    "media:content": "url",
    "media:thumbnail": "url",
    "itunes:image": "href",
    "podcast:transcript": "url",
    "podcast:chapters": "url",
    "xsl:import": "href",
    "xsl:include": "href",
}
_HAS_FILES = re.compile(r"<(?:\w++:)?(?:rss|feed|RDF|stylesheet|transform)[\s>]")


def read(source: Source, found: References) -> None:
    found.add_all(style_sheets(source.content), Kind.REQUISITE)
    _, text = source.decode()
    if not _HAS_FILES.search(text, 0, MAX_PROLOG_BYTES):
        return
    chunks = (text[start : start + _CHUNK_CHARS] for start in range(0, len(text), _CHUNK_CHARS))
    element = ""  # The latest tag. RSS has its logo as the text of <url>, and Atom of two others.
    for name, value in scan(chunks):
        if name is OVERFLOW:
            found.cut = value
        elif name:
            element = name
            if reference := _file_in(name, value):
                found.add([(reference, Kind.REQUISITE)])
        elif element in ("url", "logo", "icon") and UNKNOWN not in value:
            found.add([(value, Kind.REQUISITE)])


def style_sheets(content: bytes) -> list[str]:
    """What the `<?xml-stylesheet?>` instructions at the start of a document name."""
    instructions = _STYLE_SHEET.findall(content, 0, MAX_PROLOG_BYTES)
    return [
        parse_attributes(each.decode(errors="replace")).get("href", "") for each in instructions
    ]


def _file_in(name: str, attribute_source: str) -> str | None:
    if name in _FILE_ATTRIBUTES:
        return parse_attributes(attribute_source).get(_FILE_ATTRIBUTES[name])
    if name in ("link", "atom:link") and "enclosure" in attribute_source:
        attributes = parse_attributes(attribute_source)
        return attributes.get("href") if attributes.get("rel") == "enclosure" else None
    return None
