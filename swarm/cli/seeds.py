"""Seeds on a command line: as arguments, in files, or on standard input."""

import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from swarm.cli import output
from swarm.cli.arguments import Parser
from swarm.errors import UsageError

if TYPE_CHECKING:
    from swarm.api.job import SeedFile


def add_seeds(parser: Parser) -> None:
    parser.add_argument("seed", nargs="*", metavar="SEED", help="A URL or a bare domain.")
    parser.add_argument(
        "--seeds",
        action="append",
        default=[],
        metavar="FILE",
        help="A list or table of seeds; - is standard input.",
    )


def seed_files(args: Namespace, more: Sequence[str], stack: ExitStack) -> list["SeedFile"]:
    """Returns the seed lists that `args` and `more` name. They can be read until `stack` closes."""
    from swarm.api.job import SeedFile

    names = dict.fromkeys([*more, *args.seeds, *(seed for seed in args.seed if seed == "-")])
    return [SeedFile(_on_disk(n, stack), "standard input" if n == "-" else n) for n in names]


def _on_disk(name: str, stack: ExitStack) -> Path:
    """Returns the list's path. A stream is copied to a file, for other processes to read."""
    path = Path(name).expanduser()
    if name != "-" and path.is_file() and not path.absolute().is_relative_to("/dev/fd"):
        return path.resolve()
    try:
        source = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
    except OSError as error:
        remedy = ": give a URL as an argument, without --seeds" if "://" in name else ""
        raise UsageError(f"cannot read the seeds in {name}: {error.strerror}{remedy}") from None
    if path.is_char_device() and not source.isatty():
        raise UsageError(f"{name} is no list of seeds")
    if source.isatty():
        output.say("Type the seeds, one a line, and then Ctrl-D.")
    copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="swarm-seeds-"))  # noqa: SIM115
    shutil.copyfileobj(source, copy)
    copy.flush()
    return Path(copy.name)
