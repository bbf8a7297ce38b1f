"""`swarm status`."""

import shlex
from argparse import Namespace

from swarm.cli import DONE, output
from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of
from swarm.errors import UsageError


def configure(parser: Parser) -> None:
    add_swarm(parser)
    add_json(parser)
    parser.add_argument(
        "--watch", action="store_true", help="Keep showing it; with --json, an object a line."
    )
    group = parser.add_argument_group("each URL's outcome (a filter implies --urls)")
    group.add_argument(
        "--urls",
        action="store_true",
        help="List outcome, status, URL and reason; with --json, an object a line.",
    )
    group.add_argument("--outcome", metavar="queued|skipped|failed|fetched|dropped")
    group.add_argument("--reason", metavar="TEXT", help="Part of the reason, such as 404.")
    group.add_argument("--pattern", metavar="RE", help="Searched for in the URL.")


def run(args: Namespace) -> int:
    from swarm.cli.overview import overview

    output.print_logs()
    swarm = swarm_of(args)
    folder = shlex.quote(str(swarm.folder or "DIR"))
    if args.urls or args.outcome or args.reason or args.pattern:
        if args.watch:
            raise UsageError("--watch shows the summary, and no list of URLs: leave one out")
        for each in swarm.urls(args.outcome, args.reason, args.pattern):
            if args.json:
                output.show_json(each._asdict())
            else:
                why = ": ".join(filter(None, [each.reason, each.detail]))
                if each.outcome == "dropped":
                    why += f"; linked from {each.source}"
                output.show_row(each.outcome, each.status or "-", each.url, why)
    elif args.watch:
        from swarm.cli.watching import watch

        watch(swarm, folder, args.json)
    elif args.json:
        output.show_json(swarm.status().as_dict())
    else:
        status = swarm.status()
        output.show(*overview(status, folder))
        if status.ended == "stopped" and swarm.folder and not args.at:
            stopped = sum(agent.state == "stopped" for agent in status.agents)
            if stopped > len(list(swarm.folder.glob("agent-*"))):
                output.say("Agents in other folders are as last heard of. If they run, use --at.")
    return DONE
