"""A sweep's plots. A mode has one colour in all of them."""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import TYPE_CHECKING, Any

from swarm.archive.report import HtmlReport
from swarm.lab.bench.axes import LABELS, spelt
from swarm.lab.bench.measures import UNITS
from swarm.lab.bench.scenarios import NetworkScenario
from swarm.lab.bench.sweeps import Sweep
from swarm.lab.bench.trials import Row, TrialResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More would be too small to read, or make a page too long to open. JSON and CSV hold every trial.
MAX_PANELS = 12
MAX_PAIR_PLOTS = 6
MAX_PAIRS = 56

# Okabe and Ito's colours, which the colour-blind can tell apart. Modes often have equal values, so
# each is drawn narrower than the one beneath it, and none can hide another.
_MODES: dict[str, dict[str, Any]] = {
    "firewall": {"color": "#009e73", "linewidth": 8, "markersize": 13, "zorder": 2.1},
    "crossover": {"color": "#e69f00", "linewidth": 5.5, "markersize": 10, "zorder": 2.2},
    "exchange": {"color": "#56b4e9", "linewidth": 3, "markersize": 7, "zorder": 2.3},
    "adaptive": {"color": "#000000", "linewidth": 1, "markersize": 3.5, "zorder": 2.4},
}
_DASHES, _MARKERS = ("-", "--", ":", "-."), "os^Dv"
# Values that span more than this factor get a logarithmic scale.
_LOGARITHMIC = 30


def measures(page: HtmlReport, sweep: Sweep) -> None:
    """Each measure along the axis with the most values, with a line for each mix of the others."""
    others = [name for name in sweep.swept if name != "mode"]
    if not others:
        return
    along = max(others, key=lambda name: len(sweep.values[name]))
    others.remove(along)
    values = sweep.values[along]
    if not isinstance(values[0], str | bool):
        values = sorted(values, key=lambda value: math.inf if value is None else value)
    lines: dict[tuple[str, str], list[Row]] = {}
    for row in sorted(sweep.medians(), key=lambda row: values.index(row[along])):
        lines.setdefault((row["mode"], _label(sweep, row, others)), []).append(row)
    variants = list(dict.fromkeys(variant for _, variant in lines))
    ticks, name = _ticks(sweep, along, values)
    name = LABELS.get(name, name)
    with page.panels(f"Measures by {name}", len(sweep.measures)) as panels:
        for axes, measure in zip(panels, sweep.measures, strict=True):
            for (mode, variant), rows in lines.items():
                number = variants.index(variant)
                axes.plot(
                    [values.index(row[along]) for row in rows],
                    [math.nan if row[measure.name] is None else row[measure.name] for row in rows],
                    label=f"{mode}, {variant}" if variant else mode,
                    linestyle=_DASHES[number % len(_DASHES)],
                    marker=_MARKERS[number % len(_MARKERS)],
                    **_MODES[mode],
                )
            too_wide = sum(len(tick) + 1 for tick in ticks) > 30
            slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if too_wide else {}
            axes.set_xticks(range(len(values)), ticks, **slant)
            axes.set(
                title=measure.title,
                xlabel=name,
                ylabel=UNITS.get(measure.name, ""),
                xlim=(-0.3, len(values) - 0.7),
            )
            _scale(axes, [row[measure.name] for rows in lines.values() for row in rows])


def coverage(page: HtmlReport, sweep: Sweep) -> None:
    """Coverage over time: a panel for each mix of the other axes, and a line for each mode."""
    cases = _cases(sweep)
    shown = cases[:MAX_PANELS]
    with page.panels("Coverage over time", len(shown)) as panels:
        for axes, (label, outcomes) in zip(panels, shown, strict=True):
            for outcome in outcomes:
                _draw_curve(axes, outcome.curve, outcome.row["mode"])
            axes.set(xlabel="time (s)", ylabel=UNITS["coverage"], ylim=(0, 1.04), xlim=(0, None))
            axes.set_title(label)
    _note_omitted(page, len(shown), len(cases), "cases")


def overlap(page: HtmlReport, sweep: Sweep) -> None:
    """What coverage costs in overlap as a crawl goes on, if any trial has fetched a page twice."""
    if not any(outcome.row["repeats"] for outcome in sweep.outcomes):
        return
    shown = _cases(sweep)[:MAX_PANELS]
    with page.panels("Overlap against coverage", len(shown)) as panels:
        for axes, (label, outcomes) in zip(panels, shown, strict=True):
            for outcome in outcomes:
                _draw_curve(axes, outcome.overlaps, outcome.row["mode"])
            axes.set(xlabel=f"coverage ({UNITS['coverage']})", ylabel=UNITS["overlap"])
            axes.set(xlim=(0, 1.04), ylim=(0.8, None))
            axes.set_title(label)


