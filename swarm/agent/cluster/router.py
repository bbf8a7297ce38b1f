"""Sends messages to agents by name, and hands each that arrives to the part that reads it."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from swarm.agent.state.shared import SharedState
from swarm.codec import ProtocolError
from swarm.exchange import messages
from swarm.exchange.link import Link
from swarm.exchange.messages import (
    Batch,
    Command,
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

# Counts by peer, whose name follows.
TO_PEER = "peer:"
BYTES_TO, LINKS_TO = TO_PEER + "bytes:", TO_PEER + "links:"

_TRAFFIC: dict[type, str] = {
    **dict.fromkeys([Batch, Receipt, Safe], "links"),
    **dict.fromkeys([Piece, Replicated], "replication"),
}
_FromAnyone = Hello | Command | FileRequest | Refusal


class Router:
    def __init__(self, link: Link, shared: SharedState, counts: Counter[str]) -> None:
        self.link = link
        self.counts = counts
        self._shared = shared
        self._handlers: dict[type, Callable[[str, Any], None]] = {}
        self._dialled: dict[str, bool] = {}
        self._complained: set[type] = set()

    def on(self, kind: type[M], handler: Callable[[str, M], None]) -> None:
        """`handler` gets the sender's name and the message, and may raise `ProtocolError`."""
        self._handlers[kind] = handler

    def send(self, name: str, message: Message) -> None:
        if name == self._shared.me:
            self._handlers[type(message)](name, message)
        elif member := self._shared.view.members.get(name):
            self.send_at(member.address, message, name)

    def send_at(self, address: str, message: Message, name: str = "") -> None:
        data = messages.encode(Envelope(self._shared.crawl, self._shared.me, name, message))
        if not isinstance(message, Reply):  # Watching and collecting are no cost of the crawl.
            self.counts["traffic:" + _TRAFFIC.get(type(message), "gossip")] += len(data)
            self.counts["messages"] += 1
        if name in self._shared.view.members:
            self.counts[BYTES_TO + name] += len(data)
        self._dialled[address] = True
        self.link.send(address, messages.lane_of(message), data)

    def hang_up(self) -> None:
        """Closes the way to addresses that are no member's, and unused since the last call."""
        view = self._shared.view
        members = {view.members[name].address for name in view.expected}
        for address, used in list(self._dialled.items()):
            self._dialled[address] = False
            if not used and address not in members:
                del self._dialled[address]
                self.link.drop(address)

    async def run(self) -> None:
        while True:
            self.deliver(await self.link.receive())

    def deliver(self, data: bytes) -> None:
        try:
            crawl, sender, recipient, message = messages.decode(data)
            # An address can pass to another agent, or to another crawl with the same secret.
            if recipient not in ("", self._shared.me):
                return
            if crawl == self._shared.crawl or isinstance(message, _FromAnyone):
                known = sender in self._shared.view.expected
                handler = self._handlers.get(type(message))
                if handler and (known or isinstance(message, _FromAnyone | Gossip)):
                    handler(sender, message)
            elif isinstance(message, Gossip):
                self.send_at(message.address, Refusal("it belongs to another crawl"), sender)
        except ProtocolError as error:
            self.counts["malformed"] += 1
            if isinstance(error, UnknownVersion) and error.address:
                self.send_at(error.address, Refusal(str(error)))
            if type(error) not in self._complained:
                self._complained.add(type(error))
                log.warning("Dropped a message: %s.", error)
