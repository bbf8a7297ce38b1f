"""What becomes of a URL in a peer's partition, and when the adaptive mode crosses over.

To *cross over* is to fetch a peer's URLs here instead of sending them to it. The adaptive mode does
so while sending a URL takes far longer than fetching one.

The fixed modes are those of Cho and Garcia-Molina, "Parallel Crawlers" (2002).
"""

from collections import deque
from collections.abc import Callable
from enum import StrEnum
from statistics import median

# Cross over when sending a URL takes as long as the first number of fetches. Go back to sending
# when it takes less than the second.
CROSS_FETCHES = 10
RETURN_FETCHES = 2
# The least values of those two thresholds, so that a busy machine does not pass for a slow peer.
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


# The signature of `should_cross`. In the simulator, a researcher's own rule can replace it.
SwitchRule = Callable[[bool, float, float], bool]


def should_cross(crossing: bool, exchange_seconds: float, retrieval_seconds: float) -> bool:
    """The switching rule. It has hysteresis, so it asks whether we are `crossing` already."""
    if crossing:
        return exchange_seconds >= max(RETURN_FETCHES * retrieval_seconds, RETURN_FLOOR_SECONDS)
    return exchange_seconds > max(CROSS_FETCHES * retrieval_seconds, CROSS_FLOOR_SECONDS)


class Switch:
    """The cross-over state for one peer. It flips once the rule has asked for `STEADY_SECONDS`."""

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
