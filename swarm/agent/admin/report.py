"""What one agent tells of itself for a status. It travels with gossip, so all of it is bounded."""

from dataclasses import astuple, dataclass, field
from typing import NamedTuple

MAX_HOSTS_TOLD = 5
# A larger swarm's agents tell of the peers that they cross over to, and then of the dearest.
MAX_ROUTES_TOLD = 16


@dataclass(frozen=True)
class Rates:
    """Each a second, over the last ten or so."""

    requests: float = 0.0  # With robots.txt and retries.
    pages: float = 0.0
    bytes: float = 0.0
    errors: float = 0.0  # Requests with no answer, or with a status from 400 up.

    def __add__(self, other: "Rates") -> "Rates":
        return Rates(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class BusyHost:
    host: str
    requests: int  # Among thousands of hosts, one that started late may have had more.
    rate: float  # Requests a second.


@dataclass(frozen=True)
class StalledHost:
    host: str
    reason: str
    retry_seconds: float  # Until its next request; 0 while one is under way.


class Route(NamedTuple):
    """To one peer. Whole numbers, which pack small."""

    peer: str
    crossing: bool
    exchange_ms: int
    links: int
    bytes: int
    bytes_a_second: int


@dataclass(frozen=True)
class Activity:
    rates: Rates = Rates()
    quiet_seconds: float = 0.0  # Since the last request ended.
    busiest: tuple[BusyHost, ...] = ()
    stalled: tuple[StalledHost, ...] = ()
    hosts: int = 0  # In memory, with work or a gap to sit out.
    stalled_hosts: int = 0
    retrieval_seconds: float = 0.0
    routes: tuple[Route, ...] = ()


@dataclass(frozen=True)
class Figures:
    tally: dict[str, int] = field(default_factory=dict)  # Of the records that it holds now.
    work: dict[str, int] = field(default_factory=dict)  # Of what it has done itself.
    seconds: float = 0.0
    waiting: str = ""
    activity: Activity = Activity()
