"""The example that runs many experiments, as a researcher would run it."""

import runpy
import subprocess
import sys
from pathlib import Path

import lxml.html

EXAMPLE = Path(__file__).parents[1] / "examples" / "parallel_crawlers.py"
# The left edge, the right edge and the font's size in pixels, of each visible text in a plot.
PLOTS_TEXTS = """[...document.querySelectorAll('svg text')]
    .filter(text => text.getBoundingClientRect().width)
    .map(text => {
        const box = text.getBoundingClientRect(), {a, b} = text.getScreenCTM();
        const size = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
        return [box.left, box.right, size];
    })"""


def test_the_example_puts_each_trade_off_in_one_report(tmp_path, browser):
    subprocess.run([sys.executable, EXAMPLE, tmp_path / "report.html", "50"], check=True)
    page = lxml.html.parse(tmp_path / "report.html")
    titles = [sweep.title for sweep in runpy.run_path(str(EXAMPLE))["sweeps"](50)]
    assert page.xpath("//h2/text()") == [*titles, "Measures"]
    assert {
        "Overlap against coverage",
        "Measures by batching interval (s)",
        "Measures by popular URLs known beforehand",
    } <= set(page.xpath("//figure/@aria-label"))
    with browser.new_page() as tab:
        tab.goto((tmp_path / "report.html").as_uri())
        for width in (1280, 360):
            tab.set_viewport_size({"width": width, "height": 800})
            lefts, rights, sizes = zip(*tab.evaluate(PLOTS_TEXTS), strict=True)
            assert min(lefts) >= 0 and max(rights) <= width and min(sizes) >= 9
