"""Reads a command line. A mistake is a `UsageError` of one line."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from swarm.errors import UsageError, nearest

if TYPE_CHECKING:
    from swarm.api.swarm import Swarm

DEFAULT_FOLDER = "crawl"


class Parser(argparse.ArgumentParser):
    """An argument parser that raises `UsageError` instead of printing its usage and exiting."""

    def __init__(self, **keywords: Any) -> None:
        # An abbreviation that works today would break a script when an option is added.
        super().__init__(allow_abbrev=False, **keywords)

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        """Parses a command line, whose options and arguments may come in any order."""
        args, unknown = self.parse_known_intermixed_args(words)
        if not unknown:
            return args
        # What follows a misspelt option may be a password, so only the option is shown.
        flags = [word.partition("=")[0] for word in unknown if word.startswith("-")]
        if not flags:
            self.error("too many arguments")
        if guess := nearest(flags[0], self._option_string_actions):
            raise UsageError(f"there is no option {flags[0]}: did you mean {guess}?")
        self.error(f"there is no option {flags[0]}")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}: see `{self.prog} --help`")


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")


def add_paths(parser: Parser) -> None:
    """Adds `args.paths`, for a command that reads archives."""
    parser.add_argument(
        "paths",
        nargs="*",
        default=[DEFAULT_FOLDER],
        metavar="PATH",
        help=f"Crawl folders, WARC and ARC files, or s3:// URLs. Default: {DEFAULT_FOLDER}.",
    )


def add_swarm(parser: Parser) -> None:
    """Adds the options that name a swarm, from which `swarm_of` makes the handle."""
    parser.add_argument(
        "--out", metavar="DIR", help=f"The crawl's folder. Default: {DEFAULT_FOLDER}."
    )
    parser.add_argument("--at", metavar="HOST:PORT", help="Any running agent.")
    parser.add_argument("--secret-file", metavar="FILE", help="Holds the swarm's secret.")


def swarm_of(args: argparse.Namespace) -> "Swarm":
    from swarm.api.swarm import Swarm

    out = args.out or (None if args.at else DEFAULT_FOLDER)
    return Swarm(out, at=args.at, secret_file=args.secret_file)
