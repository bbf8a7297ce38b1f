"""How near a crawl is to the limit that it will reach first."""

from dataclasses import dataclass

from swarm.agent.admin.report import Rates
from swarm.agent.settings import Settings


@dataclass(frozen=True)
class Progress:
    """The part of one limit that the crawl has used."""

    limit: str  # "pages", "bytes" or "seconds".
    used: float
    most: float
    seconds_left: float | None  # At the present rate. None while the crawl gets no nearer.


def nearest_limit(
    settings: Settings, pages: int, size: int, seconds: float, rates: Rates, is_crawling: bool
) -> Progress | None:
    """The limit with the least time left or, if no rate tells that, with the least share left."""
    found = []
    for limit, used, most, rate in (
        ("pages", pages, settings.max_pages, rates.pages),
        ("bytes", size, settings.max_bytes, rates.bytes),
        ("seconds", seconds, settings.max_time, 1.0),
    ):
        if most:
            seconds_left = max(0.0, most - used) / rate if rate and is_crawling else None
            found.append(Progress(limit, used, most, seconds_left))
    if timed := [each for each in found if each.seconds_left is not None]:
        return min(timed, key=lambda each: each.seconds_left or 0.0)
    return max(found, key=lambda each: each.used / each.most, default=None)
