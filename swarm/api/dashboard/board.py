"""What the dashboard knows: the swarm's last status, and its rates since the dashboard began."""

from dataclasses import astuple
from statistics import fmean
from typing import Any

from swarm.agent import Statistics

# More than a chart has room for. When it is full, points merge in pairs.
MAX_POINTS = 600
STALE_SECONDS = 10.0


class Board:
    """The latest status, and a history of its rates that stays small by growing coarser."""

    def __init__(self, status: Statistics, now: float) -> None:
        self._points: list[tuple[float, ...]] = []  # The time, and then each of `Rates`.
        self._samples: list[tuple[float, ...]] = []  # Their mean will be the next point.
        self._samples_per_point = 1
        self.update(status, now)

    def update(self, status: Statistics, now: float) -> None:
        self.status = status
        self.error = ""
        self._seen_at = now
        self._samples.append((now, *astuple(status.rates)))
        if len(self._samples) == self._samples_per_point:
            self._points.append(_mean(self._samples))
            self._samples = []
        if len(self._points) == MAX_POINTS:
            self._points = [_mean(self._points[i : i + 2]) for i in range(0, MAX_POINTS, 2)]
            self._samples_per_point *= 2

    def trouble(self, now: float) -> str:
        """Returns why the last status is out of date, or "" if it is not."""
        if self.error:
            return self.error
        return "no agent answers" if now > self._seen_at + STALE_SECONDS else ""

    def as_dict(self, now: float) -> dict[str, Any]:
        return {
            "status": self.status.as_dict(),
            "trouble": self.trouble(now),
            "seen_at": self._seen_at,
            "history": [
                dict(zip(("time", "requests", "pages", "bytes", "errors"), point, strict=True))
                for point in self._points
            ],
        }


def _mean(points: list[tuple[float, ...]]) -> tuple[float, ...]:
    return tuple(round(fmean(column), 2) for column in zip(*points, strict=True))
