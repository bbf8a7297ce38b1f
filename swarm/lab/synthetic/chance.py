"""Randomness that is a function of its labels, so any page can be made alone, in any process."""

import math
from random import Random

from xxhash import xxh3_64_intdigest


class Chance:
    """A source of random values, each a hash of the seed and a label such as "robots 7"."""

    def __init__(self, seed: int) -> None:
        self._seed = xxh3_64_intdigest(str(seed).encode())

    def number(self, label: str) -> int:
        return xxh3_64_intdigest(label.encode(), self._seed)

    def share(self, label: str) -> float:
        """From 0 up to, but never, 1."""
        return (xxh3_64_intdigest(label.encode(), self._seed) >> 11) / 2**53

    def stream(self, label: str) -> Random:
        return Random(self.number(label))


def around(mean: float, spread: float, share: float) -> float:
    """A value within `spread` of `mean`, as a fraction of it, for a uniform `share`."""
    return mean * (1 + spread * (2 * share - 1))


def zipf_below(rank: int, count: int, exponent: float) -> float:
    """The share of a Zipf law over `count` ranks that lies before `rank`, by its integral."""
    if math.isclose(exponent, 1):
        return math.log1p(rank) / math.log1p(count)
    rise = 1 - exponent
    return (math.pow(rank + 1, rise) - 1) / (math.pow(count + 1, rise) - 1)


def zipf_rank(share: float, count: int, exponent: float) -> int:
    """The inverse of `zipf_below`: a rank, from 0, for a uniform `share`."""
    if math.isclose(exponent, 1):
        place = math.pow(count + 1, share)
    else:
        rise = 1 - exponent
        place = math.pow(1 + share * (math.pow(count + 1, rise) - 1), 1 / rise)
    return int(place) - 1 if place < count else count - 1
