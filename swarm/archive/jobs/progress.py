"""One line on standard error that says how far a job has come."""

import sys
import time
from datetime import timedelta

# A job shorter than the interval says nothing. A log file wants fewer lines than a terminal.
TERMINAL_SECONDS = 0.5
LOG_SECONDS = 30


class Progress:
    """A job's progress line: redrawn on a terminal, and printed now and then to a log file."""

    def __init__(self, total_bytes: int, done_bytes: int, wanted: bool) -> None:
        self._total = total_bytes
        self._before = done_bytes  # An earlier run did this much, so it is no part of the rate.
        self._wanted = wanted
        self._terminal = sys.stderr.isatty()
        self._started = self._logged = time.monotonic()
        self._drawn = False

    def show(self, done_bytes: int) -> None:
        now = time.monotonic()
        interval = TERMINAL_SECONDS if self._terminal else LOG_SECONDS
        if not self._wanted or now - self._logged < interval or done_bytes <= self._before:
            return
        rate = (done_bytes - self._before) / (now - self._started)
        left = timedelta(seconds=round((self._total - done_bytes) / rate))
        line = (
            f"{done_bytes / self._total:4.0%} of {self._total / 1e6:,.1f} MB, "
            f"{rate / 1e6:,.1f} MB/s, {left} left"
        )
        if self._terminal:
            self._drawn = True
            print(f"\r{line}\x1b[K\r", end="", file=sys.stderr, flush=True)
        else:
            self._logged = now
            print(line, file=sys.stderr, flush=True)

    def clear(self) -> None:
        """Erases the line from a terminal. Call it before anything else is printed."""
        if self._drawn:
            self._drawn = False
            print("\x1b[K", end="", file=sys.stderr, flush=True)
