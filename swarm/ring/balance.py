"""Shifts work between agents by changing their weights, each agent its own.

An agent is *behind* when hosts are nearly always ready that it has no capacity for, so a host that
waits out its gap is no load. Its load is then the time that its queue would take. It lowers its
weight only while a peer is running out of work, and only to a point where the busiest of itself and
its heirs is clearly better off. So a domain too large for anyone is not passed round and round.
"""

import math
from collections.abc import Mapping
from itertools import groupby

from swarm.ring.partitions import Loss

# Load is judged over at least this long on one ring, and over this many times what the last
# hand-over took, so that moving state never takes much of the crawl's time.
WINDOW_SECONDS = 3.0
WINDOWS_A_HAND_OVER = 10
BEHIND_SHARE = 0.9
# A peer with more work than this has no room, however much more we have. So an endless crawl, in
# which every agent has days of work, moves nothing.
ROOM_SECONDS = 600.0
# A move must cut the load by this share, and by a window's length, to be worth its hand-over.
LEAST_GAIN = 0.1

# A timer that is this late shows a processor with no time to spare, for about this long.
LATE_SECONDS = 0.005
STRAIN_SECONDS = 0.5

Loads = Mapping[str, float | None]


class Saturation:
    """Adds up the time for which an agent lacks capacity: requests to spare, or a processor.

    One that the processor limits may have a request under way at every host, and so none ready.
    """

    def __init__(self) -> None:
        self._seconds = self._waited = self._now = 0.0
        self._until = -math.inf

    def woke(self, due: float, now: float) -> None:
        if now - due > LATE_SECONDS:
            self._until = now + STRAIN_SECONDS

    def seconds(self, waited: float, now: float) -> float:
        """`waited` is the running total of the time for which hosts were ready and not served."""
        self._seconds += now - self._now if now <= self._until else waited - self._waited
        self._waited, self._now = waited, now
        return self._seconds


class Balance:
    def __init__(self, given_weight: float) -> None:
        self.load: float | None = None  # In seconds. 0 unless we are behind.
        self._given = given_weight
        self._moving_since: float | None = None
        self._window = WINDOW_SECONDS
        self._start: tuple[float, float, int] | None = None

    def moving(self, now: float) -> None:
        """The ring is changing, so nobody's load is known."""
        self._start = self.load = None
        if self._moving_since is None:
            self._moving_since = now

    def measure(self, now: float, behind_seconds: float, fetched: int, queued: int) -> bool:
        """Takes running totals and the queue's length. Gives True when `load` is new."""
        if self._moving_since is not None:
            self._window = max(WINDOW_SECONDS, WINDOWS_A_HAND_OVER * (now - self._moving_since))
            self._moving_since = None
        then, behind_then, fetched_then = self._start = self._start or (
            now,
            behind_seconds,
            fetched,
        )
        if now - then < self._window:
            return False
        self._start = None
        behind = behind_seconds - behind_then > BEHIND_SHARE * (now - then)
        self.load = queued * (now - then) / max(1, fetched - fetched_then) if behind else 0.0
        return True

    def needs_relief(self, peers: Loads) -> bool:
        """Whether we are behind while a peer has room."""
        room = min(ROOM_SECONDS, (self.load or 0.0) / 2)
        return any(load is not None and load < room for load in peers.values())

    def lowered(self, weight: float, peers: Loads, shares: list[tuple[Loss, float]]) -> float:
        """`shares` has each busy partition's part of our queue, in the order of losing them."""
        whole = mine = self.load or 0.0
        loads = {name: whole if load is None else load for name, load in peers.items()}
        best, busiest_heir = min(whole * (1 - LEAST_GAIN), whole - self._window), 0.0
        for lower, lost in groupby(shares, key=lambda pair: pair[0].weight):
            for loss, share in lost:
                mine -= share * whole
                loads[loss.heir] = loads.get(loss.heir, whole) + share * whole
                busiest_heir = max(busiest_heir, loads[loss.heir])
            if max(mine, busiest_heir) < best:
                best, weight = max(mine, busiest_heir), lower
        return weight

    def restored(self, weight: float, peers: Loads) -> float:
        """Takes back some of what we once gave up, if we have room and a peer is behind."""
        if self.load == 0 and any(load and load > 2 * self._window for load in peers.values()):
            return min(2 * weight, max(weight, self._given))
        return weight
