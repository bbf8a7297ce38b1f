"""What the commands that read archives have in common."""

from argparse import Namespace
from typing import TYPE_CHECKING

from swarm.agent.units import seconds_in
from swarm.cli.arguments import Parser, add_paths

if TYPE_CHECKING:
    from swarm.archive.collection import Collection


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


def archive_of(args: Namespace) -> "Collection":
    from swarm.archive.collection import open

    timeout = seconds_in(args.timeout, "--timeout")
    return open(args.paths, workers=args.workers, scheduler=args.scheduler, timeout=timeout)
