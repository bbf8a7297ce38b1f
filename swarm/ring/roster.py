"""What the whole swarm agrees on, sooner or later: its members, settings and decisions.

The roster is a state-based CRDT: a map of last-writer-wins registers. Each entry carries a version,
and merging keeps the higher one. That merge is a CRDT join, so rosters merge in any order and any
number of times with the same result, and every agent may write.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from xxhash import xxh3_64_intdigest

from swarm.codec import ProtocolError, pack, unpack

T = TypeVar("T")


class Entry(NamedTuple):
    """One value of the roster, as it is stored and gossiped. Of two entries, the greater wins."""

    section: str
    name: str
    version: int
    value: bytes  # Packed. Of two writes with one version, the greater bytes win.


@dataclass(frozen=True, slots=True)
class Section(Generic[T]):
    """A part of the roster, whose values have one type."""

    title: str
    kind: type[T]
    valid: Callable[[str, T], bool] = lambda name, value: True


def digest_of(value: object) -> int:
    """A number that stands for `value` in every process. Sort what has no order of its own."""
    return xxh3_64_intdigest(pack(value)) >> 3


class Roster:
    """One agent's copy of the roster. `roster[SECTION]` gives that section's values by name."""

    def __init__(self, sections: Iterable[Section[Any]]) -> None:
        self.digest = 0  # Equal rosters have equal digests.
        self.unsaved: list[Entry] = []  # Changes since the owner last emptied this list.
        self._sections = {section.title: section for section in sections}
        self._entries: dict[tuple[str, str], Entry] = {}
        self._values: dict[str, dict[str, Any]] = {title: {} for title in self._sections}

    def __getitem__(self, section: Section[T]) -> Mapping[str, T]:
        return self._values[section.title]

    def entries(self) -> tuple[Entry, ...]:
        return tuple(self._entries.values())

    def version(self, section: Section[Any], name: str) -> int:
        entry = self._entries.get((section.title, name))
        return entry.version if entry else 0

    def entry(self, section: Section[Any], name: str) -> Entry | None:
        return self._entries.get((section.title, name))

    def set(self, section: Section[T], name: str, value: T, version: int | None = None) -> None:
        """Writes over what we know. With `version`, only if that is higher than what we know."""
        entry = self.entry(section, name)
        packed = pack(value)
        if entry is None or entry.value != packed or version is not None:
            version = self.version(section, name) + 1 if version is None else version
            self.merge([Entry(section.title, name, version, packed)])

    def merge(self, entries: Iterable[Entry]) -> None:
        """Keeps each entry that is greater than ours. An invalid one raises `ProtocolError`."""
        for entry in entries:
            key = entry.section, entry.name
            old = self._entries.get(key)
            if old is not None and entry <= old:
                continue
            section = self._sections.get(entry.section)
            if section is None:
                raise ProtocolError(f"unknown part of the roster: {entry.section!r}")
            value = unpack(section.kind, entry.value)
            if not section.valid(entry.name, value):
                raise ProtocolError(f"invalid {entry.section} {entry.name!r}")
            self._entries[key] = entry
            self._values[entry.section][entry.name] = value
            self.digest ^= digest_of(entry) ^ (digest_of(old) if old else 0)
            self.unsaved.append(entry)
