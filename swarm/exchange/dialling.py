"""The sending half of the ZeroMQ bus: for each peer, one DEALER socket for each lane.

Only one task touches a socket. ZeroMQ's descriptor is edge-triggered, so any call on the socket may
consume the event that another task waits for.

A DEALER here is writable only once its handshake is through, so nothing piles up inside ZeroMQ for
a peer that is away. One that stays unwritable is closed and dialled anew.
"""

import secrets
import sys
from collections import deque
from contextlib import suppress

import trio
import zmq

from swarm.errors import UsageError
from swarm.exchange.bus import LINGER_SECONDS, Lane, Trouble, has_room
from swarm.exchange.endpoints import join_address, look_up, split_address
from swarm.exchange.secret import Keys

Socket = zmq.Socket[bytes]
Context = zmq.Context[Socket]

# Five round trips on a bad intercontinental path, with a packet or two lost.
DIAL_SECONDS = 5.0
# The pause after a failed dial doubles between these.
FIRST_PAUSE_SECONDS = 0.05
LAST_PAUSE_SECONDS = 1.0
# How long a lane may accept nothing before it is dialled anew. The control lane shows whether the
# peer is alive; the bulk lane may need minutes for one message on a slow network.
PATIENCE_SECONDS = {Lane.CONTROL: 1.0, Lane.BULK: 300.0}
# Data unacknowledged for so long ends a connection. TCP's own back-off would leave it silent for
# up to two minutes after a split has healed.
UNACKNOWLEDGED_SECONDS = 10
# Messages that ZeroMQ holds beyond our queue, where we can no longer drop them.
HELD_MESSAGES = {Lane.CONTROL: 16, Lane.BULK: 2}
# A listener sends us nothing but its half of the handshake.
MAX_HANDSHAKE_BYTES = 1024

_REFUSED = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)
_OUTCOMES = _REFUSED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_CLOSED | zmq.EVENT_DISCONNECTED
# ZMTP 3: a signature and a version, to which a listener answers with its security mechanism.
_GREETING = b"\xff" + bytes(8) + b"\x7f\x03"


def is_ready(socket: Socket, event: int) -> bool:
    return bool(int(socket.get(zmq.EVENTS)) & event)


async def until_ready(socket: Socket, event: int) -> None:
    """ZeroMQ's descriptor says only that something changed, and says it once."""
    await trio.lowlevel.checkpoint()
    while not is_ready(socket, event):
        await trio.lowlevel.wait_readable(socket.fileno())


class _Queue:
    """A bounded queue of the messages that wait for one lane of one peer."""

    def __init__(self) -> None:
        self.messages: deque[bytes] = deque()
        self._bytes = 0
        self._idle = trio.CancelScope()

    def put(self, payload: bytes) -> None:
        if has_room(len(self.messages), self._bytes, payload):
            self.messages.append(payload)
            self._bytes += len(payload)
            self._idle.cancel()

    def clear(self) -> None:
        self.messages.clear()
        self._bytes = 0

    async def until_filled(self) -> None:
        if not self.messages:
            with trio.CancelScope() as self._idle:
                await trio.sleep_forever()

    async def drain_into(self, dealer: Socket, patience: float) -> None:
        """Returns once the socket has taken nothing for `patience` seconds."""
        try:
            while True:
                with trio.move_on_after(patience):
                    await until_ready(dealer, zmq.POLLOUT)
                # Asked again, since a deadline also passes while our own loop is busy.
                if not is_ready(dealer, zmq.POLLOUT):
                    return
                self._flush(dealer)
                if not self.messages and is_ready(dealer, zmq.POLLOUT):
                    with trio.CancelScope() as self._idle:
                        await trio.lowlevel.wait_readable(dealer.fileno())
        finally:
            self._flush(dealer)

    def _flush(self, dealer: Socket) -> None:
        with suppress(zmq.Again):
            while self.messages:
                dealer.send(self.messages[0], zmq.DONTWAIT)
                self._bytes -= len(self.messages.popleft())


