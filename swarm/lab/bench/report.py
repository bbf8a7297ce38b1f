"""The HTML report of a bench: each sweep's table and plots, and what the measures mean."""

import os
from collections.abc import Sequence
from pathlib import Path

from swarm.archive.report import HtmlReport
from swarm.archive.storage.outputs import new_file
from swarm.lab.bench import plots, tables
from swarm.lab.bench.measures import MEASURES, SYMBOLS
from swarm.lab.bench.sweeps import Sweep, run
from swarm.lab.sim.checker import BrokenInvariant


def write_report(sweeps: Sequence[Sweep], path: str | Path, title: str = "Swarm bench") -> None:
    """Runs the sweeps on every core, and writes their report. Each then has its `medians()`."""
    page = HtmlReport(title)
    with new_file(Path(path)) as file:
        if faults := [fault for fault in run(sweeps, os.cpu_count() or 1) if fault]:
            raise BrokenInvariant(faults[0])
        _describe(page, sweeps)
        file.write(page.html().encode())


def report(sweeps: Sequence[Sweep], command: str) -> HtmlReport:
    page = HtmlReport("Swarm bench")
    page.paragraph(f"Made by: {command}")
    _describe(page, sweeps)
    return page


def _describe(page: HtmlReport, sweeps: Sequence[Sweep]) -> None:
    for sweep in sweeps:
        page.heading(sweep.title)
        page.paragraph(tables.caption(sweep))
        page.table(*tables.table(sweep))
        plots.measures(page, sweep)
        plots.coverage(page, sweep)
        plots.overlap(page, sweep)
        plots.pairs(page, sweep)
    page.heading("Measures")
    page.paragraph(SYMBOLS)
    used = [each for each in MEASURES if any(each in sweep.measures for sweep in sweeps)]
    page.table(["measure", "meaning"], [(each.title, each.meaning) for each in used])
