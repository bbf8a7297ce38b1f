"""Name look-ups. Nothing here opens a socket."""

import socket

import pytest
import trio

from swarm.web.net import dns
from swarm.web.net.dns import DnsCache, system_resolver

PUBLIC = ["93.184.216.34"]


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


async def test_a_name_with_a_dot_is_not_tried_under_search_domains(monkeypatch, tmp_path):
    asked = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda name, *_, **__: asked.append(name) or [])
    (tmp_path / "hosts").write_text("127.0.0.1 other Listed.test # dead.test\n")
    monkeypatch.setattr(dns, "HOSTS_FILE", tmp_path / "hosts", raising=False)
    for name in ("dead.test", "dead.test.", "wiki", "listed.test"):
        await system_resolver(name)
    assert asked == [b"dead.test.", b"dead.test.", b"wiki", b"listed.test"]
