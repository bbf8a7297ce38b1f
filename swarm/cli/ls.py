"""`swarm ls`."""

from argparse import Namespace

from swarm.cli import output
from swarm.cli.arguments import Parser
from swarm.cli.reading import URL_HELP, add_archive, archive_of, exit_code


def configure(parser: Parser) -> None:
    add_archive(parser)
    parser.add_argument("--url", help=URL_HELP)
    parser.add_argument("--date", help="Only this year, month, day or moment, such as 2024-05.")
    parser.add_argument("--json", action="store_true", help="Print a line of JSON a capture.")


def run(args: Namespace) -> int:
    archive = archive_of(args)
    for found in archive.captures(args.url, args.date):
        if args.json:
            output.show_json(found._asdict())
        else:
            output.show_row(
                found.timestamp, found.status or "-", found.media_type or "-", found.url
            )
    return exit_code(archive)
