"""`swarm stop`."""

from argparse import Namespace

from swarm.cli import DONE, output
from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of


def configure(parser: Parser) -> None:
    add_swarm(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    order = swarm_of(args).stop(wait=True)
    if args.json:
        output.show_json(order._asdict())
    elif order.running:
        output.show("The agents save and exit. `swarm crawl` in each folder resumes.")
    else:
        output.show("The crawl is not running here.")
    if order.unheard:
        output.say(f"Not reached: {', '.join(order.unheard)}. If they run, stop them with --at.")
    return DONE
