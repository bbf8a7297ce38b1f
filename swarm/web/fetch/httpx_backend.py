"""The backend for any httpx transport. A transport hides the wire, so the head is rebuilt."""

import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Sequence
from contextlib import suppress
from typing import cast

import httpx
import trio

from swarm.web.http.failures import Fault, connect_fault, describe, dns_fault, tls_fault
from swarm.web.http.head import Head
from swarm.web.http.parser import BodyParser, HeadParser

_ERRORS = (httpx.RequestError, OSError)
_NOT_CONNECTED = (httpx.ConnectError, OSError)


class HttpxBackend:
    """The `Backend` that hands each request to an httpx transport.

    The transport makes its own connections. It is told the first address in the request's
    "address" extension, and may ignore it.
    """

    allows_threads = False  # The simulator's web is a transport.

    def __init__(self, transport: httpx.AsyncBaseTransport) -> None:
        self._transport = transport

    def needs_addresses(self, url: str) -> bool:
        return True  # We cannot tell whether the transport has a proxy.

    async def send(
        self, url: str, addresses: Sequence[str], request: bytes, connect_seconds: float
    ) -> "HttpxResponse":
        await trio.lowlevel.checkpoint()
        start = trio.current_time()
        address = addresses[0] if addresses else None
        method, headers, body = _parts_of(request)
        extensions = {"address": address}
        try:
            outgoing = httpx.Request(
                method, url, headers=headers, content=body, extensions=extensions
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise Fault("protocol", describe(error), transient=False) from error
        try:
            response = await self._transport.handle_async_request(outgoing)
        except _ERRORS as error:
            raise _fault(error, address or "") from error
        try:
            return HttpxResponse(response, method, address, trio.current_time() - start)
        except Fault:
            await response.aclose()
            raise

    async def aclose(self) -> None:
        """Leaves the transport open. Its owner may have more use for it, and closes it."""


class HttpxResponse:
    """The `ResponseStream` of an httpx response.

    Its head leaves out the headers that no longer describe the body that the transport gives us.
    """

    def __init__(
        self, response: httpx.Response, method: str, address: str | None, latency: float
    ) -> None:
        self.address = address
        self.latency = latency
        self.connect_time = 0.0
        self.truncated: str | None = None
        self._response = response
        self._pending = b""  # Received, and not yet returned by `read`.
        stream = response.stream
        dropped = {b"transfer-encoding"}  # Transports take the chunk framing off.
        if response.is_stream_consumed and not isinstance(stream, httpx.ByteStream):
            # The transport has read the body itself, and only the decoded content is left.
            stream = httpx.ByteStream(response.content)
            dropped |= {b"content-encoding", b"content-length"}
        elif "chunked" in response.headers.get("transfer-encoding", "").lower():
            dropped.add(b"content-length")
        self.head = _rebuild(response, dropped)
        self._body = BodyParser(self.head, method)
        self.length = self._body.length
        self.done = self._body.done
        self._pieces: AsyncIterator[bytes] = aiter(cast(AsyncIterable[bytes], stream))

    async def read(self, max_bytes: int) -> tuple[bytes, bytes]:
        try:
            while not self._pending:
                await trio.lowlevel.checkpoint()  # A transport that never waits must yield too.
                self._pending = await anext(self._pieces)
        except StopAsyncIteration:
            pass
        except _ERRORS as error:
            self.done = True
            self.truncated = "time" if isinstance(error, httpx.TimeoutException) else "disconnect"
            return b"", b""
        data, self._pending = self._pending[:max_bytes], self._pending[max_bytes:]
        parts = self._body.feed(data)
        self.done = self._body.done
        if self._body.truncated:
            self.truncated = "disconnect"
        return parts

    def held_back(self) -> bytes:
        return b""

    async def aclose(self) -> None:
        if self.done and not self.truncated and not self._response.is_closed:
            # A transport keeps its connection only once it has been asked past the end.
            with trio.move_on_after(1), suppress(*_ERRORS):
                await anext(self._pieces, None)
        if isinstance(self._pieces, AsyncGenerator):
            await self._pieces.aclose()
        await self._response.aclose()


def _parts_of(request: bytes) -> tuple[str, list[tuple[bytes, bytes]], bytes]:
    """The method, the headers and the body of a request whose head `RequestWriter` wrote."""
    head, _, body = request.partition(b"\r\n\r\n")
    request_line, *lines = head.split(b"\r\n")
    headers = [(name, value) for name, _, value in (line.partition(b": ") for line in lines)]
    return request_line.partition(b" ")[0].decode(), headers, body


def _rebuild(response: httpx.Response, dropped: set[bytes]) -> Head:
    """The head that an HTTP/1.1 server would have sent, without the `dropped` headers."""
    lines = [f"HTTP/1.1 {response.status_code} {response.reason_phrase}".encode()]
    lines += [b"%b: %b" % pair for pair in response.headers.raw if pair[0].lower() not in dropped]
    raw = b"".join(line.replace(b"\r", b" ").replace(b"\n", b" ") + b"\r\n" for line in lines)
    reply = HeadParser().feed(raw + b"\r\n")
    if reply is None:
        raise Fault("protocol", "only an interim answer", transient=False)
    return reply[0]


def _fault(error: Exception, address: str) -> Fault:
    """Classifies a transport's error: by its cause if that is known, or else by its own type."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, Fault):
            return cause
        if isinstance(cause, socket.gaierror):
            return dns_fault(cause)
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLWantReadError):
            return tls_fault(cause)
        if isinstance(cause, OSError) and cause.errno and isinstance(error, _NOT_CONNECTED):
            return connect_fault(cause, address)
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, (*_NOT_CONNECTED, httpx.ConnectTimeout)):
        return Fault("connect", describe(error))
    if isinstance(error, httpx.TimeoutException):
        return Fault("timeout", describe(error))
    if isinstance(error, httpx.LocalProtocolError | httpx.UnsupportedProtocol):
        # The message may quote a header that is secret.
        return Fault("protocol", "the transport refused the request", transient=False)
    return Fault("proxy" if isinstance(error, httpx.ProxyError) else "disconnect", describe(error))
