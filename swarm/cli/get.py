"""`swarm get`."""

import codecs
import sys
from argparse import Namespace
from collections.abc import Iterable

from swarm.cli import DONE, output
from swarm.cli.arguments import Parser
from swarm.cli.reading import add_archive, archive_of


def configure(parser: Parser) -> None:
    parser.add_argument("url", metavar="URL")
    add_archive(parser)
    parser.add_argument("--date", help="The capture nearest to this. Default: the latest.")
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--headers", action="store_true", help="Write the HTTP head first.")
    shown.add_argument("--json", action="store_true", help="Describe the capture instead.")


def run(args: Namespace) -> int:
    document = archive_of(args).get(args.url, args.date)
    if args.json:
        facts = ("url", "timestamp", "status", "media_type", "headers", "truncated", "referrer")
        place = {"file": document.original.path, "offset": document.original.offset}
        output.show_json({name: getattr(document, name) for name in facts} | place)
        return DONE
    if document.status >= 300:
        target = document.headers.get("location")
        output.say(f"The answer was {document.status}{f', to {target}' if target else ''}.")
    if cause := document.truncated:
        output.say(f"The body was cut short when it was captured: {cause}.")
    if args.headers:
        _write([document.head])
    _write(document.chunks())
    return DONE


def _write(chunks: Iterable[bytes]) -> None:
    """Writes the exact bytes, except to a terminal, which would obey their control codes."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.writelines(chunks)
        return
    for text in codecs.iterdecode(chunks, "utf-8", "backslashreplace"):
        lines = text.replace("\r\n", "\n").expandtabs().split("\n")
        shown = "\n".join(map(output.clean, lines))
        sys.stdout.buffer.write(shown.encode(sys.stdout.encoding, "backslashreplace"))
