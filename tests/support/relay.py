"""A TCP relay on loopback, to put a thin or broken line between real sockets."""

import math
import socket
import threading
from contextlib import contextmanager, suppress

import trio

# The longest that a connection goes without looking at its relay's settings.
TICK_SECONDS = 0.02
# Small, so that a backlog builds up at the sender and not in the relay's kernel buffers.
BUFFER_BYTES = 2**16


class Relay:
    """Peers dial `address`. The settings may be changed at any time, from any thread."""

    def __init__(self, address, target, bandwidth):
        self.address = address
        self.target = target
        """The loopback `host:port` behind the relay. While it is None, the relay hangs up."""
        self.bandwidth = bandwidth
        """Bytes a second, for each connection and direction."""
        self.connections = 0

    async def _serve(self, near):
        self.connections += 1
        if (target := self.target) is None:
            return
        host, _, port = target.rpartition(":")
        with suppress(OSError):
            far = await trio.open_tcp_stream(host, int(port))
            async with far, trio.open_nursery() as nursery:
                nursery.start_soon(self._copy, near, far, nursery.cancel_scope)
                nursery.start_soon(self._copy, far, near, nursery.cancel_scope)
                while self.target == target:
                    await trio.sleep(TICK_SECONDS)
                nursery.cancel_scope.cancel()

    async def _copy(self, source, sink, connection):
        with suppress(trio.BrokenResourceError):
            while data := await source.receive_some(BUFFER_BYTES):
                while data:
                    rate = self.bandwidth
                    size = math.ceil(min(len(data), rate * TICK_SECONDS))
                    await trio.sleep(size / rate if rate else TICK_SECONDS)
                    await sink.send_all(data[:size])
                    data = data[size:]
        connection.cancel()


@contextmanager
def open_relay(target=None, bandwidth=math.inf):
    """Runs in a thread of its own, so it serves trio tests and subprocesses alike."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    relay = Relay(f"127.0.0.1:{listener.getsockname()[1]}", target, bandwidth)
    stop, stopped = socket.socketpair()

    async def run():
        listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(listener))]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.serve_listeners, relay._serve, listeners)
            await trio.lowlevel.wait_readable(stopped)
            nursery.cancel_scope.cancel()

    thread = threading.Thread(target=trio.run, args=(run,), daemon=True)
    thread.start()
    with listener, stopped:
        try:
            yield relay
        finally:
            stop.close()
            thread.join()
