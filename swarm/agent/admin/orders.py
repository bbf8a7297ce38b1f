"""The orders that change how a crawl runs: pause, stop, block, exclude, delay, and more seeds.

An order is an entry in the shared state, so it reaches every agent and survives a restart. Its
version is the time at which it was given, so the last writer wins: it overrules even those earlier
orders that this agent had not heard of.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from swarm.agent.cluster.joining.remembered import CLEAR, combine
from swarm.agent.cluster.seed_chunks import CHUNK_SEEDS
from swarm.agent.cluster.seeds import is_valid
from swarm.agent.frontier.host import MAX_WAIT_SECONDS
from swarm.agent.settings import check
from swarm.agent.state.shared import BLOCKED, DELAYS, NAMED, OPTIONS, PAUSED, STOPPED, SharedState
from swarm.agent.visit.gate import is_local
from swarm.codec import pack
from swarm.errors import UsageError
from swarm.ring.roster import Entry, Section
from swarm.web import urls
from swarm.web.domains import enclosing, host_of
from swarm.web.seeds.bare import urls_of
from swarm.web.seeds.lists import Seed

# The most blocks, and the most delays, since the whole shared state must fit in one message.
MAX_HOST_ORDERS = 5000
# The most that `exclude` lets the patterns grow to in all, for the same reason.
MAX_EXCLUDED_CHARS = 100_000


class Stop(NamedTuple):
    """One order to stop, as it is carried to an agent that was away."""

    crawl: str
    version: int


class Orders:
    """The commands that give orders. `add_seeds` is None for an agent that is not running."""

    def __init__(
        self,
        shared: SharedState,
        clock: Callable[[], float],
        add_seeds: Callable[[Sequence[Seed]], int] | None,
    ) -> None:
        self._shared = shared
        self._clock = clock
        self._add_seeds = add_seeds

    def pause(self, on: bool) -> None:
        self._order(PAUSED, "", on)

    def stop(self) -> Stop:
        self._order(STOPPED, "", True)
        return Stop(self._shared.crawl, self._shared.roster.version(STOPPED, ""))

    def heed(self, crawl: str, version: int) -> None:
        """Takes a `Stop` that was given elsewhere, unless the crawl has been resumed since."""
        if crawl != self._shared.crawl:
            raise UsageError("this agent belongs to another crawl")
        self._shared.merge((Entry(STOPPED.title, "", version, pack(True)),))

    def block(self, host: str, on: bool) -> str:
        """Blocks a host and the hosts below it, or lifts the block. Returns the host's name."""
        name = host_of(host)
        blocked = self._shared.roster[BLOCKED]
        if not on:
            for wider in enclosing(name)[1:]:
                if blocked.get(wider):
                    raise UsageError(f"{name} is blocked as part of {wider}: lift that block")
            if name not in blocked:
                raise UsageError(f"{name} is not blocked: `swarm status` lists the hosts that are")
        self._order(BLOCKED, name, on)
        return name

    def exclude(self, pattern: str, on: bool) -> None:
        """Adds a pattern to the crawl's `--exclude`, as a resume would, or takes it out."""
        settings = self._shared.settings
        if not on:
            if pattern not in settings.exclude:
                raise UsageError(f"{pattern!r} is not excluded: `swarm status` lists the patterns")
            patterns = tuple(each for each in settings.exclude if each != pattern)
        elif not pattern:
            raise UsageError("an empty pattern matches every URL: for that, use `swarm pause`")
        else:
            patterns = combine(settings, {"exclude": [pattern]}, amends=True, afresh=False)[
                "exclude"
            ]
            if sum(map(len, patterns)) > MAX_EXCLUDED_CHARS:
                raise UsageError(
                    f"the patterns would pass {MAX_EXCLUDED_CHARS:,} characters, which is the "
                    f"most: `swarm exclude {CLEAR}` clears them"
                )
        self._order(OPTIONS, "exclude", check("exclude", patterns))

    def delay(self, host: str, seconds: float | None) -> str:
        """Gives a host its own delay, or with None takes it away. Returns the host's name."""
        name = host_of(host)
        if seconds is None:
            if name not in self._shared.roster[DELAYS]:
                raise UsageError(f"{name} has no delay of its own: `swarm status` lists those")
        elif not 0 <= seconds <= MAX_WAIT_SECONDS:
            raise UsageError(
                f"a host's delay is from 0 to {MAX_WAIT_SECONDS:g} s: for longer, block it"
            )
        self._order(DELAYS, name, seconds)
        return name

    def vouch(self, seeds: tuple[Seed, ...]) -> None:
        """Allows those of these seeds that are on this machine, since the user has typed them.

        Unlike the seeds that a crawl is started with, they are never sent the user's credentials.
        """
        for seed in _checked(seeds):
            for url in urls_of(seed):
                origin = urls.split(url)[0]
                if is_local(origin) and origin not in self._shared.roster[NAMED]:
                    self._shared.set(NAMED, origin, False)

    def add(self, seeds: tuple[Seed, ...]) -> int:
        """Adds seeds to the crawl. Returns how many were new."""
        if not self._add_seeds:
            raise UsageError("only an agent that is running takes seeds")
        return self._add_seeds(_checked(seeds))

    def _order(self, section: Section[Any], name: str, value: object) -> None:
        roster = self._shared.roster
        if name not in roster[section] and len(roster[section]) >= MAX_HOST_ORDERS:
            raise UsageError(
                f"{MAX_HOST_ORDERS:,} hosts have had such an order, which is the most: "
                "for more, resume with --exclude or --delay"
            )
        now_ms = math.floor(1000 * self._clock())
        version = max(roster.version(section, name) + 1, now_ms)
        self._shared.set(section, name, value, version)


def _checked(seeds: tuple[Seed, ...]) -> tuple[Seed, ...]:
    if len(seeds) > CHUNK_SEEDS or not all(map(is_valid, seeds)):
        raise UsageError(f"seeds come normalised, and {CHUNK_SEEDS} at a time")
    return seeds
