"""`swarm profile`."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from swarm.cli import output
from swarm.cli.arguments import Parser, add_json
from swarm.cli.reading import add_archive, archive_of, exit_code

# A screenful. JSON, Parquet and HTML have them all.
SHOWN_ROWS = 40
SHOWN_CHARS = 44


def configure(parser: Parser) -> None:
    add_archive(parser)
    add_json(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="Write a report with plots.")
    parser.add_argument("--parquet", type=Path, metavar="FILE", help="Write a row a capture.")


def run(args: Namespace) -> int:
    from swarm.archive.profiling import views
    from swarm.archive.profiling.summary import profile
    from swarm.archive.storage.outputs import new_file

    with ExitStack() as stack:
        # Opened first, so that a bad name does not come to light after hours of work.
        report = stack.enter_context(new_file(args.html)) if args.html else None
        archive = archive_of(args)
        totals = profile(archive, args.parquet)
        if report:
            report.write(views.html(totals).encode("utf-8", "replace"))
    if args.json:
        output.show_json(totals)
        return exit_code(archive)
    output.show(views.headline(totals))
    for title, columns, rows in views.tables(totals):
        numbers = [n for n, cell in enumerate(rows[0]) if not isinstance(cell, str)]
        cells = [list(map(_cell, row)) for row in rows[:SHOWN_ROWS]]
        output.show("", title, *output.table([columns, *cells], numbers))
        if len(rows) > SHOWN_ROWS:
            output.show(f"and {len(rows) - SHOWN_ROWS:,} more, which --json and --html list")
    return exit_code(archive)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:,.2f}"
    text = f"{value:,}" if isinstance(value, int) else str(value)
    return text if len(text) <= SHOWN_CHARS else text[: SHOWN_CHARS - 1] + "…"
