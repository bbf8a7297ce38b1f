"""What only real sockets can get wrong. The contract is in test_bus.py."""

import math
import socket
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import pytest
import trio
import zmq

from swarm.errors import UsageError
from swarm.exchange import dialling, endpoints, secret
from swarm.exchange.bus import MAX_MESSAGE_BYTES, Lane
from swarm.exchange.zeromq import open_bus
from tests.support.buses import OTHER_SECRET, SECRET, deliver, receive, trouble_with
from tests.support.relay import open_relay


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(secret, "_SCRYPT_COST", 2)
    monkeypatch.setitem(dialling.PATIENCE_SECONDS, Lane.CONTROL, 0.2)


def bus(listen="127.0.0.1:0", advertise=None, secret=SECRET):
    return open_bus(listen, advertise, secret)


@contextmanager
def raw_client(address, client_keys=None):
    """A DEALER that knows the listener's public key, and reports when it is turned away."""
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.linger = 0
        if client_keys:
            dealer.curve_serverkey = secret.derive_keys(SECRET).server_public
            dealer.curve_publickey, dealer.curve_secretkey = client_keys
        with dealer.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            dealer.connect(f"tcp://{address}")
            try:
                yield dealer, monitor
            finally:
                dealer.disable_monitor()


def member_keys():
    keys = secret.derive_keys(SECRET)
    return keys.client_public, keys.client_secret


async def hung_up(monitor):
    with trio.fail_after(20):
        await dialling.until_ready(monitor, zmq.POLLIN)


@pytest.mark.parametrize("keys", [None, zmq.curve_keypair()], ids=["plain", "own keys"])
async def test_knowing_the_listeners_public_key_is_not_enough(keys):
    async with bus() as a:
        with raw_client(a.address, keys) as (dealer, monitor):
            dealer.send(b"let me in")
            await hung_up(monitor)
        assert await deliver(a, a, b"own") == []


async def test_several_frames_and_oversize_frames_are_dropped():
    async with bus() as a:
        with raw_client(a.address, member_keys()) as (dealer, monitor):
            dealer.send_multipart([b"one", b"two", b"three"])
            dealer.send(b"single")
            assert await receive(a) == b"single"
            dealer.send(bytes(MAX_MESSAGE_BYTES + 1))
            await hung_up(monitor)
        assert await deliver(a, a, b"own") == []


async def test_garbage_and_silence_stop_nobody():
    async with bus() as a, AsyncExitStack() as streams:
        for garbage in [b"", b"GET / HTTP/1.1\r\n\r\n", b"\xff" * 200, b"\x01\x00\x02\x00x"]:
            stream = await trio.open_tcp_stream(*endpoints.split_address(a.address))
            await (await streams.enter_async_context(stream)).send_all(garbage)
        assert await deliver(a, a, b"own") == []


async def test_a_tunnel_with_nothing_behind_it_is_not_taken_for_a_wrong_secret():
    with open_relay() as relay:
        async with bus() as a:
            assert await trouble_with(a, relay.address) == "unreachable"


