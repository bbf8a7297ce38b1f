"""Timers that say where an agent's time goes, so that a slowdown can be traced to its stage."""

import time
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

STAGES = ("dns", "connect", "fetch", "parse", "route", "write", "commit")
# These stages are timed in CPU time, which other programs on the machine do not inflate. The others
# mostly wait for the network or the disk, and their times are summed over all that wait at once.
_CPU_STAGES = ("parse", "route", "write")
_CLOCKS = {each: time.thread_time if each in _CPU_STAGES else time.perf_counter for each in STAGES}


class Timers:
    """The seconds that this run has spent in each of the `STAGES`."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)

    def timing(self, stage: str) -> "_Timing":
        """Times a `with` block, in any thread. The block must hold no `await`."""
        return _Timing(self.seconds, stage)

    def timed(self, stage: str, job: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
        """Calls `job` and times it. This form can be handed to a worker thread."""
        clock = _CLOCKS[stage]
        started = clock()
        try:
            return job(*args)
        finally:
            took = clock() - started
            self.seconds[stage] += took


class _Timing:
    """A context manager. It is a class because that is quicker than `contextmanager`."""

    __slots__ = ("_clock", "_seconds", "_stage", "_started")

    def __init__(self, seconds: dict[str, float], stage: str) -> None:
        self._seconds = seconds
        self._stage = stage
        self._clock = _CLOCKS[stage]

    def __enter__(self) -> None:
        self._started = self._clock()

    def __exit__(self, *exception: object) -> None:
        # The clock is read first, so that another thread cannot add to the total in between.
        took = self._clock() - self._started
        self._seconds[self._stage] += took
