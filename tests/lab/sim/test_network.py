"""Conditions on the simulated bus. Its contract is in tests/exchange/test_bus.py."""

from contextlib import asynccontextmanager
from random import Random

import pytest
import trio

from swarm.errors import UsageError
from swarm.exchange.bus import MAX_QUEUED_MESSAGES, Lane
from swarm.lab.sim.network import Network, Traffic

A, B = "a:1", "b:1"


@asynccontextmanager
async def pair(seed=0, **conditions):
    network = Network(Random(seed), **conditions)
    async with network.open_bus(A) as a, network.open_bus(B) as b:
        yield network, a, b


async def arrivals(bus, seconds=1000):
    start, got = trio.current_time(), []
    with trio.move_on_after(seconds):
        while True:
            payload = await bus.receive()
            got.append((round(trio.current_time() - start, 6), payload))
    return got


async def test_bulk_queues_behind_bulk_and_control_does_not(autojump_clock):
    async with pair(latency=0.5, bandwidth=2) as (_, a, b):
        a.send(B, Lane.BULK, b"four")
        a.send(B, Lane.BULK, b"..")
        a.send(B, Lane.CONTROL, b"beat")
        assert await arrivals(b) == [(0.5, b"beat"), (2.5, b"four"), (3.5, b"..")]


async def test_a_new_bandwidth_applies_to_what_is_queued(autojump_clock):
    async with pair(latency=0, bandwidth=1) as (network, a, b):
        a.send(B, Lane.BULK, b"x" * 100)
        a.send(B, Lane.BULK, b"y" * 100)
        await trio.sleep(50)
        network.set(A, B, bandwidth=50)
        assert await arrivals(b) == [(1, b"x" * 100), (3, b"y" * 100)]

        network.set(target=B, bandwidth=0)
        for _ in range(MAX_QUEUED_MESSAGES + 3):
            a.send(B, Lane.BULK, b"z")
        assert await arrivals(b) == []
        network.set(bandwidth=1000)
        assert len(await arrivals(b)) == MAX_QUEUED_MESSAGES
        assert network.traffic().overflowed == 3


async def test_a_sleeping_receiver_wakes_for_an_earlier_message(autojump_clock):
    async with pair(latency=1, bandwidth=0.01) as (_, a, b), trio.open_nursery() as nursery:

        async def send_later():
            await trio.sleep(5)
            a.send(B, Lane.CONTROL, b"early")

        a.send(B, Lane.BULK, b"x")
        nursery.start_soon(send_later)
        assert await arrivals(b) == [(6, b"early"), (101, b"x")]


async def test_a_one_way_cut_loses_what_is_in_flight_and_heals(autojump_clock):
    async with pair(latency=1) as (network, a, b):
        a.send(B, Lane.CONTROL, b"in flight")
        network.cut([A], [B], one_way=True)
        a.send(B, Lane.CONTROL, b"cut")
        b.send(A, Lane.CONTROL, b"back")
        assert (a.trouble(B), b.trouble(A)) == ("unreachable", None)
        network.heal()
        a.send(B, Lane.CONTROL, b"healed")
        assert await arrivals(b, 2) == [(1, b"healed")]
        assert await a.receive() == b"back"


async def test_what_has_not_left_dies_with_its_sender(autojump_clock):
    network = Network(Random(0), bandwidth=10)
    async with network.open_bus(B) as b:
        async with network.open_bus(A) as a:
            a.send(B, Lane.BULK, b"x")
            a.send(B, Lane.BULK, b"y" * 100)
        assert [payload for _, payload in await arrivals(b)] == [b"x"]


async def test_loss_duplication_and_order(autojump_clock):
    async def run(seed, **conditions):
        async with pair(seed, jitter=0.1, **conditions) as (_, a, b):
            for n in range(1000):
                a.send(B, Lane.CONTROL, b"%d" % n)
            return [int(payload) for _, payload in await arrivals(b)]

    lossy = await run(1, loss=0.3)
    assert 640 < len(lossy) < 760
    assert lossy == sorted(lossy) == await run(1, loss=0.3) != await run(2, loss=0.3)
    assert 1240 < len(await run(1, duplication=0.3)) < 1360
    shuffled = await run(1, reordering=0.3)
    assert shuffled != sorted(shuffled) == list(range(1000))


async def test_sends_are_counted_and_observed(autojump_clock):
    seen = []
    async with pair(loss=1) as (network, a, b):
        network.observers.append(lambda *send: seen.append(send))
        a.send(B, Lane.BULK, b"12345")
        a.send(B, Lane.CONTROL, b"12")
        b.send(A, Lane.CONTROL, b"1")
    assert seen[0] == (A, B, Lane.BULK, b"12345")
    assert network.traffic() == Traffic(3, 8)
    assert network.traffic(A, B) == Traffic(2, 7)
    assert network.traffic(lane=Lane.CONTROL) == Traffic(2, 3)


async def test_a_setting_for_anyone_covers_agents_yet_to_come(autojump_clock):
    network = Network(Random(0))
    network.set(target=B, latency=3)
    assert network.conditions("new:1", B).latency == 3
    assert network.conditions(B, "new:1").latency < 3
    with pytest.raises(UsageError, match="shares"):
        network.set(loss=10)
