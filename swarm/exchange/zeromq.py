"""The real bus: one ROUTER that listens, and DEALERs that dial, behind CURVE.

Nothing is read from a client that has not proved the secret, and nothing is sent to a listener
that has not. The ROUTER never sends: an answer is a message of its own, to the sender's address.
"""

import errno
import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio
import zmq
from zmq.utils import z85

from swarm.errors import SwarmError, UsageError, ungroup
from swarm.exchange.bus import LINGER_SECONDS, MAX_MESSAGE_BYTES, Bus, Lane, Trouble, check_size
from swarm.exchange.dialling import DIAL_SECONDS, Context, Dialler, Socket, is_ready, until_ready
from swarm.exchange.endpoints import (
    is_wildcard,
    join_address,
    look_up,
    outbound_host,
    split_address,
)
from swarm.exchange.secret import Keys, derive_keys

# Unread messages held for each connection; past that, TCP makes the sender wait.
MAX_UNREAD_MESSAGES = 4
# What has arrived is read for this long before other tasks run. If a busy event loop read only one
# message in each pass, heartbeats would fall ever further behind.
READ_SECONDS = 0.02
# Each peer takes three while it is dialled, so ZeroMQ's default would stop a swarm at 340 agents.
MAX_SOCKETS = 8192
# A connection whose other end vanished is found after a minute or two, and its descriptor freed.
KEEPALIVE_SECONDS = 30

_CURVE_OVERHEAD_BYTES = 33
_DRAIN_POLL_SECONDS = 0.005


@asynccontextmanager
async def open_bus(
    listen: str, advertise: str | None, secret: str, *, toward: str | None = None
) -> AsyncIterator[Bus]:
    """Listens on `listen`, where port 0 picks a free one; port 0 in `advertise` stands for it.

    A wildcard with no `advertise` gives our address on the route to the member at `toward`.
    """
    host, port = split_address(listen)
    public_host, public_port = await _advertised(host, advertise, toward)
    keys = await trio.to_thread.run_sync(derive_keys, secret)
    context: Context = zmq.Context()
    context.set(zmq.MAX_SOCKETS, MAX_SOCKETS)
    context.setsockopt(zmq.LINGER, 0)
    try:
        with context.socket(zmq.REP) as zap_handler, _router(context, keys) as router:
            # Bound first, so that no client arrives while there is nobody to ask.
            zap_handler.bind("inproc://zeromq.zap.01")
            port = await _bind(router, host, port)
            address = join_address(public_host, public_port or port)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_admit_members, zap_handler, z85.decode(keys.client_public))
                bus = _ZeroMQBus(address, router, keys, nursery)
                try:
                    yield bus
                finally:
                    await bus.close()
                    nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        error = ungroup(group)
    else:
        return
    finally:
        # It waits for lingering messages, which must not hold up the caller's other tasks.
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(context.term)
    raise error


class _ZeroMQBus:
    """A `Bus` that reads from one ROUTER socket, and sends through a `Dialler` an address."""

    def __init__(self, address: str, router: Socket, keys: Keys, nursery: trio.Nursery) -> None:
        self.address = address
        self._router = router
        self._keys = keys
        self._nursery = nursery
        self._diallers: dict[str, Dialler] = {}
        self._read_until = 0.0
        self._closed = False

    def send(self, address: str, lane: Lane, payload: bytes) -> None:
        check_size(payload)
        if self._closed:
            return
        dialler = self._diallers.get(address)
        if dialler is None:
            dialler = self._diallers[address] = Dialler(self._router.context, self._keys, address)
            self._nursery.start_soon(dialler.run)
        dialler.send(lane, payload)

    async def receive(self) -> bytes:
        router = self._router
        while True:
            await trio.lowlevel.checkpoint_if_cancelled()
            if trio.current_time() >= self._read_until or not is_ready(router, zmq.POLLIN):
                await until_ready(router, zmq.POLLIN)
                self._read_until = trio.current_time() + READ_SECONDS
            router.recv()  # The connection's name.
            payload = router.recv()
            if not router.get(zmq.RCVMORE):
                return payload
            while router.get(zmq.RCVMORE):  # No agent sends several frames.
                router.recv()

    def trouble(self, address: str) -> Trouble | None:
        dialler = self._diallers.get(address)
        return dialler.trouble if dialler else None

    def drop(self, address: str) -> None:
        if dialler := self._diallers.pop(address, None):
            dialler.scope.cancel()

    async def close(self) -> None:
        self._closed = True
        try:
            with trio.move_on_after(LINGER_SECONDS, shield=True):
                while any(dialler.is_sending for dialler in self._diallers.values()):
                    await trio.sleep(_DRAIN_POLL_SECONDS)
        finally:
            for address in list(self._diallers):
                self.drop(address)


async def _advertised(host: str, advertise: str | None, toward: str | None) -> tuple[str, int]:
    if advertise is None:
        return await outbound_host(host, toward) if is_wildcard(host) else host, 0
    host, port = split_address(advertise)
    if is_wildcard(host):
        raise UsageError(f"peers cannot dial {advertise}: give --advertise this machine's address")
    return host, port


def _router(context: Context, keys: Keys) -> Socket:
    router = context.socket(zmq.ROUTER)
    router.curve_server = True
    router.curve_secretkey = keys.server_secret
    router.zap_domain = b"swarm"
    # Without it, a missing ZAP handler lets everyone in.
    router.zap_enforce_domain = True
    router.router_handover = True
    router.maxmsgsize = MAX_MESSAGE_BYTES + _CURVE_OVERHEAD_BYTES
    router.rcvhwm = MAX_UNREAD_MESSAGES
    router.handshake_ivl = int(2 * DIAL_SECONDS * 1000)
    router.backlog = 1024
    router.tcp_keepalive = 1
    router.tcp_keepalive_idle = KEEPALIVE_SECONDS
    router.tcp_keepalive_intvl = KEEPALIVE_SECONDS
    router.tcp_keepalive_cnt = 3
    return router


async def _bind(router: Socket, host: str, port: int) -> int:
    """Binds the first of the host's addresses that is this machine's, and returns the port."""
    problem = f"cannot listen on {join_address(host, port)}"
    for ip in sorted(await look_up(host), key=lambda ip: ":" in ip):
        router.ipv6 = ":" in ip
        try:
            router.bind(f"tcp://{join_address(ip, port)}")
        except zmq.ZMQError as error:
            if error.errno == errno.EADDRINUSE:
                raise SwarmError(
                    f"{problem}: the port is in use; stop what holds it, or give --listen another"
                ) from None
            if error.errno == errno.EACCES:
                raise SwarmError(f"{problem}: not permitted; use a port above 1023") from None
        else:
            return int(router.get_string(zmq.LAST_ENDPOINT).rpartition(":")[2])
    raise UsageError(
        f"{problem}: it is not an address of this machine; "
        f"use --listen 0.0.0.0:{port}, and --advertise if peers dial another"
    )


async def _admit_members(zap_handler: Socket, member_key: bytes) -> None:
    """Answers ZeroMQ's question about each new client (ZAP, RFC 27)."""
    while True:
        await until_ready(zap_handler, zmq.POLLIN)
        version, request, _, _, _, mechanism, *credentials = zap_handler.recv_multipart()
        member = mechanism == b"CURVE" and hmac.compare_digest(credentials[0], member_key)
        zap_handler.send_multipart([version, request, b"200" if member else b"400", b"", b"", b""])
