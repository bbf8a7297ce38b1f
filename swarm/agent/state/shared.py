"""This agent's copy of the roster, with the crawl's settings and decisions that it holds.

Peers hear only what is `published`, which is what our disk has: an agent never says a thing that a
crash could make it forget.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

from swarm.agent.settings import SHARED, Settings, check
from swarm.agent.state.store import Store
from swarm.codec import ProtocolError, pack, unpack
from swarm.errors import UsageError
from swarm.ring import membership
from swarm.ring.membership import View
from swarm.ring.roster import Entry, Roster, Section, digest_of
from swarm.signals import Event
from swarm.web.domains import enclosing

# We count on from a peer's version, and must be able to read what we then store.
_MAX_VERSION = 2**60


class CrawlEnd(NamedTuple):
    stamp: int  # Of the job that has ended. It is void once the job changes.
    ended: str
    recrawl: int  # The round that it ends.


class Allotment(NamedTuple):
    number: int
    limits: dict[str, int]  # It is void once they change.
    tokens: dict[str, dict[str, int]]  # By unit and holder.


def _is_option(name: str, value: Any) -> bool:
    try:
        check(name, value)
    except UsageError:
        return False
    return name in SHARED


FACTS = Section("fact", str)  # "crawl": its id. "suffixes": the Public Suffix List's digest.
OPTIONS: Section[Any] = Section("option", Any, _is_option)
NEEDS = Section("needs", bool)  # The secret options that the crawl was started with.
NAMED = Section("named", bool)  # Origins of argument seeds. False: a bare one's fallback.
READING = Section("reading", bool)  # By agent: the rest of its seed list is known to it alone.
SAFE = Section("safe", int)  # By agent: how many captures are in its uploaded files.
COUNTERS = Section("counter", int, lambda name, n: 0 <= n < 2**30)  # They only rise.
LEVELS = Section(
    "level", tuple[int, int]
)  # One entry: a recrawl, and the depth that it has opened.
ALLOTMENTS = Section("allotment", Allotment)  # One entry.
TERMINATION = Section("verdict", CrawlEnd)  # One entry.
PAUSED = Section("paused", bool)  # One entry.
STOPPED = Section("stopped", bool)  # One entry. An agent that resumes with it set clears it.
# These two are by host, and cover the hosts below it.
BLOCKED = Section("blocked", bool)
DELAYS: Section[float | None] = Section(
    "delay", cast(Any, float | None), lambda _, s: (s or 0) >= 0
)
ORDERS: tuple[Section[Any], ...] = (PAUSED, STOPPED, BLOCKED, DELAYS)

# Counters: the rounds in which failures, and all URLs, were last queued again.
RETRY, RECRAWL = "retry", "recrawl"

SECTIONS: tuple[Section[Any], ...] = (
    *membership.SECTIONS,
    *(FACTS, OPTIONS, NEEDS, NAMED, READING, SAFE, COUNTERS, LEVELS, ALLOTMENTS, TERMINATION),
    *ORDERS,
)


class SharedState:
    def __init__(self, store: Store, me: str, options: Mapping[str, Any]) -> None:
        self.me = me
        self.roster = Roster(SECTIONS)
        self.roster.merge(unpack(Entry, value) for _, value in store.roster.scan())
        self.roster.unsaved.clear()
        self.published = self.roster.entries()
        self.published_digest = self.roster.digest
        self.news: list[Entry] = []  # Published entries of our own making, for gossip to spread.
        self.changed: Event[()] = Event()
        self.on_change = self.changed._listeners
        self._table = store.roster
        self._own = {name: value for name, value in options.items() if name not in SHARED}
        self._mine: list[Entry] = []
        self._options: dict[str, Any] | None = None
        self.refresh()

    @property
    def crawl(self) -> str:
        return self.roster[FACTS].get("crawl", "")

    @property
    def saved(self) -> bool:
        return self.roster.digest == self.published_digest

    def is_blocked(self, host: str) -> bool:
        blocked = self.roster[BLOCKED]
        return bool(blocked) and any(map(blocked.get, enclosing(host)))

    def delay_of(self, host: str) -> float:
        if delays := self.roster[DELAYS]:
            for name in enclosing(host):
                if (seconds := delays.get(name)) is not None:
                    return seconds
        return self.settings.delay

    @property
    def reading(self) -> list[str]:
        """The agents that the crawl cannot end without, even if they are taken over."""
        return [name for name in self.view.expected if self.roster[READING].get(name)]

    def counter(self, name: str) -> int:
        return self.roster[COUNTERS].get(name, 0)

    @property
    def round(self) -> int:
        return max(self.counter(RETRY), self.counter(RECRAWL))

    def raise_counter(self, name: str) -> None:
        self.set(COUNTERS, name, self.round + 1, version=self.round + 1)

    @property
    def level(self) -> int:
        """Under `--max-depth`. Each recrawl starts again at the seeds."""
        recrawl, level = self.roster[LEVELS].get("", (0, 0))
        return level if recrawl == self.counter(RECRAWL) else 0

    def deepen(self) -> None:
        recrawl, level = self.counter(RECRAWL), self.level + 1
        self.set(LEVELS, "", (recrawl, level), version=recrawl << 24 | level)

    def set(self, section: Section[Any], name: str, value: Any, version: int | None = None) -> None:
        self.roster.set(section, name, value, version)
        self._mine += self.roster.unsaved
        self._save()

    def merge(self, entries: tuple[Entry, ...]) -> None:
        if not all(0 <= entry.version < _MAX_VERSION for entry in entries):
            raise ProtocolError("an invalid version")
        try:
            self.roster.merge(entries)
        finally:
            self._save()

    def cut(self) -> Callable[[], None]:
        """Call it as a commit is cut, and what it gives after that commit."""
        if self.saved:
            return lambda: None
        entries, digest, mine = self.roster.entries(), self.roster.digest, self._mine
        self._mine = []

        def publish() -> None:
            self.published, self.published_digest = entries, digest
            self.news += mine

        return publish

    def refresh(self) -> None:
        self.view = View(self.roster)
        self.orders = 1 + digest_of([sorted(self.roster[each].items()) for each in ORDERS])
        if self._options != self.roster[OPTIONS]:
            self._options = dict(self.roster[OPTIONS])
            self.settings = Settings.of(self._options, self._own)

    def _save(self) -> None:
        if not self.roster.unsaved:
            return
        for entry in self.roster.unsaved:
            self._table.put(digest_of(entry[:2]).to_bytes(8, "big"), pack(entry))
        self.roster.unsaved.clear()
        self.refresh()
        self.changed.emit()
