"""The Chrome DevTools Protocol over a pipe: JSON messages, each ended by a zero byte.

A *session* is our attachment to one target, such as a tab or a frame in another process. The
session with the empty id is the browser itself. See chromedevtools.github.io/devtools-protocol.
"""

import json
import re
from collections.abc import Callable
from itertools import count
from typing import Any

import trio

from swarm.signals import Signal

# A longer message from the browser is dropped as it arrives. The largest DOM that we keep fits
# even if most of its characters are escaped.
MAX_MESSAGE_BYTES = 64 * 2**20

_RECEIVE_BYTES = 2**20
_REPLY_START = re.compile(rb'\{"id":(\d+)')

Fields = dict[str, Any]
# It is called with the session's id, the event's name and its fields.
Listener = Callable[[str, str, Fields], None]


class CallFailed(Exception):
    """The browser has answered a command with an error."""


class ReplyTooLong(CallFailed):
    """The browser's reply was over `MAX_MESSAGE_BYTES`."""


class Disconnected(Exception):
    """The browser has exited."""


class _Call:
    """A command that waits for its reply."""

    def __init__(self) -> None:
        self.done = trio.Event()
        self.reply: Fields | Exception = Disconnected()

    def finish(self, reply: Fields | Exception) -> None:
        self.reply = reply
        self.done.set()


class DevTools:
    """One connection to a browser, which any number of tasks may use while `run` is running."""

    def __init__(self, output: trio.abc.SendStream, input: trio.abc.ReceiveStream) -> None:
        self.is_closed = False
        self.listeners: dict[str, Listener] = {}  # By session.
        self._output = output
        self._input = input
        self._numbers = count(1)
        self._calls: dict[int, _Call] = {}
        # One task writes, so that a caller who is cancelled never leaves half a message.
        self._unsent: list[bytes] = []
        self._has_unsent = Signal()

    def send(self, session: str, method: str, **fields: Any) -> int:
        """Sends a command without waiting for its reply, and returns its number."""
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": fields}
        if session:
            message["sessionId"] = session
        if not self.is_closed:
            self._unsent.append(json.dumps(message).encode() + b"\0")
            self._has_unsent.set()
        return number

    async def call(self, session: str, method: str, **fields: Any) -> Fields:
        """Returns a command's result. Raises `CallFailed` or `Disconnected`."""
        if self.is_closed:
            raise Disconnected
        number = self.send(session, method, **fields)
        call = self._calls[number] = _Call()
        try:
            await call.done.wait()
        finally:
            del self._calls[number]
        if isinstance(call.reply, Exception):
            raise call.reply
        return call.reply

    async def run(self) -> None:
        """Carries messages until the browser closes its end."""
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write)
                await self._read()
                nursery.cancel_scope.cancel()
        finally:
            self.is_closed = True
            for call in self._calls.values():
                call.done.set()

    async def _write(self) -> None:
        while True:
            await self._has_unsent.wait()
            while self._unsent:
                try:
                    await self._output.send_all(self._unsent.pop(0))
                except trio.BrokenResourceError:
                    return  # The reader will see the end too.

    async def _read(self) -> None:
        message = bytearray()
        while data := bytes(await self._input.receive_some(_RECEIVE_BYTES)):
            for index, piece in enumerate(data.split(b"\0")):
                if index:
                    self._dispatch(message)
                    message.clear()
                if len(message) <= MAX_MESSAGE_BYTES:
                    message += piece

    def _dispatch(self, data: bytearray) -> None:
        if len(data) > MAX_MESSAGE_BYTES:
            if start := _REPLY_START.match(data):
                self._finish(int(start[1]), ReplyTooLong())
            return
        message = json.loads(data.decode(errors="replace"))
        if "error" in message:
            self._finish(message.get("id", 0), CallFailed(message["error"]["message"]))
        elif "id" in message:
            self._finish(message["id"], message["result"])
        elif listener := self.listeners.get(session := message.get("sessionId", "")):
            listener(session, message["method"], message.get("params", {}))

    def _finish(self, number: int, reply: Fields | Exception) -> None:
        if call := self._calls.get(number):
            call.finish(reply)
