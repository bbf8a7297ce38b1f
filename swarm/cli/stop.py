"""`swarm stop`."""

from argparse import Namespace

from swarm.cli import DONE, output
from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of


def configure(parser: Parser) -> None:
    parser.add_argument(
        "--keep-trying",
        default="1m",
        metavar="SECONDS",
        help="How long to try to reach agents that are down or cut off. Default: 1m.",
    )
    add_swarm(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    output.print_logs()
    order = swarm_of(args).stop(wait=True, keep_trying=args.keep_trying)
    if args.json:
        output.show_json(order._asdict())
    elif order.running:
        output.show("The agents save and exit. `swarm crawl` in each folder resumes.")
    else:
        output.show("The crawl is not running here.")
    if order.unheard:
        output.say(
            f"No answer from: {', '.join(order.unheard)}. One that runs and is cut off goes on "
            "crawling: run `swarm stop` on its machine, or here again when it can be reached."
        )
    return DONE
