"""What the commands that read archives have in common."""

from argparse import Namespace
from typing import TYPE_CHECKING

from swarm.cli.arguments import Parser, add_paths

if TYPE_CHECKING:
    from swarm.archive.collection import Collection


def add_archive(parser: Parser) -> None:
    """The paths and the job's options, from which `archive_of` makes the archive."""
    add_paths(parser)
    job = parser.add_argument_group("reading")
    job.add_argument("--workers", type=int, metavar="N", help="Processes. Default: one a core.")
    job.add_argument("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
    job.add_argument(
        "--timeout",
        type=float,
        default=60.0,
        metavar="S",
        help="Skip a record that takes longer. Default: %(default)g.",
    )


def archive_of(args: Namespace) -> "Collection":
    from swarm.archive.collection import open

    return open(args.paths, workers=args.workers, scheduler=args.scheduler, timeout=args.timeout)
