"""`swarm search`."""

from argparse import Namespace

from swarm.cli import output
from swarm.cli.arguments import Parser, add_json
from swarm.cli.reading import add_archive, add_selection, archive_of, exit_code


def configure(parser: Parser) -> None:
    parser.add_argument(
        "query", metavar="QUERY", help='Words, with "a phrase", OR, -not, start* and title:word.'
    )
    add_archive(parser)
    add_selection(parser, "`now`")
    parser.add_argument("--limit", type=int, default=10, metavar="N", help="Default: 10.")
    add_json(parser)


def run(args: Namespace) -> int:
    from swarm.archive.search.searcher import Searcher

    archive = archive_of(args).select(args.url, args.as_of)
    hits = Searcher(archive).search(args.query, args.limit)
    if args.json:
        output.show_json([hit._asdict() for hit in hits])
        return exit_code(archive)
    for hit in hits:
        output.show(hit.url, f"  {hit.timestamp}  {hit.title}".rstrip(), f"  {hit.snippet}", "")
    if not hits:
        output.say("No page matches.")
    return exit_code(archive)
