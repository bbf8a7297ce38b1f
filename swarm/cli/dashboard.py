"""`swarm dashboard`."""

import os
import re
import secrets
import signal
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from functools import partial

from swarm.cli import DONE, output
from swarm.cli.arguments import Parser, add_json, add_swarm, swarm_of
from swarm.errors import UsageError

VARIABLE = "SWARM_DASHBOARD_TOKEN"


def configure(parser: Parser) -> None:
    parser.epilog = f"The token is new each time, unless {VARIABLE} holds one."
    add_swarm(parser)
    parser.add_argument(
        "--listen",
        default="127.0.0.1:0",
        metavar="HOST:PORT",
        help="Where to serve the page and /metrics. Default: a free loopback port.",
    )
    add_json(parser)


def run(args: Namespace) -> int:
    import trio

    from swarm.archive.extras import needs
    from swarm.exchange.endpoints import is_wildcard, join_address
    from swarm.web.net.guard import is_loopback

    with needs("dashboard"):
        from swarm.api.dashboard.server import listen, serve

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    token = _token()
    swarm = swarm_of(args)
    first = swarm.status()  # A wrong folder, address or secret is told here, and not on a page.
    with listen(args.listen) as listener:
        host, port = listener.getsockname()[:2]
        if not is_loopback(host):
            output.say("This is plain HTTP: whoever can read the traffic can read the token.")
        origin = "http://" + join_address(os.uname().nodename if is_wildcard(host) else host, port)
        link = f"{origin}/?token={token}"
        metrics = f"{origin}/metrics"
        output.say(f"Prometheus reads {metrics} with the same token as bearer. Ctrl-C stops.")
        if args.json:
            output.show_json({"url": link, "metrics": metrics, "token": token})
        else:
            output.show(link)
        sys.stdout.flush()
        trio.run(_until_signalled, partial(serve, listener, token, swarm, first))
    return DONE


async def _until_signalled(work: Callable[[], Awaitable[None]]) -> None:
    """Runs `work` until a signal comes. A handler that raised would break trio's own loop."""
    import trio

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(work)
            await anext(signals)
            nursery.cancel_scope.cancel()


def _token() -> str:
    token = os.environ.get(VARIABLE, "").strip() or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[\w.~-]{16,256}", token, re.ASCII):
        raise UsageError(
            f"{VARIABLE} needs 16 to 256 letters and digits, such as `openssl rand -hex 24` prints"
        )
    return token
