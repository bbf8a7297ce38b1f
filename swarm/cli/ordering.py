"""What the commands that give an order share."""

from argparse import Namespace
from typing import TYPE_CHECKING

from swarm.cli import DONE, output

if TYPE_CHECKING:
    from swarm.api.client.orders import OrderStatus


def report(args: Namespace, order: "OrderStatus", done: str) -> int:
    """Prints `done`, and names any agents that have yet to hear the order."""
    if args.json:
        output.show_json(order._asdict())
    else:
        output.show(done)
    if not order.running:
        output.say("The crawl is not running here. This holds from when it resumes.")
        if order.unheard:
            output.say(f"If others run, give them the order with --at: {', '.join(order.unheard)}.")
    elif order.unheard:
        output.say(
            f"Not yet heard by: {', '.join(order.unheard)}. An agent that is cut off goes on as "
            "before until it reaches a peer."
        )
    return DONE
