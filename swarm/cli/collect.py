"""`swarm collect`."""

from argparse import Namespace
from dataclasses import asdict

from swarm.cli import DONE, FAILED, output
from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of
from swarm.cli.output import count


def configure(parser: Parser) -> None:
    parser.add_argument("into", metavar="FOLDER", help="Where the copies go. Repeat to resume.")
    add_swarm(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    output.print_logs()
    result = swarm_of(args).collect(args.into)
    lines = [
        f"Copied {count(result.copied, 'WARC file')} into {args.into}, "
        f"moving {output.size(result.bytes)}; {result.present:,} there already."
    ]
    if result.uploaded:
        lines.append(f"Left in object storage: {count(result.uploaded, 'uploaded file')}.")
    if result.absent:
        lines.append(
            f"Absent, so their files may be missing: {', '.join(result.absent)}. Start each with "
            "`swarm crawl --out DIR --stay` and collect again, or copy its folder."
        )
    lines += (f"{problem}." for problem in result.problems)
    if args.json:
        output.say(*lines)
        output.show_json(asdict(result) | {"complete": result.complete})
    else:
        output.show(*lines)
    return DONE if result.complete else FAILED
