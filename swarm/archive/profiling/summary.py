"""Adds up what is found of each capture, in memory that does not grow with the archive."""

import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from swarm.archive.collection import Collection
from swarm.archive.page.fetched import well_formed
from swarm.archive.profiling.identify import EMPTY, REVISIT, Identified, identify
from swarm.archive.storage.parquet import open_table
from swarm.archive.warc import dates
from swarm.archive.warc.record import ArchiveFault
from swarm.archive.warc.verify import MAX_LISTED_FAULTS

# Servers can declare any type. A national archive has a few thousand; the rest are lumped.
MAX_DECLARED_PAIRS = 20_000
MAX_TYPE_CHARS = 255

COLUMNS = {
    "url": "string",
    "date": "time",
    "status": "int16",
    **dict.fromkeys(["declared", "puid", "name", "version", "mime", "basis"], "string"),
    **dict.fromkeys(["bytes", "width", "height"], "int64"),
    **dict.fromkeys(["duration", "bit_rate", "cpu_seconds"], "float64"),
    "file": "string",
    "offset": "int64",
}

# Names in common use for one type, each with the one that stands for all.
_SAME_TYPES = {
    alias: names[0]
    for names in map(
        str.split,
        [
            "text/javascript application/javascript application/x-javascript",
            "text/html application/xhtml+xml",
            "application/xml text/xml application/rss+xml application/atom+xml",
            "application/rtf text/rtf",
            "application/gzip application/x-gzip",
            "image/x-icon image/vnd.microsoft.icon",
            "audio/wav audio/x-wav audio/wave",
            "video/mp4 audio/mp4 application/mp4",
        ],
    )
    for alias in names
}


@dataclass
class FormatTotals:
    """One file format, with the sums over its captures."""

    puid: str
    name: str
    version: str
    mime: str
    count: int = 0
    bytes: int = 0
    cpu_seconds: float = 0.0


class Profile:
    """The running totals of an archive: by format, by year and by declared type."""

    def __init__(self, archive: list[str]) -> None:
        self.archive = archive  # Its paths, as they were given.
        self.revisits = 0
        self.errors = 0  # Redirects and error pages, whose bodies are the server's own.
        self.fault_count = 0
        self.seconds = 0.0
        self.faults: list[ArchiveFault] = []
        self._formats: dict[str, FormatTotals] = {}
        self._year_counts: Counter[tuple[str, str]] = Counter()
        self._year_bytes: Counter[tuple[str, str]] = Counter()
        self._declared: Counter[tuple[str, str]] = Counter()
        self._media: dict[str, Counter[str]] = {}

    def add(self, found: Identified) -> None:
        if found.puid == REVISIT:
            self.revisits += 1
            return
        if (found.status or 0) >= 300:
            self.errors += 1
            return
        if found.puid not in self._formats:
            self._formats[found.puid] = FormatTotals(
                found.puid, found.name, found.version, found.mime
            )
        total = self._formats[found.puid]
        total.count += 1
        total.bytes += found.bytes
        total.cpu_seconds += found.cpu_seconds
        self._year_counts[found.timestamp[:4], found.puid] += 1
        self._year_bytes[found.timestamp[:4], found.puid] += found.bytes
        if found.puid != EMPTY:
            pair = found.declared[:MAX_TYPE_CHARS], found.mime
            room = pair in self._declared or len(self._declared) < MAX_DECLARED_PAIRS
            self._declared[pair if room else ("(other)", found.mime)] += 1
        if found.width and found.height:
            sums = {"images": 1, "width": found.width, "height": found.height}
            self._media.setdefault(found.puid, Counter()).update(sums)
        elif found.duration:
            sums = {
                "timed": 1,
                "ms": round(found.duration * 1000),
                "rate": round(found.bit_rate or 0),
            }
            self._media.setdefault(found.puid, Counter()).update(sums)

    def add_fault(self, fault: ArchiveFault) -> None:
        self.fault_count += 1
        if len(self.faults) < MAX_LISTED_FAULTS:
            self.faults.append(fault)

    def as_dict(self) -> dict[str, Any]:
        formats = sorted(self._formats.values(), key=lambda each: (-each.count, each.puid))
        return {
            "archive": self.archive,
            "records": sum(each.count for each in formats),
            "bytes": sum(each.bytes for each in formats),
            "revisits": self.revisits,
            "errors": self.errors,
            "seconds": self.seconds,
            "formats": [asdict(each) | self._means(each.puid) for each in formats],
            "years": [
                {"year": year, "puid": puid, "count": count, "bytes": self._year_bytes[year, puid]}
                for (year, puid), count in sorted(self._year_counts.items())
            ],
            "declared": [
                {"declared": said, "mime": real, "count": count, "agrees": _agrees(said, real)}
                for (said, real), count in self._declared.most_common()
            ],
            "fault_count": self.fault_count,
            "faults": [fault._asdict() | {"file": str(fault.file)} for fault in self.faults],
        }

    def _means(self, puid: str) -> dict[str, float]:
        sums = self._media.get(puid, Counter())
        if images := sums["images"]:
            return {"mean_width": sums["width"] / images, "mean_height": sums["height"] / images}
        if timed := sums["timed"]:
            return {
                "mean_duration": sums["ms"] / timed / 1000,
                "mean_bit_rate": sums["rate"] / timed,
            }
        return {}


def _agrees(declared: str, real: str) -> bool | None:
    """Whether the declared type is the real one.

    It is None if either is unknown, or if plain text was found and some kind of text was declared.
    """
    declared, real = _SAME_TYPES.get(declared, declared), _SAME_TYPES.get(real, real)
    if declared == real != "":
        return True
    textual = declared.startswith("text/") or declared.endswith(("json", "xml"))
    unsure = not real or declared in ("", "(other)") or (real == "text/plain" and textual)
    return None if unsure else False


def profile(archive: Collection, parquet: Path | str | None = None) -> dict[str, Any]:
    """Gives the totals, ready for JSON. `parquet` is a file for a row about each capture."""
    totals = Profile([well_formed(str(path)) for path in archive.paths])
    started = time.monotonic()

    def on_fault(fault: ArchiveFault) -> None:
        totals.add_fault(fault)
        archive.runner.on_fault(fault)

    with ExitStack() as stack:
        add_row = stack.enter_context(open_table(Path(parquet), COLUMNS)) if parquet else None
        for found in replace(archive.runner, on_fault=on_fault).map(identify, archive.sources):
            totals.add(found)
            if add_row:
                cells = found._asdict() | {"date": dates.moment(found.timestamp)}
                add_row([cells[column] for column in COLUMNS])
    totals.seconds = time.monotonic() - started
    return totals.as_dict()
