"""`swarm export`."""

import sys
from argparse import Namespace
from dataclasses import replace

from swarm.archive.export import FORMATS, export
from swarm.cli import output
from swarm.cli.arguments import Parser
from swarm.cli.reading import add_archive, add_selection, archive_of, exit_code
from swarm.errors import UsageError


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
    if out != "-" and args.json:
        output.show_json({"format": args.format, "out": out, "count": count, "fault_count": faults})
    elif out != "-":
        despite = f", with {output.count(faults, 'fault')} named above" if faults else ""
        output.say(f"Wrote {output.count(count, kind.thing)} to {out}{despite}.")
    return exit_code(archive)
