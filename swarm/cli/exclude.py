"""`swarm exclude`."""

from argparse import Namespace

from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of
from swarm.cli.ordering import report


def configure(parser: Parser) -> None:
    parser.add_argument(
        "pattern", metavar="RE", help="Searched for in each URL. `none` lifts every pattern."
    )
    parser.add_argument("--off", action="store_true", help="Lift this pattern.")
    add_swarm(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    from swarm.agent import CLEAR

    order = swarm_of(args).exclude(args.pattern, off=args.off)
    if args.off:
        return report(args, order, f"{args.pattern} is no longer excluded. Its URLs are queued.")
    if args.pattern == CLEAR:
        return report(args, order, "Nothing is excluded any more.")
    return report(args, order, f"Excluded {args.pattern}. No URL that matches it is fetched.")
