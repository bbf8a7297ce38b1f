"""`swarm bench`."""

import os
import re
import shlex
import signal
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swarm.agent.units import quantity, seconds_in
from swarm.api.options import read_options
from swarm.cli import DONE, FAILED, INTERRUPTED, output
from swarm.cli.arguments import Parser, add_json
from swarm.cli.crawl import allow_many_descriptors
from swarm.errors import SwarmError, UsageError
from swarm.lab.bench.axes import AXES, DEFAULT_WEB, spelt

if TYPE_CHECKING:
    from swarm.lab.bench.sweeps import Sweep

_SEEDS = re.compile(r"(\d{1,9})(?:(?:-|\.\.)(\d{1,9}))?")


def configure(parser: Parser) -> None:
    parser.usage = "swarm bench [OPTION...]"
    axes = parser.add_argument_group("axes: lists with commas, and every combination is a trial")
    for name, axis in AXES.items():
        axes.add_argument(
            axis.flag,
            dest=name,
            action="append",
            metavar="SPEC" if name == "network" else "LIST",
            help=f"{axis.help} Default: {','.join(map(spelt, axis.default))}.",
        )
    add = parser.add_argument
    add("--synthetic", metavar="SPEC", help=f"The web. Default: {DEFAULT_WEB}.")
    add("--graph", metavar="FILE", help="Make the web of these links.")
    add("--start", action="append", default=[], metavar="PAGE", help="Of --graph. Repeatable.")
    add("--real", action="store_true", help="Run real processes in real time, not the simulator.")
    add("--jobs", type=int, metavar="N", help="Simulations at once. Default: one a core.")
    add_json(parser)
    add("--csv", type=Path, metavar="FILE", help="Write a row a trial.")
    add("--html", type=Path, metavar="FILE", help="Write a report with plots.")
    add("--plots", type=Path, metavar="DIR", help="Write each of its plots as an SVG file.")


