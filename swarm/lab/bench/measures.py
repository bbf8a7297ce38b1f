"""What is measured of each trial. One more in `MEASURES` appears in every table, file and plot."""

from collections.abc import Callable
from typing import NamedTuple

from swarm.lab.sim.result import Result
from swarm.lab.synthetic.web import SyntheticWeb

SYMBOLS = (
    "I pages can be reached. The web served N fetches of U distinct pages, and agents sent E URLs "
    "to their peers."
)


class Measure(NamedTuple):
    """One figure that is computed from a trial's result, and how to show it."""

    name: str  # In JSON and CSV.
    title: str
    decimals: int
    meaning: str
    of: Callable[[Result, SyntheticWeb], float | None]  # None: it does not apply to this trial.


def _bytes_a_url(result: Result, web: SyntheticWeb) -> float | None:
    sent = result.statistics.sent
    return result.statistics.traffic.get("links", 0) / sent if sent else None


def _farm_share(result: Result, web: SyntheticWeb) -> float | None:
    urls = result.first(0.1) if web.spec.farm_pages else None
    if not urls:
        return None
    return len([url for url in urls if web.in_farm(url)]) / len(urls)


MEASURES = (
    Measure("coverage", "coverage", 3, "U / I.", lambda result, web: result.coverage),
    Measure(
        "overlap",
        "overlap",
        3,
        "N / U, so 1 is none. Cho and Garcia-Molina's overlap is this minus one.",
        lambda result, web: result.overlap,
    ),
    Measure("overhead", "overhead", 3, "E / N.", lambda result, web: result.overhead),
    Measure(
        "bytes_a_url",
        "bytes a URL",
        0,
        "Bytes of batches, their resends and their acknowledgements, over E. Replication, gossip "
        "and the transport's own framing are left out.",
        _bytes_a_url,
    ),
    Measure(
        "balance",
        "balance",
        2,
        "The busiest agent's fetches over the mean, so 1 is even.",
        lambda result, web: result.balance,
    ),
    Measure(
        "quality",
        "quality",
        3,
        "The share of true PageRank that the first I / 10 pages have.",
        lambda result, web: result.quality(web, 0.1),
    ),
    Measure("farm", "farm", 3, "The share of those pages that are a link farm's.", _farm_share),
    Measure(
        "freshness",
        "freshness",
        3,
        "The share of I whose copy is current, over the last tenth of a simulation in which pages "
        "change.",
        lambda result, web: result.freshness(web),
    ),
    Measure(
        "seconds_to_99",
        "seconds to 99%",
        1,
        "Until coverage is 0.99. Empty if it never is.",
        lambda result, web: result.time_to(0.99),
    ),
    Measure(
        "seconds",
        "seconds to end",
        1,
        "Until the last agent exits, which is after every link has reached its owner.",
        lambda result, web: result.seconds,
    ),
)

# What the figures of each measure count, for the axis of its plot.
UNITS = {
    "coverage": "share of reachable pages",
    "overlap": "fetches per distinct page",
    "overhead": "URLs sent per fetch",
    "bytes_a_url": "bytes",
    "balance": "busiest agent over mean",
    "quality": "share of PageRank",
    "farm": "share of first pages",
    "freshness": "share of pages current",
    "seconds_to_99": "seconds",
    "seconds": "seconds",
}


def raw_counts(result: Result) -> dict[str, float]:
    traffic = result.statistics.traffic
    return {
        "reachable": len(result.reachable),
        "distinct": len(result.fetched),
        "fetches": len(result.fetches),
        "sent": result.statistics.sent,
        "repeats": result.repeats,
        "switches": len(result.switches),
        "link_bytes": traffic.get("links", 0),
        "replication_bytes": traffic.get("replication", 0),
        "gossip_bytes": traffic.get("gossip", 0),
    }
