"""The synthetic web over real HTTP/1.1, on loopback addresses only, from a thread of its own."""

import errno
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from ipaddress import IPv4Address

import trio

from swarm.errors import SwarmError
from swarm.lab.synthetic.graphs import Graph, NumberedHosts, Page
from swarm.lab.synthetic.responder import (
    NO_ANSWER,
    LoggedRequest,
    Responder,
    SyntheticResponse,
    plain,
)

# Each literal host needs a listening socket, since a wildcard would open the port to the network.
MAX_LITERAL_HOSTS = 2**16
# Twice the longest URL.
MAX_REQUEST_BYTES = 2**14
# Named hosts share addresses: enough for each agent to be told another, and for the IP key to
# have something to spread.
MIN_NAMED_ADDRESSES = 8
MAX_NAMED_ADDRESSES = 256

_FIRST_ADDRESS = IPv4Address("127.1.0.1")
_PORT_TRIES = 10


@dataclass(frozen=True)
class LoopbackResolver:
    """A resolver for the served names. It can be pickled, for an agent in another process.

    Each `view` gives another address for a name, as DNS servers in different places do.
    """

    hosts: int
    addresses: tuple[str, ...]
    view: int

    async def __call__(self, host: str) -> list[str]:
        await trio.lowlevel.checkpoint()
        if host in self.addresses:
            return [host]
        number = NumberedHosts(self.hosts).find_name(host)
        if number is None:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [self.addresses[(number + self.view) % len(self.addresses)]]


class Served:
    """A web that is being served. Its URLs carry the port, unlike the `SyntheticWeb`'s."""

    def __init__(
        self,
        graph: Graph,
        depths: Callable[[], dict[Page, int]],
        addresses: list[str],
        port: int,
        names: bool,
    ) -> None:
        self.port = port
        self.log: list[LoggedRequest] = []
        """Times are `time.monotonic()`, and the client is the User-Agent. A request is here before
        its answer leaves."""
        self._hosts = graph.hosts
        self._depths = depths
        self._addresses = addresses
        self._names = NumberedHosts(graph.hosts) if names else None
        self._literals = {address: host for host, address in enumerate(addresses)}
        self.seeds = [self.origin(host) + target for host, target in graph.starts]

    def origin(self, host: int) -> str:
        if self._names:
            return f"{self._names.origin(host)}:{self.port}"
        return f"http://{self._addresses[host]}:{self.port}"

    def find(self, authority: str) -> int | None:
        """The host that a Host header names."""
        name = authority.removesuffix(f":{self.port}")
        return self._names.find_name(name) if self._names else self._literals.get(name)

    def resolver(self, view: int = 0) -> LoopbackResolver:
        """For `names=True`. Views 0 to 7 each give another address for a name, and all work."""
        return LoopbackResolver(self._hosts, tuple(self._addresses), view)

    @cached_property
    def depths(self) -> dict[str, int]:
        return {self.origin(host) + path: depth for (host, path), depth in self._depths().items()}

    @cached_property
    def reachable(self) -> frozenset[str]:
        return frozenset(self.depths)


@contextmanager
def serve(
    graph: Graph,
    responder: Responder,
    depths: Callable[[], dict[Page, int]],
    address_count: int,
    names: bool,
) -> Iterator[Served]:
    if not names and graph.hosts > MAX_LITERAL_HOSTS:
        raise SwarmError(f"only {MAX_LITERAL_HOSTS} hosts can be served as addresses; use names")
    shared = min(max(address_count, MIN_NAMED_ADDRESSES), MAX_NAMED_ADDRESSES)
    addresses = [str(_FIRST_ADDRESS + n) for n in range(shared if names else graph.hosts)]
    stop, stopped = socket.socketpair()
    with stop, stopped, _listen(addresses) as listeners, ThreadPoolExecutor(1) as thread:
        served = Served(graph, depths, addresses, listeners[0].getsockname()[1], names)
        running = thread.submit(trio.run, _Server(served, responder).run, listeners, stopped)
        try:
            yield served
        finally:
            stop.close()
            running.result()


