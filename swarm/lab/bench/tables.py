"""A sweep's results as text: its table, what it held fixed, and CSV."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

from swarm.lab.bench.axes import AXES, spelt
from swarm.lab.bench.sweeps import Sweep
from swarm.lab.bench.trials import Row

_COUNTS = {"I": "reachable", "U": "distinct", "N": "fetches", "E": "sent"}


class ResultTable(NamedTuple):
    """A sweep's results as rows of text."""

    columns: list[str]
    rows: list[list[str]]
    numbers: list[int]  # The columns that hold numbers, which are aligned right.


def table(sweep: Sweep) -> ResultTable:
    axes = _shown(sweep)
    measures = sweep.measures
    columns = [*axes, *(measure.title for measure in measures), *_COUNTS]
    rows = [
        [
            *(spelt(row[name]) for name in axes),
            *(_number(row[measure.name], measure.decimals) for measure in measures),
            *(_number(row[name], 0) for name in _COUNTS.values()),
        ]
        for row in sweep.medians()
    ]
    words = [n for n, name in enumerate(axes) if isinstance(sweep.values[name][0], str | bool)]
    return ResultTable(columns, rows, [n for n in range(len(columns)) if n not in words])


def caption(sweep: Sweep) -> str:
    """All that the table's lines have in common, less the axes that are at their defaults."""
    fixed = [
        f"{name} {spelt(values[0])}"
        for name, values in sweep.values.items()
        if name not in _shown(sweep) and len(values) == 1 and tuple(values) != AXES[name].default
    ]
    if (seeds := len(sweep.values["seed"])) > 1:
        fixed.append(f"medians of {seeds} seeds")
    if len(sweep.done) < len(sweep.trials):
        fixed.append(f"only {len(sweep.done):,} of {len(sweep.trials):,} trials")
    where = "Real processes" if sweep.real else "Simulated"
    return "; ".join([f"{where} on {sweep.web}", *fixed]) + "."


def as_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _shown(sweep: Sweep) -> list[str]:
    return list(dict.fromkeys(["mode", "agents", *sweep.swept]))


def _number(value: float | None, decimals: int) -> str:
    return "" if value is None else f"{value:,.{decimals}f}"