def _cases(sweep: Sweep) -> list[tuple[str, list[TrialResult]]]:
    """Each mix of the axes but the mode, with its label and the first seed of each mode."""
    others = [name for name in sweep.swept if name != "mode"]
    cases: dict[str, list[TrialResult]] = {}
    for first, *_ in sweep.groups():
        cases.setdefault(_label(sweep, first.row, others), []).append(first)
    return list(cases.items())


def _draw_curve(axes: "Axes", points: Sequence[tuple[float, float]], mode: str) -> None:
    axes.plot([x for x, _ in points], [y for _, y in points], label=mode, **_MODES[mode])


def pairs(page: HtmlReport, sweep: Sweep) -> None:
    """Each pair's mode over time, in each adaptive case's first trial that has a switch."""
    adaptive = [group for group in sweep.groups() if group[0].row["mode"] == "adaptive"]
    switched = [[outcome for outcome in group if outcome.crossings] for group in adaptive]
    cases = [group[0] for group in switched if group]
    if adaptive and not cases:
        page.paragraph("In adaptive mode no pair switched: all exchanged links from start to end.")
    for outcome in cases[:MAX_PAIR_PLOTS]:
        _pairs(page, sweep, outcome)
    _note_omitted(page, MAX_PAIR_PLOTS, len(cases), "cases with a switch")


def _pairs(page: HtmlReport, sweep: Sweep, outcome: TrialResult) -> None:
    row = outcome.row
    crossings = outcome.crossings
    every = list(permutations(range(row["agents"]), 2))
    shown = every if len(every) <= MAX_PAIRS else list(crossings)[:MAX_PAIRS]
    shown.sort(key=lambda pair: pair[::-1])  # By peer, so that the paths into one stay together.
    varied = [name for name, values in sweep.values.items() if name != "mode" and len(values) > 1]
    title = ": ".join(filter(None, ["Each pair's mode over time", _label(sweep, row, varied)]))
    with page.panels(title, 1, height=1.3 + 0.15 * len(shown)) as (axes,):
        for place, pair in enumerate(shown):
            spans = [(start, end - start) for start, end in crossings.get(pair, [])]
            for mode, bars in (("exchange", [(0, row["seconds"])]), ("crossover", spans)):
                colour = _MODES[mode]["color"]
                axes.broken_barh(bars, (place - 0.4, 0.8), color=colour, label=mode, linewidth=0)
        scenario = NetworkScenario.parse(row["network"])
        for moment in (scenario.start, scenario.until):
            if 0 < moment < row["seconds"]:
                axes.axvline(moment, color="black", linestyle=":", label="the network changes")
        axes.set_yticks(range(len(shown)), [f"{a} → {b}" for a, b in shown], fontsize=8)
        axes.set(xlabel="time (s)", ylabel="agent → peer", xlim=(0, row["seconds"]))
        axes.set_ylim(len(shown) - 0.4, -0.6)
    if len(shown) < len(every):
        page.paragraph(f"Of {len(every):,} pairs, {len(crossings):,} switched.")
        _note_omitted(page, len(shown), len(crossings), "that switched")


def _label(sweep: Sweep, row: Row, names: Sequence[str]) -> str:
    return ", ".join(
        _network(sweep, row[name])
        if name == "network"
        else f"{name.replace('_', ' ')} {spelt(row[name])}"
        for name in names
    )


def _network(sweep: Sweep, network: str) -> str:
    """A scenario's label, without what all the sweep's faulty networks have in common."""
    faulty = [each.split(",") for each in sweep.values["network"] if "=" in each]
    own = [item for item in network.split(",") if not all(item in each for each in faulty)]
    return ",".join(own) or network


def _ticks(sweep: Sweep, along: str, values: Sequence[Any]) -> tuple[list[str], str]:
    """The ticks' labels, and the axis's. Scenarios that differ in one number show only that."""
    if along != "network":
        return [spelt(value) for value in values], along
    labels = [_network(sweep, value) for value in values]
    keys = {label.rpartition("=")[0] for label in labels} - {""}
    if len(keys) == 1 and "," not in (key := keys.pop()):
        return [label.rpartition("=")[2] for label in labels], key
    return labels, along


def _scale(axes: "Axes", values: Sequence[float | None]) -> None:
    known = [value for value in values if value is not None]
    if known and 0 < min(known) < max(known) / _LOGARITHMIC:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
    else:
        top = max(known, default=0) or 1
        axes.set_ylim(-0.04 * top, 1.08 * top)


def _note_omitted(page: HtmlReport, shown: int, count: int, what: str) -> None:
    if shown < count:
        page.paragraph(f"These are the first {shown} of {count:,} {what}.")
