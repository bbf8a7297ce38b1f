"""An HLS playlist (RFC 8216): the best variant of a master playlist, or a variant's segments."""

import re
from collections.abc import Iterator
from itertools import islice

from swarm.web.extract.formats.source import Source
from swarm.web.extract.references import Kind, References, Rendition

# Two lines make a segment, so this is more than a day of video in segments of one second.
MAX_LINES = 200_000

_LINE = re.compile(r"\S[^\r\n]*+")
_ATTRIBUTE = re.compile(r'(?<![A-Z0-9-])([A-Z0-9-]++)=(?:"([^"]*+)"?|([^,]*+))')
_NUMBER = re.compile(r"[0-9]{1,12}")
_TAGS_WITH_FILES = ("#EXT-X-KEY", "#EXT-X-SESSION-KEY", "#EXT-X-MAP", "#EXT-X-SESSION-DATA")

_Attributes = dict[str, str]


def read(source: Source, found: References) -> None:
    variants: list[tuple[Rendition, str, _Attributes]] = []
    alternatives: list[_Attributes] = []
    variant: _Attributes | None = None  # It describes the next line that is a URL.
    lines = (line[0].rstrip() for line in _LINE.finditer(source.utf8()))
    for line in islice(lines, MAX_LINES):
        tag, _, rest = line.partition(":")
        if tag == "#EXT-X-STREAM-INF":
            variant = _attributes(rest)
        elif tag == "#EXT-X-MEDIA":
            alternatives.append(_attributes(rest))
        elif tag in _TAGS_WITH_FILES:
            found.add([(_attributes(rest).get("URI", ""), Kind.REQUISITE)])
        elif line.startswith("#"):
            continue
        elif variant is None:
            found.add([(line, Kind.REQUISITE)])
        else:
            variants.append((_rendition(variant), line, variant))
            variant = None
    if next(lines, None) is not None:
        found.cut = f"over {MAX_LINES:,} lines"
    if variants:
        found.rendition, playlist, best = max(variants, key=lambda each: each[0])
        found.add_all([playlist, *_companions(best, alternatives)], Kind.REQUISITE)


def _attributes(text: str) -> _Attributes:
    return {name: quoted or bare for name, quoted, bare in _ATTRIBUTE.findall(text)}


def _rendition(variant: _Attributes) -> Rendition:
    width, _, height = variant.get("RESOLUTION", "").lower().partition("x")
    return Rendition(_number(width) * _number(height), _number(variant.get("BANDWIDTH", "")))


def _number(text: str) -> int:
    return int(text) if _NUMBER.fullmatch(text.strip()) else 0


def _companions(variant: _Attributes, alternatives: list[_Attributes]) -> Iterator[str]:
    """The sound and the subtitles that go with a variant, in every language."""
    for alternative in alternatives:
        group = variant.get(alternative.get("TYPE", ""))
        if group is not None and group == alternative.get("GROUP-ID"):
            yield alternative.get("URI", "")
