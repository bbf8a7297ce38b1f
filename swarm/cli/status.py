"""`swarm status`."""

import shlex
from argparse import Namespace
from typing import TYPE_CHECKING

from swarm.cli import DONE, output
from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of
from swarm.errors import UsageError

if TYPE_CHECKING:
    from swarm.api.swarm import Swarm

TOP_HOSTS = 50


def configure(parser: Parser) -> None:
    add_swarm(parser)
    add_json(parser)
    parser.add_argument(
        "--watch", action="store_true", help="Keep showing it; with --json, an object a line."
    )
    group = parser.add_argument_group("by host")
    group.add_argument(
        "--hosts",
        nargs="?",
        const="",
        metavar="TEXT",
        help="List hosts, the failing first; with TEXT, those whose names hold it.",
    )
    group.add_argument("--top", metavar="N|all", help=f"How many. Default: {TOP_HOSTS}.")
    group.add_argument("--host", metavar="HOST", help="Show one host, with sample URLs.")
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
    views = {
        "the summary (--watch)": args.watch,
        "a list of hosts": args.hosts is not None or args.top is not None,
        "one host": args.host is not None,
        "a list of URLs": args.urls or args.outcome or args.reason or args.pattern,
    }
    if len(chosen := [view for view, is_chosen in views.items() if is_chosen]) > 1:
        raise UsageError(f"these options ask for {' and '.join(chosen)}: leave one out")
    if views["a list of hosts"]:
        _show_hosts(swarm, args)
    elif views["one host"]:
        _show_host(swarm, args)
    elif views["a list of URLs"]:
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


def _show_hosts(swarm: "Swarm", args: Namespace) -> None:
    from swarm.cli import hosts

    if not (args.top in (None, "all") or args.top.isdecimal()):
        raise UsageError(f"--top takes a number or `all`, not {args.top!r}")
    top = None if args.top == "all" else int(args.top or TOP_HOSTS)
    found = swarm.hosts(args.hosts or "", top)
    if args.json:
        for host in found:
            output.show_json(host.as_dict())
    elif top is None:  # There may be millions, so they are not lined up.
        output.show_row(*hosts.HEADING)
        for host in found:
            output.show_row(*hosts.row(host))
    elif worst := list(found):
        output.show(*hosts.table(worst))
        more = "`--top all` lists every host, and " if len(worst) == top else ""
        output.say(f"{more}`--host HOST` shows a host's URLs.")
    else:
        output.say("No host's name holds that." if args.hosts else "The crawl has no host yet.")


def _show_host(swarm: "Swarm", args: Namespace) -> None:
    from swarm.cli import hosts

    host = swarm.host(args.host)
    if host is None:
        raise UsageError(f"the crawl has no URL at {args.host}: search with `--hosts TEXT`")
    if args.json:
        output.show_json(host.as_dict())
    else:
        output.show(*hosts.details(host))
