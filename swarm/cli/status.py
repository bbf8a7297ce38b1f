"""`swarm status`."""

import shlex
from argparse import Namespace

from swarm.cli import DONE, output
from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of


def configure(parser: Parser) -> None:
    add_swarm(parser)
    add_json(parser)
    group = parser.add_argument_group("each URL's outcome (a filter implies --urls)")
    group.add_argument(
        "--urls",
        action="store_true",
        help="List outcome, status, URL and reason; with --json, an object a line.",
    )
    group.add_argument("--outcome", metavar="queued|skipped|failed|fetched")
    group.add_argument("--reason", metavar="TEXT", help="Part of the reason, such as 404.")
    group.add_argument("--pattern", metavar="RE", help="Searched for in the URL.")


def run(args: Namespace) -> int:
    from swarm.cli import summary

    output.print_logs()
    swarm = swarm_of(args)
    if args.urls or args.outcome or args.reason or args.pattern:
        for each in swarm.urls(args.outcome, args.reason, args.pattern):
            if args.json:
                output.show_json(each._asdict())
            else:
                why = ": ".join(filter(None, [each.reason, each.detail]))
                output.show_row(each.outcome, each.status or "-", each.url, why)
    elif args.json:
        output.show_json(swarm.status().as_dict())
    else:
        now, folder = swarm.status(), shlex.quote(str(swarm.folder or "DIR"))
        output.show(*summary.report(now, folder), "", *summary.agent_table(now))
    return DONE
