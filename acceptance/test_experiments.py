"""The example that runs many experiments, as a researcher would run it."""

import runpy
import subprocess
import sys
from pathlib import Path

import lxml.html

EXAMPLE = Path(__file__).parents[1] / "examples" / "parallel_crawlers.py"


def test_the_example_puts_each_trade_off_in_one_report(tmp_path):
    subprocess.run([sys.executable, EXAMPLE, tmp_path / "report.html", "50"], check=True)
    page = lxml.html.parse(tmp_path / "report.html")
    titles = [sweep.title for sweep in runpy.run_path(str(EXAMPLE))["sweeps"](50)]
    assert page.xpath("//h2/text()") == [*titles, "Measures"]
    assert {
        "Overlap against coverage",
        "Measures by batching interval (s)",
        "Measures by popular URLs known beforehand",
    } <= set(page.xpath("//figure/@aria-label"))
