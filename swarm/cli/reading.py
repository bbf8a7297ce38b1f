"""What the commands that read archives have in common."""

from argparse import Namespace
from typing import TYPE_CHECKING

from swarm.agent.units import seconds_in
from swarm.cli import DONE, FAILED, output
from swarm.cli.arguments import Parser, add_paths

if TYPE_CHECKING:
    from swarm.archive.collection import Collection

URL_HELP = "One URL, all under `a.org/docs/*`, or all of `*.a.org`."


def add_archive(parser: Parser) -> None:
    """Adds the paths and the job's options, from which `archive_of` makes the archive."""
    add_paths(parser)
    job = parser.add_argument_group("reading")
    job.add_argument("--workers", type=int, metavar="N", help="Processes. Default: one a core.")
    job.add_argument("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
    job.add_argument(
        "--timeout",
        default="60",
        metavar="SECONDS",
        help="Skip a record that takes longer. Default: %(default)s.",
    )


def add_selection(parser: Parser, default: str) -> None:
    """Adds the options for `Collection.select`. `default` says what `--as-of` is if left out."""
    parser.add_argument("--url", help=URL_HELP)
    parser.add_argument(
        "--as-of",
        metavar="DATE",
        help="One version of each page, as it stood at this date or `now`, without those that were "
        f"gone; or `all`. Default: {default}.",
    )


def exit_code(archive: "Collection") -> int:
    """Names each file that is no archive at all. If there is one, the command has failed."""
    from swarm.archive.indexes import has_records

    empty = [source for source in archive.sources if not (source.growing or has_records(source))]
    for source in empty:
        output.say(f"swarm: {source.path} holds no WARC or ARC record.")
    return FAILED if empty else DONE


def archive_of(args: Namespace) -> "Collection":
    from swarm.archive.collection import open

    timeout = seconds_in(args.timeout, "--timeout")
    return open(args.paths, workers=args.workers, scheduler=args.scheduler, timeout=timeout)
