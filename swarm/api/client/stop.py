"""Stops a swarm. Stopped agents tell nobody, so we take the order to those that were away.

We carry the very order that the others have, so a resume that came after it still overrules it.
"""

import logging
from collections.abc import Sequence
from contextlib import closing, suppress

import trio

from swarm.agent.admin.client import ANSWER_SECONDS, Silence, answer_address, ask, open_stopped
from swarm.agent.admin.orders import Stop
from swarm.agent.admin.statistics import AgentStatistics
from swarm.api.client.orders import AWAY, Order, lacking, members, named
from swarm.api.client.session import Door
from swarm.api.folder import Folder, InUse
from swarm.api.portal import Portal
from swarm.errors import SwarmError
from swarm.exchange.zeromq import open_link

log = logging.getLogger(__name__)

# Sealing a full WARC file sorts its index.
SEALING_SECONDS = 120.0
_REDIAL_SECONDS = 0.5


def stop(door: Door, wait: bool, keep_trying: float) -> Order:
    """With `wait`, until the door's folder is free."""
    with door.open() as access:
        running, before = access.stopped is None, access.status()
        if not running and (before.ended != "stopped" or not lacking(access)):
            return Order(False, ())
        order = Stop(*access.one("stop", {}))
        try:
            rest = lacking(access)
        except Silence:  # It exits only once all that are present have heard.
            rest = [agent for agent in members(before) if agent.state in AWAY]
    sealing = False
    if wait and running and door.folder:
        try:
            with (
                Folder(door.folder, create=False, patience=SEALING_SECONDS) as folder,
                open_stopped(folder.agents().values()) as found,
            ):
                rest = [each for each in rest if all(each.name != a.shared.me for a in found)]
        except InUse:
            sealing = True
    unheard = rest
    if rest:
        # Those that a stopped folder last saw at work have most likely stopped with it.
        awaited = [each for each in rest if running or each.state in AWAY] if keep_trying else []
        if awaited:
            log.info("Trying for %g s to reach %s.", keep_trying, ", ".join(named(awaited)))
        errands = [(each, keep_trying * (each in awaited)) for each in rest]
        with closing(Portal()) as portal:
            unheard = portal.submit(_carry, order, errands, door.secret()).result()
    if sealing:
        raise SwarmError(
            f"the agents in {door.folder} are still sealing or uploading, and exit after that"
            + (f". No answer from: {', '.join(named(unheard))}" if unheard else "")
        )
    return Order(running or unheard != rest, named(unheard))


async def _carry(
    order: Stop, errands: Sequence[tuple[AgentStatistics, float]], secret: str
) -> list[AgentStatistics]:
    """Tries each agent for its seconds, and at least once. Gives those that never took it."""
    reached: set[str] = set()

    async def visit(agent: AgentStatistics, seconds: float) -> None:
        with trio.move_on_after(max(seconds, ANSWER_SECONDS)):
            while True:
                with suppress(SwarmError):
                    async with open_link(await answer_address(agent.address), None, secret) as link:
                        await ask(link, agent.address, "heed", order._asdict())
                    reached.add(agent.name)
                    return
                await trio.sleep(_REDIAL_SECONDS)

    async with trio.open_nursery() as nursery:
        for errand in errands:
            nursery.start_soon(visit, *errand)
    return [agent for agent, _ in errands if agent.name not in reached]
