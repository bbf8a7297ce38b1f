"""Speaks HTTP/1.1: one request on one connection, with the answer's exact bytes."""

import ssl
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import trio

from swarm.web.fetch.pool import TLS_WEIGHT, Connection, Pool, spare_descriptors
from swarm.web.fetch.proxies import Proxies, Proxy, port_of
from swarm.web.fetch.streams import MAX_READ_BYTES, Stream, Tls, dial, tls_context
from swarm.web.http.failures import Fault, describe
from swarm.web.http.head import Head
from swarm.web.http.parser import BodyParser, HeadParser
from swarm.web.http.response import Failure
from swarm.web.net.dns import DnsCache, Resolver

# A chunk costs the loop a microsecond or two whatever its size. A body may have this many, and one
# more for each `MIN_CHUNK_BYTES` in it. An export that sends a chunk for each row passes.
FREE_CHUNKS = 2**20
MIN_CHUNK_BYTES = 16
# Reads are sized to hold about this many chunks, so that other fetches get their turns.
_CHUNKS_PER_READ = 512
_FIRST_READ_BYTES = 64 * 2**10


class Answer:
    """A response whose head has come. `read` until `done`, and always `close`."""

    __slots__ = (
        "_body",
        "_connection",
        "_pending",
        "_pool",
        "_size",
        "address",
        "connect_time",
        "done",
        "head",
        "latency",
        "length",
        "truncated",
    )

    def __init__(
        self, pool: Pool, connection: Connection, head: Head, rest: bytes, method: str
    ) -> None:
        self._pool, self._connection, self._pending = pool, connection, rest
        self._body = BodyParser(head, method)
        self._size = 0
        self.head, self.address = head, connection.address
        self.length, self.done = self._body.length, self._body.done
        self.truncated: str | None = None
        self.connect_time = self.latency = 0.0

    async def read(self, most: int) -> tuple[bytes, bytes]:
        """Up to `most` more bytes of the body, as on the wire, and the payload in them."""
        body, data = self._body, self._pending
        if not data:
            if body.dechunker and (chunks := body.dechunker.chunks):
                if chunks > FREE_CHUNKS + self._size // MIN_CHUNK_BYTES:
                    return self._cut("length")
                most = min(most, self._size // chunks * _CHUNKS_PER_READ)
            try:
                data = await self._connection.stream.receive(most)
            except OSError:
                return self._cut("disconnect")
        data, self._pending = data[:most], data[most:]
        self._size += len(data)
        parts = body.feed(data)
        self.done = body.done
        if body.truncated:
            self.truncated = "disconnect"
        return parts

    def held_back(self) -> bytes:
        return self._body.held_back()

    async def aclose(self) -> None:
        if self._body.done and self._body.reusable and not self._pending:
            self._pool.end(self._connection)
        else:
            self._connection.stream.close()
            self._pool.end(None)

    def _cut(self, why: str) -> tuple[bytes, bytes]:
        self.done, self.truncated = True, why
        return b"", b""


class Client:
    """Has no deadline but the one for connecting. Every failure is a `Fault`."""

    def __init__(self, proxies: Proxies, ca_file: Path | None, resolver: Resolver) -> None:
        self.proxies = proxies
        self._ca_file = ca_file
        self._dns = DnsCache(resolver)
        self._pool = Pool(spare_descriptors())
        self._scratch = memoryview(bytearray(MAX_READ_BYTES))
        if ca_file is not None:
            self._context  # noqa: B018 A bad file is the caller's mistake, so find it now.

    @cached_property
    def _context(self) -> ssl.SSLContext:
        return tls_context(self._ca_file)

    async def resolve(self, host: str) -> tuple[str, ...]:
        found = await self._dns.resolve(host)
        if isinstance(found, Failure):
            raise Fault("dns", found.detail, transient=found.transient, local=found.local)
        return found

    async def ask(
        self,
        origin: str,
        host: str,
        addresses: Sequence[str],
        request: bytes,
        connect_seconds: float,
        method: str = "GET",
    ) -> Answer:
        """Sends `request` to one of `addresses`, or through the origin's proxy."""
        proxy = self.proxies.choose(origin, host)
        forwarded = proxy is not None and not origin.startswith("https")
        if proxy and forwarded:
            request = request.replace(b" /", f" {origin}/".encode(), 1)
            request = request.replace(b"\r\n", b"\r\n" + proxy.header, 1)
        self._pool.begin()
        connection = None
        try:
            # An idle connection can die just as we use it, so only what may be repeated takes one.
            if method in ("GET", "HEAD"):
                connection = self._pool.take(origin, addresses)
            start = sent = trio.current_time()
            reply = await _ask_again(connection.stream, request) if connection else None
            if connection is None or reply is None:
                if connection is not None:
                    connection.stream.close()
                    start = trio.current_time()
                connection = await self._connect(origin, host, addresses, proxy, connect_seconds)
                sent = trio.current_time()
                reply = await _ask(connection.stream, request)
            if forwarded and reply[0].status == 407:
                raise _refusal(407)
            answer = Answer(self._pool, connection, *reply, method)
        except BaseException:
            if connection is not None:
                connection.stream.close()
            self._pool.end(None)
            raise
        answer.connect_time, answer.latency = sent - start, trio.current_time() - sent
        return answer

    def close(self) -> None:
        self._pool.clear()

    async def _connect(
        self, origin: str, host: str, addresses: Sequence[str], proxy: Proxy | None, seconds: float
    ) -> Connection:
        if proxy is None:
            return await self._open(origin, host, addresses, seconds)
        try:
            hop = await self._open(
                proxy.origin, proxy.host, await self.resolve(proxy.host), seconds
            )
        except Fault as fault:
            raise Fault("proxy", f"{proxy.origin}: {fault.detail}", local=True) from fault
        if not origin.startswith("https"):
            return Connection(origin, None, hop.stream, hop.weight)
        place = f"{host}:{port_of(origin)}"
        request = f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n".encode() + proxy.header + b"\r\n"
        try:
            status = (await _ask(hop.stream, request))[0].status
            if not 200 <= status < 300:
                raise _refusal(status)
        except BaseException:
            hop.stream.close()
            raise
        return Connection(
            origin, None, await self._secure(hop.stream, host), hop.weight + TLS_WEIGHT
        )

    async def _open(
        self, origin: str, host: str, addresses: Sequence[str], seconds: float
    ) -> Connection:
        tcp = await dial(addresses, port_of(origin), seconds, self._scratch)
        if origin.startswith("https"):
            return Connection(origin, tcp.address, await self._secure(tcp, host), TLS_WEIGHT)
        return Connection(origin, tcp.address, tcp, 1)

    async def _secure(self, stream: Stream, host: str) -> Tls:
        try:
            tls = Tls(stream, self._context, host)
            await tls.handshake()
        except BaseException:
            stream.close()
            raise
        return tls


async def _ask(stream: Stream, request: bytes) -> tuple[Head, bytes]:
    parser = HeadParser()
    try:
        await stream.send(request)
        while data := await stream.receive(_FIRST_READ_BYTES):
            if reply := parser.feed(data):
                return reply
    except OSError as error:
        reason = "tls" if isinstance(error, ssl.SSLError) else "disconnect"
        raise Fault(reason, describe(error)) from error
    raise Fault("disconnect", "the server hung up before the end of its head")


async def _ask_again(stream: Stream, request: bytes) -> tuple[Head, bytes] | None:
    """None if the used connection proves stale: closed, timed out, or with an old body's tail."""
    try:
        reply = await _ask(stream, request)
    except Fault:
        return None
    return None if reply[0].status == 408 else reply


def _refusal(status: int) -> Fault:
    if status == 407:
        return Fault("proxy", "the proxy wants a user and password (407)", local=True)
    return Fault("proxy", f"the proxy answered {status}", transient=status >= 500 or status == 429)
