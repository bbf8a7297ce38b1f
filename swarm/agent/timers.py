"""Where an agent's time goes, so that a slowdown names its stage."""

import time
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

STAGES = ("dns", "connect", "fetch", "parse", "route", "write", "commit")
# These are in CPU time, which other programs do not bend. The rest are mostly waiting, for the
# network or the disk, and are summed over all that wait at once.
_WORK = ("parse", "route", "write")


class Timers:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)

    def timing(self, stage: str) -> "_Timing":
        """For a `with` block that holds no `await`."""
        return _Timing(self.seconds, stage)

    def timed(self, stage: str, job: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
        """In any thread."""
        with _Timing(self.seconds, stage):
            return job(*args)


class _Timing:
    __slots__ = ("_clock", "_seconds", "_stage", "_started")

    def __init__(self, seconds: dict[str, float], stage: str) -> None:
        self._seconds, self._stage = seconds, stage
        self._clock = time.thread_time if stage in _WORK else time.perf_counter

    def __enter__(self) -> None:
        self._started = self._clock()

    def __exit__(self, *exception: object) -> None:
        took = self._clock() - self._started
        self._seconds[self._stage] += took
