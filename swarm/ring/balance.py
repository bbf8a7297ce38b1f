"""Rebalancing: an overloaded agent lowers its own weight on the ring, and so sheds partitions.

An agent is *behind* when it nearly always has hosts that are ready and no capacity to serve them. A
host that is waiting out its politeness delay is therefore no load. The *load* of an agent that is
behind is the time that its queue would take; that of any other agent is 0.

An agent lowers its weight only while a peer is running out of work, and only if that clearly helps
the busiest among itself and the *heirs*, the peers that get its partitions. So a domain that is too
large for any agent is not passed on for ever.
"""

import math
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from swarm.ring.partitions import Loss

# Load is measured over at least this long on one ring, and over this many times what the last
# hand-over took, so that moving state never takes much of the crawl's time.
WINDOW_SECONDS = 3.0
WINDOWS_PER_HAND_OVER = 10
BEHIND_SHARE = 0.9  # An agent is behind if it is saturated for this share of a window.
# A peer with more work than this has no room, however much more we have. So an endless crawl, in
# which every agent has days of work, moves nothing.
ROOM_SECONDS = 600.0
# A move must lower the load by this share, and by a window's length, to be worth its hand-over.
LEAST_GAIN = 0.1

# A timer that fires this late shows that the processor has no time to spare.
LATE_SECONDS = 0.005
# One late timer counts as saturation for this long.
SATURATED_SECONDS = 0.5

Loads = Mapping[str, float | None]  # By peer, in seconds. None while it is not known.


class Saturation:
    """A running total of the time for which an agent lacks free connections or processor time.

    Late timers show the second. An agent that is short of processor time may have a request under
    way at every host, so that no host is ever seen to wait.
    """

    def __init__(self) -> None:
        self._seconds = self._waited = self._now = 0.0
        self._until = -math.inf

    def woke(self, due: float, now: float) -> None:
        """Notes that a timer set for `due` fired at `now`."""
        if now - due > LATE_SECONDS:
            self._until = now + SATURATED_SECONDS

    def seconds(self, waited: float, now: float) -> float:
        """`waited` is the running total of the time for which hosts were ready and not served."""
        self._seconds += now - self._now if now <= self._until else waited - self._waited
        self._waited = waited
        self._now = now
        return self._seconds


class _Totals(NamedTuple):
    """The agent's running totals at the start of a window."""

    at: float
    behind_seconds: float
    fetched: int


class Balance:
    """One agent's measure of its own load, and the weight that should follow from it."""

    def __init__(self, given_weight: float) -> None:
        self.load: float | None = None  # In seconds. 0 unless we are behind.
        self._given = given_weight
        self._moving_since: float | None = None
        self._window = WINDOW_SECONDS
        self._start: _Totals | None = None

    def moving(self, now: float) -> None:
        """The ring is changing, so nobody's load is known."""
        self._start = self.load = None
        if self._moving_since is None:
            self._moving_since = now

    def measure(self, now: float, behind_seconds: float, fetched: int, queued: int) -> bool:
        """Takes running totals and the queue's length. Gives True when `load` is new."""
        if self._moving_since is not None:
            self._window = max(WINDOW_SECONDS, WINDOWS_PER_HAND_OVER * (now - self._moving_since))
            self._moving_since = None
        if self._start is None:
            self._start = _Totals(now, behind_seconds, fetched)
        start = self._start
        elapsed = now - start.at
        if elapsed < self._window:
            return False
        self._start = None
        behind = behind_seconds - start.behind_seconds > BEHIND_SHARE * elapsed
        self.load = queued * elapsed / max(1, fetched - start.fetched) if behind else 0.0
        return True

    def needs_relief(self, peers: Loads) -> bool:
        """Whether we are behind while a peer has room."""
        room = min(ROOM_SECONDS, (self.load or 0.0) / 2)
        return any(load is not None and load < room for load in peers.values())

    def lowered(self, weight: float, peers: Loads, shares: list[tuple[Loss, float]]) -> float:
        """The weight that best evens out the load, which is `weight` if no move is worth it.

        `shares` has each busy partition's part of our queue, in the order in which we would lose
        them. A peer whose load is unknown is taken to be as busy as we are.
        """
        whole = mine = self.load or 0.0
        loads = {name: whole if load is None else load for name, load in peers.items()}
        best = min(whole * (1 - LEAST_GAIN), whole - self._window)
        busiest_heir = 0.0
        for lower, lost in groupby(shares, key=lambda pair: pair[0].weight):
            for loss, share in lost:
                mine -= share * whole
                loads[loss.heir] = loads.get(loss.heir, whole) + share * whole
                busiest_heir = max(busiest_heir, loads[loss.heir])
            if max(mine, busiest_heir) < best:
                best = max(mine, busiest_heir)
                weight = lower
        return weight

    def restored(self, weight: float, peers: Loads) -> float:
        """Our weight, doubled towards the user's value if we have room and a peer is behind."""
        if self.load == 0 and any(load and load > 2 * self._window for load in peers.values()):
            return min(2 * weight, max(weight, self._given))
        return weight
