"""Our HTTP/1.1 client (RFC 9112), the default backend. It keeps a response's exact bytes."""

import ssl
from collections.abc import Sequence

import trio

from swarm.web import urls
from swarm.web.fetch.pool import TLS_WEIGHT, Connection, Pool, spare_descriptors
from swarm.web.fetch.proxies import Proxies, Proxy, port_of
from swarm.web.fetch.streams import MAX_READ_BYTES, Stream, Tls, dial
from swarm.web.fetch.trust import Trust
from swarm.web.http.failures import Fault, describe
from swarm.web.http.head import Head
from swarm.web.http.parser import BodyParser, HeadParser
from swarm.web.http.response import Failure
from swarm.web.net.dns import DnsCache, Resolver, fixed_addresses

# A chunk costs the loop a microsecond or two whatever its size. A body may have this many, and one
# more for each `MIN_CHUNK_BYTES` in it. An export that sends a chunk for each row passes.
FREE_CHUNKS = 2**20
MIN_CHUNK_BYTES = 16
# Reads are sized to hold about this many chunks, so that other fetches get their turns.
_CHUNKS_PER_READ = 512
_FIRST_READ_BYTES = 64 * 2**10


class Http1Response:
    """The `ResponseStream` of one of our own connections, which it returns to the pool."""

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
        self._pool = pool
        self._connection = connection
        self._pending = rest  # Received, and not yet returned by `read`.
        self._body = BodyParser(head, method)
        self._size = 0
        self.head = head
        self.address = connection.address
        self.length = self._body.length
        self.done = self._body.done
        self.truncated: str | None = None
        self.connect_time = 0.0
        self.latency = 0.0

    async def read(self, max_bytes: int) -> tuple[bytes, bytes]:
        body = self._body
        data = self._pending
        if not data:
            if body.dechunker and (chunks := body.dechunker.chunks):
                if chunks > FREE_CHUNKS + self._size // MIN_CHUNK_BYTES:
                    return self._truncate("length")
                max_bytes = min(max_bytes, self._size // chunks * _CHUNKS_PER_READ)
            try:
                data = await self._connection.stream.receive(max_bytes)
            except OSError:
                return self._truncate("disconnect")
        data, self._pending = data[:max_bytes], data[max_bytes:]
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

    def _truncate(self, reason: str) -> tuple[bytes, bytes]:
        self.done = True
        self.truncated = reason
        return b"", b""


class Http1Client:
    """The `Backend` that speaks HTTP/1.1 itself, directly or through a proxy, with keep-alive.

    It has no deadline but the one for connecting. Every failure is raised as a `Fault`.
    """

    allows_threads = True

    def __init__(self, proxies: Proxies, trust: Trust, resolver: Resolver) -> None:
        self.proxies = proxies
        self._trust = trust
        self.dns = DnsCache(resolver)
        self._pool = Pool(spare_descriptors())
        self._scratch = memoryview(bytearray(MAX_READ_BYTES))

    def needs_addresses(self, url: str) -> bool:
        origin, host, _ = urls.split(url)
        return not self.proxies.choose(origin, host) or bool(fixed_addresses(host))

    async def resolve(self, host: str) -> tuple[str, ...]:
        found = await self.dns.resolve(host)
        if isinstance(found, Failure):
            raise Fault("dns", found.detail, transient=found.transient, local=found.local)
        return found

    async def send(
        self, url: str, addresses: Sequence[str], request: bytes, connect_seconds: float
    ) -> Http1Response:
        """Sends `request` to one of `addresses`, or through the origin's proxy."""
        origin, host, _ = urls.split(url)
        method = request[: request.index(b" ")].decode()
        proxy = self.proxies.choose(origin, host)
        # A proxy forwards plain HTTP, for which it needs the whole URL. HTTPS goes in a tunnel.
        forwarded = proxy is not None and not origin.startswith("https")
        if proxy and forwarded:
            request = request.replace(b" /", f" {origin}/".encode(), 1)
            request = request.replace(b"\r\n", b"\r\n" + proxy.header, 1)
        # The user may lift `--insecure` while we run, and its connections must not be used then.
        pool_key = f"insecure {origin}" if self._trust.is_insecure(host) else origin
        self._pool.begin()
        connection = None
        try:
            # An idle connection can die just as we use it, so only what may be repeated takes one.
            if method in ("GET", "HEAD"):
                connection = self._pool.take(pool_key, addresses)
            start = sent = trio.current_time()
            reply = await _round_trip_reused(connection.stream, request) if connection else None
            if connection is None or reply is None:
                if connection is not None:
                    connection.stream.close()
                    # The server may have got the request and dropped it. We rest for as long as we
                    # did before that one, which is at least the host's delay.
                    await trio.sleep(start - connection.idle_since)
                    start = trio.current_time()
                connection = await self._connect(origin, host, addresses, proxy, connect_seconds)
                connection.origin = pool_key
                sent = trio.current_time()
                reply = await _round_trip(connection.stream, request)
            head, rest = reply
            if forwarded and head.status == 407:
                raise _proxy_refusal(407)
            response = Http1Response(self._pool, connection, head, rest, method)
        except BaseException:
            if connection is not None:
                connection.stream.close()
            self._pool.end(None)
            raise
        response.connect_time = sent - start
        response.latency = trio.current_time() - sent
        return response

    async def aclose(self) -> None:
        self._pool.clear()

    async def _connect(
        self, origin: str, host: str, addresses: Sequence[str], proxy: Proxy | None, seconds: float
    ) -> Connection:
        """A new connection for `origin`: direct, to its proxy, or through a CONNECT tunnel."""
        if proxy is None:
            return await self._open(origin, host, addresses, seconds)
        try:
            found = await self.resolve(proxy.host)
            hop = await self._open(proxy.origin, proxy.host, found, seconds, is_proxy=True)
        except Fault as fault:
            raise Fault("proxy", f"{proxy.origin}: {fault.detail}", local=True) from fault
        if not origin.startswith("https"):
            return Connection(origin, None, hop.stream, hop.weight)
        authority = f"{host}:{port_of(origin)}"
        request = f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n".encode()
        try:
            head, _ = await _round_trip(hop.stream, request + proxy.header + b"\r\n")
            if not 200 <= head.status < 300:
                raise _proxy_refusal(head.status)
        except BaseException:
            hop.stream.close()
            raise
        tunnel = await self._secure(hop.stream, host)
        return Connection(origin, None, tunnel, hop.weight + TLS_WEIGHT)

    async def _open(
        self,
        origin: str,
        host: str,
        addresses: Sequence[str],
        seconds: float,
        is_proxy: bool = False,
    ) -> Connection:
        tcp = await dial(addresses, port_of(origin), seconds, self._scratch)
        if origin.startswith("https"):
            tls = await self._secure(tcp, host, is_proxy)
            return Connection(origin, tcp.address, tls, TLS_WEIGHT)
        return Connection(origin, tcp.address, tcp, 1)

    async def _secure(self, stream: Stream, host: str, is_proxy: bool = False) -> Tls:
        try:
            tls = Tls(stream, self._trust.context_for(host, is_proxy=is_proxy), host)
            await tls.handshake(self._trust, host)
        except BaseException:
            stream.close()
            raise
        return tls


async def _round_trip(stream: Stream, request: bytes) -> tuple[Head, bytes]:
    """Sends `request`. Returns the response's head, and the bytes that arrived after it."""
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


async def _round_trip_reused(stream: Stream, request: bytes) -> tuple[Head, bytes] | None:
    """As `_round_trip`, on a connection from the pool.

    Returns None if it proves stale: closed, timed out, or with the tail of an earlier body in it.
    """
    try:
        reply = await _round_trip(stream, request)
    except Fault:
        return None
    return None if reply[0].status == 408 else reply


def _proxy_refusal(status: int) -> Fault:
    if status == 407:
        return Fault("proxy", "the proxy wants a user and password (407)", local=True)
    return Fault("proxy", f"the proxy answered {status}", transient=status >= 500 or status == 429)
