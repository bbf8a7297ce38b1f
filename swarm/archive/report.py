"""One self-contained HTML page of text, tables and plots.

Whatever is given stays text, whoever wrote it. The page has no script and fetches nothing.
"""

import io
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from typing import TYPE_CHECKING

from swarm.archive.extras import needs

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A longer label would leave no room for its bar.
MAX_LABEL_CHARS = 48
# A column of cells no longer than this holds names or ids, which read badly when broken.
MAX_SHORT_CHARS = 16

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
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem }
h3 { margin: 1.75rem 0 0; font-size: 1rem; overflow-wrap: anywhere }
h3 + p { margin: .25rem 0 }
table { border-collapse: collapse; margin: 1rem 0; font-size: 14px; display: block;
        overflow-x: auto }
th, td { padding: .25rem .5rem; border-bottom: 1px solid #8885; text-align: left }
td { max-width: 32rem }
th { vertical-align: bottom; line-height: 1.25 }
td.number, td.short { white-space: nowrap }
.number { text-align: right; font-variant-numeric: tabular-nums }
/* On a narrow screen a plot scrolls, since shrinking it would make its text too small to read. */
figure { margin: 1rem 0; overflow-x: auto }
svg { max-width: max(100%, 54rem); height: auto }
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
        self._parts.append(f"<p>{escape(text)}</p>")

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
    def plot(self, title: str, width: float = 9, height: float = 3.5) -> Iterator["Axes"]:
        """Gives matplotlib axes to draw on, and adds them as inline SVG. Sizes are inches."""
        with self._figure(title, width, height) as figure:
            axes = figure.add_subplot()
            axes.set_title(title, loc="left")
            yield axes

    @contextmanager
    def panels(self, title: str, count: int, height: float = 2.6) -> Iterator[list["Axes"]]:
        """As `plot`, for small plots in rows of that height, over one legend of their labels."""
        columns = 2 if count == 4 else min(count, 3)
        rows = math.ceil(count / columns)
        with self._figure(title, 10, 0.6 + rows * height) as figure:
            figure.suptitle(title, x=0.005, ha="left")
            panels = [figure.add_subplot(rows, columns, n + 1) for n in range(count)]
            yield panels
            legend = {
                label: handle
                for axes in panels
                for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
            }
            figure.legend(legend.values(), legend, loc="outside lower center", ncols=4)

    def bars(
        self,
        title: str,
        bars: Sequence[tuple[str, float]],
        unit: str,
        spell: Callable[[float], str] = "{:,.0f}".format,
    ) -> None:
        """A horizontal bar for each label, from the top down. `spell` writes a value as text."""
        with self.plot(title, height=1.1 + 0.26 * len(bars)) as axes:
            labels = [_shortened(label) for label, _ in bars]
            values = [value for _, value in bars]
            drawn = axes.barh(range(len(bars)), values, tick_label=labels or None)
            # One format often dwarfs the rest, whose bars alone then say nothing.
            axes.bar_label(drawn, [spell(value) for value in values], padding=3)
            axes.set_xticks([])
            axes.invert_yaxis()
            axes.margins(x=0.12, y=0.01)
            axes.set_xlabel(unit)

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

    @contextmanager
    def _figure(self, title: str, width: float, height: float) -> Iterator["Figure"]:
        with needs("report"):
            from matplotlib import rc_context
            from matplotlib.figure import Figure

        # The salt keeps the ids of one plot apart from another's, and the same from run to run.
        style = {**_PLOT_STYLE, "svg.hashsalt": str(len(self._parts))}
        with rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts count.
            figure = Figure((width, height), layout="constrained")
            yield figure
            drawn = io.StringIO()
            blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            figure.savefig(drawn, format="svg", metadata=blank)
        svg = "<svg" + drawn.getvalue().partition("<svg")[2]
        self.plots.append((title, svg))
        self._parts.append(f'<figure aria-label="{escape(title)}">{svg}</figure>')


def _style(column: Sequence[object], right: bool) -> str:
    if right or any(isinstance(cell, int | float) for cell in column):
        return ' class="number"'
    return ' class="short"' if all(len(str(cell)) <= MAX_SHORT_CHARS for cell in column) else ""


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.3f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else escape(str(value))


def _shortened(label: str) -> str:
    return label if len(label) <= MAX_LABEL_CHARS else label[: MAX_LABEL_CHARS - 1] + "…"
