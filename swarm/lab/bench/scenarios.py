"""What the network does during a trial, and its spelling as one line of text."""

import math
from collections import Counter
from dataclasses import asdict, dataclass
from itertools import permutations, product
from random import Random
from typing import Self

from swarm.errors import UsageError, nearest
from swarm.lab.bench.axes import HEALTHY
from swarm.lab.sim.network import Conditions
from swarm.lab.sim.simulation import Simulation

STARVED = "starved"
_CONDITIONS = ("latency", "jitter", "bandwidth", "loss", "duplication", "reordering")
_KEYS = (*_CONDITIONS, "pairs", "from", "until")
_MAX_SCENARIOS = 1000
# Far past any real network. Agents that hear nothing of each other would idle for a simulated day.
MAX_LATENCY_SECONDS = 60


@dataclass(frozen=True)
class NetworkScenario:
    """A fault of the network: from `start` to `until`, `changes` hold on some paths.

    A path leads from one agent to another. With no changes, the network is healthy.
    """

    changes: tuple[tuple[str, float], ...] = ()
    starved: bool = False  # The paths are those into the agent with the fewest start pages.
    pairs: float = 1.0  # The share of them, drawn by the seed.
    start: float = 0.0
    until: float = math.inf

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads `healthy`, `loss=0.1`, `bandwidth=100,pairs=0.25` or `starved,bandwidth=10`."""
        items = [item.strip().lower() for item in text.split(",") if item.strip()]
        values: dict[str, float] = {}
        for item in items:
            if item not in (HEALTHY, STARVED):
                key, number = _read(item)
                if values.setdefault(key, number) != number:
                    raise _usage_error(f"{key} is given twice; give --network once for each")
        changes = {key: values[key] for key in _CONDITIONS if key in values}
        Conditions(**changes)  # type: ignore[arg-type]  # Refuses what is out of range.
        pairs = values.get("pairs", 1.0)
        start = values.get("from", 0.0)
        until = values.get("until", math.inf)
        if not changes and (values or STARVED in items):
            raise _usage_error("say what goes wrong too, as in starved,bandwidth=10,until=60")
        if changes.get("latency", 0) + changes.get("jitter", 0) > MAX_LATENCY_SECONDS:
            raise _usage_error(
                f"latency and jitter are seconds, {MAX_LATENCY_SECONDS} at most in all"
            )
        if pairs > 1 or start >= until:
            raise _usage_error("pairs is a share from 0 to 1, and `from` comes before `until`")
        if until == math.inf and (changes.get("bandwidth") == 0 or changes.get("loss") == 1):
            raise _usage_error("no link would ever arrive; add until=SECONDS")
        return cls(tuple(changes.items()), STARVED in items, pairs, start, until)

    def paths(self, simulation: Simulation) -> list[tuple[int, int]]:
        """The source and target of each path that it changes."""
        paths = list(permutations(range(len(simulation.machines)), 2))
        if self.starved:
            starts = start_pages(simulation)
            starved = starts.index(min(starts))
            paths = [(source, target) for source, target in paths if target == starved]
        return sorted(Random(simulation.seed).sample(paths, round(self.pairs * len(paths))))

    def script(self, simulation: Simulation) -> None:
        """Schedules the changes in `simulation`, and their undoing."""
        if not self.changes:
            return
        paths = self.paths(simulation)
        usual = asdict(Conditions())

        def change(changes: dict[str, float]) -> None:
            for source, target in paths:
                simulation.set(source, target, **changes)

        simulation.at(self.start, change, dict(self.changes))
        if self.until < math.inf:
            simulation.at(self.until, change, {key: usual[key] for key, _ in self.changes})


def expand(text: str) -> list[str]:
    """The scenarios that `text` stands for: `loss=0.1/0.2` gives `loss=0.1` and `loss=0.2`."""
    choices = []
    for item in filter(None, "".join(text.lower().split()).split(",")):
        key, equals, values = item.partition("=")
        choices.append([key + equals + value for value in values.split("/")])
    if math.prod(map(len, choices)) > _MAX_SCENARIOS:
        raise _usage_error(
            f"that is more than {_MAX_SCENARIOS} kinds of network; give fewer values"
        )
    return [",".join(items) or HEALTHY for items in product(*choices)]


def start_pages(simulation: Simulation) -> list[int]:
    """How many start pages each agent owns."""
    counts = Counter(map(simulation.owner, simulation.web.seeds))
    return [counts[agent] for agent in range(len(simulation.machines))]


def _read(item: str) -> tuple[str, float]:
    key, _, value = (part.strip() for part in item.partition("="))
    if key not in _KEYS:
        guess = nearest(key, [*_KEYS, HEALTHY, STARVED])
        remedy = f"did you mean {guess}?" if guess else f"use {', '.join(_KEYS)}"
        raise _usage_error(f"there is no key {key!r}; {remedy}")
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise _usage_error(f"{key} must be a plain number such as 0.1 or 2e3, not {value!r}")
    return key, number


def _usage_error(problem: str) -> UsageError:
    return UsageError(f"--network: {problem}")
