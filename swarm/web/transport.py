"""Swarm's HTTP client as an httpx transport."""

import math
import os
import re
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import trio

from swarm.web import urls
from swarm.web.fetch.http1 import Http1Client, Http1Response
from swarm.web.fetch.proxies import Proxies
from swarm.web.fetch.trust import Trust
from swarm.web.http.failures import Fault
from swarm.web.http.response import Response
from swarm.web.net.dns import Resolver, system_resolver
from swarm.web.net.guard import GUARD_IN_FORCE

_READ_BYTES = 64 * 2**10
_LINE_BREAK = re.compile(rb"[\r\n\0]")
_ERRORS: dict[str, type[httpx.TransportError]] = {
    "disconnect": httpx.RemoteProtocolError,
    "protocol": httpx.RemoteProtocolError,
    "proxy": httpx.ProxyError,
}


class Transport(httpx.AsyncBaseTransport):
    """An httpx transport that speaks HTTP/1.1 under trio, as tolerantly as a browser.

    A request's "address" extension pins the address to dial. In a crawl it obeys the address guard.
    Elsewhere, like any transport, it dials private addresses too. A body is sent from memory.
    """

    def __init__(
        self,
        *,
        proxy: str | None = None,
        ca_file: str | Path | None = None,
        resolver: Resolver = system_resolver,
    ) -> None:
        self._arguments: dict[str, Any] = {"proxy": proxy, "ca_file": ca_file, "resolver": resolver}
        ca_path = Path(ca_file) if ca_file else None
        self._client = Http1Client(Proxies(proxy, os.environ), Trust(ca_path), resolver)

    def __reduce__(self) -> tuple[Callable[[], "Transport"], tuple[()]]:
        """A copy for another process has the same settings, and connections of its own."""
        return partial(Transport, **self._arguments), ()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = urls.normalise(str(request.url))
        if url is None:
            raise httpx.UnsupportedProtocol("not an http or https URL", request=request)
        origin, host, _ = urls.split(url)
        timeouts = request.extensions.get("timeout", {})
        connect = timeouts.get("connect") or math.inf
        read = timeouts.get("read") or math.inf
        address = request.extensions.get("address")
        data = await _serialise(request)
        addresses: tuple[str, ...] = (address,) if address else ()
        try:
            with trio.move_on_after(connect + read if connect < math.inf else read):
                addresses = addresses or await self._addresses(url, origin, host)
                response = await self._client.send(url, addresses, data, connect)
                return httpx.Response(
                    response.head.status,
                    headers=Response.from_wire(url, response.head.raw, b"").headers,
                    stream=_Body(response, read),
                    extensions={
                        "http_version": f"HTTP/{response.head.version}".encode(),
                        "address": response.address,
                    },
                )
        except Fault as fault:
            error = _ERRORS.get(fault.reason, httpx.ConnectError)
            raise error(fault.detail, request=request) from fault
        raise httpx.ReadTimeout("no answer in time", request=request)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _addresses(self, url: str, origin: str, host: str) -> tuple[str, ...]:
        """Those that may be dialled. There are none if a proxy finds them."""
        guard = GUARD_IN_FORCE.get()
        if not self._client.needs_addresses(url):
            if guard and (refusal := await guard.refusal_by_proxy(origin, host, self._client.dns)):
                raise Fault("private address", refusal, transient=False)
            return ()
        found = await self._client.resolve(host)
        permitted = guard.permitted(origin, found) if guard else found
        if not permitted:
            raise Fault("private address", found[0], transient=False)
        return permitted


class _Body(httpx.AsyncByteStream):
    """A response's body as httpx reads it: without chunk framing, and with errors raised."""

    def __init__(self, response: Http1Response, read_seconds: float) -> None:
        self._response = response
        self._read_seconds = read_seconds
        self._closed = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while not self._response.done:
            with trio.move_on_after(self._read_seconds) as scope:
                _, payload = await self._response.read(_READ_BYTES)
            if scope.cancelled_caught:
                raise httpx.ReadTimeout("the body stalled")
            yield payload
        yield self._response.held_back()
        if self._response.truncated:
            raise httpx.RemoteProtocolError("the body was cut short")

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            await self._response.aclose()


async def _serialise(request: httpx.Request) -> bytes:
    body = await request.aread()
    headers = request.headers.copy()
    if headers.pop("transfer-encoding", None):
        headers["Content-Length"] = str(len(body))
    lines = [b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
    lines += [b"%b: %b" % pair for pair in headers.raw]
    if any(map(_LINE_BREAK.search, lines)):
        raise httpx.LocalProtocolError("a line break in a header", request=request)
    return b"\r\n".join([*lines, b"", body])