class Dialler:
    """The queues and connections to one address. It dials only while a message waits."""

    def __init__(self, context: Context, keys: Keys, address: str) -> None:
        self.trouble: Trouble | None = None
        # Shielded, so that the last messages can leave while the agent is being cancelled.
        self.scope = trio.CancelScope(shield=True)
        self._context = context
        self._keys = keys
        self._address = address
        self._name = secrets.token_hex(8)
        self._queues = {lane: _Queue() for lane in Lane}
        self._wanted = trio.Event()

    def send(self, lane: Lane, payload: bytes) -> None:
        self._queues[lane].put(payload)
        self._wanted.set()

    @property
    def is_sending(self) -> bool:
        return self.trouble is None and any(queue.messages for queue in self._queues.values())

    async def run(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        with self.scope:
            while True:
                await self._wanted.wait()
                try:
                    self.trouble = await self._dial()
                except* zmq.ZMQError:  # Out of descriptors, or no such address family here.
                    self.trouble = "unreachable"
                if self.trouble:
                    for queue in self._queues.values():
                        queue.clear()
                    self._wanted = trio.Event()
                pause = min(2 * pause, LAST_PAUSE_SECONDS) if self.trouble else FIRST_PAUSE_SECONDS
                await trio.sleep(pause)

    async def _dial(self) -> Trouble | None:
        """Carries messages until the connection is lost, or says why there is none."""
        try:
            host, port = split_address(self._address)
        except UsageError:
            return "unreachable"
        trouble: Trouble = "unreachable"
        for ip in await look_up(host):
            endpoint = f"tcp://{join_address(ip, port)}"
            # A listener with other keys just hangs up, but so does one that is exiting, or a
            # tunnel with nothing behind it. Only the first greets us between two refusals.
            for greeted in (False, True):
                with self._dealer(Lane.CONTROL, endpoint) as control:
                    outcome = await _handshake(control, endpoint)
                    if outcome == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                        self.trouble = None
                        await self._carry(control, endpoint)
                        return None
                if outcome & _REFUSED and greeted:
                    trouble = "secret"
                elif not (outcome & _REFUSED and await _greets(ip, port)):
                    break
        return trouble

    async def _carry(self, control: Socket, endpoint: str) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._carry_bulk, endpoint)
            await self._queues[Lane.CONTROL].drain_into(control, PATIENCE_SECONDS[Lane.CONTROL])
            nursery.cancel_scope.cancel()

    async def _carry_bulk(self, endpoint: str) -> None:
        queue = self._queues[Lane.BULK]
        while True:
            await queue.until_filled()
            with self._dealer(Lane.BULK, endpoint) as bulk:
                bulk.connect(endpoint)
                await queue.drain_into(bulk, PATIENCE_SECONDS[Lane.BULK])

    def _dealer(self, lane: Lane, endpoint: str) -> Socket:
        dealer = self._context.socket(zmq.DEALER)
        dealer.curve_serverkey = self._keys.server_public
        dealer.curve_publickey = self._keys.client_public
        dealer.curve_secretkey = self._keys.client_secret
        # The same on each dial, so that the listener lets go of the connection before.
        dealer.routing_id = f"{self._name}/{lane.value}".encode()
        dealer.ipv6 = "[" in endpoint
        dealer.immediate = True
        dealer.linger = int(LINGER_SECONDS * 1000)
        dealer.sndhwm = HELD_MESSAGES[lane]
        dealer.rcvhwm = 1
        dealer.maxmsgsize = MAX_HANDSHAKE_BYTES
        dealer.connect_timeout = int(DIAL_SECONDS * 1000)
        dealer.tcp_maxrt = UNACKNOWLEDGED_SECONDS * 1000
        return dealer


async def _handshake(dealer: Socket, endpoint: str) -> int:
    """Connects, and returns the monitor event that tells how the handshake ended.

    A monitor costs two descriptors, so it is closed as soon as that is known.
    """
    events = f"inproc://events-{secrets.token_hex(8)}"
    with dealer.context.socket(zmq.PAIR) as monitor:
        dealer.monitor(events, _OUTCOMES)
        try:
            monitor.connect(events)
            dealer.connect(endpoint)
            with trio.move_on_after(DIAL_SECONDS):
                await until_ready(monitor, zmq.POLLIN)
            if not is_ready(monitor, zmq.POLLIN):
                return zmq.EVENT_CLOSED
            # The event's number comes first. pyzmq's own parser would import all of asyncio.
            return int.from_bytes(monitor.recv_multipart()[0][:2], sys.byteorder)
        finally:
            # Before the reader closes: ZeroMQ's one thread would block on an event with no reader.
            dealer.monitor(None, 0)


async def _greets(ip: str, port: int) -> bool:
    """Whether a live CURVE listener is there."""
    answer = b""
    with trio.move_on_after(DIAL_SECONDS), suppress(OSError, trio.BrokenResourceError):
        async with await trio.open_tcp_stream(ip, port) as stream:
            await stream.send_all(_GREETING)
            while len(answer) < 17 and (more := await stream.receive_some(64)):
                answer += more
    return answer[12:17] == b"CURVE"
