"""What becomes of a URL in a peer's partition, and when the adaptive mode crosses over.

The fixed modes are those of Cho and Garcia-Molina, "Parallel Crawlers" (2002).
"""

from collections import deque
from collections.abc import Callable
from enum import StrEnum
from statistics import median

# Cross over when sending a URL takes as long as this many fetches, and return at this few.
CROSS_FETCHES = 10
RETURN_FETCHES = 2
# However quick the web is, a peer this quick is worth waiting for. A loaded machine stays below.
CROSS_FLOOR_SECONDS = 3.0
RETURN_FLOOR_SECONDS = 1.0
# A cost must stay past its threshold this long, so that one lost batch switches nothing.
STEADY_SECONDS = 1.0
# Enough fetches for a steady median, and few enough to follow a change.
TIMED_FETCHES = 101


class Mode(StrEnum):
    """What an agent does with a URL that a peer owns."""

    ADAPTIVE = "adaptive"  # Exchange, but cross over while that peer is slow to reach.
    EXCHANGE = "exchange"  # Send it to the peer.
    CROSSOVER = "crossover"  # Fetch it here.
    FIREWALL = "firewall"  # Neither send it nor fetch it.

    @property
    def sends(self) -> bool:
        return self in (Mode.ADAPTIVE, Mode.EXCHANGE)


class RetrievalCost:
    """The median time of this agent's latest fetches."""

    def __init__(self) -> None:
        self._seconds: deque[float] = deque(maxlen=TIMED_FETCHES)
        self.add = self._seconds.append

    def seconds(self) -> float:
        return median(self._seconds) if self._seconds else 0.0


# It takes what `should_cross` takes, and the lab may put a researcher's own in that one's place.
SwitchRule = Callable[[bool, float, float], bool]


def should_cross(crossing: bool, exchange_seconds: float, retrieval_seconds: float) -> bool:
    """The switching rule. It has hysteresis, so it asks whether we are `crossing` already."""
    if crossing:
        return exchange_seconds >= max(RETURN_FETCHES * retrieval_seconds, RETURN_FLOOR_SECONDS)
    return exchange_seconds > max(CROSS_FETCHES * retrieval_seconds, CROSS_FLOOR_SECONDS)


class Switch:
    """Whether we cross over to one peer's partitions. It follows a rule that has been steady."""

    def __init__(self) -> None:
        self.crossing = False
        self._since: float | None = None  # Since when the rule has asked for a switch.

    def weigh(
        self,
        exchange_seconds: float,
        retrieval_seconds: float,
        now: float,
        rule: SwitchRule = should_cross,
    ) -> bool:
        """Compares the time to send a URL with the time to fetch one. Gives True on a switch."""
        if bool(rule(self.crossing, exchange_seconds, retrieval_seconds)) == self.crossing:
            self._since = None
        elif self._since is None:
            self._since = now
        elif now - self._since >= STEADY_SECONDS:
            self.crossing = not self.crossing
            self._since = None
            return True
        return False
