"""What the dashboard knows: the swarm's last status, its worst hosts, and its rates over time."""

from collections.abc import Sequence
from dataclasses import astuple
from statistics import fmean
from typing import Any

from swarm.agent import HostStatistics, Statistics

# More than a chart has room for. When it is full, points merge in pairs.
MAX_POINTS = 600
# After this long with no status, the figures are out of date and the charts have a gap.
STALE_SECONDS = 10.0
# An agent that hangs is declared absent within this time.
UNSEEN_SECONDS = 15.0

_Point = tuple[float, ...]  # The time, and then each of `Rates`.


class Board:
    """The latest status and hosts, and a history of rates that stays small by growing coarser."""

    def __init__(self, status: Statistics, now: float) -> None:
        self.hosts: list[HostStatistics] = []
        self._hosts_at = 0.0
        self._failing: dict[str, tuple[HostStatistics, float]] = {}  # With when each was seen.
        self._runs: list[list[_Point]] = [[]]  # There is a gap between each two.
        self._samples: list[_Point] = []  # Their mean will be the next point.
        self._samples_per_point = 1
        self._sampled_at = now
        self.update(status, now)

    def update(self, status: Statistics, now: float) -> None:
        self.status = status
        self.error = ""
        self._seen_at = now
        if any(agent.state == "running" for agent in status.agents):
            self._sample((now, *astuple(status.rates)), now)

    def update_hosts(self, hosts: Sequence[HostStatistics], now: float) -> None:
        """Takes the worst hosts. One that was failing stays while its owner may be out of reach."""
        latest = {host.host: host for host in hosts}
        is_any_absent = any(agent.state == "absent" for agent in self.status.agents)
        unseen = {
            name: (old, seen_at)
            for name, (old, seen_at) in self._failing.items()
            if (is_any_absent or now < seen_at + UNSEEN_SECONDS)
            and (name not in latest or _tried(latest[name]) < _tried(old))
        }
        self._failing = {host.host: (host, now) for host in hosts if host.state == "failing"}
        self._failing |= unseen
        latest |= {name: old for name, (old, _) in unseen.items()}
        self.hosts = sorted(latest.values(), key=lambda host: host.order)
        self._hosts_at = now

    def trouble(self, now: float) -> str:
        """Returns why the last status is out of date, or "" if it is not."""
        if self.error:
            return self.error
        return "no agent answers" if now > self._seen_at + STALE_SECONDS else ""

    def as_dict(self, now: float) -> dict[str, Any]:
        names = ("time", "requests", "pages", "bytes", "errors")
        return {
            "status": self.status.as_dict(),
            "trouble": self.trouble(now),
            "seen_at": self._seen_at,
            "hosts": [host.as_dict() for host in self.hosts],
            "hosts_at": self._hosts_at,
            "history": [
                dict(zip(names, point, strict=True), after_gap=index == 0)
                for run in self._runs
                for index, point in enumerate(run)
            ],
        }

    def _sample(self, sample: _Point, now: float) -> None:
        if now > self._sampled_at + STALE_SECONDS:
            self._samples = []
            if self._runs[-1]:
                self._runs.append([])
        self._sampled_at = now
        self._samples.append(sample)
        if len(self._samples) == self._samples_per_point:
            self._runs[-1].append(_mean(self._samples))
            self._samples = []
        if sum(map(len, self._runs)) == MAX_POINTS:
            # A run keeps at least one point, so the number of runs has a bound of its own.
            runs = self._runs[-MAX_POINTS // 4 :]
            self._runs = [[_mean(run[i : i + 2]) for i in range(0, len(run), 2)] for run in runs]
            self._samples_per_point *= 2


def _tried(host: HostStatistics) -> int:
    return host.fetched + host.failed


def _mean(points: list[_Point]) -> _Point:
    return tuple(round(fmean(column), 2) for column in zip(*points, strict=True))
