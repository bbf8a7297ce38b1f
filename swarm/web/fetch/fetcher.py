"""Fetches one URL: one request, within a deadline and a size cap, whatever the server does."""

import math
import os
import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakSet

import trio
from xxhash import xxh3_64_intdigest

from swarm.errors import UsageError
from swarm.web import urls
from swarm.web.domains import domain_of
from swarm.web.fetch.backend import Backend, ResponseStream
from swarm.web.fetch.bandwidth import Bandwidth
from swarm.web.fetch.cookies import CookieJar
from swarm.web.fetch.download import BodyWriter, allowed_seconds
from swarm.web.fetch.http1 import Http1Client
from swarm.web.fetch.options import FetchOptions, parse_cookies, read_cookie_file
from swarm.web.fetch.pool import DESCRIPTORS_PER_FETCH, MAX_CONNECTIONS, spare_descriptors
from swarm.web.fetch.proxies import NO_PROXY, Proxies
from swarm.web.fetch.request import RequestWriter, without_cookie_values
from swarm.web.fetch.trust import Trust
from swarm.web.http import codings
from swarm.web.http.failures import Fault
from swarm.web.http.response import Failure, Response
from swarm.web.net.dns import Resolver, system_resolver

if TYPE_CHECKING:
    import httpx

# The part of the timeout that connecting may take.
CONNECT_SHARE = 1 / 3
# Past this size a body is hashed and written on a thread, so that it slows no other fetch.
BULK_BYTES = 4 * 2**20
BULK_THREADS = 4
# The bytes that all such bodies together may have read and not yet written.
BULK_BUFFER_BYTES = 8 * 2**20
# How much of a compressed body with no framing is decoded, to see whether it is whole.
MAX_CHECKED_BYTES = 64 * 2**20
# Up to this size on the wire, that is done on the event loop.
_INLINE_CHECK_BYTES = 16 * 2**10
_CSRF_COOKIE = re.compile(r"[^=]*[cx]srf[^=]*=", re.IGNORECASE)
_READ_BYTES = 256 * 2**10
# Less than this is cheaper to write than to hand to a thread.
_BULK_PIECE_BYTES = 48 * 2**10


