"""One crawl of a sweep, and what is kept of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from swarm.agent.settings import Settings, check_schedule
from swarm.agent.world import RECENT_LINKS
from swarm.errors import UsageError
from swarm.lab.bench.axes import AXES, HEALTHY
from swarm.lab.bench.measures import MEASURES, raw_counts
from swarm.lab.bench.processes import run_processes
from swarm.lab.bench.scenarios import NetworkScenario, start_pages
from swarm.lab.sim.policies import check_policies, policies_for
from swarm.lab.sim.result import Result
from swarm.lab.sim.runner import DEFAULTS, PATIENCE_SECONDS
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.spec import WebSpec
from swarm.lab.synthetic.web import SyntheticWeb

# Simulated agents share one process, and each keeps files open and state for every peer.
MAX_AGENTS = 256
_CURVE_POINTS = 100
# Rings tried for one on which the starved agent has no start page to keep it busy.
_STARVED_DRAWS = 40

Row = dict[str, Any]


class TrialResult(NamedTuple):
    """What is kept of a trial, for the tables and plots."""

    row: Row  # The trial's place on each axis, its measures and its raw counts.
    curve: list[tuple[float, float]]  # Seconds, and the coverage by then.
    # For each agent and peer, the start and end of each span that was spent in cross-over mode.
    crossings: dict[tuple[int, int], list[tuple[float, float]]]
    overlaps: Sequence[tuple[float, float]] = ()  # Coverage, and the overlap when it was reached.


@dataclass(frozen=True)
class Trial:
    """One crawl of a sweep. Bad values are refused when it is made, before any trial has run."""

    web: WebSpec
    options: Mapping[str, Any]  # Of the crawl, such as `mode`.
    agents: int
    network: str = HEALTHY
    cache: bool = True  # Whether the agents have a seen cache.
    batch_seconds: float | None = None
    popular: int = 0
    seed: int = 0  # Seeds the ring and the simulation, and is added to the web's own seed.
    real: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.agents <= MAX_AGENTS:
            raise UsageError(f"--agents must be from 1 to {MAX_AGENTS}, not {self.agents}")
        check_policies(self.batch_seconds, self.popular)
        settings = Settings.of(self._settings)
        scenario = NetworkScenario.parse(self.network)
        if scenario.starved and settings.key == "ip":
            raise UsageError("under the ip key owners are not known beforehand: drop `starved`")
        check_schedule(settings, self._settings)
        if settings.continuous and settings.max_time is None and settings.max_pages is None:
            raise UsageError("a continuous crawl never ends: give --max-time or --max-pages")
        if scenario.changes and self.real:
            raise UsageError("only the simulator can change the network: drop --real or --network")

    @property
    def place(self) -> Row:
        """Its value on each axis."""
        values = {**vars(self), **self.options}
        return {name: values[name] for name in AXES if name in values}

    def run(self, folder: Path) -> TrialResult:
        web = SyntheticWeb(replace(self.web, seed=self.web.seed + self.seed))
        if not web.reachable:
            raise UsageError("no page of this web can be reached: give it other start pages")
        result = self._crawl(web, folder)
        measured = {measure.name: measure.of(result, web) for measure in MEASURES}
        row = self.place | measured | raw_counts(result) | {"web": str(web.spec), "real": self.real}
        return TrialResult(row, _curve(result), result.crossings, _overlaps(result))

    @property
    def _settings(self) -> dict[str, Any]:
        given = {name: value for name, value in self.options.items() if value is not None}
        return {**DEFAULTS, **given, "expect": self.agents}

    def _crawl(self, web: SyntheticWeb, folder: Path) -> Result:
        world = policies_for(web, self.batch_seconds, self.popular)
        world["recent_links"] = RECENT_LINKS if self.cache else 0
        if self.real:
            return run_processes(web, self.agents, folder, self.seed, world, self._settings)
        scenario = NetworkScenario.parse(self.network)
        draws = (
            Simulation(web, self.agents, seed=self.seed + (n << 32), world=world, **self._settings)
            for n in range(_STARVED_DRAWS)
        )
        simulation = next(draws)
        if scenario.starved and all(start_pages(simulation)):
            # Look for a ring on which some agent owns no start page.
            simulation = next((each for each in draws if 0 in start_pages(each)), simulation)
        scenario.script(simulation)
        return simulation.run(PATIENCE_SECONDS + (self.options.get("max_time") or 0), folder)


def _curve(result: Result) -> list[tuple[float, float]]:
    """Coverage over time, thinned to about `_CURVE_POINTS` points."""
    times = result.first_times
    counts = sorted({round(len(times) * n / _CURVE_POINTS) for n in range(_CURVE_POINTS + 1)} - {0})
    return [(0.0, 0.0), *((times[count - 1], count / len(result.reachable)) for count in counts)]


def _overlaps(result: Result) -> list[tuple[float, float]]:
    """The overlap as the coverage grew and at the end, thinned as `_curve` is."""
    seen: set[str] = set()
    points = []
    for fetches, fetch in enumerate(result.fetches, 1):
        if fetch.url not in seen:
            seen.add(fetch.url)
            points.append((len(seen) / len(result.reachable), fetches / len(seen)))
    step = max(1, len(points) // _CURVE_POINTS)
    return [*points[:-1:step], *points[-1:], (result.coverage, result.overlap)]
