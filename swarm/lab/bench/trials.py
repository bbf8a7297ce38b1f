"""One crawl of a sweep, and the row of measures that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from swarm.agent.settings import Settings
from swarm.agent.world import RECENT_LINKS
from swarm.errors import UsageError
from swarm.lab.bench.weather import HEALTHY, Weather
from swarm.lab.result import Result
from swarm.lab.simulation import DEFAULTS, Simulation
from swarm.lab.web import SyntheticWeb

# Simulated agents share one process, and each keeps files open and state for every peer.
MAX_AGENTS = 256

Row = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """A mistake in it is refused as it is made, before any trial of the sweep has run."""

    mode: str
    agents: int
    key: str = "domain"
    network: str = HEALTHY
    seed: int = 0  # Draws the ring, the network's luck and the order of tasks; not the web.
    cache: bool = True  # Of links that have been sent.
    options: Mapping[str, Any] = field(default_factory=dict)  # Of the crawl, such as `delay`.

    def __post_init__(self) -> None:
        if not 1 <= self.agents <= MAX_AGENTS:
            raise UsageError(f"--agents must be from 1 to {MAX_AGENTS}, not {self.agents}")
        Settings.of(self.settings)
        if Weather.parse(self.network).starved and self.key == "ip":
            raise UsageError("under the ip key owners are not known beforehand: drop `starved`")

    @property
    def settings(self) -> dict[str, Any]:
        chosen = {"mode": self.mode, "key": self.key, "expect": self.agents}
        return {**DEFAULTS, **self.options, **chosen}

    @property
    def recent_links(self) -> int:
        return RECENT_LINKS if self.cache else 0

    def simulation(self, web: SyntheticWeb) -> Simulation:
        world = {"recent_links": self.recent_links}
        simulation = Simulation(web, self.agents, seed=self.seed, world=world, **self.settings)
        Weather.parse(self.network).script(simulation)
        return simulation

    def row(self, result: Result) -> Row:
        statistics = result.statistics
        link_bytes = statistics.traffic.get("links", 0)
        return {
            "mode": self.mode,
            "agents": self.agents,
            "key": self.key,
            "network": self.network,
            "cache": self.cache,
            "seed": self.seed,
            "coverage": result.coverage,
            "overlap": result.overlap,
            "overhead": result.overhead,
            "bytes_a_url": link_bytes / statistics.sent if statistics.sent else None,
            "balance": result.balance,
            "seconds_to_99": result.time_to(0.99),
            "seconds": result.seconds,
            "reachable": len(result.reachable),
            "distinct": len(result.fetched),
            "fetches": len(result.fetches),
            "sent": statistics.sent,
            "link_bytes": link_bytes,
            "replication_bytes": statistics.traffic.get("replication", 0),
            "gossip_bytes": statistics.traffic.get("gossip", 0),
            "switches": len(result.switches),
        }
