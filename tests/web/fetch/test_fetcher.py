"""The fetcher against a misbehaving server on real sockets."""

import gzip
import random
import socket
import tracemalloc
from base64 import b32encode
from datetime import UTC, datetime
from hashlib import sha1
from itertools import chain, repeat
from pathlib import Path

import brotli
import httpx
import pytest
import trio

from swarm.errors import UsageError
from swarm.web.fetch import http1, pool
from swarm.web.http.response import Response
from swarm.web.http.spool import NoRoom
from tests.support.fetching import HERE
from tests.support.rawserver import CLOSE, HANG, RESET, chunked, in_turn, reply

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


def sized(length):
    return OK + b"Content-Length: %d\r\n\r\n" % length


def assert_digests_match_the_bytes(response):
    stored = Response.from_wire("", response.head, response.body, truncated=response.truncated)
    assert response.block_digest == sha1(response.head + response.body.read()).digest()
    assert response.payload_digest == stored.payload_digest


@pytest.mark.parametrize(
    "script",
    [
        reply(b"hello"),
        CHUNKED + chunked(b"hello"),
        CHUNKED + chunked(b"he", b"llo"),
        CHUNKED + b"5;a=b\nhello\n0\r\nTrailer: 1\r\n\r\n",
        OK + b"Content-Length: 5\r\nContent-Length: 5, 5\r\n\r\nhello",
        OK + b"Content-Length: 1\r\nTransfer-Encoding: Chunked\r\n\r\n" + chunked(b"hello"),
        OK + b"X-Name: Jos\xe9\r\nx-tight:1\r\nContent-Length:5\r\n\r\nhello",
        b"HTTP/1.1 200\nno colon\nBad Name: 1\nContent-Length : 5\n\nhello",
        [b"HTTP/1.0 200 OK\r\n\r\nhello", CLOSE],
        [OK + b"Content-Length: lots\r\n\r\nhello", CLOSE],
        [CHUNKED + b"hello", CLOSE],
        [CHUNKED + b"5\r\nhello\r\n0\r\n", CLOSE],
    ],
)
async def test_keeps_the_wire_bytes_and_digests_the_payload(serve, fetcher, script):
    server = serve({"/": script})
    response = await fetcher().fetch(server.url(), HERE)
    wire = script if isinstance(script, bytes) else script[0]
    assert response.head + response.body.read() == wire
    assert (response.status, response.content(None), response.truncated) == (200, b"hello", None)
    assert b32encode(response.payload_digest) == b"VL2MMHO4YXUKFWV63YHTWSBM3GXKSQ2N"
    assert (response.request_head, response.address) == (server.log[0].raw, "127.0.0.1")
    assert_digests_match_the_bytes(response)


async def test_the_record_starts_after_interim_answers(serve, fetcher):
    server = serve({"/": [b"\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", reply(b"x")]})
    response = await fetcher().fetch(server.url(), HERE)
    assert response.head + response.body.read() == reply(b"x")


async def test_gzip_in_one_byte_chunks(serve, fetcher):
    body = chunked(*(bytes([byte]) for byte in gzip.compress(b"hello" * 99) + b"junk"))
    server = serve({"/": CHUNKED[:-2] + b"Content-Encoding: gzip\r\n\r\n" + body})
    response = await fetcher().fetch(server.url(), HERE)
    assert (response.body.read(), response.content(None)) == (body, b"hello" * 99)


@pytest.mark.parametrize(
    "script",
    [
        [sized(5000) + b"x" * 300, CLOSE],
        [sized(5000) + b"x" * 300, RESET],
        [CHUNKED + b"200\r\n" + b"x" * 300, CLOSE],
        [CHUNKED + b"12c\r\n" + b"x" * 300 + b"\r\nnonsense\r\n", HANG],
    ],
)
async def test_a_short_body_is_kept_and_marked(serve, fetcher, script):
    response = await fetcher().fetch(serve({"/": script}).url(), HERE)
    assert (response.truncated, response.content(None)) == ("disconnect", b"x" * 300)
    assert_digests_match_the_bytes(response)


