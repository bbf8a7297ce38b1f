"""The agent's counters, as typed attributes over the names under which they are stored."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Self

from swarm.agent.model.records import CAPTURED, GUESSED, PARKED, QUEUED, SEED, Record


def _number(name: str) -> Any:
    return property(lambda self: self[name], lambda self, value: self.__setitem__(name, value))


class _Family:
    def __init__(self, counts: Counter[str], prefix: str) -> None:
        self._counts, self._prefix = counts, prefix

    def __getitem__(self, name: object) -> int:
        return self._counts[f"{self._prefix}{name}"]

    def __setitem__(self, name: object, value: int) -> None:
        self._counts[f"{self._prefix}{name}"] = value

    def pop(self, name: object, default: int) -> int:
        return self._counts.pop(f"{self._prefix}{name}", default)

    def items(self) -> list[tuple[str, int]]:
        rows = self._counts.items()
        return [(k.removeprefix(self._prefix), n) for k, n in rows if k.startswith(self._prefix)]

    def __getattr__(self, name: str) -> Any:
        return getattr(Counter(dict(self.items())), name)

    def __iter__(self) -> Any:
        return iter(dict(self.items()))


def _family(prefix: str) -> Any:
    view: Callable[[Any], _Family] = lambda self: _Family(self, prefix)  # noqa: E731
    return property(view)


class _Counters(Counter[str]):
    @classmethod
    def from_names(cls, counts: Mapping[str, int]) -> Self:
        return cls(counts)

    def add(self, counts: Mapping[str, int]) -> None:
        self.update(counts)


class Tally(_Counters):
    """Counts of the records that an agent holds now."""

    queued: int = _number("queued")
    pages: int = _number("pages")
    bytes: int = _number("bytes")
    requeues: int = _number("requeues")
    seeds_failed: int = _number("seeds_failed")
    captured: Counter[str] = _family("captured:")
    changes: Counter[str] = _family("change:")
    skipped: Counter[str] = _family("skipped:")
    failed: Counter[str] = _family("failed:")

    def to_names(self) -> dict[str, int]:
        return dict(+self)

    def count(self, record: Record, sign: int) -> None:
        """Adds a record to the counts if `sign` is 1, and takes it out if that is -1."""
        if record.requeues:
            self.requeues += sign * record.requeues
        if record.earlier_bytes:
            self.pages += sign * record.earlier_pages
            self.bytes += sign * record.earlier_bytes
        if record.state == QUEUED:
            self.queued += sign
            return
        if record.state == CAPTURED:
            self.captured[record.agent] += sign
            self.bytes += sign * record.size
            if record.page:
                self.pages += sign
            if record.change:
                self.changes[record.change] += sign
        if record.reason and not record.flags & GUESSED:
            by_reason = self.skipped if record.state == PARKED else self.failed
            by_reason[record.reason] += sign
            if record.role == SEED:
                self.seeds_failed += sign


class Work(_Counters):
    """Counts of what an agent has done."""

    captures: int = _number("captures")
    links_sent: int = _number("sent")
    links_handed_over: int = _number("handed")
    messages: int = _number("messages")
    malformed: int = _number("malformed")
    unuploaded: int = _number("unuploaded")
    dropped: Counter[str] = _family("dropped:")
    traffic: Counter[str] = _family("traffic:")
    bytes_to: Counter[str] = _family("peer:bytes:")
    links_to: Counter[str] = _family("peer:links:")
    captures_in_file: Counter[int] = _family("file:")

    def to_names(self) -> dict[str, int]:
        return dict(self)

    def to_report(self) -> dict[str, int]:
        return {name: n for name, n in self.items() if not name.startswith(("peer:", "file:"))}
