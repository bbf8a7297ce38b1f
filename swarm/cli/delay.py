"""`swarm delay`."""

from argparse import Namespace

from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of
from swarm.cli.ordering import report
from swarm.errors import UsageError


def configure(parser: Parser) -> None:
    parser.add_argument("host", metavar="HOST", help="It stands for the hosts below it too.")
    parser.add_argument("seconds", nargs="?", metavar="SECONDS", help="Like 5, 200ms or 2m.")
    parser.add_argument("--off", action="store_true", help="Go back to the crawl's --delay.")
    add_swarm(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    if args.off == (args.seconds is not None):
        raise UsageError("give the host and either its delay or --off: `swarm delay HOST 5`")
    order = swarm_of(args).delay(args.host, args.seconds)
    gap = "the crawl's --delay" if args.off else f"a delay of {order.seconds:g} s"
    return report(args, order, f"{order.host} has {gap}, as has any host below it.")
