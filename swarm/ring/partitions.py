"""Consistent hashing with weights: which agent owns each partition of the web.

A domain hashes to one of a fixed number of partitions, which sit evenly on a ring. Each agent has
points (virtual nodes) on that ring in proportion to its weight, and a partition belongs to the
agent with the next point. So an agent that joins, or gains weight, takes partitions from all the
others, and no other partition moves.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

PARTITIONS = 2**14
# With this many, the fullest of 64 agents holds about 1.12 of the mean.
POINTS_PER_WEIGHT = 1024
# Each point costs time whenever the ring changes, and no machine is 64 times as able as another.
MAX_WEIGHT = 64.0

_SHIFT = 64 - 14


def partition_of(key: str) -> int:
    return xxh3_64_intdigest(key.encode()) >> _SHIFT


class Ring:
    """The owner of each partition. On a ring with no agents the owner is the empty name."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.agents = tuple(sorted(weights))
        self.owners, self._owned = _assign(tuple(sorted(weights.items())))

    def owned_by(self, agent: str) -> frozenset[int]:
        return self._owned.get(agent, frozenset())

    def share(self, agent: str) -> float:
        return len(self.owned_by(agent)) / PARTITIONS


class Loss(NamedTuple):
    """A partition that an agent loses to the peer `heir` once its weight is `weight` or less."""

    weight: float
    partition: int
    heir: str


def losses(weights: Mapping[str, float], agent: str, partitions: Iterable[int]) -> list[Loss]:
    """What `agent` would lose of these partitions, in order, as its weight went down."""
    own = {point: index for index, point in enumerate(_points(agent, weights[agent]))}
    heirs = {p: name for name in weights if name != agent for p in _points(name, weights[name])}
    if not heirs:
        return []
    points = sorted([*own, *heirs])
    found: list[Loss] = []
    for partition in partitions:
        # The agent keeps the partition while it has any of its points before the next peer's.
        at = bisect_left(points, partition << _SHIFT)
        holding: list[int] = []
        while (point := points[(at + len(holding)) % len(points)]) not in heirs:
            holding.append(own[point])
        # Points go from the highest index down, and the one with index 0 is never given up.
        if last_to_go := min(holding, default=0):
            found.append(Loss(last_to_go / POINTS_PER_WEIGHT, partition, heirs[point]))
    return sorted(found, reverse=True)


@lru_cache(maxsize=8)  # The agents of a simulation all ask for the same ring.
def _assign(
    weights: tuple[tuple[str, float], ...],
) -> tuple[tuple[str, ...], dict[str, frozenset[int]]]:
    """Gives the owner of each partition, and the partitions of each owner."""
    if len(weights) < 2:
        only = weights[0][0] if weights else ""
        return (only,) * PARTITIONS, {only: frozenset(range(PARTITIONS))}
    agent_at = {point: agent for agent, weight in weights for point in _points(agent, weight)}
    points = sorted(agent_at)
    places = map(partial(bisect_left, points), range(0, PARTITIONS << _SHIFT, 1 << _SHIFT))
    holders = [*map(agent_at.__getitem__, points), agent_at[points[0]]]  # The ring closes.
    owners = tuple(map(holders.__getitem__, places))
    owned: dict[str, list[int]] = {}
    for partition, owner in enumerate(owners):
        owned.setdefault(owner, []).append(partition)
    return owners, {agent: frozenset(partitions) for agent, partitions in owned.items()}


def _points(agent: str, weight: float) -> list[int]:
    name = agent.encode()
    count = max(1, round(weight * POINTS_PER_WEIGHT))
    return [xxh3_64_intdigest(b"%s/%d" % (name, index)) for index in range(count)]
