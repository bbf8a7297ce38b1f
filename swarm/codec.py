"""msgpack for typed values, on the wire and on disk.

A dataclass or named tuple is packed as an array of its fields, so their order is part of the format
and their names are not. Unpacking checks the data against the type's annotations, since it may come
from a peer.
"""

import dataclasses
import math
import operator
from collections.abc import Callable
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import msgpack

T = TypeVar("T")
_Reader = Callable[[Any], Any]

# Leaves room to count on from any number that a peer sends and still fit msgpack's 64 bits.
MAX_INTEGER = 2**62

_EXTENSIBLE: set[type] = set()


class ProtocolError(Exception):
    """A peer sent something that we cannot use. It is dropped and counted."""


def extensible(kind: type[T]) -> type[T]:
    """Marks a stored class that gains fields at its end. An older value reads as their defaults."""
    _EXTENSIBLE.add(kind)
    return kind


def pack(value: object) -> bytes:
    return cast(bytes, msgpack.packb(value, default=_fields))


def unpack(kind: type[T], data: bytes) -> T:
    """Decodes `data` as a `kind`, or raises `ProtocolError`."""
    try:
        value = msgpack.unpackb(data, use_list=False)
    except (ValueError, TypeError) as error:
        raise ProtocolError(f"not msgpack: {error!r}") from error
    return convert(kind, value)


def convert(kind: type[T], value: object) -> T:
    """Makes a `kind` of plain decoded data, or raises `ProtocolError`."""
    try:
        return cast(T, _reader(cast(Any, kind))(value))
    except (ValueError, TypeError) as error:
        raise ProtocolError(f"not a valid {getattr(kind, '__name__', kind)}: {error}") from error


def _fields(value: Any) -> list[object]:
    return [getattr(value, name) for name in _field_names(value.__class__)]


@cache
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


@cache
def _reader(kind: Any) -> _Reader:
    """Builds the function that checks decoded data against the annotation `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return lambda value: value
    if kind is int:
        return _integer
    if kind is float:
        return _real
    if kind in (str, bytes, bool):
        return lambda value: value if type(value) is kind else _refuse(value)
    if origin in (Union, UnionType):
        (inner,) = [_reader(each) for each in arguments if each is not NoneType]
        return lambda value: None if value is None else inner(value)
    if origin is dict:
        key, item = map(_reader, arguments)
        # Calling the method on the type raises TypeError for a value of any other type.
        return lambda value: {key(k): item(v) for k, v in dict.items(value)}
    if origin is tuple and arguments[-1] is ...:
        item = _reader(arguments[0])
        return lambda value: tuple(map(item, tuple.__iter__(value)))
    if origin is tuple:
        return _row(lambda *items: items, arguments)
    if issubclass(kind, Enum):
        return cast(_Reader, kind)
    kinds = tuple(get_type_hints(kind).values())
    if kind in _EXTENSIBLE:
        readers = [_row(kind, kinds[:length]) for length in range(len(kinds) + 1)]
        return lambda value: readers[min(len(value), len(kinds))](value)
    return _row(kind, kinds)


def _row(build: Callable[..., Any], kinds: tuple[Any, ...]) -> _Reader:
    """Builds a reader for an array of fixed length, whose items have these types."""
    readers = [_reader(kind) for kind in kinds]

    def read(value: Any) -> Any:
        if tuple.__len__(value) != len(readers):
            raise ValueError(f"{len(value)} fields, and not {len(readers)}")
        return build(*map(operator.call, readers, value))

    return read


def _integer(value: Any) -> Any:
    return value if type(value) is int and -MAX_INTEGER < value < MAX_INTEGER else _refuse(value)


def _real(value: Any) -> Any:
    return value if type(value) in (float, int) and math.isfinite(value) else _refuse(value)


def _refuse(value: object) -> None:
    raise ValueError(f"unexpected {type(value).__name__}")
