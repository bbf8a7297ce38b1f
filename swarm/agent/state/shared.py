"""The state that all agents share: who is in the swarm, the crawl's settings, and its decisions.

It is held in the *roster*, a map of versioned entries in sections, which gossip spreads and in
which the later version of an entry wins. This module declares the crawl's sections, whose titles
are part of the stored format, and keeps this agent's copy on disk.

Peers hear only what is `published`, which is what our disk has. So an agent never says a thing that
a crash could make it forget.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

from swarm.agent.model import keys
from swarm.agent.settings import SHARED, Settings, check
from swarm.agent.state.store import Store
from swarm.codec import ProtocolError, pack, unpack
from swarm.errors import UsageError
from swarm.ring import membership
from swarm.ring.membership import View
from swarm.ring.roster import Entry, Roster, Section, digest_of
from swarm.ring.waves import Unfinished
from swarm.signals import Event
from swarm.web.domains import enclosing

# We count on from a peer's version, and must be able to read what we then store.
_MAX_VERSION = 2**60


class CrawlEnd(NamedTuple):
    """The swarm's decision that the crawl is over."""

    stamp: int  # Of the job that has ended. The decision is void once the job changes.
    ended: str  # Why it ended.
    recrawl: int  # The recrawl that it ends.


class FinalTally(NamedTuple):
    """The sum of the agents' tallies in the wave that ended the crawl."""

    stamp: int  # That of the `CrawlEnd`, or 0 if the crawl ended with no wave.
    counts: dict[str, int]


class Allotment(NamedTuple):
    """A division of what is left of the crawl budget among the agents."""

    number: int
    limits: dict[str, int]  # The limits that it divides. It is void once they change.
    tokens: dict[str, dict[str, int]]  # By unit and holder.


def _is_option(name: str, value: Any) -> bool:
    try:
        check(name, value)
    except UsageError:
        return False
    return name in SHARED


# The crawl's id under "crawl", and the digest of its Public Suffix List under "suffixes".
FACTS = Section("fact", str)
# The settings that all agents share, by name.
OPTIONS: Section[Any] = Section("option", Any, _is_option)
# The names of the secret options that the crawl was started with. Their values are never stored.
NEEDS = Section("needs", bool)
# The origins of the seeds that were given as arguments. False is for a bare seed's http fallback.
NAMED = Section("named", bool)
# By agent, whether it is still reading a seed list, the rest of which no other agent knows.
READING = Section("reading", bool)
# By agent, how many captures are in the files that it has uploaded.
SAFE = Section("safe", int)
# `RETRY` and `RECRAWL`, which only rise.
COUNTERS = Section("counter", int, lambda name, n: 0 <= n < 2**30)

# Each of these sections has one entry, whose name is empty.
LEVELS = Section("level", tuple[int, int])  # A recrawl, and the depth that it has reached.
ALLOTMENTS = Section("allotment", Allotment)
TERMINATION = Section("verdict", CrawlEnd)
# What the crawl had left when it last ended `incomplete`.
UNFINISHED = Section("unfinished", tuple[Unfinished, ...])
FINAL_TALLY = Section("final tally", FinalTally)
PAUSED = Section("paused", bool)
STOPPED = Section("stopped", bool)  # An agent that resumes with this set clears it.

# These two are by host, and an entry covers the host's sub-domains too.
BLOCKED = Section("blocked", bool)
DELAYS: Section[float | None] = Section(
    "delay", cast(Any, float | None), lambda host, seconds: (seconds or 0) >= 0
)

# These two are by agent, and hold serial numbers of its WARC files. See `upkeep.file_audit`.
MISSING_FILES = Section("missing files", tuple[int, ...])
LOST_FILES = Section("lost files", tuple[int, ...])

# What an agent must have heard before it fetches: an operator's orders, and which files are away.
ORDERS: tuple[Section[Any], ...] = (PAUSED, STOPPED, BLOCKED, DELAYS, MISSING_FILES, LOST_FILES)

# Retries, which queue the failures again, and recrawls, which queue every URL again, are numbered
# in one sequence. These counters hold the number of the latest of each.
RETRY, RECRAWL = "retry", "recrawl"

SECTIONS: tuple[Section[Any], ...] = (
    *membership.SECTIONS,
    FACTS,
    OPTIONS,
    NEEDS,
    NAMED,
    READING,
    SAFE,
    COUNTERS,
    LEVELS,
    ALLOTMENTS,
    TERMINATION,
    UNFINISHED,
    FINAL_TALLY,
    *ORDERS,
)


def _as_sets(serials: Mapping[str, tuple[int, ...]]) -> dict[str, frozenset[int]]:
    return {agent: frozenset(numbers) for agent, numbers in serials.items()}


