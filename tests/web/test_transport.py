"""Our transport under httpx, and other transports under our fetcher, in virtual time."""

import gzip
from collections import Counter
from itertools import count

import httpx
import pytest
import trio

from swarm.errors import UsageError
from swarm.web.transport import Transport
from tests.support.fetching import HERE, resolve_here
from tests.support.rawserver import CLOSE, HANG, chunked, redirect, reply


async def test_it_serves_an_httpx_client(serve):
    head = b"HTTP/1.1 200 OK\nTransfer-Encoding: chunked\nContent-Encoding: gzip\nBad Name: 1\n\n"
    server = serve(
        {
            "/": redirect("/zipped"),
            "/zipped": head + chunked(gzip.compress(b"hello")),
            "/echo": lambda request: reply(request.body),
            "/head": reply(b"hello")[:-5],
            "/short": [reply(b"hello")[:-1], CLOSE],
            "/mute": HANG,
        }
    )
    transport, base = Transport(resolver=resolve_here), server.url(host="a.test")
    async with httpx.AsyncClient(transport=transport, base_url=base) as client:
        assert (await client.get("/", follow_redirects=True)).text == "hello"
        assert (await client.head("/head")).headers["content-length"] == "5"
        assert server.connections == 1
        assert (await client.post("/echo", content=b"x" * 2**22)).content == b"x" * 2**22
        with pytest.raises(httpx.RemoteProtocolError):
            await client.get("/short")
        with pytest.raises(httpx.ReadTimeout):
            await client.get("/mute", timeout=0.1)
        with pytest.raises(httpx.LocalProtocolError):
            await client.get("/", headers={"A": "b\r\nC: d"})
        server.close()
        with pytest.raises(httpx.ConnectError):
            await client.get("/")


@pytest.mark.parametrize("make", [Transport, httpx.AsyncHTTPTransport])
async def test_the_fetcher_takes_a_real_transport(serve, fetcher, authority, make):
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nX: 1\r\n\r\n"
    routes = {"/": head + chunked(b"a", b"b"), "/short": [reply(b"abc")[:-1], CLOSE]}
    server, one = serve({**routes, "/sized": reply(b"ab")}), fetcher(make())
    response = await one.fetch(server.url(), HERE)
    assert response.head.lower() + response.body.read() == b"http/1.1 200 ok\r\nx: 1\r\n\r\nab"
    assert (await one.fetch(server.url("/sized"), HERE)).content(None) == b"ab"
    short = await one.fetch(server.url("/short"), HERE)
    assert (short.content(None), short.truncated, server.connections) == (b"ab", "disconnect", 1)
    untrusted = serve(tls=authority.server("127.0.0.1"))
    assert (await one.fetch(untrusted.url(), HERE)).reason == "tls"
    server.close()
    assert (await one.fetch(server.url(), HERE)).reason == "connect"


async def test_a_mock_gets_the_address_and_keeps_its_coding(fetcher):
    def answer(request):
        body = gzip.compress(request.extensions["address"].encode())
        return httpx.Response(200, headers={"Content-Encoding": "gzip"}, content=body)

    response = await fetcher(httpx.MockTransport(answer)).fetch("http://a.test/", HERE)
    assert (response.body.read()[:2], response.content(None)) == (b"\x1f\x8b", b"127.0.0.1")
    with pytest.raises(UsageError, match="transport of your own"):
        fetcher(httpx.MockTransport(answer), proxy="proxy.test")


def stream(piece_bytes, seconds, pieces=None, *, sized=False, sent=None):
    """A transport whose bodies bring a piece every `seconds`, for ever by default."""

    async def body(address):
        for _ in count() if pieces is None else range(pieces):
            await trio.sleep(seconds)
            if sent is not None:
                sent[address] += piece_bytes
            yield bytes(piece_bytes)

    headers = {"Content-Length": str(piece_bytes * (pieces or 10**6))} if sized else {}
    return httpx.MockTransport(
        lambda request: httpx.Response(
            200, headers=headers, content=body(request.extensions["address"])
        )
    )


@pytest.mark.parametrize(
    ("transport", "truncated", "seconds"),
    [
        (stream(1, 1, sized=True), "time", 30),
        (stream(16_000, 1), "time", 319),
        (stream(20_000, 10, 360, sized=True), None, 3600),
        (stream(20_000, 31, 360, sized=True), "time", 30),
        (stream(5000, 1, 200), None, 200),
    ],
    ids=["a byte a second", "a radio", "slow but steady", "stalled", "slow with no length"],
)
async def test_deadlines(autojump_clock, fetcher, transport, truncated, seconds):
    response = await fetcher(transport).fetch("http://a.test/", HERE)
    assert (response.truncated, response.elapsed) == (truncated, pytest.approx(seconds, abs=1))


async def test_each_address_gets_one_share_of_the_bandwidth(autojump_clock, fetcher):
    sent = Counter()
    one = fetcher(stream(2000, 0, sent=sent), max_bandwidth=100_000)
    with trio.move_on_after(10):
        async with trio.open_nursery() as nursery:
            for address in ["127.0.0.1", *["127.0.0.2"] * 9]:
                nursery.start_soon(one.fetch, "http://a.test/", [address])
    assert list(sent.values()) == pytest.approx([500_000, 500_000], rel=0.05)


async def test_waiting_for_bandwidth_is_not_held_against_the_server(autojump_clock, fetcher):
    one = fetcher(stream(1000, 0, 50, sized=True), max_bandwidth=100, timeout=5)
    response = await one.fetch("http://a.test/", HERE)
    assert (response.truncated, response.elapsed) == (None, pytest.approx(500, abs=1))
