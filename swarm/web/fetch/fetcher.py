"""Fetches one URL: one request, within a deadline and a size cap, whatever the server does."""

import math
import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING
from weakref import WeakSet

import trio
from xxhash import xxh3_64_intdigest

from swarm.errors import UsageError
from swarm.web import urls
from swarm.web.fetch.bandwidth import Bandwidth
from swarm.web.fetch.cookies import CookieJar
from swarm.web.fetch.download import Capture, allowed_seconds
from swarm.web.fetch.http1 import Answer, Client
from swarm.web.fetch.options import FetchOptions, parse_auth, parse_header, read_cookie_file
from swarm.web.fetch.pool import DESCRIPTORS_PER_FETCH, MAX_CONNECTIONS, spare_descriptors
from swarm.web.fetch.proxies import NO_PROXY, Proxies
from swarm.web.fetch.request import RequestWriter, fields_of
from swarm.web.http.failures import Fault
from swarm.web.http.response import Failure, Response
from swarm.web.net.dns import Resolver, fixed_addresses, system_resolver

if TYPE_CHECKING:
    import httpx

    from swarm.web.fetch.httpx_backend import ForeignAnswer

__all__ = ["FetchOptions", "Fetcher", "parse_auth", "parse_header"]

# The part of the timeout that connecting may take.
CONNECT_SHARE = 1 / 3
# Past this size a body is hashed and written on a thread, so that it slows no other fetch.
BULK_BYTES = 4 * 2**20
BULK_THREADS = 4
# Read but not yet written, between all such bodies.
BULK_BUFFER_BYTES = 8 * 2**20
_READ_BYTES = 256 * 2**10
# Less than this is cheaper to write than to hand to a thread.
_BULK_PIECE_BYTES = 48 * 2**10


class Fetcher:
    """With no `transport`, uses our own client and keeps the exact wire bytes.

    `resolver` is for the proxy's name, and `wall_clock` for the expiry of cookies.
    """

    def __init__(
        self,
        options: FetchOptions,
        transport: "httpx.AsyncBaseTransport | None" = None,
        *,
        resolver: Resolver = system_resolver,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        self.max_connections = min(spare_descriptors() // DESCRIPTORS_PER_FETCH, MAX_CONNECTIONS)
        self._options = options
        self._requests = RequestWriter(options)
        given = read_cookie_file(options.cookie_file) if options.cookie_file else []
        self._cookies = CookieJar(given, wall_clock)
        self._bandwidth = Bandwidth(options.max_bandwidth) if options.max_bandwidth else None
        self._bulk: WeakSet[Capture] = WeakSet()
        self._bulk_threads = trio.CapacityLimiter(BULK_THREADS)
        self._way: Client | httpx.AsyncBaseTransport
        if transport is None:
            self._way = Client(Proxies(options.proxy, os.environ), options.ca_file, resolver)
        elif options.ca_file or options.proxy not in (None, NO_PROXY):
            raise UsageError("with a transport of your own, set the proxy and the CA on it")
        else:
            self._way = transport

    def resolves(self, url: str) -> bool:
        """False when a proxy looks this URL's name up, so `fetch` needs no addresses."""
        if not isinstance(self._way, Client):
            return True
        origin, host, _ = urls.split(url)
        return not self._way.proxies.choose(origin, host) or bool(fixed_addresses(host))

    def cookie_version(self, url: str) -> int:
        """Changes when the cookies that `url` would be sent change. 0 stands for none."""
        header = self._cookies.header(*urls.split(url))
        return xxh3_64_intdigest(header.encode()) >> 1 if header else 0

    async def fetch(
        self,
        url: str,
        addresses: Sequence[str],
        headers: Sequence[tuple[str, str]] = (),
        max_size: int | None = None,
    ) -> Response | Failure:
        """GETs the normalised `url` from one of `addresses`. Follows no redirect.

        `max_size` takes the place of the option of that name.
        """
        start, timeout = trio.current_time(), self._options.timeout
        origin, host, target = urls.split(url)
        cookies = self._cookies.header(origin, host, target)
        request, redacted = self._requests.write(origin, target, cookies, headers)
        answer: Answer | ForeignAnswer | None = None
        capture = None
        try:
            with trio.CancelScope(deadline=start + timeout) as scope:
                if isinstance(self._way, Client):
                    seconds = timeout * CONNECT_SHARE
                    answer = await self._way.ask(origin, host, addresses, request, seconds)
                else:
                    from swarm.web.fetch.httpx_backend import ask  # httpx is slow to import.

                    answer = await ask(
                        self._way, url, fields_of(request), next(iter(addresses), None)
                    )
                if set_cookies := answer.head.fields.get("set-cookie"):
                    self._cookies.learn(origin, host, target, set_cookies)
                capture = Capture(answer.head.raw, self._options.spool_folder)
                cap = max_size or self._options.max_size
                await self._read_body(answer, capture, scope, answer.address or host, cap)
        except Fault as fault:
            return fault.failure(url)
        finally:
            if answer is not None:
                await answer.aclose()
        if answer is None or capture is None:
            return Failure(url, "timeout", f"no answer in {timeout:g} s", transient=True)
        cut = "time" if scope.cancelled_caught else None if answer.done else "length"
        return Response(
            url,
            answer.head,
            capture.spool,
            redacted,
            answer.address,
            cut or answer.truncated,
            trio.current_time() - start,
            answer.latency,
            answer.connect_time,
            capture.digests(answer.held_back()),
        )

    async def aclose(self) -> None:
        if isinstance(self._way, Client):
            self._way.close()
        else:
            await self._way.aclose()

    async def _read_body(
        self,
        answer: "Answer | ForeignAnswer",
        capture: Capture,
        scope: trio.CancelScope,
        server: str,
        cap: int,
    ) -> None:
        timeout, size = self._options.timeout, 0
        start, bandwidth = trio.current_time(), self._bandwidth
        unpaid = len(answer.head.raw)
        while not answer.done and size < cap:
            # Moving a deadline costs about as much as a read, so it moves in steps.
            allowed = allowed_seconds(timeout, size, sized=answer.length is not None)
            deadline = min(trio.current_time() + timeout, start + allowed)
            if abs(deadline - scope.deadline) > timeout / 32:
                scope.deadline = deadline
            # A simulated clock would leap ahead while a thread works, hence only our own client.
            bulk = size >= BULK_BYTES and isinstance(answer, Answer)
            most = _READ_BYTES
            if bandwidth:
                most = bandwidth.turn_bytes
            elif bulk:
                self._bulk.add(capture)
                most = max(BULK_BUFFER_BYTES // len(self._bulk), _BULK_PIECE_BYTES)
            wire, payload = await answer.read(min(most, cap - size))
            size += len(wire)
            threaded = bulk and len(wire) >= _BULK_PIECE_BYTES
            if not threaded:
                capture.write(wire, payload)
            if threaded or bandwidth:
                # Time that we spend ourselves is not the server's to answer for.
                scope.deadline, paused = math.inf, trio.current_time()
                if threaded:
                    limiter = self._bulk_threads
                    await trio.to_thread.run_sync(capture.write, wire, payload, limiter=limiter)
                if bandwidth:
                    await bandwidth.spend(server, unpaid + len(wire))
                    unpaid = 0
                start += trio.current_time() - paused
