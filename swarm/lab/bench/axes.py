"""What a sweep can vary. To add an option of the crawl, add its line to `AXES`."""

from typing import Any, NamedTuple

HEALTHY = "healthy"
# Small enough for the default sweep to take half a minute of one core.
DEFAULT_WEB = "powerlaw,pages=300,hosts=100,starts=12,size=500,latency=0.2"


class Axis(NamedTuple):
    """One thing that a sweep can vary, with its command-line flag and its default values."""

    flag: str
    default: tuple[Any, ...]
    help: str


# By name in a row. Any that is not a field of `Trial` is handed to the agents as an option.
AXES = {
    "mode": Axis(
        "--modes",
        ("firewall", "crossover", "exchange", "adaptive"),
        "What becomes of a link to a peer's partition.",
    ),
    "agents": Axis("--agents", (2, 4, 8), "Sizes of the swarm."),
    "key": Axis("--keys", ("domain",), "What divides the web: domain, ip, host or url."),
    "network": Axis(
        "--network",
        (HEALTHY,),
        "Conditions between agents, such as loss=0.1 or bandwidth=100/1000,pairs=0.25 or "
        "starved,bandwidth=10,until=60. Repeatable.",
    ),
    "cache": Axis("--cache", (True,), "The cache of links that have been sent: on, off."),
    "batch_seconds": Axis(
        "--batch-seconds", (None,), "How long links gather between two batches to a peer."
    ),
    "popular": Axis("--popular", (0,), "Most linked URLs that every agent knows beforehand."),
    "delay": Axis("--delay", (0.0,), "Gaps between requests to one host."),
    "concurrency": Axis("--concurrency", (1024,), "Requests at once by one agent."),
    "replicas": Axis("--replicas", (0,), "Extra copies of each agent's state."),
    "order": Axis("--orders", ("importance",), "What goes first: importance or breadth."),
    "max_pages": Axis("--max-pages", (None,), "Fetches after which a crawl stops."),
    "max_time": Axis("--max-time", (None,), "Seconds after which it stops."),
    "continuous": Axis("--continuous", (False,), "Visit pages again as they change: on, off."),
    "min_interval": Axis("--min-interval", (None,), "Least time between such visits, if not 1h."),
    "max_interval": Axis("--max-interval", (None,), "Greatest time between them, if not 30d."),
    "seed": Axis("--seeds", (0,), "Random seeds, such as 0-4. Tables and plots show medians."),
}

# What a plot calls an axis, or a number in a network scenario, where its name does not say enough.
LABELS = {
    "agents": "number of agents",
    "key": "partition key",
    "cache": "cache of sent links",
    "batch_seconds": "batching interval (s)",
    "popular": "popular URLs known beforehand",
    "delay": "delay between requests (s)",
    "concurrency": "requests at once by an agent",
    "replicas": "number of replicas",
    "max_pages": "limit (pages)",
    "max_time": "limit (s)",
    "min_interval": "least interval between visits (s)",
    "max_interval": "greatest interval between visits (s)",
    "latency": "latency between agents (s)",
    "jitter": "jitter between agents (s)",
    "bandwidth": "bandwidth between agents (bytes/s)",
    "loss": "share of messages lost",
    "duplication": "share of messages duplicated",
    "reordering": "share of messages reordered",
    "pairs": "share of paths with the fault",
    "from": "start of the network's fault (s)",
    "until": "end of the network's fault (s)",
}


def spelt(value: object) -> str:
    """An axis's value as it is typed."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if value is None:
        return "none"
    return f"{value:g}" if isinstance(value, float) else str(value)