def run(args: Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from swarm.archive.extras import needs
    from swarm.archive.storage.outputs import new_file
    from swarm.lab.bench import tables
    from swarm.lab.bench.report import report

    sweeps = _sweeps(args)
    files = [Path(name).resolve() for name in (sweeps[0].web.path, args.csv, args.html) if name]
    if len(set(files)) < len(files):
        raise UsageError("the graph, --csv and --html must be different files")
    with ExitStack() as stack:
        # These come before the trials, so that a bad name or a missing library costs no results.
        csv, html = (path and stack.enter_context(new_file(path)) for path in (args.csv, args.html))
        if args.html or args.plots:
            with needs("report"):
                import matplotlib  # noqa: F401
        if args.plots:
            args.plots.mkdir(parents=True, exist_ok=True)
        code = _run_trials(sweeps, args.jobs or os.cpu_count() or 1)
        sweeps = [sweep for sweep in sweeps if sweep.done]
        rows = [outcome.row for sweep in sweeps for outcome in sweep.outcomes]
        if csv:
            csv.write(tables.as_csv(rows).encode("utf-8", "replace"))
        if args.html or args.plots:
            page = report(sweeps, _command(args))
            if html:
                html.write(page.html().encode("utf-8", "replace"))
            for number, (title, svg) in enumerate(page.plots if args.plots else (), 1):
                name = "-".join(re.findall(r"[a-z0-9]+", title.lower().replace("'", "")))
                (args.plots / f"{number}-{name[:80]}.svg").write_text(svg, "utf-8")
    if args.json:
        output.show_json(rows)
    else:
        _show(sweeps, hint=not (args.html or args.plots or args.csv))
    return code


def _sweeps(args: Namespace) -> list["Sweep"]:
    from swarm.lab.bench.sweeps import Sweep, tour
    from swarm.lab.synthetic.spec import WebSpec

    if args.jobs is not None and args.jobs < 1:
        raise UsageError(f"--jobs must be at least 1, not {args.jobs}")
    own = args.synthetic or args.graph
    web = WebSpec.parse((args.synthetic or "") if own else DEFAULT_WEB, args.graph, args.start)
    chosen = {
        name: [value for text in texts for value in _read(name, text)]
        for name in AXES
        if (texts := getattr(args, name))
    }
    return [Sweep(web, chosen, args.real)] if chosen or own or args.real else tour(web)


def _read(name: str, text: str) -> list[Any]:
    """Returns the values that one use of an axis's option lists."""
    from swarm.lab.bench.scenarios import expand
    from swarm.lab.bench.sweeps import MAX_TRIALS

    if name == "network":
        return expand(text)
    flag = AXES[name].flag
    words = text.lower().replace(",", " ").split()
    if not words:
        raise UsageError(f"{flag} takes one value or more, with commas between them")
    if name == "cache":
        if not set(words) <= {"on", "off"}:
            raise UsageError(f"{flag} takes on, off or on,off, not {text!r}")
        return [word == "on" for word in words]
    if name == "batch_seconds":
        return [seconds_in(word, flag) for word in words]
    if name == "popular":
        if None in (counts := [quantity(word, "N", whole=True) for word in words]):
            raise UsageError(f"{flag} takes whole numbers, as in 0,10,100, not {text!r}")
        return counts
    if name == "seed":
        seeds: list[int] = []
        for word in words:
            span = _SEEDS.fullmatch(word)
            more = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
            if not 0 < len(more) <= MAX_TRIALS - len(seeds):
                raise UsageError(f"{flag} takes up to {MAX_TRIALS:,} numbers, as in 0-4 or 1,7")
            seeds += more
        return seeds
    try:
        return [read_options({name: word})[name] for word in words]
    except UsageError as error:
        raise UsageError(str(error).replace(f"--{name} ", f"{flag} ", 1)) from None


def _run_trials(sweeps: Sequence["Sweep"], jobs: int) -> int:
    """Runs the trials and returns the exit code. It raises only if there is no result to lose."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from swarm.lab.bench.sweeps import run

    allow_many_descriptors()
    console = Console(stderr=True)
    total = sum(len(sweep.trials) for sweep in sweeps)
    columns = BarColumn(), MofNCompleteColumn(), "trials", TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=2)
    task = bar.add_task("", total=total)
    code = DONE
    try:
        with ExitStack() as stack:
            if console.is_terminal:
                stack.enter_context(bar)
            for ended, fault in enumerate(stack.enter_context(closing(run(sweeps, jobs))), 1):
                bar.advance(task)
                if fault:
                    code = FAILED
                    output.say(f"swarm: {fault}")
                if not console.is_terminal:
                    output.say(f"{ended}/{total} trials")
    except (KeyboardInterrupt, SwarmError, OSError) as error:
        if not any(sweep.done for sweep in sweeps):
            raise
        code = INTERRUPTED if isinstance(error, KeyboardInterrupt) else FAILED
        output.say("Interrupted." if code == INTERRUPTED else f"swarm: {error}")
    done = sum(len(sweep.done) for sweep in sweeps)
    if not done:
        raise SwarmError("every trial broke an invariant, so there are no results")
    if done < total:
        output.say(f"The results are those of {done} of {total} trials.")
    return code


def _show(sweeps: Sequence["Sweep"], hint: bool) -> None:
    from swarm.lab.bench import tables
    from swarm.lab.bench.measures import SYMBOLS

    for sweep in sweeps:
        columns, rows, numbers = tables.table(sweep)
        title = [sweep.title] if len(sweeps) > 1 else []
        output.show(*title, tables.caption(sweep), *output.table([columns, *rows], numbers), "")
    output.show("Coverage is U/I, overlap N/U and overhead E/N.", SYMBOLS)
    if hint:
        output.say("For plots, add --html report.html.")


def _command(args: Namespace) -> str:
    """Returns the command line that gives the same results again."""
    given = [(axis.flag, getattr(args, name)) for name, axis in AXES.items()]
    given += [("--synthetic", [args.synthetic]), ("--graph", [args.graph]), ("--start", args.start)]
    words = [word for flag, texts in given for text in texts or () if text for word in (flag, text)]
    if args.real:
        words.append("--real")
    return shlex.join(["swarm", "bench", *words])
