"""Messages between a process and its child, on a socket pair that nobody else can reach.

A message is a pickled tuple, preceded by its length.
"""

import math
import pickle
import socket
import traceback
from contextlib import suppress
from typing import Any

import trio

from swarm.archive.jobs.pickling import pickled_function
from swarm.errors import SwarmError

_LENGTH_BYTES = 8


class Pipe:
    """One end of the connection. One task must run `run_writer`, and one may `receive`."""

    def __init__(self, connection: socket.socket) -> None:
        self._stream = trio.SocketStream(trio.socket.from_stdlib_socket(connection))
        self._to_writer, self._outgoing = trio.open_memory_channel[bytes](math.inf)
        self._buffer = bytearray()
        self.received_bytes = 0  # It also grows while a long message is on its way.

    def send(self, *message: Any) -> None:
        """Queues a message without waiting. Messages arrive in order while the other end lives."""
        with suppress(trio.ClosedResourceError):
            self._to_writer.send_nowait(pickle.dumps(message))

    def finish_sending(self) -> None:
        """Makes `run_writer` return once it has written all that is queued."""
        self._to_writer.close()

    def close(self) -> None:
        self._stream.socket.close()

    async def run_writer(self) -> None:
        with suppress(trio.BrokenResourceError):
            async for data in self._outgoing:
                await self._stream.send_all(len(data).to_bytes(_LENGTH_BYTES, "big") + data)

    async def receive(self) -> tuple[Any, ...] | None:
        """Returns the next message, or None once the other end is gone."""
        if not await self._buffer_at_least(_LENGTH_BYTES):
            return None
        end = _LENGTH_BYTES + int.from_bytes(self._buffer[:_LENGTH_BYTES], "big")
        if not await self._buffer_at_least(end):
            return None
        message: tuple[Any, ...] = pickle.loads(self._buffer[_LENGTH_BYTES:end])
        del self._buffer[:end]
        return message

    async def _buffer_at_least(self, size: int) -> bool:
        while len(self._buffer) < size:
            try:
                data = await self._stream.receive_some()
            except trio.BrokenResourceError:
                return False
            if not data:
                return False
            self._buffer += data
            self.received_bytes += len(data)
        return True


def why_not_picklable(value: object) -> str:
    """Why the value cannot be sent to a child, or "" if it can. A script's functions can."""
    try:
        pickled_function(value)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError) as error:
        return str(error)
    return ""


def picklable_error(error: BaseException) -> BaseException:
    """Returns a copy of the error to send to the parent.

    Pickling loses the traceback, so an unexpected error carries it as a note.
    """
    trace = "".join(traceback.format_exception(error))
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except (pickle.PickleError, TypeError, AttributeError):
        copy = RuntimeError(repr(error))
    if not isinstance(error, SwarmError):
        copy.add_note(f"In the agent's process:\n{trace}")
    return copy
