"""A profile as tables, for a terminal or a page, and as a page with plots."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from rich.filesize import decimal

from swarm.archive.report import HtmlReport

# More bars or colours than these cannot be told apart. The tables have the rest.
PLOTTED_FORMATS = 15
STACKED_FORMATS = 6

Totals = dict[str, Any]


class ProfileTable(NamedTuple):
    """One titled table of a profile, for a terminal or a page."""

    title: str
    columns: list[str]
    rows: list[list[object]]


def headline(totals: Totals) -> str:
    return (
        f"Archive: {', '.join(totals['archive'])}. "
        f"Records: {totals['records']:,}, with {decimal(totals['bytes'])} of content, "
        f"read in {totals['seconds']:,.1f} s. Formats: {len(totals['formats']):,}. "
        f"Left out: {totals['revisits']:,} revisits, and {totals['errors']:,} redirects and "
        f"error pages. Faults: {totals['fault_count']:,}."
    )


def tables(totals: Totals) -> list[ProfileTable]:
    """The profile's tables, less those that have no rows."""
    formats = totals["formats"]
    labels = _labels(totals)
    counts, sizes = Counter[str](), Counter[str]()
    commonest = {row["year"]: row["puid"] for row in sorted(totals["years"], key=_count)}
    for row in totals["years"]:
        counts[row["year"]] += row["count"]
        sizes[row["year"]] += row["bytes"]
    keys = ("puid", "name", "version", "mime", "count", "bytes", "cpu_seconds")
    every = [
        ProfileTable(
            "Formats",
            ["PUID", "Format", "Version", "MIME type", "Count", "Bytes", "CPU s"],
            [[row[key] for key in keys] for row in formats],
        ),
        ProfileTable(
            "Years",
            ["Year", "Count", "Bytes", "Commonest format"],
            [[year, counts[year], sizes[year], labels[commonest[year]]] for year in counts],
        ),
        ProfileTable(
            "Declared as one type, found to be another",
            ["Declared", "Found", "Count"],
            [
                [row["declared"], row["mime"], row["count"]]
                for row in totals["declared"]
                if row["agrees"] is False
            ],
        ),
        ProfileTable(
            "Images",
            ["Format", "Mean width", "Mean height"],
            [
                [labels[row["puid"]], round(row["mean_width"]), round(row["mean_height"])]
                for row in formats
                if "mean_width" in row
            ],
        ),
        ProfileTable(
            "Audio and video",
            ["Format", "Mean seconds", "Mean kbit/s"],
            [
                [labels[row["puid"]], row["mean_duration"], round(row["mean_bit_rate"] / 1000)]
                for row in formats
                if "mean_duration" in row
            ],
        ),
    ]
    return [table for table in every if table.rows]


def html(totals: Totals) -> str:
    page = HtmlReport("Format profile")
    labels = _labels(totals)
    page.paragraph(headline(totals))
    plots: list[tuple[str, str, Callable[[Any], str]]] = [
        ("Formats by count", "count", "{:,.0f}".format),
        ("Formats by size", "bytes", decimal),
        ("CPU time by format", "cpu_seconds", _milliseconds),
    ]
    for title, key, spell in plots:
        values = Counter({row["puid"]: row[key] for row in totals["formats"]})
        top = values.most_common(PLOTTED_FORMATS)
        if len(top) < len(values):
            title += f": the first {len(top)} of {len(values):,}"
        if top:
            page.bars(title, [(labels[puid], value) for puid, value in top], spell)
    if totals["years"]:
        _plot_years(page, totals)
    faults = [[row["file"], str(row["offset"]), row["what"]] for row in totals["faults"]]
    for table in [*tables(totals), ProfileTable("Faults", ["File", "Offset", "What"], faults)]:
        if table.rows:
            page.heading(table.title)
            page.table(table.columns, table.rows)
    return page.html()


def _plot_years(page: HtmlReport, totals: Totals) -> None:
    labels = _labels(totals)
    layers = {puid: Counter[str]() for puid in list(labels)[:STACKED_FORMATS]}
    rest, whole = Counter[str](), Counter[str]()
    for row in totals["years"]:
        layers.get(row["puid"], rest)[row["year"]] += row["count"]
        whole[row["year"]] += row["count"]
    years = sorted(whole)
    with page.panels("Formats by year", 1, height=3) as (axes,):
        below = [0.0] * len(years)
        for puid, layer in [*layers.items(), ("", rest)]:
            if layer:
                shares = [100 * layer[year] / whole[year] for year in years]
                label, colour = (labels[puid], None) if puid else ("Others", "lightgrey")
                axes.bar(years, shares, bottom=below, label=label, color=colour)
                below = [low + share for low, share in zip(below, shares, strict=True)]
        axes.set_ylabel("% of the year's records")
        axes.tick_params("x", labelrotation=90 if len(years) > 8 else 0)


def _labels(totals: Totals) -> dict[str, str]:
    """A label for each PUID."""
    return {
        row["puid"]: f"{row['puid']} {row['name']} {row['version']}".strip()
        for row in totals["formats"]
    }


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.1f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _count(row: dict[str, Any]) -> int:
    return int(row["count"])
