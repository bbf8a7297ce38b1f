"""The status report: what one agent tells of itself for `swarm status` and the dashboard.

It travels with gossip, so its size is bounded. It is also saved, so its fields are a stored format.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from swarm.codec import extensible

# An agent reports this many of its busiest hosts, and as many that are stalled.
MAX_HOSTS_TOLD = 5
# In a larger swarm, an agent reports the peers that it crosses over to, and then the slowest.
MAX_ROUTES_TOLD = 16


@dataclass(frozen=True)
class Rates:
    """Counts a second, averaged over the last ten seconds or so."""

    requests: float = 0.0  # These include robots.txt and retries.
    pages: float = 0.0
    bytes: float = 0.0
    errors: float = 0.0  # Requests with no answer, or with a status from 400 up.

    def __add__(self, other: "Rates") -> "Rates":
        return Rates(
            requests=self.requests + other.requests,
            pages=self.pages + other.pages,
            bytes=self.bytes + other.bytes,
            errors=self.errors + other.errors,
        )


@dataclass(frozen=True)
class BusyHost:
    """One of the hosts that get the most requests."""

    host: str
    requests: int  # In a crawl of thousands of hosts, this may be an undercount.
    rate: float  # Requests a second.


@dataclass(frozen=True)
class StalledHost:
    """A host whose queued URLs are held up by a failure, a slow answer or a long wait."""

    host: str
    reason: str
    retry_seconds: float  # Until its next request; 0 while one is under way.


class Route(NamedTuple):
    """The traffic in links to one peer. Its fields are whole numbers, which pack small."""

    peer: str
    crossing: bool  # We fetch from that peer's hosts ourselves, as a guest.
    exchange_ms: int  # How long a link takes to reach it.
    links: int
    bytes: int
    bytes_a_second: int


@dataclass(frozen=True)
class Activity:
    """What an agent has been doing lately, as `Metrics` measures it."""

    rates: Rates = Rates()
    quiet_seconds: float = 0.0  # Since the last request ended.
    busiest: tuple[BusyHost, ...] = ()
    stalled: tuple[StalledHost, ...] = ()
    hosts: int = 0  # The hosts in memory, which have work or a politeness delay to sit out.
    stalled_hosts: int = 0
    retrieval_seconds: float = 0.0  # The median time of a fetch.
    routes: tuple[Route, ...] = ()


@extensible
@dataclass(frozen=True)
class StatusReport:
    """All that one agent contributes to the crawl's statistics."""

    tally: dict[str, int] = field(default_factory=dict)  # Its `Tally`, by name.
    work: dict[str, int] = field(default_factory=dict)  # Its `Work`, by name.
    seconds: float = 0.0  # The time that it has spent crawling.
    waiting: str = ""  # What it waits for.
    activity: Activity = Activity()
    # The rest is for `totals`. A report that was saved in state format 1 has none of it.
    moved: dict[str, int] = field(default_factory=dict)  # `CrawlDb.moved`, by name.
    # The version of the ring under which no record was on its way to or from it, or else 0.
    at_rest_under: int | None = None
    correction: dict[str, int] | None = None  # The last that it has measured.
    reading_seconds: float = 0.0  # The part of `seconds` that `--max-time` does not count.
