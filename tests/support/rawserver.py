"""A loopback server that says exactly the bytes it is told to, however wrong they are.

It runs on threads, so trio, plain and subprocess tests can all use it:

    with RawServer({"/": page("<a href=/a>"), "/a": [b"HTTP/1.1 200 OK\\r\\n", CLOSE]}) as server:
        crawl(server.url("/"))
        assert server.paths == ["/robots.txt", "/", "/a"]

A route's key is a path, `host/path`, or "*" for any other. Its value is a script: bytes, a number
of seconds to wait, `CLOSE`, `RESET`, `HANG`, a function from the `Request` to a script, or any
iterable of scripts, endless ones too.
"""

import contextlib
import selectors
import socket
import struct
import threading
import time
from dataclasses import dataclass
from enum import Enum
from http.client import responses
from itertools import count


class Step(Enum):
    CLOSE = "hang up"
    RESET = "hang up with a TCP reset"
    HANG = "say nothing more until the client hangs up"
    TUNNEL = "relay to the loopback port that a CONNECT request names"


CLOSE, RESET, HANG, TUNNEL = Step


@dataclass(frozen=True)
class Request:
    time: float  # time.monotonic()
    connection: int  # Counts from 0.
    address: str  # The one that was dialled.
    method: str
    path: str  # The request target, as sent.
    headers: dict  # By lower-case name.
    raw: bytes
    body: bytes

    @property
    def host(self):
        """The Host header, less its port."""
        host = self.headers.get("host", "")
        return host if host.endswith("]") or ":" not in host else host.rpartition(":")[0]


def reply(body=b"", status=200, headers=()):
    """A sound response. `headers` are lines, or a dict."""
    body = body.encode() if isinstance(body, str) else body
    if isinstance(headers, dict):
        headers = [f"{name}: {value}" for name, value in headers.items()]
    first = f"HTTP/1.1 {status} {responses.get(status, 'Other')}"
    lines = [first, *headers, f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode("latin-1") + body


def page(html, headers=()):
    return reply(html, 200, ["Content-Type: text/html; charset=utf-8", *headers])


def redirect(location, status=302, headers=()):
    return reply(b"", status, [f"Location: {location}", *headers])


def chunked(*pieces):
    """A chunked body, with its last chunk."""
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in (*pieces, b""))


def in_turn(*scripts):
    """A route that plays each script once, and the last from then on."""
    turns = count()
    return lambda request: scripts[min(next(turns), len(scripts) - 1)]


def loopback_addresses(how_many):
    """Distinct addresses for `RawServer(addresses=...)`. macOS has only the first by default."""
    return [f"127.0.{n // 250}.{n % 250 + 1}" for n in range(how_many)]


class RawServer:
    """Listens on one port of each of `addresses`, with TLS if given a server's `SSLContext`."""

    def __init__(self, routes=None, *, addresses=("127.0.0.1",), tls=None):
        self.routes = dict(routes or {})
        self.log = []
        self.connections = 0
        self._tls = tls
        self._listeners = _listen(addresses)
        self._first = f"[{addresses[0]}]" if ":" in addresses[0] else addresses[0]
        self.port = self._listeners[0].getsockname()[1]
        self._stopped = threading.Event()
        self._wake, self._waker = socket.socketpair()
        self._changed = threading.Condition()
        self._open = {}
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def paths(self):
        return [request.path for request in self.log]

    def url(self, path="/", host=None):
        return f"{'https' if self._tls else 'http'}://{host or self._first}:{self.port}{path}"

    def wait_until(self, condition, seconds=30):
        """Blocks until `condition()` holds. It is tried at each request and each hang-up."""
        with self._changed:
            assert self._changed.wait_for(condition, seconds), "the server waited in vain"

    @property
    def open_connections(self):
        return len(self._open)

    def close(self):
        if self._stopped.is_set():
            return
        self._stopped.set()
        self._waker.close()
        self._acceptor.join()
        for sock in [*self._listeners, self._wake]:
            sock.close()
        with self._changed:
            for sock in self._open.values():
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(sock, socket.SHUT_RDWR)
        self.wait_until(lambda: not self._open)

    def _accept(self):
        with selectors.DefaultSelector() as selector:
            for sock in [self._wake, *self._listeners]:
                selector.register(sock, selectors.EVENT_READ)
            while True:
                for key, _ in selector.select():
                    if key.fileobj is self._wake:
                        return
                    with contextlib.suppress(OSError):
                        self._start(key.fileobj.accept()[0])

    def _start(self, sock):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            sock = self._tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        with self._changed:
            number, self.connections = self.connections, self.connections + 1
            self._open[number] = sock
        threading.Thread(target=self._serve, args=(sock, number), daemon=True).start()

    def _serve(self, sock, number):
        try:
            with contextlib.suppress(OSError), sock.makefile("rb") as file:
                while request := _read_request(file, number, sock.getsockname()[0]):
                    with self._changed:
                        self.log.append(request)
                        self._changed.notify_all()
                    keys = (request.host + request.path, request.path, "*")
                    scripts = (self.routes[key] for key in keys if key in self.routes)
                    if not self._play(next(scripts, reply(status=404)), sock, request):
                        break
        finally:
            with self._changed:
                self._open.pop(number).close()
                self._changed.notify_all()

    def _play(self, script, sock, request):
        """Whether the connection stays open."""
        if isinstance(script, bytes):
            sock.sendall(script)
        elif isinstance(script, int | float):
            self._stopped.wait(script)
        elif isinstance(script, Step):
            if script is RESET:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            elif script is TUNNEL:
                _tunnel(sock, int(request.path.rpartition(":")[2]))
            while script is HANG and sock.recv(2**16):
                pass
            return False
        elif callable(script):
            return self._play(script(request), sock, request)
        else:
            return all(self._play(step, sock, request) for step in script)
        return not self._stopped.is_set()


def _listen(addresses, attempts=20):
    listeners = []
    try:
        for address in addresses:
            port = listeners[0].getsockname()[1] if listeners else 0
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            listeners.append(socket.create_server((address, port), family=family, backlog=1024))
    except OSError:
        for sock in listeners:
            sock.close()
        if not attempts:
            raise
        return _listen(addresses, attempts - 1)  # The port may be taken on another address.
    return listeners


def _read_request(file, number, address):
    lines = []
    while (line := file.readline()) not in (b"\r\n", b""):
        lines.append(line)
        if not line[:1].isalpha():  # TLS, say.
            return None
    if not line or not lines:
        return None
    now = time.monotonic()
    method, path, _ = lines[0].decode("latin-1").split(" ")
    pairs = (line.decode("latin-1").partition(":") for line in lines[1:])
    headers = {name.lower(): value.strip() for name, _, value in pairs}
    body = file.read(int(headers.get("content-length", 0)))
    return Request(now, number, address, method, path, headers, b"".join(lines) + line, body)


def _tunnel(client, port):
    with (
        socket.create_connection(("127.0.0.1", port)) as server,
        selectors.DefaultSelector() as selector,
    ):
        selector.register(client, selectors.EVENT_READ, server)
        selector.register(server, selectors.EVENT_READ, client)
        while True:
            for key, _ in selector.select():
                if not (data := key.fileobj.recv(2**16)):
                    return
                key.data.sendall(data)
