"""Shifts work between agents by changing their weights, each agent its own.

Load is the share of the time that a host is ready and the agent has no capacity for it, so a host
that waits out its gap is no load. An agent that is behind lowers its weight while another has room,
and one with room raises its own, up to what it was given, while another is behind. Nothing changes
when all are behind or none is.
"""

from collections.abc import Collection
from enum import IntEnum

# Load is judged over at least this long on one ring, and over this many times what the last
# hand-over took, so that moving state never takes much of the crawl's time.
WINDOW_SECONDS = 2.0
WINDOWS_A_HAND_OVER = 10
BEHIND_SHARE = 0.9
ROOM_SHARE = 0.5
STEP = 0.7
LEAST_WEIGHT = 0.01


class Load(IntEnum):
    UNKNOWN = 0  # Or between the other two.
    ROOM = 1
    BEHIND = 2


class Balance:
    def __init__(self, given_weight: float) -> None:
        self.load = Load.UNKNOWN
        self._given = given_weight
        self._moving_since: float | None = None
        self._window = WINDOW_SECONDS
        self._start: tuple[float, float] | None = (
            None  # The time, and the seconds behind till then.
        )

    def moving(self, now: float) -> None:
        """The ring is changing, which says nothing of anyone's load."""
        self._start = None
        if self._moving_since is None:
            self._moving_since = now

    def step(
        self,
        now: float,
        behind_seconds: float,
        weight: float,
        peers: Collection[int],
        divisible: bool,
    ) -> float:
        """Gives the weight to have. `divisible`: our work lies in more than one partition."""
        if self._moving_since is not None:
            self._window = max(WINDOW_SECONDS, WINDOWS_A_HAND_OVER * (now - self._moving_since))
            self._moving_since = None
        then, behind_then = self._start = self._start or (now, behind_seconds)
        if now - then < self._window:
            return weight
        self._start = None
        share = (behind_seconds - behind_then) / (now - then)
        self.load = Load.ROOM if share < ROOM_SHARE else Load.UNKNOWN
        if share > BEHIND_SHARE and divisible:
            self.load = Load.BEHIND
        if self.load is Load.BEHIND and Load.ROOM in peers:
            return max(weight * STEP, min(weight, LEAST_WEIGHT))
        if self.load is Load.ROOM and Load.BEHIND in peers:
            return min(weight / STEP, max(weight, self._given))
        return weight
