"""A sweep is a trial for every combination of its axes' values."""

import math
import tempfile
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, field, fields
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from swarm.errors import UsageError
from swarm.lab.bench.axes import AXES, spelt
from swarm.lab.bench.measures import MEASURES, Measure
from swarm.lab.bench.trials import Row, Trial, TrialResult
from swarm.lab.bench.workers import open_workers
from swarm.lab.sim.checker import BrokenInvariant
from swarm.lab.synthetic.spec import WebSpec

# At a second or more each, this is hours.
MAX_TRIALS = 10_000

_TRIAL_FIELDS = {each.name for each in fields(Trial)}


@dataclass
class Sweep:
    """A grid of trials on one web, with the outcomes of those that have run."""

    web: WebSpec
    chosen: Mapping[str, Sequence[Any]]  # By axis. One that is left out has its default.
    real: bool = False
    title: str = "Results"
    done: dict[int, TrialResult] = field(default_factory=dict)  # By the trial's place in `trials`.

    def __post_init__(self) -> None:
        if unknown := self.chosen.keys() - AXES.keys():
            raise UsageError(f"a sweep has no axis {min(unknown)!r}: it has {', '.join(AXES)}")
        self.values = {
            name: list(dict.fromkeys(self.chosen.get(name, axis.default)))
            for name, axis in AXES.items()
        }
        if (count := math.prod(map(len, self.values.values()))) > MAX_TRIALS:
            raise UsageError(f"that is {count:,} trials: keep a sweep within {MAX_TRIALS:,}")
        places = (dict(zip(AXES, values, strict=True)) for values in product(*self.values.values()))
        self.trials = [self._trial(place) for place in places]

    @property
    def swept(self) -> list[str]:
        """The axes that tell the lines of its table apart."""
        return [name for name, values in self.values.items() if len(values) > 1 and name != "seed"]

    @property
    def outcomes(self) -> list[TrialResult]:
        return [self.done[number] for number in sorted(self.done)]

    @property
    def measures(self) -> list[Measure]:
        """The measures that apply to some trial."""
        rows = [outcome.row for outcome in self.outcomes]
        return [each for each in MEASURES if any(row[each.name] is not None for row in rows)]

    def groups(self) -> list[list[TrialResult]]:
        """The outcomes, in groups that differ only in their seed."""
        groups: dict[tuple[Any, ...], list[TrialResult]] = {}
        for outcome in self.outcomes:
            groups.setdefault(tuple(outcome.row[name] for name in self.swept), []).append(outcome)
        return list(groups.values())

    def medians(self) -> list[Row]:
        return [
            {name: _median([outcome.row[name] for outcome in group]) for name in group[0].row}
            for group in self.groups()
        ]

    def _trial(self, place: Row) -> Trial:
        own = {name: value for name, value in place.items() if name in _TRIAL_FIELDS}
        options = {name: value for name, value in place.items() if name not in _TRIAL_FIELDS}
        return Trial(self.web, options, real=self.real, **own)


def tour(web: WebSpec) -> list[Sweep]:
    """What runs when no axis is named: the modes by size of swarm, and then the adaptive switch."""
    starved = {
        "mode": ("crossover", "exchange", "adaptive"),
        "agents": (4,),
        "delay": (0.3,),
        "network": ("starved,bandwidth=10,until=10", "starved,bandwidth=10,until=100"),
    }
    return [
        Sweep(web, {}, title="A healthy network"),
        Sweep(web, starved, title="One agent gets almost no links for 10 seconds, or for 100"),
    ]


def run(sweeps: Sequence[Sweep], jobs: int) -> Generator[str | None, None, None]:
    """Runs the trials, and fills in each sweep's `done`. Close the generator to stop early.

    As each trial ends it yields None, or else the invariant that the trial broke. Such a trial has
    no outcome.
    """
    work = [(sweep, number) for sweep in sweeps for number in range(len(sweep.trials))]
    with tempfile.TemporaryDirectory(prefix="swarm-bench-") as root:
        if any(sweep.real for sweep in sweeps):  # One at a time, or they would slow each other.
            for sweep, number in work:
                yield _keep(sweep, number, _run(sweep.trials[number], root))
            return
        with open_workers(min(jobs, len(work))) as workers:
            futures = {workers.submit(_run, s.trials[n], root): (s, n) for s, n in work}
            for future in as_completed(futures):
                sweep, number = futures[future]
                yield _keep(sweep, number, future.result())


def _run(trial: Trial, root: str) -> TrialResult | str:
    with tempfile.TemporaryDirectory(dir=root) as folder:
        try:
            return trial.run(Path(folder))
        except BrokenInvariant as error:
            place = ", ".join(f"{name} {spelt(value)}" for name, value in trial.place.items())
            return f"with {place}: {error}"


def _keep(sweep: Sweep, number: int, outcome: TrialResult | str) -> str | None:
    if isinstance(outcome, str):
        return outcome
    sweep.done[number] = outcome
    return None


def _median(values: list[Any]) -> Any:
    """The median. None counts as infinite, as the time to a coverage that never came is."""
    if isinstance(values[0], str | bool) or len(set(values)) == 1:
        return values[0]
    middle = median(math.inf if value is None else value for value in values)
    return None if middle == math.inf else middle
