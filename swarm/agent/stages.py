"""Where an agent's time goes, so that a slowdown names its stage."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

# The first three are mostly waiting, summed over all requests at once. The rest are our own work.
STAGES = ("dns", "connect", "fetch", "parse", "route", "write", "commit")


class Stages:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - started
