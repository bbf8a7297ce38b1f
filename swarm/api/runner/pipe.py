"""Messages between a process and its child, on a socket pair that nobody else can reach."""

import io
import math
import pickle
import socket
import traceback
from contextlib import suppress
from typing import Any

import trio

from swarm.errors import SwarmError

_LENGTH_BYTES = 8


class Pipe:
    def __init__(self, end: socket.socket) -> None:
        self._stream = trio.SocketStream(trio.socket.from_stdlib_socket(end))
        self._queue, self._queued = trio.open_memory_channel[bytes](math.inf)
        self._buffer = bytearray()

    def send(self, *message: Any) -> None:
        """Never waits. Messages arrive in order, for as long as the other end lives."""
        with suppress(trio.ClosedResourceError):
            self._queue.send_nowait(pickle.dumps(message))

    def end(self) -> None:
        """`write` returns once all that was sent has left."""
        self._queue.close()

    def close(self) -> None:
        self._stream.socket.close()

    async def write(self) -> None:
        with suppress(trio.BrokenResourceError):
            async for data in self._queued:
                await self._stream.send_all(len(data).to_bytes(_LENGTH_BYTES, "big") + data)

    async def receive(self) -> tuple[Any, ...] | None:
        """None once the other end is gone."""
        buffer = self._buffer
        while len(buffer) < (end := _LENGTH_BYTES + int.from_bytes(buffer[:_LENGTH_BYTES], "big")):
            try:
                data = await self._stream.receive_some()
            except trio.BrokenResourceError:
                return None
            if not data:
                return None
            buffer += data
        message: tuple[Any, ...] = pickle.loads(buffer[_LENGTH_BYTES:end])
        del buffer[:end]
        return message


def can_cross(value: object) -> bool:
    """Whether a child could rebuild it. It does not import the parent's script."""
    try:
        _Importable(io.BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return False
    return True


class _Importable(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if getattr(value, "__module__", None) == "__main__":
            raise pickle.PicklingError
        return NotImplemented


def portable(error: Exception) -> Exception:
    """The error as it can reach the parent, with where it came from."""
    trace = "".join(traceback.format_exception(error))
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except (pickle.PickleError, TypeError, AttributeError):
        copy = RuntimeError(repr(error))
    if not isinstance(error, SwarmError):
        copy.add_note(f"In the agent's process:\n{trace}")
    return copy
