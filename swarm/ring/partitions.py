"""The weighted hash ring.

Partitions sit evenly on the ring, and each belongs to the agent with the next point. So an agent
that joins, or gains weight, takes partitions from all the others, and no other partition moves.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

PARTITIONS = 2**14
# With this many, the fullest of 64 agents holds about 1.12 of the mean.
POINTS_PER_WEIGHT = 1024
# Each point costs time whenever the ring changes, and no machine is worth more of its peers.
MAX_WEIGHT = 64.0

_SHIFT = 64 - 14


def partition_of(key: str) -> int:
    return xxh3_64_intdigest(key.encode()) >> _SHIFT


class Ring:
    """Who owns each partition. On a ring with no agents the owner is the empty name."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.agents = tuple(sorted(weights))
        self.owners, self._owned = _assign(tuple(sorted(weights.items())))

    def owned_by(self, agent: str) -> frozenset[int]:
        return self._owned.get(agent, frozenset())

    def share(self, agent: str) -> float:
        return len(self.owned_by(agent)) / PARTITIONS


class Loss(NamedTuple):
    """At this weight or less, an agent loses the partition to the heir."""

    weight: float
    partition: int
    heir: str


def losses(weights: Mapping[str, float], agent: str, partitions: Iterable[int]) -> list[Loss]:
    """What `agent` would lose of these partitions, in order, as its weight went down."""
    own = {point: index for index, point in enumerate(_points(agent, weights[agent]))}
    heirs = {p: name for name in weights if name != agent for p in _points(name, weights[name])}
    points, found = sorted([*own, *heirs]), list[Loss]()
    for partition in partitions if heirs else ():
        at, holding = bisect_left(points, partition << _SHIFT), list[int]()
        while (point := points[(at + len(holding)) % len(points)]) not in heirs:
            holding.append(own[point])
        if first := min(holding, default=0):  # The first point is never given up.
            found.append(Loss(first / POINTS_PER_WEIGHT, partition, heirs[point]))
    return sorted(found, reverse=True)


@lru_cache(maxsize=8)  # The agents of a simulation all ask for the same ring.
def _assign(
    weights: tuple[tuple[str, float], ...],
) -> tuple[tuple[str, ...], dict[str, frozenset[int]]]:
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
