"""TCP and TLS under trio, with one checkpoint for each read.

trio's own streams take several for each call, which would double the cost of a small fetch.
"""

import errno
import math
import os
import socket
import ssl
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Protocol

import trio

from swarm.web.fetch.trust import Trust
from swarm.web.http.failures import Fault, connect_fault, describe, tls_fault

# How long an address has before the next is tried beside it (RFC 8305).
NEXT_ADDRESS_SECONDS = 0.25
# Addresses tried for one connection, and how many at once: a fetch has two descriptors.
MAX_ADDRESSES = 6
ATTEMPTS_AT_ONCE = 2
MAX_READ_BYTES = 2**20

# OpenSSL's buffers never shrink, so it is fed one record's worth at a time.
_RECORD_BYTES = 17 * 2**10


class Stream(Protocol):
    """A connected byte stream. `send` and `receive` raise OSError when the connection breaks."""

    async def send(self, data: bytes) -> None: ...

    async def receive(self, size_hint: int) -> bytes:
        """Some bytes, perhaps a few more than `size_hint`, or b"" at the end."""

    def is_quiet(self) -> bool:
        """Whether the other side has neither sent more nor hung up."""

    def close(self) -> None: ...


class Tcp:
    """A `Stream` over a non-blocking socket."""

    __slots__ = ("_scratch", "_socket", "address")

    def __init__(self, connected: socket.socket, address: str, scratch: memoryview) -> None:
        self.address = address
        self._socket = connected
        # Shared by all of a loop's streams. Allocating a large buffer costs more than the read.
        self._scratch = scratch

    async def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self._socket)

    async def receive(self, size_hint: int) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._socket)
            try:
                count = self._socket.recv_into(self._scratch, min(size_hint, len(self._scratch)))
            except BlockingIOError:
                continue
            return self._scratch[:count].tobytes()

    def is_quiet(self) -> bool:
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def close(self) -> None:
        _close(self._socket)


class Tls:
    """A `Stream` that runs TLS over another, which may itself be the TLS to a proxy."""

    __slots__ = ("_ended", "_error", "_incoming", "_inner", "_outgoing", "_tls")

    def __init__(self, inner: Stream, context: ssl.SSLContext, host: str) -> None:
        self._inner = inner
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._ended = False
        self._error: ssl.SSLError | None = None
        name = host.strip("[]").removesuffix(".")
        try:
            self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
        except (ValueError, ssl.SSLError) as error:  # A name that TLS cannot carry.
            raise tls_fault(error) from error

    async def handshake(self, trust: Trust, host: str) -> None:
        try:
            while True:
                try:
                    self._tls.do_handshake()
                    trust.check_name(host, self._tls)
                    return  # Our last flight goes out with the request.
                except ssl.SSLWantReadError:
                    await self._inner.send(self._outgoing.read())
                if data := await self._inner.receive(_RECORD_BYTES):
                    self._incoming.write(data)
                else:
                    raise Fault("tls", "the server hung up during the handshake")
        except ssl.SSLError as error:
            raise trust.fault(host, self._tls, error) from error
        except OSError as error:
            raise Fault("tls", describe(error)) from error

    async def send(self, data: bytes) -> None:
        if data:
            self._tls.write(data)
        await self._inner.send(self._outgoing.read())

    async def receive(self, size_hint: int) -> bytes:
        plain: list[bytes] = []
        self._decrypt(plain)
        while not plain and not self._ended:
            if self._outgoing.pending:  # The server renegotiates, and waits for our part.
                await self._inner.send(self._outgoing.read())
            data = memoryview(await self._inner.receive(size_hint))
            self._ended = not data  # Few servers send close_notify, and browsers do not mind.
            for start in range(0, len(data), _RECORD_BYTES):
                self._incoming.write(data[start : start + _RECORD_BYTES])
                self._decrypt(plain)
        if not plain and self._error:
            raise self._error
        return b"".join(plain)

    def _decrypt(self, plain: list[bytes]) -> None:
        """Appends what can be decrypted. An error is saved until the data before it is read."""
        try:
            while self._incoming.pending and not self._ended:
                if record := self._tls.read(_RECORD_BYTES):
                    plain.append(record)
                else:
                    self._ended = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            self._ended = True
            self._error = error

    def is_quiet(self) -> bool:
        return not self._ended and self._inner.is_quiet()

    def close(self) -> None:
        self._inner.close()


async def dial(addresses: Sequence[str], port: int, seconds: float, scratch: memoryview) -> Tcp:
    """Connects to whichever address answers first, trying them in order, a moment apart.

    This is Happy Eyeballs (RFC 8305). `scratch` is the read buffer that the stream will use.
    """
    if not addresses:
        raise Fault("connect", "no address to connect to", transient=False)
    if len(addresses) == 1:  # A race would double the cost of the commonest case.
        try:
            return Tcp(await _connect(addresses[0], port, seconds), addresses[0], scratch)
        except OSError as error:
            raise connect_fault(error, addresses[0]) from error
    addresses = _alternate(addresses)[:MAX_ADDRESSES]
    seconds /= math.ceil(len(addresses) / ATTEMPTS_AT_ONCE)
    permits = trio.Semaphore(ATTEMPTS_AT_ONCE)
    connected: list[Tcp] = []
    faults: dict[str, Fault] = {}

    async def attempt(address: str, failed: trio.Event) -> None:
        try:
            connected.append(Tcp(await _connect(address, port, seconds), address, scratch))
            nursery.cancel_scope.cancel()
        except OSError as error:
            faults[address] = connect_fault(error, address)
            permits.release()
            failed.set()

    try:
        async with trio.open_nursery() as nursery:
            for address in addresses:
                await permits.acquire()
                nursery.start_soon(attempt, address, failed := trio.Event())
                with trio.move_on_after(NEXT_ADDRESS_SECONDS):
                    await failed.wait()
        if connected:
            return connected.pop(0)
    finally:
        for stream in connected:
            stream.close()
    # IPv4's fault says more, since a network with no IPv6 fails every such address at once.
    raise faults[min(faults, key=lambda address: ":" in address)]


def _alternate(addresses: Sequence[str]) -> list[str]:
    """Interleaves IPv4 and IPv6 addresses, so that a family with no route costs one attempt."""
    first = [address for address in addresses if (":" in address) == (":" in addresses[0])]
    other = [address for address in addresses if address not in first]
    return [address for address in chain(*zip_longest(first, other)) if address]


async def _connect(address: str, port: int, seconds: float) -> socket.socket:
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            sock.connect((address, port))
        except BlockingIOError:
            with trio.move_on_after(seconds) as scope:
                await trio.lowlevel.wait_writable(sock)
            if scope.cancelled_caught:
                raise OSError(errno.ETIMEDOUT, os.strerror(errno.ETIMEDOUT)) from None
        if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
    except BaseException:
        _close(sock)
        raise
    return sock


def _close(sock: socket.socket) -> None:
    if sock.fileno() >= 0:
        trio.lowlevel.notify_closing(sock)
        sock.close()
