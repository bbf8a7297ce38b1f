"""How far an order has spread."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from swarm.agent.admin.statistics import AgentStatistics, Statistics
from swarm.api.client.session import Access

# An order reaches the agents that are present in a round trip or two.
SPREAD_SECONDS = 5.0
_LOOK_SECONDS = 0.1
AWAY = ("absent", "taken over")

Has = Callable[[AgentStatistics], bool]


class Order(NamedTuple):
    """An order is on disk, and spreads to each agent as soon as it is in touch."""

    running: bool  # If not, it was left in a stopped crawl's folder.
    unheard: tuple[str, ...]  # The agents that do not have it yet.
    host: str = ""
    seconds: float | None = None
    seeds: int = 0


def _is_informed(agent: AgentStatistics) -> bool:
    return agent.informed


def heard(access: Access, has: Has = _is_informed) -> Order:
    return Order(access.stopped is None, named(lacking(access, has)))


def lacking(access: Access, has: Has = _is_informed) -> list[AgentStatistics]:
    """Gives the agents that are present a moment to hear an order."""
    if access.stopped:
        return [agent for agent in members(access.status()) if agent.name not in access.here]
    give_up_at = time.monotonic() + SPREAD_SECONDS
    while True:
        rest = [agent for agent in members(access.status()) if not has(agent)]
        if all(agent.state in AWAY for agent in rest) or time.monotonic() >= give_up_at:
            return rest
        time.sleep(_LOOK_SECONDS)


def members(now: Statistics) -> list[AgentStatistics]:
    return [agent for agent in now.agents if agent.state not in ("left", "forgotten")]


def named(agents: Iterable[AgentStatistics]) -> tuple[str, ...]:
    return tuple(f"{agent.name} at {agent.address}" for agent in agents)