@contextmanager
def _listen(addresses: list[str]) -> Iterator[list[socket.socket]]:
    """Listens on one port at every address. If it is taken at any of them, tries another port."""
    for tries_left in reversed(range(_PORT_TRIES)):
        with ExitStack() as sockets:
            listeners: list[socket.socket] = []
            try:
                for address in addresses:
                    port = listeners[0].getsockname()[1] if listeners else 0
                    listener = socket.create_server((address, port), backlog=1024)
                    listeners.append(sockets.enter_context(listener))
            except OSError as error:
                if error.errno == errno.EADDRINUSE and tries_left:
                    continue
                remedy = "raise `ulimit -n`, or use fewer hosts"
                if error.errno == errno.EADDRNOTAVAIL:
                    remedy = f"on macOS, add each as in `sudo ifconfig lo0 alias {address}`"
                raise SwarmError(
                    f"cannot listen on {len(addresses)} loopback addresses "
                    f"({error.strerror}): {remedy}"
                ) from None
            yield listeners
            return


class _Server:
    """A minimal HTTP/1.1 server with keep-alive, which runs until the `stopped` socket closes."""

    def __init__(self, served: Served, responder: Responder) -> None:
        self._served = served
        self._responder = responder

    async def run(self, sockets: list[socket.socket], stopped: socket.socket) -> None:
        listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(s)) for s in sockets]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.serve_listeners, self._serve_connection, listeners)
            await trio.lowlevel.wait_readable(stopped)
            nursery.cancel_scope.cancel()

    async def _serve_connection(self, stream: trio.SocketStream) -> None:
        unread = b""
        with suppress(trio.BrokenResourceError):
            while True:
                while b"\r\n\r\n" not in unread:
                    more = await stream.receive_some()
                    if not more or len(unread) > MAX_REQUEST_BYTES:
                        return
                    unread += more
                head, _, unread = unread.partition(b"\r\n\r\n")
                if not await self._reply(stream, head):
                    return

    async def _reply(self, stream: trio.SocketStream, head: bytes) -> bool:
        """Returns whether the connection stays open."""
        line, *fields = head.split(b"\r\n")
        headers = {
            name.lower(): value.strip()
            for name, _, value in (field.partition(b":") for field in fields)
        }
        method, _, rest = line.decode("latin-1").partition(" ")
        target, _, rest = rest.partition(" ")
        version = rest.partition(" ")[0]
        host = self._served.find(headers.get(b"host", b"").decode("latin-1"))
        keep_alive = version == "HTTP/1.1" and headers.get(b"connection", b"").lower() != b"close"
        if host is None or method not in ("GET", "HEAD"):
            answer = plain(400, "Only GET and HEAD, for a host of this web.\n")
            keep_alive = False
        else:
            answer = await self._respond((host, target), headers)
        if answer.status == NO_ANSWER:
            return False
        lines = [b"HTTP/1.1 %d %s" % (answer.status, HTTPStatus(answer.status).phrase.encode())]
        lines += [b"%s: %s" % field for field in answer.headers]
        if not keep_alive:
            lines.append(b"Connection: close")
        body = b"" if method == "HEAD" else answer.body
        await stream.send_all(b"\r\n".join([*lines, b"", body]))
        return keep_alive

    async def _respond(self, page: Page, headers: dict[bytes, bytes]) -> SyntheticResponse:
        served = self._served
        start = time.monotonic()
        await trio.sleep(self._responder.latency(page))
        answer = self._responder.answer(page, headers, served.origin)
        client = headers.get(b"user-agent", b"").decode("latin-1")
        host, target = page
        url = served.origin(host) + target
        served.log.append(
            LoggedRequest(start, time.monotonic(), client, url, answer.status, answer.modified)
        )
        return answer
