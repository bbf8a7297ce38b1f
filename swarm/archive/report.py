"""One self-contained HTML page of text, tables and plots.

Whatever is given stays text, whoever wrote it. The page has no script and fetches nothing.
"""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from typing import TYPE_CHECKING

from swarm.archive.extras import needs

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A column of cells no longer than this holds names or ids, which read badly when broken.
MAX_SHORT_CHARS = 16
# A longer word, such as a URL, may be broken anywhere. Whole, it would not fit on a phone.
MAX_WORD_CHARS = 24

_WIDE_INCHES = 10.0
_NARROW_INCHES = 3.7
# The room that a plot's text takes, roughly.
_CHARS_AN_INCH = 11
_LINE_INCHES = 0.21
_LEGEND_KEY_INCHES = 0.6

_PLOT_STYLE = {
    "svg.fonttype": "none",  # Labels can then be searched and read aloud.
    "text.parse_math": False,  # Or a "$" in a label would start a formula.
    "figure.constrained_layout.hspace": 0.08,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; overflow-wrap: break-word;
       max-width: 74rem; margin: 2rem auto; padding: 0 1rem }
h1, h2 { line-height: 1.2 }
h2 { margin-top: 2.5rem }
h3 { margin: 1.75rem 0 0; font-size: 1rem; overflow-wrap: anywhere }
h3 + p { margin: .25rem 0 }
/* A table that is too wide scrolls. A shadow shows at its right edge until it has reached that. */
table { border-collapse: collapse; margin: 1rem 0; font-size: 14px; display: block;
        overflow-x: auto;
        background: linear-gradient(Canvas, Canvas) right / 2rem 100% no-repeat local,
                    linear-gradient(to left, #8889, #8880) right / 1rem 100% no-repeat }
th, td { padding: .25rem .5rem; border-bottom: 1px solid #8885; text-align: left }
td { max-width: 40rem }
th { vertical-align: bottom; line-height: 1.25 }
td.number, td.short { white-space: nowrap }
td.unbroken { overflow-wrap: anywhere; min-width: 11rem }
.number { text-align: right; font-variant-numeric: tabular-nums }
.bars { max-width: 46rem; margin: .5rem 0; font-size: 14px }
.bars div { display: flex; justify-content: space-between; gap: 1rem; padding: .25rem 0 .45rem;
            background: linear-gradient(#3b82d6, #3b82d6) left bottom / var(--share) 6px no-repeat }
.bars dd { margin: 0; white-space: nowrap }
figure { margin: 1rem 0 }
svg { max-width: 100%; height: auto }
.narrow { display: none }
@media (max-width: 50rem) { .wide { display: none } .narrow { display: block } }
@media (prefers-color-scheme: dark) { svg { filter: invert(0.93) hue-rotate(180deg) } }
"""


class HtmlReport:
    """An HTML page under construction. Its parts appear in the order in which they are added."""

    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._parts: list[str] = []
        self.plots: list[tuple[str, str]] = []  # Each one's title and SVG.

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def subheading(self, text: str) -> None:
        self._parts.append(f"<h3>{escape(text)}</h3>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{_text(text)}</p>")

    def table(
        self, columns: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()
    ) -> None:
        """Columns of numbers are set to the right, as are those in `right`. None is empty."""
        body = list(rows)
        styles = [_style([row[n] for row in body], n in right) for n in range(len(columns))]

        def line(tag: str, cells: Sequence[object]) -> str:
            pairs = zip(styles, map(_cell, cells), strict=True)
            return "<tr>" + "".join(f"<{tag}{style}>{cell}</{tag}>" for style, cell in pairs)

        lines = [line("th", columns), *(line("td", row) for row in body)]
        self._parts.append("<table>" + "\n".join(lines) + "</table>")

    @contextmanager
    def panels(self, title: str, count: int, height: float = 2.6) -> Iterator[list["Axes"]]:
        """Gives matplotlib axes to draw on, each `height` inches high, and adds them as one plot.

        The plot is inline SVG, with one legend for all its panels. It is laid out twice, in rows
        and in one column, because a phone would shrink the rows until their text was too small.
        """
        with needs("report"):
            from matplotlib import rc_context
            from matplotlib.figure import Figure

        with rc_context(_PLOT_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts count.
            figure = Figure(layout="constrained")
            panels = [figure.add_subplot(count, 1, n + 1) for n in range(count)]
            yield panels
            columns = 2 if count == 4 else min(count, 3)
            # The salt keeps one drawing's ids apart from another's, and the same from run to run.
            with rc_context({"svg.hashsalt": f"wide {len(self._parts)}"}):
                wide = _lay_out(figure, title, _WIDE_INCHES, columns, height)
            with rc_context({"svg.hashsalt": f"narrow {len(self._parts)}"}):
                narrow = _lay_out(figure, title, _NARROW_INCHES, 1, height)
        self.plots.append((title, wide))
        self._parts.append(
            f'<figure aria-label="{escape(title)}"><div class="wide">{wide}</div>'
            f'<div class="narrow">{narrow}</div></figure>'
        )

    def bars(
        self, title: str, bars: Sequence[tuple[str, float]], spell: Callable[[float], str]
    ) -> None:
        """A horizontal bar for each label, from the top down. `spell` writes a value as text."""
        most = max((value for _, value in bars), default=0) or 1
        rows = (
            f'<div style="--share: {value / most:.1%}"><dt>{escape(label)}</dt>'
            f"<dd>{escape(spell(value))}</dd></div>"
            for label, value in bars
        )
        self.subheading(title)
        self._parts.append('<dl class="bars">' + "\n".join(rows) + "</dl>")

    def html(self) -> str:
        """To be saved as UTF-8."""
        return (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{self._title}</title><style>{_STYLE}</style>\n<h1>{self._title}</h1>\n"
            + "\n".join(self._parts)
            + "\n</html>\n"
        )


def _lay_out(figure: "Figure", title: str, width: float, columns: int, height: float) -> str:
    """Arranges the figure's panels in so many columns, and returns it as SVG. Sizes are inches."""
    rows = math.ceil(len(figure.axes) / columns)
    grid = figure.add_gridspec(rows, columns)
    entries: dict[str, Artist] = {}
    for number, axes in enumerate(figure.axes):
        axes.set_subplotspec(grid[number])
        axes.set_title(_wrapped(axes.get_title(), width / columns - 0.5))
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    title = _wrapped(title, width)
    figure.suptitle(title, x=0.005, ha="left")

    labels = [_wrapped(label, width - 0.3) for label in entries]
    longest = max(map(len, labels), default=0) / _CHARS_AN_INCH
    abreast = max(1, min(4, int(width / (longest + _LEGEND_KEY_INCHES))))
    legend = figure.legend(entries.values(), labels, loc="outside lower center", ncols=abreast)
    lines = math.ceil(len(labels) / abreast) + "".join([title, *labels]).count("\n")
    figure.set_size_inches(width, 0.4 + rows * height + lines * _LINE_INCHES)

    drawn = io.StringIO()
    figure.savefig(
        drawn, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    legend.remove()
    return "<svg" + drawn.getvalue().partition("<svg")[2]


def _wrapped(text: str, inches: float) -> str:
    return textwrap.fill(text, int(inches * _CHARS_AN_INCH))


def _text(text: str) -> str:
    """Escapes the text, and lets a spec such as `pages=9,hosts=3` break after its commas."""
    return re.sub(r",(?=[a-z_]+=)", ",<wbr>", escape(text))


def _style(column: Sequence[object], right: bool) -> str:
    if right or any(isinstance(cell, int | float) for cell in column):
        return ' class="number"'
    texts = [str(cell) for cell in column]
    if any(len(word) > MAX_WORD_CHARS for text in texts for word in re.split("[ ,]", text)):
        return ' class="unbroken"'
    return ' class="short"' if all(len(text) <= MAX_SHORT_CHARS for text in texts) else ""


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.3f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else _text(str(value))
