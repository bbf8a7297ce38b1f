"""`swarm forget`."""

from argparse import Namespace

from swarm.cli import DONE, output
from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of


def configure(parser: Parser) -> None:
    parser.add_argument("agent", metavar="AGENT", help="A name or an address, as in swarm status.")
    add_swarm(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    output.print_logs()
    name = swarm_of(args).forget(args.agent)
    if args.json:
        output.show_json({"agent": name})
    else:
        output.show(
            f"Agent {name} is forgotten. As the crawl runs, the pages that only it held "
            "are fetched again."
        )
    return DONE
