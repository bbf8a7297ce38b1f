"""`swarm search`."""

from argparse import Namespace

from swarm.cli import DONE, output
from swarm.cli.arguments import Parser, add_json
from swarm.cli.reading import add_archive, archive_of


def configure(parser: Parser) -> None:
    parser.add_argument(
        "query", metavar="QUERY", help='Words, with "a phrase", OR, -not, start* and title:word.'
    )
    add_archive(parser)
    parser.add_argument("--limit", type=int, default=10, metavar="N", help="Default: 10.")
    add_json(parser)


def run(args: Namespace) -> int:
    from swarm.archive.search.searcher import Searcher

    hits = Searcher(archive_of(args)).search(args.query, args.limit)
    if args.json:
        output.show_json([hit._asdict() for hit in hits])
        return DONE
    for hit in hits:
        output.show(hit.url, f"  {hit.timestamp}  {hit.title}".rstrip(), f"  {hit.snippet}", "")
    if not hits:
        output.say("No page matches.")
    return DONE
