"""The form in which records travel: between agents, and from an agent to an admin client.

It is free to change with each release, since agents of different releases refuse each other.
The form on disk is not, and is in `stored`.
"""

from collections.abc import Iterable

import msgpack

from swarm.agent.model import keys
from swarm.agent.model.records import DomainUsage, HostState, Pin, Record, vet
from swarm.codec import pack


def encode(value: Record | HostState | DomainUsage | Pin) -> bytes:
    return pack(value)


decode = vet


def decode_trusted(data: bytes) -> Record:
    """Reads a URL's record that this process has encoded, and so needs no checking."""
    return Record._make(msgpack.unpackb(data))


def records_in(rows: Iterable[tuple[bytes, bytes]]) -> list[Record]:
    """The URLs' records among rows that this process has encoded."""
    return [decode_trusted(data) for key, data in rows if keys.is_url_key(key)]
