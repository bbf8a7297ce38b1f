"""What becomes of a link to a peer's partition, and when the adaptive mode crosses over."""

from collections import deque
from enum import StrEnum
from statistics import median

# Cross over when a peer costs this many fetches, and come back when it costs this few.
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
    ADAPTIVE = "adaptive"
    EXCHANGE = "exchange"
    CROSSOVER = "crossover"
    FIREWALL = "firewall"

    @property
    def sends(self) -> bool:
        return self in (Mode.ADAPTIVE, Mode.EXCHANGE)


class RetrievalCost:
    """Our own median time for a fetch."""

    def __init__(self) -> None:
        self._seconds: deque[float] = deque(maxlen=TIMED_FETCHES)
        self.add = self._seconds.append

    def seconds(self) -> float:
        return median(self._seconds) if self._seconds else 0.0


class Switch:
    """Whether we cross over to one peer."""

    def __init__(self) -> None:
        self.crossing = False
        self._since: float | None = None

    def weigh(self, exchange_seconds: float, retrieval_seconds: float, now: float) -> bool:
        """Gives True when it switches."""
        if self.crossing:
            past = exchange_seconds < max(RETURN_FETCHES * retrieval_seconds, RETURN_FLOOR_SECONDS)
        else:
            past = exchange_seconds > max(CROSS_FETCHES * retrieval_seconds, CROSS_FLOOR_SECONDS)
        if not past:
            self._since = None
        elif self._since is None:
            self._since = now
        elif now - self._since >= STEADY_SECONDS:
            self.crossing, self._since = not self.crossing, None
            return True
        return False
