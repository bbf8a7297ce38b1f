"""Serves the dashboard, and keeps it up to date."""

import logging
import socket
import time

import trio
from hypercorn.config import Config
from hypercorn.trio import serve as serve_site

from swarm.agent import Statistics
from swarm.api.dashboard.board import Board
from swarm.api.dashboard.site import Site
from swarm.api.swarm import Swarm
from swarm.errors import SwarmError
from swarm.exchange.endpoints import split_address

# The swarm is asked this often, however many browsers are open.
POLL_SECONDS = 1.0

_SERVER_LOG = logging.getLogger("hypercorn.error")


def listen(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise SwarmError(f"cannot listen on {address} ({reason}): give --listen another") from None


async def serve(listener: socket.socket, token: str, swarm: Swarm, first: Statistics) -> None:
    """Serves the dashboard and polls the swarm, until it is cancelled."""
    board = Board(first, time.time())
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.errorlog = _SERVER_LOG
    config.include_server_header = False
    config.graceful_timeout = 0
    async with trio.open_nursery() as nursery:
        nursery.start_soon(serve_site, Site(board, token), config)
        while True:
            statuses = swarm.watch(POLL_SECONDS)
            try:
                while True:
                    status = await trio.to_thread.run_sync(
                        statuses.__next__, abandon_on_cancel=True
                    )
                    board.update(status, time.time())
            except (SwarmError, OSError) as error:
                board.error = str(error)
            await trio.sleep(POLL_SECONDS)