async def test_a_silent_listener_is_unreachable(monkeypatch):
    monkeypatch.setattr(dialling, "DIAL_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        async with bus() as a:
            assert await trouble_with(a, f"127.0.0.1:{silent.getsockname()[1]}") == "unreachable"


async def test_a_peer_is_reached_once_its_secret_is_put_right():
    async with bus() as a:
        async with bus(secret=OTHER_SECRET) as b:
            assert await trouble_with(a, b.address) == "secret"
        async with bus(b.address) as b:
            await deliver(a, b, b"hello")
            assert a.trouble(b.address) is None


async def test_both_lanes_recover_after_a_split():
    async with bus() as a, bus() as b:
        with open_relay(b.address) as relay:
            await deliver(a, b, b"before", Lane.BULK, relay.address)
            relay.target = None
            assert await trouble_with(a, relay.address) == "unreachable"
            relay.target = b.address
            for lane in Lane:
                await deliver(a, b, lane.name.encode(), lane, relay.address)


async def test_control_overtakes_bulk_on_a_thin_line():
    batch = bytes(2**20)
    async with bus() as a, bus() as b:
        with open_relay(b.address) as relay:
            await deliver(a, b, b"ready", Lane.BULK, relay.address)
            relay.bandwidth = 5000
            a.send(relay.address, Lane.BULK, batch)
            for beat in range(5):
                assert batch not in await deliver(a, b, b"%d" % beat, address=relay.address)
            relay.bandwidth = math.inf
            while await receive(b) != batch:
                pass


async def test_closing_does_not_wait_for_a_peer_that_takes_nothing():
    async with bus() as b:
        with open_relay(b.address) as relay:
            start = trio.current_time()
            async with bus() as a:
                await deliver(a, b, b"ready", Lane.BULK, relay.address)
                relay.bandwidth = 0
                for _ in range(20):
                    a.send(relay.address, Lane.BULK, bytes(MAX_MESSAGE_BYTES))
                    await trio.lowlevel.checkpoint()
            assert trio.current_time() - start < dialling.UNACKNOWLEDGED_SECONDS


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
async def test_every_descriptor_is_given_back():
    before = len(list(Path("/proc/self/fd").iterdir()))
    async with bus() as a, bus(secret=OTHER_SECRET) as stranger:
        await deliver(a, a, b"own", Lane.BULK)
        await trouble_with(a, stranger.address)
    assert len(list(Path("/proc/self/fd").iterdir())) <= before


@pytest.mark.parametrize("host", ["localhost", "[::1]"])
async def test_names_and_ipv6(host):
    if host == "[::1]" and endpoints._source_for("::1") is None:
        pytest.skip("no IPv6 here")
    async with bus() as a, bus(f"{host}:0") as b:
        assert b.address.startswith(f"{host}:")
        await deliver(a, b, b"hello")


async def test_each_address_of_a_name_is_tried(monkeypatch):
    async def look_up(host):
        return ["127.0.0.2", "127.0.0.1"] if host == "peer.test" else []

    monkeypatch.setattr(dialling, "look_up", look_up)
    monkeypatch.setattr(dialling, "DIAL_SECONDS", 1)
    async with bus() as a, bus(advertise="peer.test:0") as b:
        assert b.address.startswith("peer.test:")
        await deliver(a, b, b"hello")
        assert await trouble_with(a, "unknown.test:7400") == "unreachable"


@pytest.mark.parametrize(
    ("listen", "advertise", "message"),
    [
        ("127.0.0.1", None, "HOST:PORT"),
        ("::1:7400", None, r"\[::1\]:7400"),
        ("tcp://127.0.0.1:7400", None, "HOST:PORT"),
        ("127.0.0.1:0", "0.0.0.0:7400", "peers cannot dial"),
    ],
)
async def test_bad_addresses(listen, advertise, message):
    with pytest.raises(UsageError, match=message):
        async with bus(listen, advertise):
            pass


async def test_a_name_with_no_address_here(monkeypatch):
    async def look_up(host):
        return []

    monkeypatch.setattr("swarm.exchange.zeromq.look_up", look_up)
    with pytest.raises(UsageError, match="not an address of this machine"):
        async with bus("elsewhere.test:7400"):
            pass


@pytest.mark.parametrize(
    ("toward", "default_route", "advertised"),
    [
        ("10.0.0.9:7400", "192.168.1.5", "10.0.0.5"),
        ("127.0.0.1:7400", "192.168.1.5", "192.168.1.5"),
        (None, "192.168.1.5", "192.168.1.5"),
        (None, None, "127.0.0.1"),
    ],
)
async def test_a_wildcard_advertises_the_outbound_address(
    monkeypatch, toward, default_route, advertised
):
    routes = {"10.0.0.9": "10.0.0.5", "127.0.0.1": "127.0.0.1"}
    monkeypatch.setattr(endpoints, "_source_for", lambda ip: routes.get(ip, default_route))
    assert await endpoints.outbound_host("0.0.0.0", toward) == advertised
