"""What a run did, counted at the web's side."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from swarm.agent import Statistics
from swarm.exchange.modes import Mode
from swarm.lab.synthetic.web import SyntheticWeb

# Freshness is the mean over this many moments.
_FRESHNESS_SAMPLES = 10


class Fetch(NamedTuple):
    """A page that the web served, or confirmed with a 304."""

    time: float
    agent: int
    url: str


class WebRequest(NamedTuple):
    """A line of the web's log: any request, whatever came of it."""

    start: float
    end: float
    agent: int
    url: str
    status: int  # It is 0 if there was no answer.
    is_canary: bool = False  # It asked for one byte of a page, to learn whether the site is up.


class Summary(NamedTuple):
    """What an agent said as it finished or stopped."""

    time: float
    agent: int
    statistics: Statistics


class ModeSwitch(NamedTuple):
    """An agent's switch between exchange and cross-over for one peer, with both costs then."""

    time: float
    agent: int
    peer: int
    mode: str
    exchange_seconds: float
    retrieval_seconds: float


@dataclass(frozen=True)
class Result:
    """The outcome of one run, with the measures of Cho and Garcia-Molina's "Parallel Crawlers"."""

    agents: int
    reachable: frozenset[str]
    fetches: tuple[Fetch, ...]  # In order of time.
    switches: tuple[ModeSwitch, ...]
    statistics: Statistics  # As the last agent to finish saw them.
    seconds: float
    archived: tuple[Counter[str], ...] = ()  # By agent, how often its archive has each page.
    reruns: int = 0  # Times that finished agents were started again, for one that missed the end.
    epoch: float | None = None  # The web's clock at the start, if it was simulated.
    requests: tuple[WebRequest, ...] = ()  # In the order of their ends.
    summaries: tuple[Summary, ...] = ()  # One for each run of an agent that was not killed.

    @cached_property
    def fetched(self) -> frozenset[str]:
        return frozenset(fetch.url for fetch in self.fetches)

    @property
    def coverage(self) -> float:
        """The share of the reachable pages that were fetched."""
        return len(self.fetched) / len(self.reachable)

    @property
    def overlap(self) -> float:
        """Fetches for each distinct page, so 1 means that none was fetched twice."""
        return len(self.fetches) / len(self.fetched) if self.fetches else 1.0

    @property
    def repeats(self) -> int:
        return len(self.fetches) - len(self.fetched)

    @property
    def overhead(self) -> float:
        """URLs sent to peers for each fetch."""
        return self.statistics.sent / len(self.fetches) if self.fetches else 0.0

    @property
    def balance(self) -> float:
        """The busiest agent's fetches over the mean."""
        counts = Counter(fetch.agent for fetch in self.fetches)
        return max(counts.values()) * self.agents / len(self.fetches) if counts else 1.0

    @cached_property
    def first_times(self) -> list[float]:
        """When each distinct page was first fetched, in order."""
        return sorted({fetch.url: fetch.time for fetch in reversed(self.fetches)}.values())

    @cached_property
    def crossings(self) -> dict[tuple[int, int], list[tuple[float, float]]]:
        """By agent and peer, from when until when the one crossed over to the other."""
        spans: dict[tuple[int, int], list[tuple[float, float]]] = {}
        for switch in self.switches:
            pair = spans.setdefault((switch.agent, switch.peer), [])
            if pair:  # An agent that restarts has come back without saying so.
                start, end = pair[-1]
                pair[-1] = (start, min(end, switch.time))
            if switch.mode == Mode.CROSSOVER:
                pair.append((switch.time, self.seconds))
        return dict(sorted(spans.items()))

    def first(self, share: float) -> list[str] | None:
        """The pages fetched first, as many as this share of the reachable. None if fewer were."""
        count = math.ceil(share * len(self.reachable))
        distinct = list(dict.fromkeys(fetch.url for fetch in self.fetches))
        return distinct[:count] if count <= len(distinct) else None

    def quality(self, web: SyntheticWeb, share: float) -> float | None:
        """The share of all PageRank in the pages that `first` gives. A link farm's have none."""
        urls = self.first(share)
        return None if urls is None else sum(web.pagerank.get(url, 0.0) for url in urls)

    def freshness(self, web: SyntheticWeb) -> float | None:
        """The share of reachable pages whose copy is current, over the last tenth of the run."""
        if self.epoch is None or not web.spec.changing:
            return None
        fresh = 0
        for step in range(_FRESHNESS_SAMPLES):
            now = self.epoch + self.seconds * (1 - step / _FRESHNESS_SAMPLES / 10)
            seen = {f.url: self.epoch + f.time for f in self.fetches if self.epoch + f.time <= now}
            fresh += sum(1 for url, then in seen.items() if web.changed_at(url, now) <= then)
        return fresh / _FRESHNESS_SAMPLES / len(self.reachable)

    def time_to(self, coverage: float) -> float | None:
        """The seconds from the start until this coverage, or None if it was never reached."""
        needed = max(1, math.ceil(coverage * len(self.reachable)))
        return self.first_times[needed - 1] if needed <= len(self.first_times) else None
