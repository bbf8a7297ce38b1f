"""Sends messages to agents by name, and hands each that arrives to the part that reads it."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from swarm.agent.state.counters import Work
from swarm.agent.state.shared import SharedState
from swarm.codec import ProtocolError
from swarm.exchange import messages
from swarm.exchange.bus import Bus
from swarm.exchange.messages import (
    Batch,
    Command,
    Diverged,
    Envelope,
    FileRequest,
    Gossip,
    Hello,
    Message,
    Piece,
    Receipt,
    Refusal,
    Replicated,
    Reply,
    Safe,
    UnknownVersion,
)

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)

# The kind of traffic that each type of message counts as. All the rest count as gossip.
_TRAFFIC: dict[type, str] = {
    **dict.fromkeys([Batch, Receipt, Safe], "links"),
    **dict.fromkeys([Piece, Replicated], "replication"),
}
_FromAnyone = Hello | Command | FileRequest | Refusal
# An agent of our crawl that we do not know may send these. It is new, or our folder is old.
_FromStranger = Gossip | Diverged


class Router:
    """The agent's message router. A part registers with `on` for each type that it reads.

    A message that is malformed is dropped and counted. One from an agent that is no member, or that
    belongs to another crawl, is dropped unless its type is one that anyone may send.
    """

    def __init__(self, bus: Bus, shared: SharedState, work: Work) -> None:
        self.bus = bus
        self._work = work
        self._shared = shared
        self._handlers: dict[type, Callable[[str, Any], None]] = {}
        self._dialled: dict[str, bool] = {}  # Whether each was used since the last `hang_up`.
        self._complained: set[type] = set()  # The kinds of error that have been logged once.

    def on(self, kind: type[M], handler: Callable[[str, M], None]) -> None:
        """Has `handler` called with each such message and its sender's name.

        It may raise `ProtocolError`, to have the message counted as malformed.
        """
        self._handlers[kind] = handler

    def send(self, name: str, message: Message, *riders: Message) -> None:
        """Sends to a member by name, in one envelope. What we send ourselves is handled at once."""
        if name == self._shared.me:
            for each in (message, *riders):
                self._handlers[type(each)](name, each)
        elif member := self._shared.view.members.get(name):
            self.send_at(member.address, message, name, riders)

    def send_at(
        self, address: str, message: Message, name: str = "", riders: tuple[Message, ...] = ()
    ) -> None:
        data = messages.encode(Envelope(self._shared.crawl, self._shared.me, name, message, riders))
        if not isinstance(message, Reply):  # Watching and collecting are no cost of the crawl.
            self._work.traffic[_TRAFFIC.get(type(message), "gossip")] += len(data)
            self._work.messages += 1
        if name in self._shared.view.members:
            self._work.bytes_to[name] += len(data)
        self._dialled[address] = True
        self.bus.send(address, messages.lane_of(message), data)

    def hang_up(self) -> None:
        """Closes the connections that lead to no member and were unused since the last call."""
        view = self._shared.view
        members = {view.members[name].address for name in view.expected}
        for address, used in list(self._dialled.items()):
            self._dialled[address] = False
            if not used and address not in members:
                del self._dialled[address]
                self.bus.drop(address)

    async def run(self) -> None:
        while True:
            self.deliver(await self.bus.receive())

    def deliver(self, data: bytes) -> None:
        try:
            crawl, sender, recipient, message, riders = messages.decode(data)
            # An address can pass to another agent, or to another crawl with the same secret.
            if recipient not in ("", self._shared.me):
                return
            for each in (message, *riders):
                self._hand_on(crawl, sender, each)
        except ProtocolError as error:
            self._work.malformed += 1
            if isinstance(error, UnknownVersion) and error.address:
                self.send_at(error.address, Refusal(str(error)))
            if type(error) not in self._complained:
                self._complained.add(type(error))
                log.warning("Dropped a message: %s.", error)

    def _hand_on(self, crawl: str, sender: str, message: Message) -> None:
        if crawl == self._shared.crawl or isinstance(message, _FromAnyone):
            known = sender in self._shared.view.expected
            handler = self._handlers.get(type(message))
            if handler and (known or isinstance(message, _FromAnyone | _FromStranger)):
                handler(sender, message)
        elif isinstance(message, Gossip):
            self.send_at(message.address, Refusal("it belongs to another crawl"), sender)
