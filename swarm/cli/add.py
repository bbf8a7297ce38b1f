"""`swarm add`."""

from argparse import Namespace
from contextlib import ExitStack

from swarm.cli import output
from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of
from swarm.cli.ordering import report
from swarm.cli.seeds import add_seeds, seed_files
from swarm.errors import UsageError


def configure(parser: Parser) -> None:
    add_seeds(parser)
    add_swarm(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    if not (args.seed or args.seeds):
        raise UsageError("there is nothing to add: give a URL, or a file of them with --seeds")
    output.print_logs()
    with ExitStack() as stack:
        files = seed_files(args, [], stack)
        order = swarm_of(args).add([seed for seed in args.seed if seed != "-"], *files)
    return report(args, order, f"Added {output.count(order.seeds, 'seed')}.")
