"""An agent's counters. They are saved with each commit, so they always agree with the records.

On disk and in reports to peers, a set of counters is a flat map from names to numbers. A `Counter`
attribute gives one name for each of its keys, behind a prefix that ends in a colon. The names are
part of the stored format. To add a counter, add an attribute and its line in `_NAMES`.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Self

from swarm.agent.model.records import (
    BARE,
    CAPTURED,
    FAILED,
    GUESSED,
    PARKED,
    QUEUED,
    SEED,
    Makers,
    Record,
    RenderState,
)
from swarm.codec import unpack

_FILE_PREFIX = "file:"
_PEER_PREFIX = "peer:"


class _Counters:
    """The conversion between a class's attributes and the flat map."""

    __slots__ = ()
    _NAMES: ClassVar[dict[str, str]]  # By attribute, its name or prefix.

    @classmethod
    def from_names(cls, counts: Mapping[str, int]) -> Self:
        counters = cls()
        counters.add(counts)
        return counters

    def add(self, counts: Mapping[str, int]) -> None:
        """Adds a flat map, such as a peer's, to these counters. Unknown names are ignored."""
        for attribute, name in self._NAMES.items():
            value = getattr(self, attribute)
            if isinstance(value, int):
                setattr(self, attribute, value + counts.get(name, 0))
                continue
            for full_name, count in counts.items():
                if full_name.startswith(name):
                    value[full_name.removeprefix(name)] += count

    def to_names(self) -> dict[str, int]:
        """The flat map. It leaves out whatever has not been counted."""
        counts = {}
        for attribute, name in self._NAMES.items():
            value = getattr(self, attribute)
            if isinstance(value, int):
                if value:
                    counts[name] = value
            elif value:
                counts.update({f"{name}{key}": count for key, count in value.items() if count})
        return counts


@dataclass(slots=True)
class Tally(_Counters):
    """Sums over the records that an agent holds now. They move with a record to its next owner."""

    queued: int = 0
    # What their visits have spent of the crawl budget.
    pages: int = 0
    bytes: int = 0
    requeues: int = 0
    seeds_failed: int = 0  # Seeds that failed or are parked.
    http_fallbacks: int = 0  # Bare seeds that were given up for their http twins.
    captured: Counter[str] = field(default_factory=Counter)  # By the agent that has the capture.
    made: Counter[str] = field(default_factory=Counter)  # The sums of the records' `Makers`.
    changes: Counter[str] = field(default_factory=Counter)  # By what the last visit found.
    skipped: Counter[str] = field(default_factory=Counter)  # Parked URLs, by reason.
    failed: Counter[str] = field(default_factory=Counter)  # By reason.
    renderings: Counter[str] = field(default_factory=Counter)  # Pages, by `RenderState.text`.

    _NAMES: ClassVar = {
        "queued": "queued",
        "pages": "pages",
        "bytes": "bytes",
        "requeues": "requeues",
        "seeds_failed": "seeds_failed",
        "http_fallbacks": "http_fallbacks",
        "captured": "captured:",
        "made": "made:",
        "changes": "change:",
        "skipped": "skipped:",
        "failed": "failed:",
        "renderings": "rendering:",
    }

    def count(self, record: Record, sign: int) -> None:
        """Adds a record to the sums if `sign` is 1, and takes it out if that is -1."""
        if record.makers:
            makers = unpack(Makers, record.makers)
            earlier = makers.total - 1 if record.state == CAPTURED else makers.total
            self.requeues += sign * earlier
            for agent, count in makers.by_agent:
                self.made[agent] += sign * count
        elif record.requeues:  # A route, or a record of format 1.
            self.requeues += sign * record.requeues
        if record.earlier_bytes:
            self.pages += sign * record.earlier_pages
            self.bytes += sign * record.earlier_bytes
        if record.state == QUEUED:
            self.queued += sign
            return
        if record.state == CAPTURED:
            if record.agent:  # A route has no capture of its own.
                self.captured[record.agent] += sign
            if record.rendering:
                self.renderings[RenderState(record.rendering).text] += sign
            self.bytes += sign * record.size
            if record.page:
                self.pages += sign
        elif record.flags & BARE and record.state == FAILED and not record.reason:
            self.http_fallbacks += sign
        if record.change:
            self.changes[record.change] += sign
        if record.reason and not record.flags & GUESSED:
            by_reason = self.skipped if record.state == PARKED else self.failed
            by_reason[record.reason] += sign
            if record.role == SEED:
                self.seeds_failed += sign


@dataclass(slots=True)
class Work(_Counters):
    """Counts of what an agent has done. They stay with it, wherever the records go."""

    captures: int = 0
    dropped: Counter[str] = field(default_factory=Counter)  # Links not followed, by reason.
    # What only the browser found: "links", "requisites", and pages with more "texts".
    found_by_rendering: Counter[str] = field(default_factory=Counter)

    links_sent: int = 0  # To their owners, as they were found.
    links_handed_over: int = 0  # With their partitions.
    messages: int = 0  # Sent.
    malformed: int = 0  # Messages and replicated rows that we could not read.
    traffic: Counter[str] = field(default_factory=Counter)  # Bytes sent, by kind of message.
    bytes_to: Counter[str] = field(default_factory=Counter)  # By peer.
    links_to: Counter[str] = field(default_factory=Counter)  # By peer.

    unuploaded: int = 0  # Sealed WARC files that wait for upload.
    # By the serial number of each WARC file that is not yet uploaded.
    captures_in_file: Counter[int] = field(default_factory=Counter)

    _NAMES: ClassVar = {
        "captures": "captures",
        "dropped": "dropped:",
        "found_by_rendering": "found:",
        "links_sent": "sent",
        "links_handed_over": "handed",
        "messages": "messages",
        "malformed": "malformed",
        "traffic": "traffic:",
        "bytes_to": _PEER_PREFIX + "bytes:",
        "links_to": _PEER_PREFIX + "links:",
        "unuploaded": "unuploaded",
        "captures_in_file": _FILE_PREFIX,
    }

    @classmethod
    def from_stored(cls, counts: Mapping[str, int]) -> Self:
        """Reads our own `to_names`, which unlike a report has the serial numbers of files."""
        work = cls.from_names(counts)
        by_text = work.captures_in_file
        work.captures_in_file = Counter({int(serial): count for serial, count in by_text.items()})
        return work

    def to_report(self) -> dict[str, int]:
        """The flat map less the counts by peer and by file, which grow and concern only us."""
        private = (_PEER_PREFIX, _FILE_PREFIX)
        return {name: n for name, n in self.to_names().items() if not name.startswith(private)}
