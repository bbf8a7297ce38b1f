"""A wall clock that ignores brief jumps: a median filter on its offset from the monotonic clock.

An order's version is the time at which it was given, and can never be lowered. One given while the
clock was a day ahead would, for that day, overrule the orders of agents that had not heard of it.
"""

from collections import deque
from collections.abc import Callable
from statistics import median_low

import trio

# A jump is believed once it has lasted for half of these samples, as after a laptop's sleep.
SAMPLES = 9
SAMPLE_SECONDS = 10.0


class SteadyClock:
    """A filter on a wall clock. `run` must be running as a task."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._offsets = deque([self._offset()] * SAMPLES, maxlen=SAMPLES)

    def time(self) -> float:
        return trio.current_time() + median_low(self._offsets)

    async def run(self) -> None:
        while True:
            await trio.sleep(SAMPLE_SECONDS)
            self._offsets.append(self._offset())

    def _offset(self) -> float:
        return self._clock() - trio.current_time()
