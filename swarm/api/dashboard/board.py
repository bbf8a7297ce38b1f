"""What the dashboard knows: the swarm's last status, and its rates since the dashboard began."""

from dataclasses import astuple
from statistics import fmean
from typing import Any

from swarm.agent.admin.statistics import Statistics

# More than a chart has room for. When it is full, points merge in pairs.
MAX_POINTS = 600
STALE_SECONDS = 10.0


class Board:
    def __init__(self, status: Statistics, now: float) -> None:
        self._points: list[tuple[float, ...]] = []  # The time, and then each of `Rates`.
        self._gathering: list[tuple[float, ...]] = []
        self._samples_a_point = 1
        self.note(status, now)

    def note(self, status: Statistics, now: float) -> None:
        self.status, self.error, self._seen_at = status, "", now
        self._gathering.append((now, *astuple(status.rates)))
        if len(self._gathering) == self._samples_a_point:
            self._points.append(_mean(self._gathering))
            self._gathering = []
        if len(self._points) == MAX_POINTS:
            self._points = [_mean(self._points[i : i + 2]) for i in range(0, MAX_POINTS, 2)]
            self._samples_a_point *= 2

    def trouble(self, now: float) -> str:
        """Why the last status is out of date, if it is."""
        return self.error or ("no agent answers" if now > self._seen_at + STALE_SECONDS else "")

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
