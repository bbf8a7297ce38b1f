"""The contract of a link, kept by the real one and the simulated one alike."""

from random import Random

import pytest
import trio

from swarm.errors import SwarmError, UsageError
from swarm.exchange import secret, zeromq
from swarm.exchange.bus import MAX_MESSAGE_BYTES, Lane
from swarm.lab.sim.network import Network
from tests.support.buses import OTHER_SECRET, SECRET, deliver, receive, trouble_with


@pytest.fixture(params=["zeromq", "simulated"])
def open_bus(request, monkeypatch):
    monkeypatch.setattr(secret, "_SCRYPT_COST", 2)
    network = Network(Random(1), bandwidth=1e9)

    def open_bus(address="127.0.0.1:0", secret=SECRET):
        if request.param == "zeromq":
            return zeromq.open_bus(address, None, secret)
        return network.open_bus(address, secret)

    return open_bus


@pytest.mark.parametrize("lane", Lane)
async def test_messages_arrive_whole_and_in_order(open_bus, lane):
    payloads = [b"", bytes(MAX_MESSAGE_BYTES), *(b"%d" % n for n in range(100))]
    async with open_bus() as a, open_bus() as b:
        for sender, receiver in [(a, b), (b, a), (a, a)]:
            for payload in payloads:
                sender.send(receiver.address, lane, payload)
            assert [await receive(receiver) for _ in payloads] == payloads
            assert sender.trouble(receiver.address) is None


async def test_an_oversize_message_is_the_senders_error(open_bus):
    async with open_bus() as a:
        with pytest.raises(ValueError, match="is over"):
            a.send(a.address, Lane.BULK, bytes(MAX_MESSAGE_BYTES + 1))


async def test_a_full_queue_drops(open_bus):
    async with open_bus() as a, open_bus() as b:
        payload = bytes(MAX_MESSAGE_BYTES)
        for _ in range(1000):
            a.send(b.address, Lane.BULK, payload)
        assert 2 <= len(await deliver(a, b, b"end", Lane.BULK)) < 1000


async def test_the_wrong_secret_gets_nothing_and_is_told(open_bus):
    async with open_bus() as a, open_bus(secret=OTHER_SECRET) as stranger:
        assert await trouble_with(stranger, a.address) == "secret"
        assert await trouble_with(a, stranger.address) == "secret"
        assert await deliver(a, a, b"own") == []
        assert await deliver(stranger, stranger, b"own") == []


@pytest.mark.parametrize("lane", Lane)
async def test_a_peer_that_restarts_is_reached_and_gets_nothing_stale(open_bus, lane):
    async with open_bus() as a:
        async with open_bus() as b:
            await deliver(a, b, b"before", lane)
        assert await trouble_with(a, b.address, b"stale") == "unreachable"
        async with open_bus(b.address) as b:
            assert await deliver(a, b, b"after", lane) == []
            assert a.trouble(b.address) is None


@pytest.mark.parametrize("address", ["nonsense", "127.0.0.1:99999", "ipc://x:1", ""])
async def test_a_malformed_address_is_unreachable(open_bus, address):
    async with open_bus() as a:
        assert await trouble_with(a, address) == "unreachable"
        a.drop(address)
        assert a.trouble(address) is None


async def test_sending_after_a_drop_starts_afresh(open_bus):
    async with open_bus() as a, open_bus() as b:
        await deliver(a, b, b"hello")
        a.send(b.address, Lane.CONTROL, b"goodbye")
        a.drop(b.address)
        while await receive(b) != b"goodbye":
            pass
        assert await deliver(a, b, b"again") == []


@pytest.mark.parametrize("cancelled", [False, True])
async def test_last_messages_leave_at_close(open_bus, cancelled):
    async with open_bus() as b:
        with trio.CancelScope() as scope:
            async with open_bus() as a:
                a.send(b.address, Lane.CONTROL, b"control")
                a.send(b.address, Lane.BULK, b"bulk")
                if cancelled:
                    scope.cancel()
                    await trio.sleep_forever()
        a.send(b.address, Lane.CONTROL, b"too late")
        assert {await receive(b), await receive(b)} == {b"control", b"bulk"}


async def test_a_cancelled_receive_loses_nothing(open_bus):
    async with open_bus() as a:
        a.send(a.address, Lane.CONTROL, b"one")
        a.send(a.address, Lane.CONTROL, b"two")
        assert await receive(a) == b"one"
        with trio.move_on_after(0):
            await a.receive()
        assert await receive(a) == b"two"


async def test_errors_come_out_as_themselves(open_bus):
    with pytest.raises(KeyError):
        async with open_bus() as a:
            with pytest.raises(SwarmError, match="in use"):
                async with open_bus(a.address):
                    pass
            with pytest.raises(UsageError, match="HOST:PORT"):
                async with open_bus("7400"):
                    pass
            raise KeyError