class Fetcher:
    """The crawler's HTTP client: `fetch` turns a URL into a `Response` or a `Failure`.

    With no `transport` it uses our own HTTP/1.1 client, and keeps the exact wire bytes. `resolver`
    is only for the proxy's name, and `wall_clock` for the expiry of cookies. `stalled_seconds`
    tells for how long in all this process has been frozen.
    """

    def __init__(
        self,
        options: FetchOptions,
        transport: "httpx.AsyncBaseTransport | None" = None,
        *,
        resolver: Resolver = system_resolver,
        wall_clock: Callable[[], float] = time.time,
        stalled_seconds: Callable[[], float] = lambda: 0.0,
    ) -> None:
        self._stalled_seconds = stalled_seconds
        self.max_connections = min(spare_descriptors() // DESCRIPTORS_PER_FETCH, MAX_CONNECTIONS)
        self.trust = Trust(options.ca_file)
        given = read_cookie_file(options.cookie_file) if options.cookie_file else []
        given += parse_cookies(options.cookie_text, "cookies=") if options.cookie_text else []
        self._cookies = CookieJar(given, wall_clock)
        self._bandwidth = Bandwidth(options.max_bandwidth) if options.max_bandwidth else None
        self._bulk_bodies: WeakSet[BodyWriter] = WeakSet()
        self._bulk_threads = trio.CapacityLimiter(BULK_THREADS)
        self._backend = _make_backend(options, transport, self.trust, resolver)
        self._session_domains: set[str] = set()  # See `note_credentials`.
        self.configure(options)

    def configure(self, options: FetchOptions) -> None:
        """Takes up new options. The files, the proxy and the bandwidth stay as they began."""
        self._options = options
        self._requests = RequestWriter(options)
        self.trust.insecure = options.insecure
        places = [each + "/" for h in (*options.headers, *options.auth) for each in h.origins]
        places += [options.login_url] if options.login_url else []
        self._credential_domains = {domain_of(urls.split(place)[1]) for place in places}
        self._credential_domains.update(self._cookies.given_domains)

    def has_credentials_for(self, host: str) -> bool:
        """Whether the user has given a header, a login or cookies for the host's domain."""
        return bool(self._credential_domains) and domain_of(host) in self._credential_domains

    def note_credentials(self, host: str) -> None:
        """Says that a request brings its own credentials, so the domain's cookies are secrets."""
        self._session_domains.add(domain_of(host))

    def cookies_for_scripts(self, url: str) -> list[str]:
        """The `name=value` pairs that a page may read. Of the user's session, only a CSRF token."""
        origin, host, target = urls.split(url)
        pairs = filter(None, self._cookies.header(origin, host, target).split("; "))
        is_secret = self.may_have_session(host)
        return [pair for pair in pairs if not is_secret or _CSRF_COOKIE.match(pair)]

    def resolves(self, url: str) -> bool:
        """False when a proxy looks this URL's name up, so `fetch` needs no addresses."""
        return self._backend.needs_addresses(url)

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
        *,
        method: str = "GET",
        body: bytes = b"",
        keeps_preferences: Callable[[int], bool] = lambda status: True,
    ) -> Response | Failure:
        """Requests the normalised `url` from one of `addresses`. Follows no redirect.

        `max_size` takes the place of the option of that name. `keeps_preferences` says, for the
        response's status, whether to keep the cookies that `CookieJar.learn` calls preferences.
        """
        start = trio.current_time()
        stalled_before = self._stalled_seconds()
        timeout = self._options.timeout
        max_size = max_size or self._options.max_size
        origin, host, target = urls.split(url)
        is_unverified = self.trust.is_insecure(host) and origin.startswith("https")
        head, redacted = self._requests.write(
            origin,
            target,
            self._cookies_for(origin, host, target, is_unverified),
            headers,
            method=method,
            body_bytes=len(body),
            with_secrets=not is_unverified,
        )
        stream: ResponseStream | None = None
        writer: BodyWriter | None = None
        try:
            with trio.CancelScope(deadline=start + timeout) as scope:
                connect_seconds = timeout * CONNECT_SHARE
                stream = await self._backend.send(url, addresses, head + body, connect_seconds)
                if set_cookies := stream.head.fields.get("set-cookie"):
                    keep = keeps_preferences(stream.head.status)
                    self._cookies.learn(origin, host, target, set_cookies, keep_preferences=keep)
                    if self.may_have_session(host):
                        stream.head = without_cookie_values(stream.head)
                writer = BodyWriter(stream.head.raw, self._options.spool_folder)
                await self._read_body(stream, writer, scope, stream.address or host, max_size)
        except Fault as fault:
            return fault.failure(url)
        finally:
            if stream is not None:
                await stream.aclose()
        if stream is None or writer is None:
            return Failure(url, "timeout", f"no answer in {timeout:g} s", transient=True)
        if scope.cancelled_caught and self._stalled_seconds() > stalled_before:
            # Our freeze has used up the server's time, so this is no body to keep as truncated.
            writer.spool.close()
            return Failure(url, "timeout", "this process was suspended", transient=True)
        truncated = stream.truncated
        if scope.cancelled_caught:
            truncated = "time"
        elif not stream.done:
            truncated = "length"
        response = Response(
            url,
            stream.head,
            writer.spool,
            request_head=redacted,
            address=stream.address,
            truncated=truncated,
            elapsed=trio.current_time() - start,
            latency=stream.latency,
            connect_time=stream.connect_time,
            digests=writer.digests(stream.held_back()),
            is_unverified=is_unverified,
        )
        # With no length and no chunks, only the compression can show that the body was cut.
        is_unframed = stream.length is None and not stream.head.chunked
        if is_unframed and not truncated and await self._ends_early(response):
            response.truncated = "disconnect"
        return response

    async def aclose(self) -> None:
        await self._backend.aclose()

    def may_have_session(self, host: str) -> bool:
        """Whether requests to the host's domain may be made as the user."""
        return self.has_credentials_for(host) or domain_of(host) in self._session_domains

    def _cookies_for(self, origin: str, host: str, target: str, is_unverified: bool) -> str:
        if is_unverified and self.may_have_session(host):
            return ""
        https_only = self._options.https_only
        in_clear = bool(https_only) and origin.startswith("http:") and domain_of(host) in https_only
        return self._cookies.header(origin, host, target, with_given=not in_clear)

    async def _ends_early(self, response: Response) -> bool:
        names = response.parsed.tokens("content-encoding")
        if not names or not len(response.body):
            return False
        check = partial(codings.ends_early, response.payload, names[-1], MAX_CHECKED_BYTES)
        if len(response.body) > _INLINE_CHECK_BYTES and self._backend.allows_threads:
            return await trio.to_thread.run_sync(check, limiter=self._bulk_threads)
        return check()

    async def _read_body(
        self,
        stream: ResponseStream,
        body: BodyWriter,
        scope: trio.CancelScope,
        server: str,
        max_size: int,
    ) -> None:
        """Copies the body until it ends or reaches `max_size`.

        The deadline of `scope` moves on as bytes arrive, so that it ends both a silence and a
        trickle. `server` names the share of the bandwidth that this download is charged to.
        """
        timeout = self._options.timeout
        bandwidth = self._bandwidth
        start = trio.current_time()
        size = 0
        uncharged = len(stream.head.raw)  # The head counts against the bandwidth too.
        while not stream.done and size < max_size:
            allowed = allowed_seconds(timeout, size, sized=stream.length is not None)
            deadline = min(trio.current_time() + timeout, start + allowed)
            # Moving a deadline costs about as much as a read, so it moves in steps.
            if abs(deadline - scope.deadline) > timeout / 32:
                scope.deadline = deadline

            bulk = size >= BULK_BYTES and self._backend.allows_threads
            read_bytes = _READ_BYTES
            if bandwidth:
                read_bytes = bandwidth.quantum_bytes
            elif bulk:
                self._bulk_bodies.add(body)
                read_bytes = max(BULK_BUFFER_BYTES // len(self._bulk_bodies), _BULK_PIECE_BYTES)
            wire, payload = await stream.read(min(read_bytes, max_size - size))
            size += len(wire)

            threaded = bulk and len(wire) >= _BULK_PIECE_BYTES
            if not threaded:
                body.write(wire, payload)
            if threaded or bandwidth:
                # These waits are our own, so the server's time stands still during them.
                scope.deadline = math.inf
                paused_at = trio.current_time()
                if threaded:
                    limiter = self._bulk_threads
                    await trio.to_thread.run_sync(body.write, wire, payload, limiter=limiter)
                if bandwidth:
                    await bandwidth.spend(server, uncharged + len(wire))
                    uncharged = 0
                start += trio.current_time() - paused_at


def _make_backend(
    options: FetchOptions,
    transport: "httpx.AsyncBaseTransport | None",
    trust: Trust,
    resolver: Resolver,
) -> Backend:
    if transport is None:
        return Http1Client(Proxies(options.proxy, os.environ), trust, resolver)
    if options.ca_file or options.insecure or options.proxy not in (None, NO_PROXY):
        raise UsageError(
            "with a transport of your own, set the proxy and the CA on it, and what is insecure"
        )
    from swarm.web.fetch.httpx_backend import HttpxBackend  # httpx is slow to import.

    return HttpxBackend(transport)
