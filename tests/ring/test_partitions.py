from collections import Counter

import pytest

from swarm.ring.partitions import PARTITIONS, Ring, partition_of


def equals(count):
    return {f"{index * 7919:08x}": 1.0 for index in range(count)}


@pytest.mark.parametrize("count", [1, 3, 7, 15])
def test_a_join_moves_partitions_only_to_the_newcomer(count):
    before, after = Ring(equals(count)), Ring({**equals(count), "newcomer": 1.0})
    takers = Counter(
        new for old, new in zip(before.owners, after.owners, strict=True) if old != new
    )
    assert list(takers) == ["newcomer"]
    assert takers["newcomer"] / PARTITIONS == pytest.approx(1 / (count + 1), rel=0.12)


@pytest.mark.parametrize(("count", "fullest"), [(4, 1.08), (16, 1.12), (64, 1.2)])
def test_the_ring_is_even(count, fullest):
    ring = Ring(equals(count))
    assert max(map(ring.share, ring.agents)) * count < fullest


def test_weight_sets_the_share():
    assert Ring({"a": 3.0, "b": 1.0}).share("a") == pytest.approx(0.75, abs=0.03)


def test_a_lower_weight_only_gives_partitions_away():
    assert Ring({"a": 0.5, "b": 1.0}).owned_by("a") < Ring({"a": 1.0, "b": 1.0}).owned_by("a")


def test_keys_spread_over_the_partitions():
    partitions = {partition_of(f"site{number}.test") for number in range(20_000)}
    assert len(partitions) > 11_000
    assert max(partitions) < PARTITIONS
