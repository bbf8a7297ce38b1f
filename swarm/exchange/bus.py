"""The message bus between agents, as an interface: opaque messages, whole or not at all.

The bus may lose, repeat or reorder messages. Numbering, acknowledging and resending are the
caller's job.
"""

from enum import IntEnum
from typing import Literal, Protocol

# Tens of thousands of URLs, yet small enough to hold a few for each peer.
MAX_MESSAGE_BYTES = 4 * 2**20
# What may wait for one address on one lane. The real backlog belongs in the caller's outbox.
MAX_QUEUED_MESSAGES = 256
MAX_QUEUED_BYTES = 2 * MAX_MESSAGE_BYTES
# How long the last messages get to leave when a bus closes.
LINGER_SECONDS = 0.5

Trouble = Literal["secret", "unreachable"]  # Why a peer could not be reached.


class Lane(IntEnum):
    """One of the two connections to a peer. With two, a heartbeat never waits behind a batch."""

    CONTROL = 0
    BULK = 1


class Bus(Protocol):
    """An agent's connection to all its peers, over ZeroMQ or the simulator's network."""

    address: str
    """The `host:port` that peers dial."""

    def send(self, address: str, lane: Lane, payload: bytes) -> None:
        """Never blocks. The message is dropped if its queue is full or the peer is away."""

    async def receive(self) -> bytes:
        """The next message from anyone. One task calls it; cancelling it loses nothing."""

    def trouble(self, address: str) -> Trouble | None:
        """Why the last try to reach `address` failed. Only sending makes a new try."""

    def drop(self, address: str) -> None:
        """Closes what we hold for `address`. A later `send` starts afresh."""


def check_size(payload: bytes) -> None:
    """An oversize message is the sender's bug: resending it would never help."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"a message of {len(payload)} bytes is over {MAX_MESSAGE_BYTES}")


def has_room(queued_messages: int, queued_bytes: int, payload: bytes) -> bool:
    return queued_messages < MAX_QUEUED_MESSAGES and queued_bytes + len(payload) <= MAX_QUEUED_BYTES
