"""A DASH manifest (ISO/IEC 23009-1): the segments of the best representation of each track."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from xml.etree.ElementTree import Element, ParseError, fromstring

from swarm.web.extract.formats.source import Source
from swarm.web.extract.references import Kind, References, Rendition
from swarm.web.urls import MAX_URL_CHARS, normalise

# A manifest is built into a tree, at some twenty times its size. A film's takes under 1 MB.
MAX_MANIFEST_BYTES = 2 * 2**20
# A template can stand for any number of segments. This is a day of sound and video at two seconds.
MAX_SEGMENTS = 100_000
# Their URLs in all, since a long template is repeated in each.
MAX_SEGMENT_CHARS = 2**24
# Periods times tracks. A programme with many advertisements has a few hundred.
MAX_TRACKS = 2000
# Each track may look through its whole period, so many elements lower the count, to keep to this.
_MAX_TRACKS_TIMES_ELEMENTS = 10_000_000

_NUMBER = re.compile(r"-?[0-9]{1,19}")
_AMOUNT = r"([0-9]{1,12}(?:\.[0-9]{1,12})?)"
_DURATION = re.compile(
    rf"P(?:0+Y)?(?:0+M)?(?:{_AMOUNT}D)?(?:T(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?"
)
_VARIABLE = re.compile(r"\$(\w*+)(?:%0([0-9]{1,2})d)?\$")


def read(source: Source, found: References) -> None:
    if len(source.content) > MAX_MANIFEST_BYTES:
        found.cut = f"a manifest of over {MAX_MANIFEST_BYTES >> 20} MB"
        return
    _, text = source.decode()
    if "<!ENTITY" in text:
        return  # No manifest declares entities, and they can expand without bound.
    try:
        root = fromstring(text)
    except (ParseError, ValueError):
        return
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    chars = 0
    for count, url in enumerate(_urls(root, source.url, found)):
        chars += len(url)
        if count >= MAX_SEGMENTS or chars > MAX_SEGMENT_CHARS:
            found.cut = f"over {count:,} segments"
            return
        found.add([(url, Kind.REQUISITE)])


def _urls(root: Element, url: str, found: References) -> Iterator[str]:
    """The URL of each segment, or "" for one that has none. Notes the best rendition."""
    root_base = _base(root, url)
    tracks = _tracks(root)
    most = min(MAX_TRACKS, _MAX_TRACKS_TIMES_ELEMENTS // sum(1 for _ in root.iter()))
    for period, seconds, track in islice(tracks, most):
        choices = [(_rendition(track, each), each) for each in track.findall("Representation")]
        if not choices:
            continue
        rendition, best = max(choices, key=lambda choice: choice[0])
        found.rendition = max(found.rendition or rendition, rendition)
        base = _base(best, _base(track, _base(period, root_base)))
        for reference in _segments([period, track, best], seconds):
            yield normalise(reference, base) or ""
    if next(tracks, None) is not None:
        found.cut = f"over {most:,} tracks"


def _tracks(root: Element) -> Iterator[tuple[Element, float, Element]]:
    """Each adaptation set, with its period and that period's length in seconds."""
    periods = root.findall("Period")
    ends = [period.get("start") for period in periods[1:]] + [root.get("mediaPresentationDuration")]
    start = 0.0
    for period, end in zip(periods, ends, strict=False):
        start = _seconds(period.get("start")) or start
        seconds = _seconds(period.get("duration")) or _seconds(end) - start
        start += seconds
        for track in period.findall("AdaptationSet"):
            yield period, seconds, track


def _segments(levels: list[Element], seconds: float) -> Iterator[str]:
    """The references of a representation, the last of `levels`, which inherits from the others."""
    template: dict[str, str] = {}
    timeline: list[Element] = []
    listed: list[str] = []
    for level in levels:
        if (element := level.find("SegmentTemplate")) is not None:
            template |= element.attrib
            timeline = element.findall("SegmentTimeline/S") or timeline
        listed += [each.get("sourceURL", "") for each in level.findall("*/Initialization")]
        listed += [each.get("media", "") for each in level.findall("SegmentList/SegmentURL")]
    if "media" not in template:
        yield from listed or [""]  # With no segments, the base URL is the whole file.
        return
    yield from listed
    values = {"RepresentationID": levels[-1].get("id"), "Bandwidth": levels[-1].get("bandwidth")}
    if "initialization" in template:
        yield _fill(template["initialization"], values)
    first = _number(template.get("startNumber"), 1)
    for number, time in enumerate(_times(template, timeline, seconds), first):
        yield _fill(template.get("media", ""), values | {"Number": str(number), "Time": str(time)})


def _times(template: dict[str, str], timeline: list[Element], seconds: float) -> Iterator[int]:
    """When each segment starts, in the template's own unit."""
    time = _number(template.get("presentationTimeOffset"))
    period_end = time + math.ceil(seconds * _number(template.get("timescale"), 1))
    if not timeline and (duration := _number(template.get("duration"))) > 0:
        yield from range(time, period_end, duration)
    for index, run in enumerate(timeline):
        time = _number(run.get("t"), time)
        duration = max(_number(run.get("d")), 1)
        repeats = _number(run.get("r"))
        if repeats >= 0:
            end = time + (repeats + 1) * duration
        else:  # It repeats up to the next run, or to the end of the period.
            following = timeline[index + 1].get("t") if index + 1 < len(timeline) else None
            end = max(_number(following, period_end), time + 1)
        yield from range(time, end, duration)
        time = end


def _fill(template: str, values: dict[str, str | None]) -> str:
    def value(variable: re.Match[str]) -> str:
        name, width = variable.groups()
        return (values.get(name) or "")[:200].zfill(int(width or 0)) if name else "$"

    # A real template has up to four variables. What is too long for a URL is refused later.
    return _VARIABLE.sub(value, template[: MAX_URL_CHARS + 1], count=8)


def _base(element: Element, outer: str) -> str:
    return normalise(element.findtext("BaseURL", ""), outer) or outer


def _rendition(track: Element, representation: Element) -> Rendition:
    width, height, bandwidth = (
        max(_number(representation.get(name) or track.get(name)), 0)
        for name in ("width", "height", "bandwidth")
    )
    return Rendition(width * height, bandwidth)


def _number(text: str | None, default: int = 0) -> int:
    return int(text) if text and _NUMBER.fullmatch(text) else default


def _seconds(duration: str | None) -> float:
    """Reads an ISO 8601 duration, such as "PT1H2M3.5S". Any other text gives 0."""
    match = _DURATION.fullmatch(duration or "")
    if match is None:
        return 0.0
    days, hours, minutes, seconds = map(float, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
