"""Serves the dashboard, and keeps it up to date."""

import logging
import socket
import time
from contextlib import suppress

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
HOSTS_SECONDS = 2.0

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
        nursery.start_soon(serve_site, Site(board, swarm, token), config)
        nursery.start_soon(_poll_hosts, swarm, board)
        await _poll_status(swarm, board)


async def _poll_status(swarm: Swarm, board: Board) -> None:
    while True:
        statuses = swarm.watch(POLL_SECONDS)
        try:
            while True:
                status = await trio.to_thread.run_sync(statuses.__next__, abandon_on_cancel=True)
                board.update(status, time.time())
        except (SwarmError, OSError) as error:
            board.error = str(error)
        await trio.sleep(POLL_SECONDS)


async def _poll_hosts(swarm: Swarm, board: Board) -> None:
    """This asks every agent, and may have to wait for one, so the status does not wait for it."""
    answered_for = None
    while True:
        status = board.status
        if status != answered_for:  # A stopped crawl is asked once.
            with suppress(SwarmError, OSError):  # The status says that the swarm is out of reach.
                hosts = await trio.to_thread.run_sync(list, swarm.hosts(), abandon_on_cancel=True)
                board.update_hosts(hosts, time.time())
                answered_for = status
        await trio.sleep(HOSTS_SECONDS)
