"""The form of records, host states, domain usage and pins on disk: a msgpack array of the fields.

To add a field to one of them:

1. Put it last in its class, with a default. A row that was written without it reads as that
   default, so nothing on disk has to be rewritten.
2. For a `Record`, say in `records.merge` and `records.requeued` what becomes of it. Give its
   valid range in `checks`.
3. If the last of `state.migrations.MIGRATIONS` is released, add one. That raises the state's
   format, so an older release refuses the folder with a clear message.

Never remove or reorder a field. Replicas and the replication log hold rows in this form too, and
no migration rewrites those, so this module has to read every form that has been released.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import msgpack

from swarm.agent.model.checks import checked, kind_at
from swarm.agent.model.records import (
    DomainUsage,
    HostState,
    Pin,
    Record,
    RobotsFile,
    UndecidedLinks,
    Value,
)
from swarm.codec import ProtocolError, convert, unpack

V = TypeVar("V", bound=Value)

# The number of fields that each had in format 1. No sound row is shorter.
_FEWEST_FIELDS = {
    Record: 27,
    HostState: 3,
    DomainUsage: 5,
    Pin: 1,
    RobotsFile: 6,
    UndecidedLinks: 2,
}


# `msgpack.packb` makes a packer for each call. Threads can share this one, as it runs no Python.
encode: Callable[[Value], bytes] = msgpack.Packer().pack


def decode(kind: type[V], data: bytes) -> V:
    """Reads a row that this agent wrote, in this release or an earlier one."""
    fields = msgpack.unpackb(data)
    if len(fields) < len(kind._fields):
        fields += _defaults_after(kind, len(fields))
    return tuple.__new__(kind, fields)


def decode_replicated(key: bytes, data: bytes) -> Value:
    """Reads a row that a peer wrote and we hold as its replica, or raises `ProtocolError`."""
    kind = kind_at(key)
    fields = unpack(tuple[Any, ...], data)
    if len(fields) < _FEWEST_FIELDS[kind]:
        raise ProtocolError("an invalid record")
    return checked(convert(kind, fields + _defaults_after(kind, len(fields))))


def _defaults_after(kind: Any, count: int) -> tuple[Any, ...]:
    """The values of the fields that a row with only `count` of them lacks."""
    return tuple(kind._field_defaults[name] for name in kind._fields[count:])
