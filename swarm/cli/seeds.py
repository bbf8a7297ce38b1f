"""Seeds on a command line: as arguments, in files, or on standard input."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from io import BytesIO, FileIO
from pathlib import Path
from typing import TYPE_CHECKING

from swarm.cli import output
from swarm.cli.arguments import Parser
from swarm.errors import UsageError

if TYPE_CHECKING:
    from swarm.api.seed_lists import SeedFile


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
    names = dict.fromkeys([*more, *args.seeds, *(seed for seed in args.seed if seed == "-")])
    return [_seed_file(name, stack) for name in names]


def _seed_file(name: str, stack: ExitStack) -> "SeedFile":
    from swarm.api.seed_lists import SeedFile

    path = Path(name).expanduser()
    if name != "-" and path.is_file() and not path.absolute().is_relative_to("/dev/fd"):
        return SeedFile(path.resolve(), name)
    try:
        stream = FileIO(sys.stdin.fileno(), closefd=False) if name == "-" else FileIO(path)
    except OSError as error:
        remedy = ": give a URL as an argument, without --seeds" if "://" in name else ""
        raise UsageError(f"cannot read the seeds in {name}: {error.strerror}{remedy}") from None
    stack.enter_context(stream)
    if path.is_char_device() and not stream.isatty():
        raise UsageError(f"{name} is no list of seeds")
    shown = "standard input" if name == "-" else name
    if stream.isatty():
        output.say("Type the seeds, one a line, and then Ctrl-D.")
        return SeedFile(path, shown, BytesIO(stream.readall()))
    return SeedFile(path, shown, stream)
