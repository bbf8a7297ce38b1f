"""`swarm pause`."""

from argparse import Namespace

from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of
from swarm.cli.ordering import report


def configure(parser: Parser) -> None:
    parser.add_argument("--off", action="store_true", help="Go on fetching.")
    add_swarm(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    order = swarm_of(args).pause(off=args.off)
    paused = "Paused: requests under way finish, and none starts until `swarm pause --off`."
    return report(args, order, "The pause is lifted." if args.off else paused)
