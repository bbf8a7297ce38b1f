"""Requests to an agent and its replies, over a bus that may lose, repeat or reorder messages.

This is at-least-once RPC. Each request has a number, which its reply repeats, and it is sent again
until that reply comes. Agents recognise a repeat by its number where doing it twice would matter.

A bus carries messages one way, so a request also names the address to which to send the reply.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from random import getrandbits
from typing import Any

import trio

from swarm.codec import ProtocolError
from swarm.errors import SwarmError, UsageError
from swarm.exchange import messages
from swarm.exchange.bus import Bus, Lane
from swarm.exchange.endpoints import is_wildcard, join_address, outbound_host, split_address
from swarm.exchange.messages import Command, Envelope, FileRequest, Reply
from swarm.web.net.dns import fixed_addresses
from swarm.web.net.guard import is_loopback

# Until an agent has replied once, it may not be there at all. So we ask often and give up soon.
FIRST_REPLY_SECONDS = 5.0
_FIRST_RESEND_SECONDS = 0.5
# After that, silence more likely means slow work, such as sealing a full file, or a slow network.
# So we wait longer, and double the pause each time, in order not to fill the network with repeats.
LATER_REPLY_SECONDS = 60.0
_LATER_RESEND_SECONDS = 1.0
# In a roll call, the first agent is asked this long before the rest, who are then seldom troubled.
_HEAD_START_SECONDS = 0.2


class NoAnswer(SwarmError):
    """No agent answered in time."""


class WrongSecret(SwarmError):
    """The agent at an address refused our secret."""


class RpcClient:
    """A series of requests to one agent, of which several may be under way at once.

    It must be the bus's only reader while it is in use. With a `recipient`, only the agent of that
    name accepts the requests.
    """

    def __init__(self, bus: Bus, address: str, recipient: str = "") -> None:
        self._bus = bus
        self._address = address
        self._recipient = recipient
        self._numbers = count(getrandbits(60))  # So they differ from every other client's.
        self._unanswered: dict[int, bytes] = {}
        self._replies: dict[int, Reply] = {}
        self._has_replied = False

    def send(self, kind: type[Command | FileRequest], action: str, arguments: Any) -> int:
        """Sends a request, and returns the number under which to await its `result`."""
        request = kind(self._bus.address, next(self._numbers), action, arguments)
        data = messages.encode(Envelope("", "", self._recipient, request))
        self._unanswered[request.number] = data
        self._bus.send(self._address, Lane.CONTROL, data)
        return request.number

    async def result(self, number: int) -> Any:
        """Waits for a request's result. If the agent refused it, raises `UsageError`."""
        while number not in self._replies:
            await self._await_any_reply()
        reply = self._replies.pop(number)
        if reply.error:
            raise UsageError(reply.error)
        return reply.result

    def abandon_requests(self) -> None:
        """Forgets the requests that are under way. Their replies will be ignored."""
        self._unanswered.clear()
        self._replies.clear()

    async def _await_any_reply(self) -> None:
        """Waits for one more reply, and repeats the unanswered requests after each pause."""
        timeout = LATER_REPLY_SECONDS if self._has_replied else FIRST_REPLY_SECONDS
        pause = _LATER_RESEND_SECONDS if self._has_replied else _FIRST_RESEND_SECONDS
        with trio.move_on_after(timeout):
            while True:
                with trio.move_on_after(pause):
                    await self._receive_reply()
                    return
                if self._has_replied:
                    pause *= 2
                elif self._bus.trouble(self._address) == "secret":
                    raise _wrong_secret(self._address)
                for data in self._unanswered.values():
                    self._bus.send(self._address, Lane.CONTROL, data)
        raise NoAnswer(
            f"no agent answers at {self._address}: check that it is running, "
            f"and can reach {self._bus.address}"
        )

    async def _receive_reply(self) -> None:
        """Reads messages until one answers an open request. The others are late or repeated."""
        while True:
            reply = await _next_reply(self._bus)
            if reply.number in self._unanswered:
                del self._unanswered[reply.number]
                self._replies[reply.number] = reply
                self._has_replied = True
                return


async def send_command(bus: Bus, address: str, action: str, arguments: Mapping[str, Any]) -> Any:
    """Has the agent at `address` perform one admin command, and returns the result."""
    client = RpcClient(bus, address)
    return await client.result(client.send(Command, action, dict(arguments)))


async def call_roll(
    bus: Bus, addresses: Sequence[str], on_answer: Callable[[str], None], hedged: bool
) -> None:
    """Pings agents until all have answered, or it is cancelled. Reports each answer once.

    If `hedged`, the first agent gets a head start, as in Dean and Barroso's "The Tail at Scale".
    """
    silent = dict(enumerate(addresses, getrandbits(60)))
    asked = dict(list(silent.items())[:1]) if hedged else silent
    while silent:
        for number, address in asked.items():
            ping = Envelope("", "", "", Command(bus.address, number, "ping", {}))
            bus.send(address, Lane.CONTROL, messages.encode(ping))
        with trio.move_on_after(_FIRST_RESEND_SECONDS if asked is silent else _HEAD_START_SECONDS):
            while silent:
                if answered := silent.pop((await _next_reply(bus)).number, None):
                    on_answer(answered)
        asked = silent
        if all(bus.trouble(address) == "secret" for address in addresses):
            raise _wrong_secret(addresses[0])


async def _next_reply(bus: Bus) -> Reply:
    while True:
        try:
            message = messages.decode(await bus.receive()).message
        except ProtocolError as error:
            raise SwarmError(str(error)) from None
        if isinstance(message, Reply):
            return message


def _wrong_secret(address: str) -> WrongSecret:
    return WrongSecret(f"the agent at {address} has another secret: use the swarm's own")


async def reply_address(address: str) -> str:
    """Returns where to listen, on any free port, for the replies of the agent at `address`."""
    host, _ = split_address(address)
    if is_wildcard(host) or any(map(is_loopback, fixed_addresses(host) or ())):
        return "127.0.0.1:0"
    return join_address(await outbound_host("::" if ":" in host else "0.0.0.0", address), 0)
