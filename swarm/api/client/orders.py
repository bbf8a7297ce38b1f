"""Finds out which agents have yet to hear an order.

An order, such as a pause or a block, is given to one agent, which writes it to disk. It then
spreads by gossip, so an agent that is away hears it when it is next in touch with a peer.
"""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from swarm.agent import AgentStatistics, Statistics
from swarm.api.client.session import AWAY, Session

# An order reaches the agents that are present in a round trip or two.
SPREAD_SECONDS = 5.0
_POLL_SECONDS = 0.1

HasHeard = Callable[[AgentStatistics], bool]


class OrderStatus(NamedTuple):
    """How far an order has spread, and what it was about."""

    running: bool  # If not, the order was left in a stopped crawl's folder.
    unheard: tuple[str, ...]  # The agents that do not have it yet.
    host: str = ""  # For a block or a delay.
    seconds: float | None = None  # For a delay.
    seeds: int = 0  # How many seeds were added.


def _is_informed(agent: AgentStatistics) -> bool:
    return agent.informed


def await_order_status(session: Session, has_heard: HasHeard = _is_informed) -> OrderStatus:
    """Gives the order that was just made a moment to spread, and says how far it got."""
    return OrderStatus(session.is_running, labels(await_spread(session, has_heard)))


def await_spread(session: Session, has_heard: HasHeard = _is_informed) -> list[AgentStatistics]:
    """Waits until the agents that are present have heard, and returns those that have not."""
    if not session.is_running:
        agents = members(session.status())
        return [agent for agent in agents if agent.name not in session.stopped_agents]
    give_up_at = time.monotonic() + SPREAD_SECONDS
    while True:
        unheard = [agent for agent in members(session.status()) if not has_heard(agent)]
        if all(agent.state in AWAY for agent in unheard) or time.monotonic() >= give_up_at:
            return unheard
        time.sleep(_POLL_SECONDS)


def members(status: Statistics) -> list[AgentStatistics]:
    """Returns the agents that still belong to the swarm."""
    return [agent for agent in status.agents if agent.state not in ("left", "forgotten")]


def labels(agents: Iterable[AgentStatistics]) -> tuple[str, ...]:
    """Names the agents for a message to the user."""
    return tuple(f"{agent.name} at {agent.address}" for agent in agents)
