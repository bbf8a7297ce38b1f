"""`swarm block`."""

from argparse import Namespace

from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of
from swarm.cli.ordering import report


def configure(parser: Parser) -> None:
    parser.add_argument("host", metavar="HOST", help="It stands for the hosts below it too.")
    parser.add_argument("--off", action="store_true", help="Lift the block.")
    add_swarm(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    order = swarm_of(args).block(args.host, off=args.off)
    if args.off:
        return report(args, order, f"{order.host} is no longer blocked. Its URLs are queued again.")
    return report(args, order, f"Blocked {order.host}, with any host below it. Its URLs are kept.")
