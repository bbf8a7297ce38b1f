"""How far an order has spread."""

import time
from collections.abc import Callable
from typing import NamedTuple

from swarm.agent.statistics import AgentStatistics
from swarm.api.access import Access

# An order reaches the agents that are present in a round trip or two.
SPREAD_SECONDS = 5.0
_LOOK_SECONDS = 0.1
AWAY = ("absent", "taken over")


class Order(NamedTuple):
    """An order is on disk, and spreads to each agent as soon as it is in touch."""

    running: bool  # If not, it was left in a stopped crawl's folder.
    unheard: tuple[str, ...]  # The agents that do not have it yet.
    host: str = ""
    seconds: float | None = None
    seeds: int = 0


def heard(access: Access) -> Order:
    """Gives the agents that are present a moment to hear an order."""
    give_up_at = time.monotonic() + SPREAD_SECONDS * (access.stopped is None)
    while time.monotonic() < give_up_at and unheard(
        access, lambda agent: not (agent.informed or agent.state in AWAY)
    ):
        time.sleep(_LOOK_SECONDS)
    return Order(access.stopped is None, unheard(access, lambda agent: not agent.informed))


def unheard(access: Access, lacks: Callable[[AgentStatistics], bool]) -> tuple[str, ...]:
    agents = access.status().agents
    return tuple(
        f"{agent.name} at {agent.address}"
        for agent in agents
        if agent.state not in ("left", "forgotten")
        and (agent.name not in access.here if access.stopped else lacks(agent))
    )