@pytest.mark.parametrize(
    ("script", "reason", "transient"),
    [
        (CLOSE, "disconnect", True),
        (RESET, "disconnect", True),
        ([OK + b"Server: x", CLOSE], "disconnect", True),
        (b"SSH-2.0-OpenSSH\r\n", "protocol", False),
        (b"HTTP/1.1 OK\r\n\r\n", "protocol", False),
        (OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", "protocol", False),
        (chain([OK], repeat(b"X: y\r\n" * 999)), "protocol", False),
        (repeat(b"HTTP/1.1 100 Continue\r\n\r\n" * 999), "protocol", False),
        (repeat(b"\r\n" * 9999), "protocol", False),
    ],
)
async def test_no_sound_head_is_a_failure(serve, fetcher, script, reason, transient):
    server = serve({"/": script})
    failure = await fetcher().fetch(server.url(), HERE)
    assert (failure.reason, failure.transient, failure.local) == (reason, transient, False)
    assert len(server.log) == 1


@pytest.mark.parametrize(
    ("first", "connections"),
    [
        (reply(b"hello"), 1),
        (CHUNKED + chunked(b"hello"), 1),
        (b"HTTP/1.1 304 Not Modified\r\nContent-Length: 70\r\n\r\n", 1),
        (b"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 0\r\n\r\n", 1),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", 2),
        (reply(b"hello", headers=["Connection: close"]), 2),
        (reply(b"hello") + b"more", 2),
        (reply(b"") + reply(b"not asked for"), 2),
        ([reply(b"hello"), CLOSE], 2),
    ],
)
async def test_reuses_only_a_clean_connection(serve, fetcher, first, connections):
    server, one = serve({"/1": first, "/2": reply(b"two")}), fetcher()
    assert (await one.fetch(server.url("/1"), HERE)).content(None) in (b"hello", b"")
    assert (await one.fetch(server.url("/2"), HERE)).content(None) == b"two"
    assert server.connections == connections


@pytest.mark.parametrize("stale", [CLOSE, RESET, reply(status=408), b"tail" + reply(b"no")])
async def test_a_stale_connection_gets_one_retry(serve, fetcher, stale):
    server, one = serve({"/": in_turn(reply(), stale, reply(b"ok"), CLOSE)}), fetcher()
    await one.fetch(server.url(), HERE)
    assert (await one.fetch(server.url(), HERE)).content(None) == b"ok"
    assert (await one.fetch(server.url(), HERE)).reason == "disconnect"
    assert [request.connection for request in server.log] == [0, 0, 1, 1, 2]


async def test_a_request_that_the_server_drops_is_not_repeated_at_once(serve, fetcher):
    server, one = serve({"/": in_turn(reply(), CLOSE, reply())}), fetcher()
    await one.fetch(server.url(), HERE)
    await trio.sleep(0.2)  # The host's delay.
    assert (await one.fetch(server.url(), HERE)).status == 200
    assert server.log[2].time - server.log[1].time >= 0.2


async def test_silence_and_dripping_end_at_the_deadline(serve, fetcher):
    drip = chain([sized(10**6)], repeat([b"x", 0.02]))
    server, one = serve({"/mute": HANG, "/drip": drip}), fetcher(timeout=0.4)
    assert (await one.fetch(server.url("/mute"), HERE)).reason == "timeout"
    response = await one.fetch(server.url("/drip"), HERE)
    assert (response.truncated, response.content(1)) == ("time", b"x")
    assert_digests_match_the_bytes(response)


@pytest.mark.parametrize(
    ("head", "piece"), [(OK + b"\r\n", b"x" * 2**16), (CHUNKED, chunked(b"x" * 9999)[:-5])]
)
async def test_an_endless_body_is_cut_in_flat_memory(serve, fetcher, tmp_path, head, piece):
    server = serve({"/": chain([head], repeat(piece))})
    one = fetcher(max_size=30_000_001, spool_folder=tmp_path)
    tracemalloc.start()
    response = await one.fetch(server.url(), HERE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (response.truncated, len(response.body)) == ("length", 30_000_001)
    assert peak < 10 * 2**20
    assert list(tmp_path.iterdir()) == []
    assert_digests_match_the_bytes(response)


async def test_endless_tiny_chunks_are_cut(serve, fetcher, monkeypatch):
    monkeypatch.setattr(http1, "FREE_CHUNKS", 1000)
    # The first chunks go with the head, so that the size of a read never depends on timing.
    chunks = b"1\r\nx\r\n" * 999
    server = serve({"/": chain([CHUNKED + chunks], repeat(chunks))})
    response = await fetcher().fetch(server.url(), HERE)
    assert response.truncated == "length"
    assert len(response.body) < 100_000


async def test_a_body_of_exactly_the_cap_is_whole(serve, fetcher):
    response = await fetcher(max_size=5).fetch(serve({"/": reply(b"hello")}).url(), HERE)
    assert (response.content(None), response.truncated) == (b"hello", None)


async def test_no_room_to_spool_is_our_fault(serve, fetcher, tmp_path):
    server = serve({"/": reply(b"x" * 2**20)})
    with pytest.raises(NoRoom):
        await fetcher(spool_folder=tmp_path / "gone").fetch(server.url(), HERE)


async def test_cancelling_hangs_up(serve, fetcher):
    server = serve({"/": [sized(9) + b"x", HANG]})
    async with trio.open_nursery() as nursery:
        nursery.start_soon(fetcher().fetch, server.url(), HERE)
        await trio.to_thread.run_sync(server.wait_until, lambda: server.log)
        nursery.cancel_scope.cancel()
    server.wait_until(lambda: not server.open_connections)


async def test_idle_connections_give_way(serve, fetcher, monkeypatch):
    monkeypatch.setattr(pool.resource, "getrlimit", lambda _: (pool.RESERVED_DESCRIPTORS + 40, 0))
    server, one = serve({"/": reply()}), fetcher()
    assert one.max_connections == 20
    for number in [*range(60), 59, 30, 0]:
        await one.fetch(server.url(host=f"h{number}.test"), HERE)
    assert [request.connection for request in server.log[-3:]] == [59, 30, 60]
    server.wait_until(lambda: server.open_connections <= 40)


def second_loopback():
    try:
        socket.create_server(("127.0.0.2", 0)).close()
    except OSError:
        pytest.skip("127.0.0.2 is not set up")
    return "127.0.0.2"


async def test_connections_follow_the_given_addresses(serve, fetcher):
    addresses = ["127.0.0.1", second_loopback()]
    server, one = serve({"/": reply()}, addresses=addresses), fetcher()
    for address in addresses:
        await one.fetch(server.url(host="a.test"), [address])
    assert [(r.address, r.host) for r in server.log] == [(a, "a.test") for a in addresses]


@pytest.mark.parametrize("silent", [False, True])
async def test_a_dead_address_gives_way_to_the_next(serve, fetcher, silent):
    server, dead = serve({"/": reply()}), second_loopback()
    with socket.socket() as bound, socket.socket() as filler:
        bound.bind((dead, server.port))
        if silent:  # With its queue full, a listener ignores new connections.
            bound.listen(0)
            filler.connect((dead, server.port))
        response = await fetcher().fetch(server.url(), [dead, "127.0.0.1"])
        failure = await fetcher(timeout=0.6).fetch(server.url(), [dead])
        third = await fetcher(timeout=3).fetch(server.url(), [dead, dead, "127.0.0.1"])
        assert (await fetcher(timeout=0.6).fetch(server.url(), [dead] * 2)).reason == "connect"
    assert response.address == third.address == "127.0.0.1"
    assert (failure.reason, failure.transient, failure.local) == ("connect", True, False)


async def test_ipv6(serve, fetcher):
    try:
        server = serve({"/": reply(b"six")}, addresses=["::1"])
    except OSError:
        pytest.skip("no IPv6 loopback")
    assert (await fetcher().fetch(server.url(), ["::1"])).content(None) == b"six"
    assert server.log[0].headers["host"] == f"[::1]:{server.port}"


async def test_tls_keeps_alive_and_checks_each_name(serve, fetcher, authority):
    body = random.Random(1).randbytes(6 * 2**20)
    routes = {"/": reply(body), "/end": [OK + b"\r\nbye", CLOSE]}
    server = serve(routes, tls=authority.server("a.test", "127.0.0.1"))
    one = fetcher(ca_file=authority.file)
    assert (await one.fetch(server.url(host="a.test"), HERE)).content(None) == body
    wrong = await one.fetch(server.url(host="b.test"), HERE)
    assert (wrong.reason, wrong.transient) == ("tls", False)
    assert "mismatch" in wrong.detail
    last = await one.fetch(server.url("/end", "a.test"), HERE)
    assert (last.content(None), last.truncated, server.log[-1].connection) == (b"bye", None, 0)
    for host in ["127.0.0.1", "a.test."]:
        assert (await one.fetch(server.url("/end", host), HERE)).status == 200


async def test_bad_tls_is_a_failure_with_its_reason(serve, fetcher, authority):
    expired = serve(tls=authority.server("a.test", not_after=datetime(2020, 1, 1, tzinfo=UTC)))
    sound, plain = serve(tls=authority.server("a.test")), serve()
    trusting = fetcher(ca_file=authority.file)
    assert "expired" in (await trusting.fetch(expired.url(host="a.test"), HERE)).detail
    assert "issuer" in (await fetcher().fetch(sound.url(host="a.test"), HERE)).detail
    assert (await trusting.fetch(sound.url(host=".a.test"), HERE)).reason == "tls"
    assert (await trusting.fetch(f"https://a.test:{plain.port}/", HERE)).reason == "tls"


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
async def test_a_ca_file_as_windows_saves_it(serve, fetcher, authority, codec):
    text = "# Société\n" + authority.file.read_text()
    authority.file.write_text(text, codec, newline="\r\n")
    server = serve({"/": reply()}, tls=authority.server("127.0.0.1"))
    assert (await fetcher(ca_file=authority.file).fetch(server.url(), HERE)).status == 200


async def test_a_bad_ca_file_is_refused_at_once(fetcher, authority, tmp_path):
    authority.file.write_text("not a certificate")
    with pytest.raises(UsageError, match="holds no certificate"):
        fetcher(ca_file=authority.file)
    with pytest.raises(UsageError, match="over 16 MiB"):
        fetcher(ca_file=Path("/dev/zero"))
    with pytest.raises(UsageError, match="cannot read"):
        fetcher(ca_file=tmp_path / "missing")


@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("br", brotli.compress)])
async def test_half_a_compressed_body_that_ends_by_closing(serve, fetcher, coding, compress):
    body = compress(random.Random(1).randbytes(3000).hex().encode())
    head = OK + f"Content-Encoding: {coding}\r\n\r\n".encode()
    bodies = {"/half": body[:1500], "/whole": body, "/stray": body + b"\n", "/empty": b""}
    server = serve({path: [head + sent, CLOSE] for path, sent in bodies.items()})
    results = [await fetcher().fetch(server.url(path), HERE) for path in bodies]
    assert [each.truncated for each in results] == ["disconnect", None, None, None]


@pytest.mark.parametrize("transport", [None, httpx.AsyncHTTPTransport])
async def test_any_method_and_body(serve, fetcher, transport):
    server = serve({"/": reply("made"), "/head": OK + b"Content-Length: 9\r\n\r\n"})
    one = fetcher(transport and transport())
    body = b'{"a": "b /\r\n\r\nc"}'
    kind = [("Content-Type", "application/json"), ("Content-Length", "1")]
    response = await one.fetch(server.url(), HERE, kind, method="POST", body=body)
    assert (response.content(None), response.request_head) == (b"made", server.log[0].raw)
    assert (server.log[0].method, server.log[0].body) == ("POST", body)
    await one.fetch(server.url(), HERE, method="PUT")
    assert server.log[1].headers["content-length"] == "0"
    assert (await one.fetch(server.url("/head"), HERE, method="HEAD")).truncated is None
    with pytest.raises(UsageError, match="method"):
        await one.fetch(server.url(), HERE, method="GET /x")
