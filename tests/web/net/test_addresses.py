"""Name look-ups and the address guard. Nothing here opens a socket."""

import errno
import socket

import pytest
import trio

from swarm.errors import UsageError
from swarm.web.http.failures import connect_fault
from swarm.web.net import dns
from swarm.web.net.dns import DnsCache, system_resolver
from swarm.web.net.guard import Guard

PUBLIC = ["93.184.216.34", "2606:2800::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
PRIVATE = """0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.31.0.1 192.168.0.1 198.18.0.1
224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1 a.test 0x7f.1 010.0.0.1"""


def test_only_public_addresses_pass_by_default():
    assert Guard([], []).permitted("http://a.test", PRIVATE.split() + PUBLIC) == tuple(PUBLIC)


def test_allowed_networks():
    guard = Guard([" 10.0.0.9/8", "fd00::1"], [])
    expected = ("10.1.2.3", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1")
    assert guard.permitted("http://a.test", PRIVATE.split()) == expected
    with pytest.raises(UsageError, match="not a network"):
        Guard(["10.0.0/8"], [])


def test_a_loopback_seed_opens_loopback_for_its_origin_alone():
    guard = Guard([], ["http://localhost:8000"])
    assert guard.permitted("http://localhost:8000", PRIVATE.split()) == ("127.9.9.9", "::1")
    assert guard.permitted("http://localhost:8001", ["127.0.0.1"]) == ()


def test_no_route_is_our_fault_unless_it_is_to_ipv6():
    error = OSError(errno.ENETUNREACH, "")
    assert connect_fault(error, PUBLIC[0]).local
    assert not connect_fault(error, PUBLIC[1]).local


class Names:
    def __init__(self, error=None, seconds=1):
        self.asked, self.error, self.seconds = [], error, seconds

    async def __call__(self, host):
        self.asked.append(host)
        await trio.sleep(self.seconds)
        if self.error:
            raise self.error
        return [PUBLIC[0], PUBLIC[0]]


async def test_one_look_up_serves_all_until_it_expires(autojump_clock):
    cache = DnsCache(names := Names())
    async with trio.open_nursery() as nursery:
        for _ in range(9):
            nursery.start_soon(cache.resolve, "a.test")
    assert (cache.cached("a.test"), names.asked) == ((PUBLIC[0],), ["a.test"])
    await trio.sleep(dns.ANSWER_SECONDS + 1)
    assert cache.cached("a.test") is None


async def test_a_cancelled_look_up_passes_to_the_next_in_line(autojump_clock):
    cache = DnsCache(Names())

    async def impatient():
        with trio.move_on_after(0.5):
            await cache.resolve("a.test")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(impatient)
        await trio.sleep(0.1)
        assert await cache.resolve("a.test") == (PUBLIC[0],)


@pytest.mark.parametrize(
    ("names", "ours"),
    [
        (Names(socket.gaierror(socket.EAI_NONAME, "no such name")), False),
        (Names(socket.gaierror(socket.EAI_AGAIN, "try again")), True),
        (Names(seconds=999), True),
    ],
)
async def test_only_a_missing_name_is_remembered_as_failed(autojump_clock, names, ours):
    cache = DnsCache(names)
    failure = await cache.resolve("a.test")
    assert await cache.resolve("a.test") == failure
    assert (failure.reason, failure.transient, failure.local) == ("dns", ours, ours)
    assert (len(names.asked), cache.cached("a.test")) == (2 if ours else 1, None)


async def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(dns, "MAX_NAMES", 2)
    cache = DnsCache(Names(seconds=0))
    for host in "abc":
        await cache.resolve(host)
    assert [host for host in "abc" if cache.cached(host)] == ["b", "c"]


async def test_literals_need_no_resolver():
    cache = DnsCache(None)
    assert await cache.resolve("[::1]") == ("::1",)
    assert cache.cached("10.0.0.1") == ("10.0.0.1",)
    assert cache.cached("localhost") == ("127.0.0.1", "::1")


async def test_the_system_resolver():
    assert await system_resolver("127.0.0.1") == ["127.0.0.1"]
