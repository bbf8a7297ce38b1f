"""`swarm export`."""

import sys
from argparse import Namespace
from dataclasses import replace

from swarm.archive.export import FORMATS, export
from swarm.cli import output
from swarm.cli.arguments import Parser
from swarm.cli.reading import add_archive, add_selection, archive_of, exit_code
from swarm.errors import UsageError

# So many of the URLs that were left out are named. `--json` lists them all.
MAX_NAMED_URLS = 10


def configure(parser: Parser) -> None:
    parser.add_argument("format", choices=FORMATS, metavar="FORMAT", help=", ".join(FORMATS))
    add_archive(parser)
    add_selection(parser, "`now` for files, site and markdown, and `all` for the others")
    parser.add_argument(
        "--out",
        metavar="PLACE",
        help="A new file or folder, or - for standard output, where cdxj and jsonl go by default. "
        "The others default to a name that starts with `export`.",
    )
    parser.add_argument(
        "--dedupe",
        action="store_true",
        help="Leave out duplicates and near-duplicates, in wet, jsonl and markdown.",
    )
    parser.add_argument("--json", action="store_true", help="Say what was written as JSON.")


def run(args: Namespace) -> int:
    kind = FORMATS[args.format]
    out = args.out or kind.default_name or "-"
    if out == "-" and kind.default_name and sys.stdout.isatty():
        raise UsageError(f"{args.format} is not text: redirect it, or name a place with --out")
    archive = archive_of(args).select(args.url, args.as_of)
    faults = 0

    def on_fault(fault: object) -> None:
        nonlocal faults
        faults += 1
        output.say(str(fault))

    archive.runner = replace(archive.runner, on_fault=on_fault)
    if args.as_of == "all" and args.format in ("files", "site", "markdown"):
        raise UsageError(f"{args.format} holds one version of each URL: give --as-of a date")
    count = export(
        args.format, archive, sys.stdout.buffer if out == "-" else out, dedupe=args.dedupe
    )
    is_corpus = args.format == "markdown" or (kind.is_text and archive.selection.until)
    unlinked = archive.unlinked() if is_corpus else []
    if out != "-" and args.json:
        result = {"format": args.format, "out": out, "count": count, "fault_count": faults}
        output.show_json(result | ({"unlinked": unlinked} if is_corpus else {}))
        return exit_code(archive)
    if unlinked:
        _name_unlinked(unlinked)
    if out != "-":
        despite = f", with {output.count(faults, 'fault')} named above" if faults else ""
        output.say(f"Wrote {output.count(count, kind.thing)} to {out}{despite}.")
    return exit_code(archive)


def _name_unlinked(urls: list[str]) -> None:
    output.say(f"Left out {output.count(len(urls), 'URL')} that no link leads to any more:")
    for url in urls[:MAX_NAMED_URLS]:
        output.say(f"  {url}")
    if len(urls) > MAX_NAMED_URLS:
        output.say(f"  and {len(urls) - MAX_NAMED_URLS:,} more, which --json lists.")
