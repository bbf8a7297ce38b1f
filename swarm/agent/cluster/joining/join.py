"""Finds the swarm at the seed nodes (the addresses of `--join`), or elects the agent to found it.

An agent that has seed URLs and finds itself among the seed nodes is a *candidate*. If no member
answers, the candidate with the least name founds the crawl and the others join it. So identical
commands make one swarm, whether they are started in any order or all at once.
"""

import logging
import math

import trio

from swarm.agent.cluster.joining.seed_nodes import SeedNodes
from swarm.agent.launch import Launch
from swarm.agent.state.shared import SharedState
from swarm.agent.world import World
from swarm.codec import ProtocolError
from swarm.errors import SwarmError
from swarm.exchange import messages
from swarm.exchange.bus import Bus, Lane
from swarm.exchange.messages import Envelope, Gossip, Hello, Refusal, UnknownVersion

log = logging.getLogger(__name__)

HELLO_SECONDS = 0.25
# A machine that has just started may not be in DNS yet.
LOOK_UP_SECONDS = 2.0
# A wait that may be longer than this is announced, once it has lasted a tenth of it.
QUIET_SECONDS = 30.0
# A candidate gives a running swarm, or a candidate that goes before it, this long to speak.
FOUNDING_SECONDS = 2.0


async def join(shared: SharedState, bus: Bus, launch: Launch, world: World, crawl: str) -> bool:
    """Gets the roster from any member, and gives True. Gives False if we are to found the crawl.

    `crawl` is the id that it would then have. It is empty if we have no seeds, and so cannot found
    one.
    """
    seed_nodes = SeedNodes(launch.join, world.expand)
    names = ", ".join(launch.join)
    now = trio.current_time()
    seconds = launch.join_seconds
    candidate = False
    look_up_at = now
    deadline = now + seconds
    announce_at = now + QUIET_SECONDS / 10 if seconds > QUIET_SECONDS else math.inf
    while (now := trio.current_time()) < deadline:
        if now >= announce_at and not candidate:
            announce_at = math.inf
            log.info("Waiting up to %.0f s for an agent at %s.", seconds, names)
        if now >= look_up_at:
            await seed_nodes.look_up()
            look_up_at = trio.current_time() + LOOK_UP_SECONDS
        # Only a candidate names a crawl.
        our_crawl = crawl if candidate else ""
        hello = messages.encode(Envelope(our_crawl, shared.me, "", Hello(bus.address)))
        for address in seed_nodes.addresses:
            bus.send(address, Lane.CONTROL, hello)
        with trio.move_on_after(HELLO_SECONDS):
            while True:
                their_crawl, sender = await _hear(shared, bus)
                if shared.crawl:
                    return True
                if crawl and sender == shared.me and not candidate:
                    # We have heard our own hello, so we are one of the seed nodes.
                    candidate = True
                    deadline = trio.current_time() + FOUNDING_SECONDS
                elif candidate and their_crawl and sender < shared.me:
                    # That candidate goes before us, so we wait for it to found the crawl.
                    deadline = trio.current_time() + FOUNDING_SECONDS
        if seed_nodes.addresses and _refusing(bus, seed_nodes) == seed_nodes.addresses:
            break
    # Beside a swarm that we cannot talk to, a crawl of our own would ask each host twice.
    if refusing := _refusing(bus, seed_nodes):
        raise SwarmError(f"the agent at {refusing[0]} has another secret: use the swarm's own")
    if candidate:
        return False
    if not seed_nodes.addresses:
        raise SwarmError(f"DNS has no address for {names}: check the name to --join")
    raise SwarmError(
        f"no agent answers at {names}: check that the first one is running, "
        f"and that it can reach us at {bus.address}"
    )


async def _hear(shared: SharedState, bus: Bus) -> tuple[str, str]:
    """Takes in the next message, and gives its crawl and its sender."""
    while True:
        try:
            crawl, sender, _, message, _ = messages.decode(await bus.receive())
            if crawl and isinstance(message, Gossip) and message.roster:
                shared.merge(message.roster)
        except UnknownVersion as error:
            raise SwarmError(str(error)) from None
        except ProtocolError:
            continue
        if isinstance(message, Refusal):
            raise SwarmError(f"the swarm refuses us: {message.reason[:200]!r}")
        return crawl, sender


def _refusing(bus: Bus, seed_nodes: SeedNodes) -> list[str]:
    """The seed nodes that have another secret."""
    return [address for address in seed_nodes.addresses if bus.trouble(address) == "secret"]
