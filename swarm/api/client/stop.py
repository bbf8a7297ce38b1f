"""Stops a swarm.

A stop spreads by gossip like any order, but agents exit once they have it, and then tell nobody. So
the client itself delivers the order to the agents that were away. It delivers the very order that
the others have, not a new one, so a resume that came after the stop still overrules it.
"""

import logging
import time
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

import trio

from swarm.agent import AgentStatistics, Stop, open_stopped
from swarm.api.client.orders import OrderStatus, await_spread, labels, members
from swarm.api.client.rpc import FIRST_REPLY_SECONDS, NoAnswer, reply_address, send_command
from swarm.api.client.session import AWAY, AdminClient
from swarm.api.folder import Folder, InUse
from swarm.api.portal import Portal
from swarm.errors import SwarmError
from swarm.exchange.zeromq import open_bus

log = logging.getLogger(__name__)

# How long to wait for the agents to exit. Sealing a full WARC file sorts its index.
SEALING_SECONDS = 120.0
_RECONNECT_SECONDS = 0.5


def stop(client: AdminClient, wait: bool, keep_trying: float) -> OrderStatus:
    """Orders a stop, and with `wait`, returns only when the agents in the folder have exited.

    Agents that are away are tried for `keep_trying` seconds, and at least once.
    """
    with client.connect(to_write=True) as session:
        was_running = session.is_running
        before = session.status()
        # A stopped folder needs the order only if agents in other folders may still be crawling.
        if not was_running and (before.ended != "stopped" or not await_spread(session)):
            return OrderStatus(running=False, unheard=())
        order = Stop(*session.perform("stop", {}))
        try:
            missed = await_spread(session)
        except (
            NoAnswer
        ):  # The agent has exited, which it does once all that are present have heard.
            missed = [agent for agent in members(before) if agent.state in AWAY]

    still_sealing = False
    if wait and was_running and client.folder:
        if missed:
            log.info("Not yet heard by: %s.", ", ".join(labels(missed)))
        try:
            exited = _await_exit(client.folder)
            missed = [agent for agent in missed if agent.name not in exited]
        except InUse:
            still_sealing = True

    unheard: list[AgentStatistics] = []
    if missed:
        # Agents that a stopped folder last saw at work have most likely stopped with it.
        awaited = [agent for agent in missed if was_running or agent.state in AWAY]
        if awaited and keep_trying:
            log.info("Trying for %g s to reach %s.", keep_trying, ", ".join(labels(awaited)))
        attempts = [(agent, keep_trying if agent in awaited else 0.0) for agent in missed]
        with closing(Portal()) as portal:
            unheard = portal.submit(_deliver, order, attempts, client.secret()).result()

    if still_sealing:
        message = f"the agents in {client.folder} are still sealing or uploading"
        message += ", and exit after that"
        if unheard:
            message += f". No answer from: {', '.join(labels(unheard))}"
        raise SwarmError(message)
    reached_any = len(unheard) < len(missed)
    return OrderStatus(running=was_running or reached_any, unheard=labels(unheard))


def _await_exit(path: Path) -> set[str]:
    """Waits until the folder's lock is free, and returns the names of the agents in it.

    One that hangs there is killed by its supervisor, so it need not hear the order.
    """
    give_up_at = time.monotonic() + SEALING_SECONDS
    while True:
        try:
            with (
                Folder(path, create=False) as folder,
                open_stopped(folder.agents().values()) as stopped,
            ):
                return {agent.name for agent in stopped}
        except InUse:
            if time.monotonic() >= give_up_at:
                raise


async def _deliver(
    order: Stop, attempts: Collection[tuple[AgentStatistics, float]], secret: str
) -> list[AgentStatistics]:
    """Tries each agent for its number of seconds, and returns those that never took the order."""
    reached: set[str] = set()

    async def deliver_to(agent: AgentStatistics, seconds: float) -> None:
        with trio.move_on_after(max(seconds, FIRST_REPLY_SECONDS)):
            while True:
                with suppress(SwarmError):
                    async with open_bus(await reply_address(agent.address), None, secret) as bus:
                        await send_command(bus, agent.address, "heed", order._asdict())
                    reached.add(agent.name)
                    return
                await trio.sleep(_RECONNECT_SECONDS)

    async with trio.open_nursery() as nursery:
        for agent, seconds in attempts:
            nursery.start_soon(deliver_to, agent, seconds)
    return [agent for agent, _ in attempts if agent.name not in reached]
