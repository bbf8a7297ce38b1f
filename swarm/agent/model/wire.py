"""The form in which records travel: between agents, and from an agent to an admin client.

It is a msgpack array of all the fields. It is free to change with each release, since agents of
different releases refuse each other. The form on disk is not, and is in `stored`.
"""

from collections.abc import Iterable
from typing import cast

import msgpack

from swarm.agent.model import keys
from swarm.agent.model.checks import checked, kind_at
from swarm.agent.model.records import Record, Value
from swarm.codec import unpack


def encode(value: Value) -> bytes:
    return cast(bytes, msgpack.packb(value))


def decode(key: bytes, data: bytes) -> Value:
    """Reads what a peer sent under this key, or raises `ProtocolError`."""
    return checked(unpack(kind_at(key), data))


def decode_trusted(data: bytes) -> Record:
    """Reads a URL's record that needs no checking, such as one that we encoded ourselves."""
    return Record._make(msgpack.unpackb(data))


def records_in(rows: Iterable[tuple[bytes, bytes]]) -> list[Record]:
    """The URLs' records among rows that we encoded ourselves."""
    return [decode_trusted(data) for key, data in rows if keys.is_url_key(key)]