class SharedState:
    """This agent's copy of the roster, and the settings and the view of the swarm that it gives.

    Read `roster` freely, and change it only through `set` and `merge`, which save the change and
    emit `changed`.
    """

    def __init__(self, store: Store, me: str, options: Mapping[str, Any]) -> None:
        self.me = me
        self.roster = Roster(SECTIONS)
        self.roster.merge(unpack(Entry, value) for _, value in store.roster.scan())
        self.roster.unsaved.clear()
        self.published = self.roster.entries()
        self.published_digest = self.roster.digest
        self.news: list[Entry] = []  # Published entries of our own making, for gossip to spread.
        self.changed: Event[()] = Event()
        self._table = store.roster
        self._local_options = {name: value for name, value in options.items() if name not in SHARED}
        self._mine: list[Entry] = []  # Entries of our own making, since the last cut.
        self._options: dict[str, Any] | None = None
        self.refresh()

    @property
    def crawl(self) -> str:
        return self.roster[FACTS].get("crawl", "")

    @property
    def saved(self) -> bool:
        """Whether every change is on disk, and so published."""
        return self.roster.digest == self.published_digest

    def is_blocked(self, host: str) -> bool:
        blocked = self.roster[BLOCKED]
        return bool(blocked) and any(map(blocked.get, enclosing(host)))

    def is_lost(self, agent: str, serial: int) -> bool:
        """Whether this WARC file has been given up, so that its URLs are to be fetched again."""
        # A forgotten agent's files are lost from the first that it had not uploaded.
        if agent in self.view.forgotten and serial >= self.view.uploaded.get(agent, 0):
            return True
        return serial in self.lost_files.get(agent, ())

    def is_at_hand(self, agent: str, serial: int) -> bool:
        """Whether this WARC file is known to exist, so that a revisit record may refer to it."""
        return not self.is_lost(agent, serial) and serial not in self.missing_files.get(agent, ())

    @property
    def losses(self) -> list[object]:
        """The agents and the files that have been given up, in a form that can be digested."""
        return [*sorted(self.view.forgotten), *sorted(self.roster[LOST_FILES].items())]

    def delay_of(self, host: str) -> float:
        """The delay ordered for the host or the nearest domain above it, or else the crawl's."""
        if delays := self.roster[DELAYS]:
            for name in enclosing(host):
                if (seconds := delays.get(name)) is not None:
                    return seconds
        return self.settings.delay

    @property
    def reading(self) -> list[str]:
        """The agents with unread seeds. The crawl cannot end without them, even if taken over."""
        return [name for name in self.view.expected if self.roster[READING].get(name)]

    def counter(self, name: str) -> int:
        return self.roster[COUNTERS].get(name, 0)

    @property
    def round(self) -> int:
        """The number of the latest retry or recrawl, or 0 if there has been none."""
        return max(self.counter(RETRY), self.counter(RECRAWL))

    def raise_counter(self, name: str) -> None:
        """Starts a `RETRY` or a `RECRAWL`."""
        self.set(COUNTERS, name, self.round + 1, version=self.round + 1)

    @property
    def level(self) -> int:
        """The depth being fetched, under `--max-depth`. Each recrawl starts again at the seeds."""
        recrawl, level = self.roster[LEVELS].get("", (0, 0))
        return level if recrawl == self.counter(RECRAWL) else 0

    def open_next_level(self) -> None:
        """Opens the next level. Any level of a later recrawl has a later version."""
        recrawl = self.counter(RECRAWL)
        level = self.level + 1
        self.set(LEVELS, "", (recrawl, level), version=recrawl << 24 | level)

    def set(self, section: Section[Any], name: str, value: Any, version: int | None = None) -> None:
        self.roster.set(section, name, value, version)
        self._mine += self.roster.unsaved
        self._save()

    def merge(self, entries: tuple[Entry, ...]) -> None:
        """Takes in entries from a peer, or raises `ProtocolError`."""
        if not all(0 <= entry.version < _MAX_VERSION for entry in entries):
            raise ProtocolError("an invalid version")
        try:
            self.roster.merge(entries)
        finally:
            self._save()

    def cut(self) -> Callable[[], None]:
        """Call this as a commit is cut. Call the result once that commit is on disk."""
        if self.saved:
            return lambda: None
        entries, digest = self.roster.entries(), self.roster.digest
        mine, self._mine = self._mine, []

        def publish() -> None:
            self.published, self.published_digest = entries, digest
            self.news += mine

        return publish

    def take_news(self) -> list[Entry]:
        """Gives `news` to be spread, and empties it."""
        news, self.news = self.news, []
        return news

    def refresh(self) -> None:
        """Works out again all that is derived from the roster."""
        self.view = View(self.roster)
        self.missing_files = _as_sets(self.roster[MISSING_FILES])
        self.lost_files = _as_sets(self.roster[LOST_FILES])
        # Agents compare this digest to tell whether they have the same orders. It is never 0.
        orders = [sorted(self.roster[each].items()) for each in ORDERS]
        self.orders = 1 + digest_of([orders, self.roster[OPTIONS].get("exclude", ())])
        if self._options != self.roster[OPTIONS]:
            self._options = dict(self.roster[OPTIONS])
            self.settings = Settings.of(self._options, self._local_options)

    def _save(self) -> None:
        if not self.roster.unsaved:
            return
        for entry in self.roster.unsaved:
            self._table.put(keys.roster_entry(digest_of((entry.section, entry.name))), pack(entry))
        self.roster.unsaved.clear()
        self.refresh()
        self.changed.emit()
