"""The HTML report of a bench: each sweep's table and plots, and what the measures mean."""

from collections.abc import Sequence

from swarm.archive.report import HtmlReport
from swarm.lab.bench import plots, tables
from swarm.lab.bench.measures import MEASURES, SYMBOLS
from swarm.lab.bench.sweeps import Sweep


def report(sweeps: Sequence[Sweep], command: str) -> HtmlReport:
    page = HtmlReport("Swarm bench")
    page.paragraph(f"Made by: {command}")
    for sweep in sweeps:
        page.heading(sweep.title)
        page.paragraph(tables.caption(sweep))
        page.table(*tables.table(sweep))
        plots.measures(page, sweep)
        plots.coverage(page, sweep)
        plots.pairs(page, sweep)
    page.heading("Measures")
    page.paragraph(SYMBOLS)
    used = [each for each in MEASURES if any(each in sweep.measures for sweep in sweeps)]
    page.table(["measure", "meaning"], [(each.title, each.meaning) for each in used])
    return page
